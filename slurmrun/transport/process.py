"""A Link over the pipes of a child process."""

import os
import selectors
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence

from slurmrun.errors import UnreachableError
from slurmrun.transport.base import POLL_SECONDS


class ProcessLink:
    """Use `detach` if the child runs the script itself. Then neither we nor the terminal interrupt it by a signal."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], failure: Callable[[str], UnreachableError], *, detach: bool
    ) -> None:
        pipe = subprocess.PIPE
        self._child = child = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=env, start_new_session=detach
        )
        assert child.stdin and child.stdout and child.stderr
        self._stdin, self._outputs = child.stdin, (child.stdout, child.stderr)
        self._failure, self._detach = failure, detach
        self._closed = False
        # A descriptor must not be closed while a thread waits on it, because its number could be reused.
        self._writing, self._reading = threading.Lock(), threading.Lock()
        self._writable, self._readable = selectors.PollSelector(), selectors.PollSelector()
        os.set_blocking(self._stdin.fileno(), False)
        self._writable.register(self._stdin, selectors.EVENT_WRITE)
        for index, output in enumerate(self._outputs):
            self._readable.register(output, selectors.EVENT_READ, index)

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._writing:
            while rest:
                if self._closed:
                    raise BrokenPipeError
                if self._writable.select(POLL_SECONDS):
                    rest = rest[self._stdin.write(rest) or 0 :]

    def send_eof(self) -> None:
        with self._writing:
            self._stdin.close()

    def receive(self) -> tuple[bytes, bytes] | None:
        with self._reading:
            if self._closed or not self._readable.get_map():
                return None
            gone = self._child.poll() is not None
            ready = self._readable.select(POLL_SECONDS)
            if gone and not ready:
                return None  # a process that the child started still has the pipes open
            data = [b"", b""]
            for key, _ in ready:
                data[key.data] = os.read(key.fd, 1 << 16)
                if not data[key.data]:
                    self._readable.unregister(key.fileobj)
            return data[0], data[1]

    def exit_status(self) -> int | None:
        try:
            status = self._child.wait(2)
        except subprocess.TimeoutExpired:
            return None
        return status if 0 <= status < 255 else None  # 255 is how ssh reports its own failures

    def failure(self, stderr: str) -> UnreachableError:
        return self._failure(stderr)

    def close(self) -> None:
        self._closed = True
        with self._reading:
            for output in self._outputs:
                output.close()
        self.send_eof()
        if not self._detach:
            self._child.terminate()
        if self._child.poll() is None:
            threading.Thread(target=self._child.wait, daemon=True).start()
