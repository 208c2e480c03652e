"""Logs in to one host with fabric, following ssh's rules for host keys and identities."""

import base64
import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from slurmrun.errors import UnreachableError
from slurmrun.transport.base import NeedsOpenSSHError
from slurmrun.transport.known_hosts import KnownHosts
from slurmrun.transport.target import Target
from slurmrun.transport.wire import LINK_ERRORS, Wire


class Session(paramiko.Transport):
    wire: Wire
    disconnect_reason = ""


class _DisconnectReasons(logging.Handler):
    """paramiko reports why the server disconnected only in its log, from the thread that is the session."""

    def emit(self, record: logging.LogRecord) -> None:
        session, message = threading.current_thread(), record.getMessage()
        if isinstance(session, Session) and message.startswith("Disconnect (code "):
            session.disconnect_reason = message.partition("): ")[2]


# Sessions have a log of their own. Otherwise paramiko prints tracebacks on standard error.
_SESSION_LOG = logging.getLogger(f"{__name__}.paramiko")
_SESSION_LOG.propagate = False
_SESSION_LOG.setLevel(logging.INFO)
_SESSION_LOG.addHandler(_DisconnectReasons())
_AGENT_LOCK = threading.Lock()


class Login(paramiko.MissingHostKeyPolicy):
    """One login. It also serves as fabric's host key policy and authentication strategy.

    No host keys are loaded into paramiko, so it calls `missing_host_key` for every key.
    """

    def __init__(self, target: Target, via: Session | None) -> None:
        self._target, self._known = target, KnownHosts(target)
        for key in ("revokedhostkeys", "knownhostscommand"):
            if target.get(key):
                raise NeedsOpenSSHError(f"{target.name}: fabric does not support {key}; use transport: openssh")
        where = f"{target.name}: cannot connect to {target.hostname} port {target.port}"
        try:
            self._wire = Wire(target, via)
        except (*LINK_ERRORS, UnicodeError) as error:
            raise UnreachableError(f"{where}: {_cause(error)}") from None
        self._connection = fabric.Connection(
            "host",  # unused, because we pass the socket; fabric would parse some real names wrongly
            user=target.user,
            config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
            connect_timeout=target.connect_timeout,
            connect_kwargs={
                "sock": self._wire,
                "transport_factory": self._session,
                "auth_strategy": self,
                "banner_timeout": target.connect_timeout,
                "auth_timeout": 60,
                "compress": target.get("compression") == "yes",
            },
        )
        self._connection.client.set_missing_host_key_policy(self)
        try:
            self._connection.open()
        except BaseException as error:
            self.close()
            if isinstance(error, IncompatiblePeer):
                raise NeedsOpenSSHError(f"{where}: {error}; use transport: openssh") from None
            if isinstance(error, LINK_ERRORS):
                raise UnreachableError(f"{where}: {self._wire.error or _cause(error)}") from None
            raise
        self.session: Session = self._connection.transport
        session = self.session
        self._wire.ping = lambda: session.global_request("keepalive@openssh.com")

    def close(self) -> None:
        self._wire.close()
        self._connection.client.close()

    def _session(self, wire: Wire, **options: Any) -> Session:
        session = Session(wire, default_window_size=1 << 24, **options)  # type: ignore[arg-type]
        session.wire = wire
        session.set_log_channel(_SESSION_LOG.name)
        security = session.get_security_options()
        # A server sends only one host key, so ask for a type that we can check.
        security.key_types = sorted(security.key_types, key=lambda name: not self._known.has_key_for(name))
        security.ciphers = sorted(security.ciphers, key=lambda name: "gcm" not in name)  # GCM needs no separate MAC
        return session

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        self._known.check(key)

    def authenticate(self, transport: Session) -> None:
        target, reason = self._target, "no usable key was found"
        with _agent(target) as agent_keys:
            for key in _identities(target, agent_keys):
                try:
                    more = transport.auth_publickey(target.user, key)
                except paramiko.BadAuthenticationType as error:
                    reason = f"the server requires {' or '.join(error.allowed_types)}"
                    break
                except LINK_ERRORS as error:
                    if "too many authentication" in transport.disconnect_reason.lower():
                        reason = "too many keys were tried; set IdentitiesOnly"
                        break
                    # paramiko reports a lost connection as an authentication failure too.
                    if not transport.is_active() or "timeout" in str(error):
                        if isinstance(key, paramiko.AgentKey) and "signing" in str(error):
                            reason = "the SSH agent refused to sign"
                            break
                        raise EOFError from None
                    reason = "no key was accepted"
                    continue
                if transport.is_authenticated():
                    return
                reason = f"the server also requires {' or '.join(more)}"
                if "publickey" not in more:
                    break
        raise NeedsOpenSSHError(
            f"{target.name}: the login was refused for {target.user}: {reason}.\n"
            "Load the key with ssh-add. For a password or a second factor, use transport: openssh."
        )


@contextlib.contextmanager
def _agent(target: Target) -> Iterator[tuple[paramiko.AgentKey, ...]]:
    setting = target.get("identityagent", "SSH_AUTH_SOCK")
    named = setting == "SSH_AUTH_SOCK" or not setting
    path = target.env.get(setting, "") if named else target.paths("identityagent")[0]
    with contextlib.ExitStack() as stack:
        keys: tuple[paramiko.AgentKey, ...] = ()
        if path:
            with contextlib.suppress(*LINK_ERRORS):
                keys = stack.enter_context(contextlib.closing(_connect_to_agent(path))).get_keys()
        yield keys


def _connect_to_agent(path: str) -> paramiko.Agent:
    """paramiko takes the agent's socket only from the environment."""
    with _AGENT_LOCK:
        previous = os.environ.get("SSH_AUTH_SOCK")
        os.environ["SSH_AUTH_SOCK"] = path
        try:
            return paramiko.Agent()
        finally:
            if previous is None:
                del os.environ["SSH_AUTH_SOCK"]
            else:
                os.environ["SSH_AUTH_SOCK"] = previous


def _identities(target: Target, agent_keys: tuple[paramiko.AgentKey, ...]) -> Iterator[paramiko.PKey]:
    """Yield keys in ssh's order: the agent's keys that IdentityFile names, its other keys, and then the key files."""
    in_agent: dict[bytes, paramiko.PKey] = {key.asbytes(): key for key in agent_keys}
    files = []
    for path in target.paths("identityfile"):
        if (blob := _public_key(path)) in in_agent:
            yield in_agent.pop(blob)
        else:
            files.append(path)
    if target.get("identitiesonly") != "yes":
        yield from in_agent.values()
    for path in files:
        try:
            key = paramiko.PKey.from_path(path)
        except Exception:  # the class differs for a missing file, a passphrase and an unsupported key type
            continue
        yield key


def _public_key(path: str) -> bytes:
    with contextlib.suppress(OSError, ValueError, IndexError), open(path.removesuffix(".pub") + ".pub", "rb") as file:
        return base64.b64decode(file.read().split()[1])
    # OpenSSH's private key files contain the public key unencrypted, even if they have a passphrase.
    with contextlib.suppress(OSError, ValueError, IndexError), open(path, "rb") as file:
        message = paramiko.Message(base64.b64decode(file.read().split(b"-----")[2]))
        if message.get_bytes(15) == b"openssh-key-v1\0":
            for _ in ("cipher", "key derivation", "its options"):
                message.get_string()
            message.get_int()
            return message.get_string()
    return b""


def _cause(error: BaseException) -> str:
    if isinstance(error, paramiko.ChannelException):
        return f"the jump host reports: {error.text}"
    if isinstance(error, EOFError) or "banner" in str(error) or "No existing session" in str(error):
        return "the server closed the connection or did not answer"
    return getattr(error, "strerror", None) or str(error)
