"""New run directories, and what is new of their code, as a stream of compressed tar."""

import json
import tarfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from slurmrun.record import Record
from slurmrun.runs.launch.delta import Delta

Progress = Callable[[int, int], None]  # bytes done, bytes in all


class NewRun(NamedTuple):
    script: str
    record: Record
    secrets: dict[str, str]


def pack_code(code: Delta, ids: Sequence[str], progress: Progress | None) -> Iterator[bytes]:
    """The archive's start: `snapshot/`, and each run's link to it."""
    return _compressed(_snapshot(code, ids, progress))


def pack_runs(runs: Iterable[NewRun]) -> bytes:
    """The rest: `runs/ID/` for each, and last the file `end`, which shows that nothing was cut off."""
    return b"".join(_compressed(chain(_runs(runs), [_text("end", "end"), bytes(2 * tarfile.BLOCKSIZE)])))


def _compressed(blocks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(1, wbits=31)
    yield from filter(None, map(compressor.compress, blocks))
    yield compressor.flush()


def _snapshot(code: Delta, ids: Sequence[str], progress: Progress | None) -> Iterator[bytes]:
    for run_id in ids:
        yield _header(f"runs/{run_id}/snapshot", kind=tarfile.SYMTYPE, link=f"../../snapshots/{code.name}/code")
    yield _text("name", code.name)
    if code.manifest is None:
        return
    for folder in ("snapshot", "snapshot/users", "snapshot/code"):
        yield _header(folder, kind=tarfile.DIRTYPE, mode=0o755)
    total, done = sum(file.size for file in code.sent), 0
    for file in code.sent:
        kind = tarfile.REGTYPE if file.link is None else tarfile.SYMTYPE
        # Read-only, since snapshots share their files.
        yield _header(f"snapshot/code/{file.name}", file.size, file.mode & 0o555, kind, file.mtime, file.link or "")
        for chunk in file.content():
            yield chunk
            done += len(chunk)
            if progress:
                progress(done, total)
        yield bytes(-file.size % tarfile.BLOCKSIZE)
    yield _text("snapshot/manifest", json.dumps(code.manifest, separators=(",", ":")))
    yield _text("kept", "".join(f"{name}\0" for name in code.kept))


def _runs(runs: Iterable[NewRun]) -> Iterator[bytes]:
    for script, record, secrets in runs:
        folder = f"runs/{record.id}"
        for name, mode in (("", 0o700), ("/logs", 0o755), ("/state", 0o755)):
            yield _header(folder + name, kind=tarfile.DIRTYPE, mode=mode)
        if secrets:
            yield _text(f"{folder}/state/secrets", "".join(f"{name}={text}\0" for name, text in secrets.items()), 0o600)
        yield _text(f"{folder}/job.sbatch", script)
        yield _text(f"{folder}/run.json", record.text())


def _text(name: str, text: str, mode: int = 0o644) -> bytes:
    data = text.encode(errors="surrogateescape")
    return _header(name, len(data), mode) + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def _header(
    name: str,
    size: int = 0,
    mode: int = 0o644,
    kind: bytes = tarfile.REGTYPE,
    mtime: float | None = None,
    link: str = "",
) -> bytes:
    info = tarfile.TarInfo(name)
    info.size, info.mode, info.type, info.linkname = size, mode, kind, link
    info.mtime = int(time.time() if mtime is None else mtime)
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
