"""What all transports share: a command is a Link, which a Stream feeds and unframes."""

from __future__ import annotations

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from slurmrun.errors import UnreachableError
from slurmrun.transport import framing

TICK = 0.2  # how often a blocked thread looks up; data never waits for it
_GRACE = 2.0  # for a script to tidy up once its input has failed
_PIECE = 1 << 18
_STDERR_KEPT = 1 << 22


class LoginRefusedError(UnreachableError):
    """The host key, the credentials or the account were not accepted. Trying again will not help."""


class NeedsOpenSSHError(LoginRefusedError):
    """fabric could not log in, where ssh, which can ask questions and knows more methods, may."""


class Link(Protocol):
    """One running shell. One thread sends while another receives."""

    def send(self, data: bytes) -> None:
        """Raises OSError once nobody reads."""

    def send_eof(self) -> None: ...

    def receive(self) -> tuple[bytes, bytes] | None:
        """Standard output and error, both empty after a silent TICK; None at the end."""

    def exit_status(self) -> int | None:
        """The shell's, or None where it did not exit by itself."""

    def failure(self, stderr: str) -> UnreachableError:
        """Why the output broke off. `stderr` is empty once the script has begun: its words are not the link's."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Result:
    status: int
    stdout: bytes
    stderr: str
    startup: str


class Stream:
    """A running script. Iterate for its standard output; `status` is there after the end."""

    status: int

    def __init__(self, where: str, link: Link, token: str, request: bytes, stdin: Iterable[bytes]) -> None:
        self._where, self._link = where, link
        self._out, self._err = framing.Frame(token), framing.Frame(token)
        self._stderr = bytearray()
        self._closed = False
        self._on_stderr: Callable[[bytes], None] | None = None
        self._input_error: BaseException | None = None
        self._give_up = float("inf")
        self._chunks = self._read()
        self._feeder = threading.Thread(target=self._feed, args=(request, stdin), daemon=True)
        self._feeder.start()

    @property
    def stderr(self) -> str:
        """The script's own standard error (its last 4 MiB)."""
        return self._stderr.decode(errors="replace")

    @property
    def startup(self) -> str:
        """What the log-in files and the prelude printed on standard error."""
        return self._err.before.decode(errors="replace")

    def converse(self, on_stderr: Callable[[bytes], None]) -> Iterator[bytes]:
        """Iterate where the other side waits for an answer: neither stream is held back or kept."""
        self._on_stderr = on_stderr
        return self._chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._link.close()
            # The caller may want its iterable back, but one that blocks must not hold us.
            if threading.current_thread() is not self._feeder:
                self._feeder.join(1)

    def _feed(self, request: bytes, stdin: Iterable[bytes]) -> None:
        try:
            if self._send(request):
                for chunk in stdin:
                    if not self._send(chunk):
                        break
        except BaseException as error:
            self._input_error, self._give_up = error, time.monotonic() + _GRACE
        finally:
            self._link.send_eof()

    def _send(self, data: bytes) -> bool:
        try:
            for start in range(0, len(data), _PIECE):
                self._link.send(data[start : start + _PIECE])
        except OSError:
            return False  # the reading side finds out whether the script ended or the link did
        return not self._closed

    def _read(self) -> Iterator[bytes]:
        try:
            # Stop at the markers: ~/.bash_logout, or a daemon that holds the pipes, is not worth waiting for.
            while self._out.status is None or self._err.status is None:
                received = None if self._closed or time.monotonic() > self._give_up else self._link.receive()
                if received is None:
                    raise self._input_error or self._failure()
                said, chunk = self._err.feed(received[1]), self._out.feed(received[0])
                if not self._on_stderr:
                    self._stderr += said
                    del self._stderr[:-_STDERR_KEPT]
                elif said:
                    self._on_stderr(said)
                elif not any(received):
                    chunk = self._out.release()
                if chunk:
                    yield chunk
        finally:
            self.close()
        if self._input_error:
            raise self._input_error
        self.status = self._out.status

    def _failure(self) -> UnreachableError:
        if self._closed:
            return UnreachableError(f"{self._where}: the command was closed before its end")
        status = self._link.exit_status()
        # 254 is sshd's own, while log-ins are off for maintenance.
        if self._out.begun or status is None or status == 254:
            return self._link.failure("" if self._err.begun else self.startup)
        said = last_line(self.startup) or last_line(self._out.before.decode(errors="replace"))
        return LoginRefusedError(
            f"{self._where}: the shell exited with status {status} before the command began{said and ': '}{said}\n"
            "Look at login_setup and the account's start-up files."
        )


class Transport(ABC):
    """Runs bash scripts in one place. Several threads may share it."""

    def __init__(self, where: str) -> None:
        self._where = where

    @abstractmethod
    def _open(self) -> Link:
        """Start `framing.shell`, logging in first if need be."""

    @abstractmethod
    def close(self) -> None:
        """Log out. A later command logs in again."""

    def stream(self, script: str, stdin: Iterable[bytes] = (), *, prelude: str = "") -> Stream:
        """Start `script`, after `prelude`, as one command. `stdin` is iterated in another thread."""
        token = framing.new_token()
        request = framing.request(script, prelude, token)
        return Stream(self._where, self._open(), token, request, stdin)

    def run(self, script: str, stdin: Iterable[bytes] = (), *, prelude: str = "") -> Result:
        with self.stream(script, stdin, prelude=prelude) as stream:
            stdout = b"".join(stream)
        return Result(stream.status, stdout, stream.stderr, stream.startup)

    def __enter__(self) -> Transport:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def has_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()  # a prompt would stop a background job
    except OSError:
        return False


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300]
