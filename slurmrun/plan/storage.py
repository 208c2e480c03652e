"""What the script fetches from object storage and the hub, and what it uploads."""

from slurmrun.plan.addition import Addition
from slurmrun.spec.resolve import Resolved


def transfers(resolved: Resolved) -> Addition:
    return Addition()
