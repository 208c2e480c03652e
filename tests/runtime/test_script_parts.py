"""A script holds what its job can use, and lacks nothing that it calls."""

import functools
import json
import re

import pytest
from support.standins import PAIRS

import slurmrun
from slurmrun import Job, failures
from slurmrun.home import TEMPLATES

NAME = r"[a-z_]+::[a-z_-]+"
# Reached by computed names: stages, roles, and what `slurmrun shell` starts.
ENTRY_POINTS = r"(stage|environment)::.*|(node|inside|survey|sweep|stacks|signal|pyxis|terminal|terminal_inside)::main"
# Read by computed names: one for each store and location.
COMPUTED_SETTINGS = r"sr_(s3|obs|model|dataset|code)_.*"
EVERYTHING = {
    "image": "ubuntu",
    "code": ".",
    "model": "hf://a/b",
    "dataset": "s3://a/b",
    "upload": "s3://a/c",
    "setup": ["terminal::hold"],
    "checkpoints": {"keep": 1},
    "stages": {"prepare": {"command": "true", "creates": "x"}},
    "restart": {"when": ["crash", "hang", "node", "time"]},
    "notify": {"command": "true"},
}
SITE = {"requeue": "resubmit", "host_setup": ["true"]}
OWN = [
    *(({"framework": name}, {}) for name in ("shell", "torchrun", "lightning", "mpi", "tensorflow", "ray")),
    *((EVERYTHING, SITE | {"container": name}) for name in ("pyxis", "enroot", "apptainer", "none")),
    *(({key: value}, {}) for key, value in EVERYTHING.items()),
    *(({"restart": {"when": [kind], "signal": "none"}}, {}) for kind in ("crash", "hang", "node", "time")),
    ({"image": "/a.sqsh"}, {}),
    ({"restart": {"when": ["node"]}}, {"requeue": "never"}),
]


@functools.cache
def built_in(recipe, accelerator, *settings):
    return slurmrun.render(Job(recipe, accelerator=accelerator, set=settings))


def code_of(script):
    return re.sub(r"(?m)^\s*#.*$", "", script)


def defined(code):
    return set(re.findall(rf"(?m)^({NAME})\(\) [{{(]", code))


def unused(code):
    referred_to = set(re.findall(rf"{NAME}(?![a-z_-]|\(\))", code))
    functions = {name for name in defined(code) - referred_to if not re.fullmatch(ENTRY_POINTS, name)}
    [settings] = re.findall(r"(?s)\njob::settings\(\) \{.*?\n\}", code)
    words = set(re.findall(r"sr_\w+", code.replace(settings, "")))
    given = set(re.findall(r"(?m)^    (sr_\w+)=", settings))
    return functions | {name for name in given - words if not re.fullmatch(COMPUTED_SETTINGS, name)}


def missing(code):
    """Called, not defined, and not asked for with sr::hook, or with sr::has in the same function."""
    called = set()
    for function in re.split(rf"(?m)^{NAME}\(\) ", code):
        plain = re.findall(rf"(?<!sr::hook )(?<![\w$]){NAME}(?![a-z_-]|\(\))", function)
        called |= set(plain) - set(re.findall(rf"sr::has ({NAME})", function))
    return called - defined(code)


@pytest.mark.parametrize("settings", [(), ("image=!unset",), ("stages.evaluate={}",)], ids=str)
@pytest.mark.parametrize(("recipe", "accelerator"), PAIRS)
def test_a_built_in_has_all_that_it_calls_and_no_more(recipe, accelerator, settings):
    if "stages.evaluate={}" in settings and ("verl-sft" in recipe or "vl-32b/mindspeed" in recipe):
        settings = ("checkpoints.keep=!unset",)  # These have no such stage.
    code = code_of(built_in(recipe, accelerator, *settings))
    assert (unused(code), missing(code)) == (set(), set())


@pytest.mark.parametrize("stage", ["data", "train", "export", "evaluate"])
@pytest.mark.parametrize("recipe", ["qwen3-8b", "qwen3-32b"])
def test_one_stage_alone_has_all_that_it_calls(recipe, stage):
    assert missing(code_of(slurmrun.render(Job(recipe, only=[stage])))) == set()


@pytest.mark.parametrize(("keys", "profile"), OWN)
def test_a_job_of_ones_own_has_all_that_it_calls(tmp_path, keys, profile):
    (tmp_path / "job.yaml").write_text(json.dumps({"framework": "shell", "command": "train"} | keys))
    (tmp_path / "site.yaml").write_text(json.dumps(profile))
    script = slurmrun.render(Job(tmp_path / "job.yaml"), cluster=tmp_path / "site.yaml")
    assert missing(code_of(script)) == set()


def test_the_checks_notice_a_spare_function_a_spare_setting_and_a_lost_function():
    code = code_of(built_in("qwen3-8b", "nvidia"))
    assert unused(code + "\nray::spare() { :; }\n") == {"ray::spare"}
    assert unused(code.replace("    sr_slug=", "    sr_spare=1\n    sr_slug=")) == {"sr_spare"}
    assert missing(code.replace("\nray::head() ", "\nray::renamed() ")) == {"ray::head"}


def test_every_hook_is_some_files_function():
    texts = [path.read_text("utf-8") for path in [*TEMPLATES.rglob("*.sh"), TEMPLATES / "job.sbatch.j2"]]
    code = code_of("\n".join(texts))
    assert set(re.findall(rf"sr::(?:hook|has) ({NAME})", code)) <= defined(code)


@pytest.mark.parametrize(
    ("recipe", "accelerator", "settings", "scopes"),
    [
        ("qwen3-8b", "nvidia", (), "nvidia verl ray container"),
        ("qwen3-8b", "ascend", ("image=!unset",), "ascend verl ray"),
        ("qwen3-8b/verl-sft", "nvidia", (), "nvidia verl container"),
        ("qwen3-32b", "ascend", (), "ascend mindspeed-llm"),
        ("qwen3-tiny", None, (), "ascend nvidia verl mindspeed-llm ray container"),
    ],
)
def test_the_failure_table_has_the_rows_that_the_job_can_meet(recipe, accelerator, settings, scopes):
    rows = re.search(r"(?s)'END_OF_TABLE'\n(.*)\nEND_OF_TABLE", built_in(recipe, accelerator, *settings))[1]
    expected = [row.cause for row in failures.signatures() if row.scope in ("any", *scopes.split())]
    assert [row.split("\t")[0] for row in rows.splitlines()] == expected
    assert set(scopes.split()) <= {row.scope for row in failures.signatures()}
