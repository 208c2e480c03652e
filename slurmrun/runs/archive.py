"""New run directories as a stream of compressed tar."""

import tarfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from slurmrun.errors import InputError
from slurmrun.record import Record
from slurmrun.runs.snapshot import File

Progress = Callable[[int, int], None]  # bytes done, bytes in all
_CHUNK = 1 << 20


class NewRun(NamedTuple):
    script: str
    record: Record
    secrets: dict[str, str]


def pack(runs: Sequence[NewRun], code: Sequence[File] | None, progress: Progress | None) -> Iterator[bytes]:
    """`code/` once, `runs/ID/` for each run, and last the file `end`, which shows that nothing was cut off."""
    compressor = zlib.compressobj(1, wbits=31)
    for block in _blocks(runs, code, progress):
        if chunk := compressor.compress(block):
            yield chunk
    yield compressor.flush()


def _blocks(runs: Sequence[NewRun], code: Sequence[File] | None, progress: Progress | None) -> Iterator[bytes]:
    if code is not None:
        yield _header("code", kind=tarfile.DIRTYPE, mode=0o755)
    total, done = sum(file.size for file in code or ()), 0
    for file in code or ():
        kind = tarfile.REGTYPE if file.link is None else tarfile.SYMTYPE
        yield _header(f"code/{file.name}", file.size, file.mode, kind, file.mtime, file.link or "")
        for chunk in _content(file) if file.link is None else ():
            yield chunk
            done += len(chunk)
            if progress:
                progress(done, total)
        yield bytes(-file.size % tarfile.BLOCKSIZE)
    for script, record, secrets in runs:
        folder = f"runs/{record.id}"
        for name, mode in (("", 0o700), ("/logs", 0o755), ("/state", 0o755)):
            yield _header(folder + name, kind=tarfile.DIRTYPE, mode=mode)
        if secrets:
            yield _text(f"{folder}/state/secrets", "".join(f"{name}={text}\0" for name, text in secrets.items()), 0o600)
        yield _text(f"{folder}/job.sbatch", script, 0o644)
        yield _text(f"{folder}/run.json", record.text(), 0o644)
    yield _text("end", "end", 0o644)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _content(file: File) -> Iterator[bytes]:
    left = file.size
    try:
        with open(file.path, "rb") as source:
            while left and (chunk := source.read(min(left, _CHUNK))):
                left -= len(chunk)
                yield chunk
    except OSError as error:
        raise InputError(f"code: cannot read {file.path}: {error.strerror}") from None
    if left:
        raise InputError(f"code: {file.path} changed while it was being sent; launch again")


def _text(name: str, text: str, mode: int) -> bytes:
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
