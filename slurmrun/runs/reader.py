"""Wraps a stream of chunks as a readable file."""

import io
from collections.abc import Callable, Iterable
from typing import Any


class _Raw(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes], on_bytes: Callable[[int], None] | None) -> None:
        self._chunks, self._on_bytes = iter(chunks), on_bytes
        self._buffered = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._buffered = self._buffered or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._buffered))
        buffer[:count], self._buffered = self._buffered[:count], self._buffered[count:]
        if self._on_bytes:
            self._on_bytes(count)
        return count


def as_file(chunks: Iterable[bytes], on_bytes: Callable[[int], None] | None = None) -> "io.BufferedReader[_Raw]":
    return io.BufferedReader(_Raw(chunks, on_bytes), 1 << 18)
