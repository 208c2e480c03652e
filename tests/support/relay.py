"""A TCP relay on loopback that delays, counts and breaks connections, for tests and benchmarks."""

from __future__ import annotations

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable


class Relay:
    """Forwards `port` to `target_port`, with a delay in seconds in each direction. "Up" is towards the target."""

    def __init__(self, target_port: int, delay: float = 0.0) -> None:
        self.connections = self.bytes_up = self.bytes_down = 0
        self._target, self._delay = ("127.0.0.1", target_port), delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._open: set[socket.socket] = set()
        self._frozen: set[socket.socket] = set()
        self._refusing = False
        self._budget: int | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Relay:
        _start(self._accept)
        return self

    def __exit__(self, *_: object) -> None:
        self.refuse(True)
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def cut(self) -> None:
        """Drop the open connections. New ones still work."""
        with self._lock:
            for end in self._open:
                _shut(end)

    def freeze(self) -> None:
        """From now on, the open connections silently drop all data."""
        with self._lock:
            self._frozen |= self._open

    def refuse(self, refusing: bool = True) -> None:
        """Close new connections immediately, without counting them."""
        self._refusing = refusing

    def cut_after_up(self, nbytes: int) -> None:
        """Drop the connections once, after this many more bytes were sent to the target."""
        with self._lock:
            self._budget = nbytes

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server:
            with self._lock:
                if self._refusing or server.connect_ex(self._target):
                    return
                self.connections += 1
                self._open |= {client, server}
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            down = _start(self._pump, server, client, False)
            self._pump(client, server, True)
            down.join()
            with self._lock:
                self._open -= {client, server}
                self._frozen -= {client, server}

    def _pump(self, source: socket.socket, sink: socket.socket, up: bool) -> None:
        # Reading continues while earlier data waits, so the delay is latency and not a limit on throughput.
        waiting: queue.Queue[tuple[float, bytes]] = queue.Queue(4096)
        writer = _start(self._deliver, waiting, source, sink, up)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                waiting.put((time.monotonic() + self._delay, data))
        waiting.put((time.monotonic() + self._delay, b""))
        writer.join()

    def _deliver(
        self, waiting: queue.Queue[tuple[float, bytes]], source: socket.socket, sink: socket.socket, up: bool
    ) -> None:
        while True:
            due, data = waiting.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if not data:
                return _shut(sink, socket.SHUT_WR)
            if sink in self._frozen:
                continue
            last = False
            with self._lock:
                if up and self._budget is not None:
                    data = data[: self._budget]
                    self._budget = self._budget - len(data) or None
                    last = self._budget is None
                self.bytes_up += len(data) * up
                self.bytes_down += len(data) * (not up)
            try:
                sink.sendall(data)
            except OSError:
                _shut(source)
                self._frozen.add(sink)
            if last:
                self.cut()


def _start(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _shut(end: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(how)
