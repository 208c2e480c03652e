"""Splits a log's bytes into lines, however they are divided into chunks."""

LONGEST_LINE = 1 << 20


class LineSplitter:
    """Each update of a progress bar, which ends with \\r, counts as a line. A very long line is split into parts."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_return = False  # If \r has ended a line since the last \n, the next \n adds no empty line.

    @property
    def has_rest(self) -> bool:
        return bool(self._rest)

    def split(self, chunk: bytes) -> list[bytes]:
        lines: list[bytes] = []
        for piece in chunk.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            ending = piece[len(text) :]
            if self._rest or not ending or len(text) > LONGEST_LINE:
                self._rest += text
                lines += self._full_parts()
                if not ending:
                    break
                text = bytes(self._rest)
                self._rest.clear()
            if text or (ending != b"\r" and not self._after_return):
                lines.append(text)
            self._after_return = ending == b"\r" and (self._after_return or bool(text))
        return lines

    def _full_parts(self) -> list[bytes]:
        parts = []
        while len(self._rest) > LONGEST_LINE:
            cut = LONGEST_LINE
            while self._rest[cut] & 0xC0 == 0x80 and cut > LONGEST_LINE - 3:  # Do not split a UTF-8 character.
                cut -= 1
            parts.append(bytes(self._rest[:cut]))
            del self._rest[:cut]
        return parts
