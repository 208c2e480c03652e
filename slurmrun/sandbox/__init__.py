"""A real Slurm cluster on loopback, for trying recipes and for tests. It needs no root and installs nothing."""

from slurmrun.sandbox.cluster import Sandbox
from slurmrun.sandbox.errors import SandboxError
from slurmrun.sandbox.settings import Settings

__all__ = ["Sandbox", "SandboxError", "Settings"]
