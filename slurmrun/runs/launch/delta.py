"""Decides which files a launch must upload, given a snapshot that the cluster already has (the base)."""

import base64
import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Sequence

from msgspec import Struct

from slurmrun.runs.launch.code_file import File

Entry = tuple[str, int, int]  # A file's digest, size and modification time.


class Delta(Struct, frozen=True):
    """The snapshot `name` has the base's `kept` files and the `sent` files. Without a manifest, it is the base."""

    name: str
    sent: Sequence[File] = ()
    kept: Sequence[str] = ()
    manifest: dict[str, Entry] | None = None


def project_key(code_folder: str) -> str:
    """Return the name prefix of this folder's snapshots, with which a launch finds the most similar base."""
    return hashlib.sha256(os.fsencode(code_folder)).hexdigest()[:8]


def compare(files: Sequence[File], facts: dict[str, str], prefix: str) -> Delta:
    """`facts` has the description of the base from delta.sh, if there is a base."""
    intact, present = _read_base(facts.get("base files", ""))
    kept = {file.name: intact[file.name] for file in files if intact.get(file.name, ("",))[0] == file.digest}
    if "base" in facts and len(kept) == len(files) == present:
        return Delta(facts["base"])
    sent = [file for file in files if file.name not in kept]
    manifest = kept | {file.name: (file.digest, file.size, int(file.mtime)) for file in sent}
    return Delta(f"{prefix}-{os.urandom(6).hex()}", sent, list(kept), manifest)


def _read_base(packed: str) -> tuple[dict[str, Entry], int]:
    """Return the files that still match the manifest, and the number of files on disk.

    A site's purge policy or a person may have deleted or edited some.
    """
    try:
        text = gzip.decompress(base64.b64decode(packed)).decode(errors="surrogateescape")
        manifest, *listing, _ = text.split("\0")
        on_disk = {}
        for line in listing:
            kind, size, mtime, name = line.split(" ", 3)
            on_disk[name] = None if kind == "l" else (int(size), float(mtime))
        intact = {
            name: (digest, size, mtime)
            for name, (digest, size, mtime) in json.loads(manifest).items()
            if on_disk.get(name, ()) in (None, (size, mtime))
        }
    except (ValueError, TypeError, AttributeError, OSError, EOFError, zlib.error):
        return {}, -1
    return intact, len(on_disk)
