"""The registry of accelerators. Each has one module or folder here, and a folder under templates/accelerators/."""

import re
from importlib import import_module

from slurmrun.accelerators.record import Accelerator

# Where two use the same name for their devices in Slurm, the first is assumed unless the profile names the other.
_MODULES = (
    "ascend",
    "nvidia",
    "amd",
    "cpu",
)
ACCELERATORS: dict[str, Accelerator] = {name: import_module(f"{__name__}.{name}").ACCELERATOR for name in _MODULES}
WITH_DEVICES = [each for each in ACCELERATORS.values() if each.has_devices]
# For a job with devices, if neither the profile nor the framework names an accelerator.
DEFAULT = "nvidia"


def for_gres(gres: str, configured: str | None = None) -> Accelerator:
    """The accelerator whose devices Slurm lists under this name. `configured` is the one in the profile."""
    matching = [each for each in WITH_DEVICES if re.search(each.gres_pattern, gres, re.IGNORECASE)] or WITH_DEVICES
    return next((each for each in matching if each.name == configured), matching[0])
