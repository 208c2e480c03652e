"""The shipped key and flag names against their sources.

To write them again, run `python -m trainers.test_check_tables` in tests/.
"""

import ast
import json
import re
from pathlib import Path

import pytest
from support import needs, verl_judge
from support.paths import TESTS

from slurmrun import frameworks

VERL_TABLES = Path(frameworks.__file__).parent / "verl/checks"
MINDSPEED_TABLE = Path(frameworks.__file__).parent / "mindspeed/checks/flags.tsv"
TREES = {
    "ppo-fsdp": ("ppo_trainer", []),
    "ppo-megatron": ("ppo_trainer", ["model_engine=megatron"]),
    "sft-fsdp": ("sft_trainer_engine", []),
    "sft-megatron": ("sft_trainer_engine", ["engine=megatron", "optim=megatron"]),
}
CLASSES = ("base_config.py", "workers/config/*.py", "trainer/config/*.py", "utils/profiler/config.py")


def dataclass_fields(package):
    """Each configuration class's fields and their annotations, read without importing torch."""
    classes = {
        node.name: node
        for pattern in CLASSES
        for path in sorted(package.glob(pattern))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    }

    def fields(name):
        node = classes[name]
        bases = [fields(base.id) for base in node.bases if getattr(base, "id", None) in classes]
        own = {item.target.id: ast.unparse(item.annotation) for item in node.body if isinstance(item, ast.AnnAssign)}
        return {key: hint for each in (*bases, own) for key, hint in each.items()}

    return {name: fields(name) for name in classes}


def kind_of(value, hint):
    declared = re.fullmatch(r"(?:Optional\[)?(bool|int|float)(?:\]| \| None)?", hint)
    if isinstance(value, bool | float):
        return type(value).__name__
    if isinstance(value, int):
        return "float" if "float" in hint else "int"
    if declared and (value is None or str(value).startswith(("${", "???"))):
        return declared[1]
    return "any"


def walk(tree, classes, prefix=""):
    fields = classes.get(str(tree.get("_target_")).rpartition(".")[2], {})
    for name, hint in fields.items():
        if name not in tree:
            yield prefix + name, ("+", kind_of(None, hint), None)
    for name, value in tree.items():
        if isinstance(value, dict):
            closed = str(value.get("_target_")).rpartition(".")[2] in classes
            yield prefix + name, ("y", "class" if closed else "map", {})
            yield from walk(value, classes, f"{prefix}{name}.")
        else:
            default = "" if name == "_target_" else [] if isinstance(value, list) else value
            yield prefix + name, ("y", kind_of(value, fields.get(name, "")), default)


def verl_table(tree):
    import hydra
    from omegaconf import OmegaConf

    versions = []
    for version in verl_judge.VERSIONS:
        package = verl_judge._site(version) / "verl"
        with hydra.initialize_config_dir(str(package / "trainer/config"), version_base=None):
            config = OmegaConf.to_container(hydra.compose(*TREES[tree]))
        versions.append(dict(walk(config, dataclass_fields(package))))
    lines = []
    for key in sorted({key for keys in versions for key in keys}):
        rows = [keys.get(key, ("-",)) for keys in versions]
        _, kind, default = max(reversed(rows), key=lambda row: "-+y".index(row[0]))
        lines.append(f"{key}\t{''.join(row[0] for row in rows)}\t{kind}\t{json.dumps(default)}\n")
    return "".join(lines)


def mindspeed_table():
    known = json.loads((TESTS / "data/mindspeed-flags.json").read_text())
    return "".join(f"{name}\t{' '.join(flag[2:] for flag in known[name])}\n" for name in known if name != "source")


@pytest.mark.parametrize("tree", TREES)
def test_verl_keys_are_those_of_the_real_wheels(tree):
    needs.modules("hydra")
    assert (VERL_TABLES / f"{tree}.tsv").read_text() == verl_table(tree)


def test_mindspeed_flags_are_those_read_from_its_source():
    assert MINDSPEED_TABLE.read_text() == mindspeed_table()


if __name__ == "__main__":
    for each in TREES:
        (VERL_TABLES / f"{each}.tsv").write_text(verl_table(each))
    MINDSPEED_TABLE.write_text(mindspeed_table())
