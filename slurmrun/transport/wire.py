"""The byte stream under a paramiko session, and the watch that notices when it has died in silence."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable

import paramiko

from slurmrun.transport.base import last_line
from slurmrun.transport.target import Target


class Wire:
    """A socket, as paramiko needs one: TCP, a ProxyCommand, or a channel of the jump host `via`.

    paramiko's keepalive asks for no answer, so it cannot tell a dead link from a quiet one.
    """

    def __init__(self, target: Target, via: paramiko.Transport | None) -> None:
        self.ping: Callable[[], object] | None = None
        self.trouble = ""
        self._closed = False  # paramiko expects every socket to have this attribute
        self._interval, self._limit = target.alive_interval, target.number("serveralivecountmax", 3)
        self._heard, self._unanswered = time.monotonic(), 0
        self._proxy: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | paramiko.Channel
        address, timeout = (target.hostname, target.port), target.connect_timeout
        if via:
            self._socket = via.open_channel("direct-tcpip", address, ("127.0.0.1", 0), timeout=timeout)
        elif command := target.get("proxycommand"):
            self._socket, theirs = socket.socketpair()
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (close() does it)
            with theirs:
                argv = ["/bin/sh", "-c", f"exec {target.expand(command)}"]
                end = theirs.fileno()
                self._proxy = subprocess.Popen(argv, stdin=end, stdout=end, stderr=self._log, env=target.env)
        else:
            self._socket = socket.create_connection(address, timeout)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._closing = threading.Lock()

    def settimeout(self, seconds: float) -> None:
        self._socket.settimeout(seconds)

    def send(self, data: bytes) -> int:
        try:
            return self._socket.send(data)
        except TimeoutError:
            self._silent()
            raise

    def recv(self, size: int) -> bytes:
        try:
            data = self._socket.recv(size)
        except TimeoutError:
            self._silent()
            raise
        self._heard, self._unanswered = time.monotonic(), 0
        return data

    def _silent(self) -> None:
        # Count pings rather than seconds: a laptop's sleep, or Ctrl-Z, is not the server's silence.
        if self.ping and time.monotonic() - self._heard > self._interval:
            self._heard, self._unanswered = time.monotonic(), self._unanswered + 1
            if self._unanswered > self._limit:
                self.trouble = f"no answer for {self._interval * self._unanswered} s"
                self.close()
                raise EOFError
            threading.Thread(target=self._ping, args=(self.ping,), daemon=True).start()

    @staticmethod
    def _ping(ping: Callable[[], object]) -> None:
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            ping()

    def close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._closed = True
            with contextlib.suppress(OSError, EOFError):
                self._socket.shutdown(socket.SHUT_RDWR)  # close alone would wait for the thread that reads
            with contextlib.suppress(OSError, EOFError):
                self._socket.close()
            if self._proxy:
                self._proxy.kill()
                self._proxy.wait()
                with self._log as log:
                    said = os.pread(log.fileno(), 65536, 0).decode(errors="replace")
                self.trouble = self.trouble or last_line(said)
