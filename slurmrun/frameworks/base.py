"""What a framework module hands to the plan."""

from typing import Any

from msgspec import Struct

from slurmrun.spec.resolve import Resolved


class Stage(Struct, frozen=True):
    name: str
    template: str  # under templates/frameworks/
    all_nodes: bool = False
    command: str | None = None  # shell code
    arguments: list[str] = []  # lines of quoted bash words
    values: dict[str, Any] = {}  # whatever else the template needs
    shared_inputs: list[str] = []  # the script's variables for the paths that a product shared between runs is made of
    runtime: list[str] = []  # under templates/runtime/: what the script needs only if this stage runs
    image: str | None = None
    env: dict[str, str] = {}
    optional: bool = False
    creates: str | None = None
    switch: str | None = None  # an opt-in stage runs when the recipe's `stages`, or --only, has this name
    dormant: bool = False  # opt-in, and not named by the recipe


class Workload(Struct, frozen=True):
    stages: list[Stage]
    runtime: list[str] = []  # under templates/runtime/
    programs: list[str] = []  # under templates/programs/
    env: dict[str, str] = {}
    settings: dict[str, str] = {}  # each becomes the script's variable sr_NAME
    inputs: list[str] = []  # paths on the cluster that a container must see, besides the model and the dataset
    uses_ray: bool = False
    step_pattern: str = ""  # an ERE for the trainer's step lines, where nothing else that it prints is a sign of life
    tracker: str = "latest.txt"  # in output/checkpoints; holds the number of the latest whole checkpoint


def stage_args(resolved: Resolved, name: str) -> dict[str, Any]:
    spec = resolved.recipe.stages.get(name)
    return spec.args if spec else {}


def refuse_args(resolved: Resolved, reasons: dict[str, str]) -> None:
    for key in resolved.recipe.args:
        name = key.lstrip("+~")
        if name in reasons:
            raise resolved.error(("args", name), reasons[name])
