"""What a run directory holds, read from the report of remote/status.sh."""

import gzip
import re
from collections import defaultdict

import msgspec

from slurmrun.record import FORMAT, Record, read_record
from slurmrun.runs.site import log
from slurmrun.runs.state.events import Event, read_events, read_submission
from slurmrun.slurm.squeue import QueuedJob, parse_ending, parse_jobs

_NETWORK_STORAGE = re.compile("nfs|lustre|gpfs|ceph|beegfs|fhgfs|panfs|wekafs|fuse|smb|cifs|UNKNOWN")


class Submission(msgspec.Struct):
    """One sbatch of the run: its launch, a resume, or a continuation."""

    time: int | None = None
    job_id: str | None = None
    after: str | None = None
    ending: QueuedJob | None = None


class Directory(msgspec.Struct):
    id: str
    path: str
    record: Record
    submissions: list[Submission]
    events: list[Event]
    cancelled: bool
    scores: dict[str, dict[str, float]]
    step_lines: list[str]

    @property
    def node_names(self) -> list[str]:
        """Of every attempt."""
        lists = (event["names"].split() for event in self.events if event["event"] == "nodes")
        return list(dict.fromkeys(name for names in lists for name in names))


class Report(msgspec.Struct):
    now: int  # on the cluster's clock, when squeue was asked
    may_lag: bool  # whether another node's writes can take a minute to show
    queue: dict[str, QueuedJob]
    directories: list[Directory]


def parse_report(compressed: bytes) -> Report:
    now, runs, storage, queue, selected, content = gzip.decompress(compressed).decode(errors="replace").split("\0", 5)
    files: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for line in content.split("\n"):
        path, _, text = line.partition(":")
        run_id, _, name = path.partition("/")
        files[run_id][name.removeprefix("state/")].append(text)
    found = (_directory(run_id, f"{runs}/{run_id}", files[run_id]) for run_id in dict.fromkeys(selected.split()))
    jobs = {job.job_id: job for job in parse_jobs(queue)}
    return Report(int(now), bool(_NETWORK_STORAGE.match(storage)), jobs, [each for each in found if each])


def _directory(run_id: str, path: str, files: dict[str, list[str]]) -> Directory | None:
    if "run.json" not in files:
        return None
    try:
        record = read_record("\n".join(files["run.json"]))
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        log.warning(f"{path}/run.json cannot be read, so that run is left out: {error}")
        return None
    if record.format > FORMAT:
        log.warning(f"{path} has format {record.format}, and needs a newer slurmrun; that run is left out")
        return None
    submissions = [_submission(files, 0)]
    while f"submission.{len(submissions)}" in files:
        submissions.append(_submission(files, len(submissions)))
    events = read_events(files["events"])
    for event in events:  # The files are not read at one instant, and a successor may have started meanwhile.
        if event.get("submission") == len(submissions):
            submissions.append(Submission(event["t"], event["job"]))
    scores = {kind: _scores(files[f"score.{kind}"]) for kind in ("base", "trained") if f"score.{kind}" in files}
    return Directory(run_id, path, record, submissions, events, "cancelled" in files, scores, files["progress"])


def _scores(lines: list[str]) -> dict[str, float]:
    matches = (re.fullmatch(r"(.+)\t(-?(?:[0-9]{0,20}\.)?[0-9]{1,20}(?:e[-+]?[0-9]{1,2})?)", line) for line in lines)
    return {match[1]: float(match[2]) for match in matches if match}


def _submission(files: dict[str, list[str]], number: int) -> Submission:
    noted = read_submission(files.get(f"submission.{number}", []))
    claim = "".join(files.get(f"claim.{number}", [])).strip("\0")
    ending = parse_ending("".join(files.get(f"ending.{number}", [])))
    job_id = claim or noted.get("job") or (ending.job_id if ending else None)
    return Submission(noted.get("t"), job_id or None, noted.get("after"), ending)
