"""One file of a snapshot: what is sent for it, and the digest of that."""

import codecs
import hashlib
import os
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from slurmrun.errors import InputError

_CHUNK = 1 << 20
_SHELL_SUFFIXES = (".sh", ".bash", ".sbatch", ".slurm")


class File(Struct, frozen=True):
    name: str
    path: str
    size: int
    mode: int
    mtime: float
    link: str | None = None
    digest: str = ""
    mended: bytes | None = None  # sent in place of a script that was saved on Windows

    def digested(self) -> "File":
        digest = self._hasher()
        for chunk in self._chunks():
            if len(chunk) == self.size and (mended := _for_unix(self.name, chunk)) != chunk:
                return replace(self, size=len(mended), mended=mended).digested()
            digest.update(chunk)
        return replace(self, digest=digest.hexdigest()[:24])

    def content(self) -> Iterator[bytes]:
        """Later launches go by the digest, so other bytes must never be stored under it."""
        digest = self._hasher()
        for chunk in self._chunks():
            digest.update(chunk)
            yield chunk
        if not digest.hexdigest().startswith(self.digest):
            raise self._changed()

    def _hasher(self) -> "hashlib._Hash":
        return hashlib.sha256(os.fsencode(f"{self.mode:o} {self.link or ''}\0"))

    def _chunks(self) -> Iterator[bytes]:
        if self.mended is not None:
            yield self.mended
        elif self.link is None:
            left = self.size
            try:
                with open(self.path, "rb", buffering=0) as source:
                    while left and (chunk := source.read(min(left, _CHUNK))):
                        left -= len(chunk)
                        yield chunk
            except OSError as error:
                raise InputError(f"code: cannot read {self.path}: {error.strerror}") from None
            if left:
                raise self._changed()

    def _changed(self) -> InputError:
        return InputError(f"code: {self.path} changed while it was being sent; launch again")


def _for_unix(name: str, text: bytes) -> bytes:
    """Neither bash nor the kernel can run a script with CRLF line ends or a byte order mark."""
    bare = text.removeprefix(codecs.BOM_UTF8)
    if not (bare.startswith(b"#!") or name.endswith(_SHELL_SUFFIXES)) or b"\0" in bare:
        return text
    # Where the first line ends plainly, a later CRLF is meant.
    return bare.replace(b"\r\n", b"\n") if bare.partition(b"\n")[0].endswith(b"\r") else bare
