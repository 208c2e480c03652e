"""A new run directory as a stream of compressed tar."""

import tarfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence

from slurmrun.errors import InputError
from slurmrun.runs.snapshot import File

Progress = Callable[[int, int], None]  # bytes done, bytes in all
_CHUNK = 1 << 20


def pack(
    script: str, record: str, secrets: dict[str, str], code: Sequence[File] | None, progress: Progress | None
) -> Iterator[bytes]:
    compressor = zlib.compressobj(1, wbits=31)
    for block in _blocks(script, record, secrets, code, progress):
        if chunk := compressor.compress(block):
            yield chunk
    yield compressor.flush()


def _blocks(
    script: str, record: str, secrets: dict[str, str], code: Sequence[File] | None, progress: Progress | None
) -> Iterator[bytes]:
    for folder in ("logs", "state", *(() if code is None else ("code",))):
        yield _header(folder, kind=tarfile.DIRTYPE, mode=0o755)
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
    if secrets:
        yield _text("state/secrets", "".join(f"{name}={value}\0" for name, value in secrets.items()), 0o600)
    yield _text("job.sbatch", script, 0o644)
    yield _text("run.json", record, 0o644)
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
