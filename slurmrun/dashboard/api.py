"""The HTTP API that the pages call. A GET returns the result of a shared poll, and a POST performs an action."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import click
import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from slurmrun import api
from slurmrun.dashboard import series
from slurmrun.dashboard.downloads import Downloads, table_csv
from slurmrun.dashboard.form import JOB_TYPES, Form
from slurmrun.dashboard.polling import Reading
from slurmrun.dashboard.sources import Source, Sources
from slurmrun.errors import InputError
from slurmrun.metrics.export import metrics_csv
from slurmrun.runs.logs.output import LogLine
from slurmrun.runs.state.run import reference
from slurmrun.script import render_script
from slurmrun.slurm.queue import QueueEntry

T = TypeVar("T")
_MAX_LINES, _MAX_LINE_LENGTH = 5000, 4000
_RUN_COLUMNS = (
    *("id", "name", "job_id", "state", "stage", "step", "total_steps", "nodes", "devices_per_node"),
    *("submitted", "started", "ended", "cause", "reason"),
)
_recipes = cache(api.recipes)


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cluster: str = ""
    run: str = ""
    all: bool = False
    metric: str = ""
    window: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0  # seconds; 0 is the whole run
    tail: Annotated[int, msgspec.Meta(ge=1, le=_MAX_LINES)] = 200
    node: str | None = None
    attempt: int | None = None
    stage: str | None = None
    grep: str | None = None
    slurm: bool = False
    file: Literal["runs", "queue", "metrics", "logs"] = "logs"


class Api:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._downloads = sources, Downloads()

    def routes(self) -> list[Route]:
        reads = (runs, queue, run, why, script, curves, utilisation, nodes, storage, logs)
        return [
            Route("/api/clusters", lambda _: _json(self._sources.names())),
            Route("/api/kinds", lambda _: _json({"recipes": _recipes(), "types": JOB_TYPES})),
            *(self._route(read, "GET") for read in reads),
            *(self._route(action, "POST") for action in (cancel, resume, health, self.download)),
            *(self._route(action, "POST", takes_form=True) for action in (preflight, launch)),
            Route("/download/{ticket}", self._downloads.send),
        ]

    def download(self, source: Source, query: Query) -> str:
        if query.file == "runs":
            return self._downloads.offer("runs.csv", [table_csv(source.client.status(all=query.all), _RUN_COLUMNS)])
        if query.file == "queue":
            entries = source.client.queue(finished=query.all)
            return self._downloads.offer("queue.csv", [table_csv(entries, QueueEntry.__struct_fields__)])
        name = reference(query.run)
        if query.file == "metrics":
            return self._downloads.offer(f"{name}.csv", [metrics_csv(source.metrics(name))])
        lines = _log_lines(source, query, None)
        text = (f"[{line.node}] {line.text}\n" if line.nodes > 1 else f"{line.text}\n" for line in lines)
        return self._downloads.offer(f"{name}.log", text)

    def _route(self, handler: Callable[[Source, Any], Any], method: str, *, takes_form: bool = False) -> Route:
        def answer(parameters: dict[str, str], body: bytes) -> Response:
            try:
                query = msgspec.convert(parameters, Query, strict=False)
                given = msgspec.json.decode(body, type=Form) if takes_form else query
            except (msgspec.DecodeError, UnicodeError) as error:
                raise InputError(f"bad request: {error}") from None
            return _json(handler(self._sources.get(query.cluster), given))

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, dict(request.query_params), await request.body())

        return Route(f"/api/{handler.__name__}", endpoint, methods=[method])


def runs(source: Source, query: Query) -> Reading:
    found = source.polls.read(("runs", query.all), lambda: source.client.status(all=query.all), 15 if query.all else 4)
    keys = (*_RUN_COLUMNS, "time_left_s", "attempt")
    return _transformed(found, lambda each: [{key: getattr(run, key) for key in keys} for run in reversed(each)])


def queue(source: Source, query: Query) -> Reading:
    return source.polls.read(("queue", query.all), lambda: source.client.queue(finished=query.all), 10)


def run(source: Source, query: Query) -> Reading:
    return source.polls.read(("run", query.run), lambda: source.client.status(query.run)[0], 3)


def why(source: Source, query: Query) -> Reading:
    return source.polls.read(("why", query.run), lambda: source.client.why(query.run), 10)


def script(source: Source, query: Query) -> Reading:
    return source.polls.read(("script", query.run), lambda: source.client.script(query.run), 60)


def curves(source: Source, query: Query) -> Reading:
    return _transformed(_metrics(source, reference(query.run)), lambda found: series.curves(found[0], query.metric))


def utilisation(source: Source, query: Query) -> Reading:
    """`query.run` may list several runs, separated by commas."""
    since = time.time() - query.window if query.window else 0
    names = map(reference, sorted(filter(None, query.run.split(","))))
    return _transformed(_metrics(source, *names), lambda found: series.utilisation(found, since))


def nodes(source: Source, _: Query) -> Reading:
    return source.polls.read("nodes", source.client.nodes, 15)


def storage(source: Source, _: Query) -> Reading:
    return source.polls.read("storage", source.client.storage, 60)


def logs(source: Source, query: Query) -> Reading:
    def last_lines() -> list[tuple[str | None, list[str]]]:
        by_node: dict[str | None, deque[str]] = {}
        for line in _log_lines(source, query, query.tail):
            if line.node not in by_node:
                by_node[line.node] = deque(maxlen=max(10, _MAX_LINES // (1 if query.node else line.nodes)))
            by_node[line.node].append(click.unstyle(line.text[:_MAX_LINE_LENGTH]))
        script_last = sorted(by_node, key=lambda node: node is None)
        return [(node, list(by_node[node])) for node in script_last]

    return source.polls.read(query, last_lines, 3)


def cancel(source: Source, query: Query) -> str:
    return _run_and_expire_polls(source, lambda: source.client.cancel(query.run)[0].id)


def resume(source: Source, query: Query) -> str:
    return _run_and_expire_polls(source, lambda: source.client.resume(query.run).id)


def health(source: Source, _: Query) -> dict[str, Any]:
    return {node.name: node.health for node in source.client.nodes(health=True)}


def preflight(source: Source, form: Form) -> dict[str, Any]:
    job = form.job()
    plan = api.plan_job(job, source.profile)
    # Choose the id now, so that a launch request that is sent twice creates only one run.
    run_id = f"{plan.slug}-{secrets.token_hex(3)}"
    return {"id": run_id, "script": render_script(plan), "findings": source.client.check(job)}


def launch(source: Source, form: Form) -> str:
    return _run_and_expire_polls(source, lambda: source.client.launch(form.job(), id=form.id or None).id)


def _run_and_expire_polls(source: Source, action: Callable[[], T]) -> T:
    try:
        return action()
    finally:
        source.polls.expire()


def _metrics(source: Source, *names: str) -> Reading:
    return source.polls.read(("metrics", names), lambda: source.metrics(*names), 4)


def _log_lines(source: Source, query: Query, tail: int | None) -> Iterator[LogLine]:
    if query.slurm:
        return map(LogLine, source.client.slurm_logs(query.run, grep=query.grep, tail=tail))
    return source.client.logs(
        query.run, tail=tail, node=query.node, attempt=query.attempt, stage=query.stage, grep=query.grep
    )


def _transformed(reading: Reading, transform: Callable[[Any], Any]) -> Reading:
    return reading if reading.data is None else msgspec.structs.replace(reading, data=transform(reading.data))


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
