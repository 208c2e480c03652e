"""Loopback addresses and free ports."""

import ipaddress
import random
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from slurmrun.sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"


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
    def choose(cls, nodes: Sequence[str], own_names: bool) -> "Network":
        """Slurm listens on every address or on that of the host's name, whatever NodeAddr says.

        With `own_names` each daemon is told a host name of its own. Otherwise all share the machine's.
        """
        ssh_port, controller_port, *ports = free_ports(len(nodes) + 2)
        if own_names:
            first = ipaddress.IPv4Address("127.0.2.1")
            hosts = {name: Host(name, str(first + i), ports[i]) for i, name in enumerate(nodes)}
            return cls(Host("sandbox-login", LOOPBACK, controller_port), hosts, ssh_port)
        name, address = _this_host()
        hosts = {node: Host(name, address, port) for node, port in zip(nodes, ports, strict=True)}
        return cls(Host(name, address, controller_port), hosts, ssh_port)


def free_ports(count: int) -> list[int]:
    """From below the range that the kernel hands out, so that a stopped daemon finds its port still free."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(range(10000, 29000), 19000):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise SandboxError(f"cannot find {count} free ports on {LOOPBACK}: is the loopback interface up?")


def accepts(endpoint: str) -> bool:
    host, _, port = endpoint.rpartition(":")
    is_path = endpoint.startswith("/")
    with socket.socket(socket.AF_UNIX if is_path else socket.AF_INET) as probe:
        probe.settimeout(1)
        return probe.connect_ex(endpoint if is_path else (host, int(port))) == 0


def has_ipv4() -> bool:
    """Whether Slurm's look-ups of IPv4 addresses work: they fail where 127.0.0.1 is the machine's only one."""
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
            "install nss_wrapper, with which the sandbox chooses its own"
        )
    return name.partition(".")[0], address
