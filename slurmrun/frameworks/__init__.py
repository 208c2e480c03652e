"""What each framework adds to a job: its stages, its environment and its checkpoint layout."""

import importlib

from slurmrun.config.resolve import Resolved
from slurmrun.frameworks import modelarts
from slurmrun.frameworks.base import Workload

_MODULES = {"verl": "verl", "mindspeed-llm": "mindspeed"}


def workload(resolved: Resolved) -> Workload:
    module = _MODULES.get(resolved.recipe.framework or "", "own")
    result: Workload = importlib.import_module(f"{__name__}.{module}").workload(resolved)
    return modelarts.adapt(resolved, result)
