"""Downloading a run's logs and results."""

import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO

from slurmrun.errors import InputError
from slurmrun.runs.archive import Progress
from slurmrun.runs.reader import as_file
from slurmrun.runs.run import Run
from slurmrun.runs.site import Site, log


def fetch(site: Site, run: Run, destination: Path, checkpoints: bool, progress: Progress | None) -> Path:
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
                unpack(source, destination)
            except tarfile.TarError as error:
                source.read()
                site.finish(stream)
                raise InputError(f"the download of {run.id} is damaged: {error}") from None
        source.read()
    site.finish(stream)
    return destination


def unpack(source: IO[bytes], destination: Path) -> None:
    """Nothing is written outside the destination, whatever names and links the archive has."""
    try:
        destination.mkdir(parents=True, exist_ok=True)
        root = destination.resolve()
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 18) as archive:
            for member in archive:
                name = PurePosixPath(member.name)
                if ".." in name.parts or not (root / name).parent.resolve().is_relative_to(root):
                    log.warning(f"left out {member.name}, which is outside {destination}")
                else:
                    _extract(archive, member, root / name, root)
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or destination}: {error.strerror}") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, target: Path, root: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        target.mkdir(exist_ok=True)
    elif member.issym() and (target.parent / member.linkname).resolve().is_relative_to(root):
        target.unlink(missing_ok=True)
        target.symlink_to(member.linkname)
    elif member.isfile() and (content := archive.extractfile(member)):
        # Under another name until it is whole, so that a cut link leaves no short file that looks right.
        draft = target.with_name(f".slurmrun-{os.getpid()}.part")
        try:
            draft.unlink(missing_ok=True)
            with draft.open("xb") as file:
                shutil.copyfileobj(content, file, 1 << 20)
            if member.mode & 0o100:
                draft.chmod(draft.stat().st_mode | 0o100)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    else:
        log.warning(f"left out {member.name}, " + (f"a link to {member.linkname}" if member.linkname else "not a file"))
