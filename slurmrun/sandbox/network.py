"""Loopback addresses and free ports."""

import ipaddress
import random
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

from slurmrun.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"
# Jobs and the kernel choose lower ports, so the port of a stopped daemon is still free when it starts again.
_PORTS = range(61000, 65000)


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    port: int

    @property
    def endpoint(self) -> str:
        return f"{self.address}:{self.port}"


@dataclass(frozen=True)
class Network:
    controller: Host
    nodes: dict[str, Host]
    ssh_port: int

    @classmethod
    def choose(cls, nodes: Sequence[str], own_names: bool, held: ExitStack) -> "Network":
        """Slurm listens on every address or on that of the host's name, and ignores NodeAddr.

        With `own_names` each daemon gets its own host name. Otherwise they all use the machine's name.
        """
        if own_names:
            login, first = ("sandbox-login", LOOPBACK), ipaddress.IPv4Address("127.0.2.1")
            places = {node: (node, str(first + index)) for index, node in enumerate(nodes)}
        else:
            login = _this_host()
            places = dict.fromkeys(nodes, login)

        def host(name: str, address: str) -> Host:
            return Host(name, address, reserve_port(held, address))

        return cls(host(*login), {node: host(*place) for node, place in places.items()}, reserve_port(held))


def reserve_port(held: ExitStack, address: str = LOOPBACK) -> int:
    """Reserve a free port until `held` closes. No other caller gets it, but a server with SO_REUSEADDR can use it."""
    start = random.SystemRandom().randrange(len(_PORTS))
    for port in chain(_PORTS[start:], _PORTS[:start]):
        try:
            with socket.socket() as probe:
                probe.bind((address, port))
            holder = held.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((address, port))
        except OSError:
            continue
        return port
    raise SandboxError(f"cannot find a free port on {address}: is the loopback interface up?")


def accepts(endpoint: str) -> bool:
    host, _, port = endpoint.rpartition(":")
    is_path = endpoint.startswith("/")
    with socket.socket(socket.AF_UNIX if is_path else socket.AF_INET) as probe:
        probe.settimeout(1)
        return probe.connect_ex(endpoint if is_path else (host, int(port))) == 0


def has_ipv4() -> bool:
    """Whether Slurm's lookups of IPv4 addresses work. They fail if 127.0.0.1 is the machine's only address."""
    try:
        socket.getaddrinfo(LOOPBACK, None, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    except socket.gaierror:
        return False
    return True


def _this_host() -> tuple[str, str]:
    name = socket.gethostname()
    try:
        address = socket.gethostbyname(name)
    except OSError:
        address = None
    if address is None or not ipaddress.ip_address(address).is_loopback:
        raise SandboxError(
            f"Slurm would listen on the address of {name} ({address or 'unknown'}), which is not loopback: "
            "install nss_wrapper, so that the sandbox can choose its own addresses"
        )
    return name.partition(".")[0], address
