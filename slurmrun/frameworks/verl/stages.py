"""Chooses between verl's two trainers."""

from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.verl import ppo, sft
from slurmrun.frameworks.workload import Workload


def workload(resolved: Resolved) -> Workload:
    """A recipe selects the SFT trainer as verl's own scripts do: its command runs that module."""
    runs_sft = sft.MODULE in (resolved.recipe.command or "").split()
    return sft.workload(resolved) if runs_sft else ppo.workload(resolved)
