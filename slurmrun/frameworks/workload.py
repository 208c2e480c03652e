"""What a framework module hands to the plan."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from slurmrun.config.resolve import Resolved
from slurmrun.frameworks.launchers import script_problem
from slurmrun.frameworks.record import Launcher


class Stage(Struct, frozen=True):
    name: str
    template: str  # under templates/, without .j2
    all_nodes: bool = False
    command: str | None = None  # shell code
    arguments: list[str] = []  # lines of quoted bash words
    values: dict[str, Any] = {}  # whatever else the template needs
    shared_inputs: list[str] = []  # the script's variables for the paths that a product shared between runs is made of
    runtime: list[str] = []  # bash files under templates/: what the script needs only if this stage runs
    modules: list[str] = []  # likewise, Python modules
    image: str | None = None
    env: dict[str, str] = {}
    optional: bool = False
    creates: str | None = None
    switch: str | None = None  # an opt-in stage runs when the recipe's `stages`, or --only, has this name
    dormant: bool = False  # opt-in, and not named by the recipe
    part_of: str | None = None  # the stage whose settings it has, and whose name selects it too


class Workload(Struct, frozen=True):
    stages: list[Stage]
    launcher: Launcher  # what starts the training stage
    runtime: list[str] = []  # bash files under templates/
    programs: list[str] = []  # Python files; their text is part of the key of the shared stages
    modules: list[str] = []  # as a stage's
    env: dict[str, str] = {}
    settings: dict[str, str] = {}  # each becomes the script's variable sr_NAME
    inputs: list[str] = []  # paths on the cluster that a container must see, besides the model and the dataset
    variant: str = ""  # which of its programs a framework has chosen, for its own checks
    step_pattern: str = ""  # an ERE for the trainer's step lines, where nothing else that it prints is a sign of life
    tracker: str = "latest.txt"  # in output/checkpoints; holds the number of the latest whole checkpoint

    @property
    def runs_daemons(self) -> bool:
        return self.launcher.runs_daemons


def stage_args(resolved: Resolved, name: str) -> dict[str, Any]:
    spec = resolved.recipe.stages.get(name)
    return spec.args if spec else {}


def with_export_check(resolved: Resolved, stage: Stage) -> Stage:
    """The stage, with what it needs to check the model that it exports, unless the recipe turns that off."""
    checks = resolved.recipe.check_export
    return replace(
        stage,
        values=stage.values | {"checks": checks},
        runtime=stage.runtime + ["frameworks/common/export_check"] * checks,
        modules=stage.modules
        + ["frameworks/common/slurmrun_check_export", "frameworks/common/slurmrun_weights"] * checks,
    )


def refuse_interpreter(resolved: Resolved) -> None:
    if problem := script_problem(resolved.recipe.command):
        raise resolved.error(("command",), problem)


def refuse_args(resolved: Resolved, reasons: dict[str, str]) -> None:
    for key in resolved.recipe.args:
        name = key.lstrip("+~")
        if name in reasons:
            raise resolved.error(("args", name), reasons[name])
