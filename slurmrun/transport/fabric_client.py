"""Runs each command in a channel of a fabric connection."""

import contextlib
import threading

import paramiko

from slurmrun.errors import UnreachableError
from slurmrun.transport import framing
from slurmrun.transport.base import POLL_SECONDS, Link, shell_ended, with_detail
from slurmrun.transport.login import Login, Session
from slurmrun.transport.target import Target
from slurmrun.transport.wire import LINK_ERRORS


class Fabric:
    def __init__(self, route: list[Target]) -> None:
        self._route, self._name = route, route[-1].name
        # A chain is the logins to the jump hosts and then to the host. Another is added at the server's MaxSessions.
        self._chains: list[list[Login]] = []

    def open(self) -> Link:
        for chain in list(self._chains):
            try:
                return self._start(chain[-1].session)
            except LINK_ERRORS:
                # Nothing has been sent yet, so a new connection cannot run the script twice.
                if not chain[-1].session.is_active():
                    self._chains.remove(chain)
                    _close(chain)
        self._chains.append(self._log_in())
        try:
            return self._start(self._chains[-1][-1].session)
        except LINK_ERRORS as error:
            _close(self._chains.pop())
            reason = str(error) or "the connection was lost"
            raise UnreachableError(f"{self._name}: cannot start a command: {reason}") from None

    def close(self) -> None:
        while self._chains:
            _close(self._chains.pop())

    def _log_in(self) -> list[Login]:
        chain: list[Login] = []
        try:
            for hop in self._route:
                chain.append(Login(hop, chain[-1].session if chain else None))
        except BaseException as error:
            _close(chain)
            if isinstance(error, UnreachableError) and len(chain) + 1 < len(self._route):
                raise type(error)(f"{self._name}: jump host {error}") from None
            raise
        return chain

    def _start(self, session: Session) -> Link:
        channel = session.open_session(timeout=120)
        channel.exec_command(framing.REMOTE_COMMAND)
        return ChannelLink(self._name, session, channel)


def _close(chain: list[Login]) -> None:
    for login in reversed(chain):
        login.close()


class ChannelLink:
    def __init__(self, name: str, session: Session, channel: paramiko.Channel) -> None:
        self._name, self._session, self._channel = name, session, channel
        self._has_data = threading.Event()
        channel.in_buffer.set_event(self._has_data)
        channel.in_stderr_buffer.set_event(self._has_data)

    def send(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except LINK_ERRORS as error:
            raise BrokenPipeError from error

    def send_eof(self) -> None:
        with contextlib.suppress(*LINK_ERRORS):
            self._channel.shutdown_write()

    def receive(self) -> tuple[bytes, bytes] | None:
        channel = self._channel
        for _ in range(2):
            self._has_data.clear()
            ended = channel.eof_received or channel.closed or not self._session.is_active()
            try:
                # Read everything at once, because paramiko copies the rest of its buffer on every read.
                out = channel.recv(1 << 25) if channel.recv_ready() else b""
                err = channel.recv_stderr(1 << 25) if channel.recv_stderr_ready() else b""
            except LINK_ERRORS:
                return None
            if out or err:
                return out, err
            if ended:
                return None
            if not self._has_data.wait(POLL_SECONDS):
                break
        return b"", b""

    def exit_status(self) -> int | None:
        self._channel.status_event.wait(2)
        status = self._channel.exit_status
        return status if 0 <= status < 255 else None

    def failure(self, stderr: str) -> UnreachableError:
        if self._session.is_active():
            return shell_ended(self._name, stderr)
        reason = self._session.wire.error or self._session.disconnect_reason
        return UnreachableError(with_detail(f"{self._name}: the connection was lost", reason))

    def close(self) -> None:
        with contextlib.suppress(*LINK_ERRORS):
            self._channel.close()
