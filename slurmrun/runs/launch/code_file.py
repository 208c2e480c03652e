"""One file of a snapshot: the bytes that are uploaded for it, and their digest."""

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
    converted: bytes | None = None  # Uploaded instead of the file, if it is a script that was saved on Windows.

    def digested(self) -> "File":
        digest = self._hasher()
        for chunk in self._chunks():
            if len(chunk) == self.size and (converted := _for_unix(self.name, chunk)) != chunk:
                return replace(self, size=len(converted), converted=converted).digested()
            digest.update(chunk)
        return replace(self, digest=digest.hexdigest()[:24])

    def content(self) -> Iterator[bytes]:
        """Yield the bytes, and fail if they no longer match the digest. Later launches rely on the digest."""
        digest = self._hasher()
        for chunk in self._chunks():
            digest.update(chunk)
            yield chunk
        if not digest.hexdigest().startswith(self.digest):
            raise self._changed()

    def _hasher(self) -> "hashlib._Hash":
        return hashlib.sha256(os.fsencode(f"{self.mode:o} {self.link or ''}\0"))

    def _chunks(self) -> Iterator[bytes]:
        if self.converted is not None:
            yield self.converted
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
    without_mark = text.removeprefix(codecs.BOM_UTF8)
    if not (without_mark.startswith(b"#!") or name.endswith(_SHELL_SUFFIXES)) or b"\0" in without_mark:
        return text
    # If the first line ends with a plain LF, any later CRLF is intentional.
    return without_mark.replace(b"\r\n", b"\n") if without_mark.partition(b"\n")[0].endswith(b"\r") else without_mark
