"""Downloads a run's logs and results."""

import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from slurmrun.errors import InputError
from slurmrun.record import read_record
from slurmrun.runs import layout
from slurmrun.runs.launch.archive import Progress
from slurmrun.runs.reader import as_file
from slurmrun.runs.site import Site, log
from slurmrun.runs.state.run import Run

_WEIGHTS = (".safetensors", ".bin", ".index.json")


def fetch(site: Site, run: Run, destination: Path, checkpoints: bool, progress: Progress | None) -> Path:
    _refuse_other_files(destination, run)
    done = total = 0

    def count(size: int) -> None:
        nonlocal done
        done += size
        if progress and total:
            progress(min(done, total), total)

    with site.start("fetch", id=run.id, output=run.output, checkpoints=checkpoints) as stream:
        source = as_file(stream, count)
        if size := source.readline():
            total = int(size) << 10
            try:
                _rename_old_weights(destination / layout.OUTPUT / layout.MODEL, unpack(source, destination))
            except tarfile.TarError as error:
                source.read()
                site.finish(stream)
                raise InputError(f"the download of {run.id} is damaged: {error}") from None
        source.read()
    site.finish(stream)
    return destination


def _refuse_other_files(destination: Path, run: Run) -> None:
    """The record is first in the archive, so the folder of an earlier fetch has it even if that was interrupted."""
    if not any(not path.match(".slurmrun-*.part") and path.name != ".DS_Store" for path in destination.glob("*")):
        return
    try:
        stored_id = read_record((destination / layout.RECORD).read_text("utf-8")).id
    except (OSError, ValueError, msgspec.ValidationError):
        stored_id = None
    if stored_id != run.id:
        what = f"the run {stored_id}" if stored_id else "other files"
        raise InputError(f"{destination} holds {what}, so nothing was fetched; name a new or empty folder")


def _rename_old_weights(model: Path, fetched: set[Path]) -> None:
    """A resumed run may have exported other shards, and transformers would load the earlier ones."""
    for path in model.glob("*") if model in fetched else ():
        if path.name.endswith(_WEIGHTS) and path not in fetched:
            path.rename(f"{path}.earlier")
            log.warning(f"{path} is not part of the run's model any more, and now has the suffix .earlier")


def unpack(source: IO[bytes], destination: Path) -> set[Path]:
    """Nothing is written outside the destination, and no link leads out of it, whatever the archive holds."""
    written = set()
    try:
        destination.mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 18) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if _is_inside(destination, name):
                    _extract(archive, member, destination / name, len(name.parts) - 1)
                    written.add(destination / name)
                else:
                    log.warning(f"left out {member.name}, which is outside {destination} or behind a link")
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or destination}: {error.strerror}") from None
    return written


def _is_inside(root: Path, name: PurePosixPath) -> bool:
    """Refuse any link in the path. Resolving links is unsafe, because a chain can exceed the maximum path length."""
    if name.is_absolute() or not name.parts or ".." in name.parts or "\0" in str(name):
        return False
    return not any((root / parent).is_symlink() for parent in list(name.parents)[:-1])


def _stays_inside(link: str, depth: int) -> bool:
    """Allow `..` only at the start. After a name, it could leave the folder if that name later becomes a link."""
    path = PurePosixPath(link)
    ups = path.parts.count("..")
    return bool(link) and "\0" not in link and not path.is_absolute() and ups <= depth and ".." not in path.parts[ups:]


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, target: Path, depth: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        target.mkdir(exist_ok=True)
    elif member.issym() and _stays_inside(member.linkname, depth):
        target.unlink(missing_ok=True)
        target.symlink_to(member.linkname)
    elif member.isfile() and (content := archive.extractfile(member)):
        # Write to a temporary name, so that a lost connection leaves no truncated file under the real one.
        temporary = target.with_name(f".slurmrun-{os.getpid()}.part")
        try:
            temporary.unlink(missing_ok=True)
            with temporary.open("xb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            if member.mode & 0o100:
                temporary.chmod(temporary.stat().st_mode | 0o100)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    else:
        log.warning(f"left out {member.name}, " + (f"a link to {member.linkname}" if member.linkname else "not a file"))
