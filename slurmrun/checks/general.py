"""Slips that any kind of job can have."""

import os
import re
import shlex

from slurmrun.checks.report import Report

_SECRET = re.compile(r"(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)_?KEY)$", re.IGNORECASE)
_NOT_A_SECRET = re.compile(r"(?:^|_)(?:PAD|EOS|BOS|UNK|SEP|MASK|PER)_TOKEN$", re.IGNORECASE)
_MINDSPEED_IMAGE = "swr.cn-south-1.myhuaweicloud.com/ascendhub/mindspeed-llm:26.0.0-910b-openeuler24.03-py3.11-aarch64"
_SCRIPTS = (".py", ".sh", ".yaml", ".yml", ".json", ".toml")


def check(report: Report) -> None:
    _local_files(report)
    _container(report)
    _line_breaks(report)
    _secrets(report)


def _local_files(report: Report) -> None:
    recipe = report.plan.recipe
    if recipe.code or recipe.framework_dir or not recipe.command:
        return
    try:
        words = shlex.split(recipe.command, comments=True)
    except ValueError:
        words = recipe.command.split()
    recipe_folder = os.path.dirname(report.plan.resolved.origins.get(("command",), "").rpartition(":")[0])
    for word in words:
        named = (word.endswith(_SCRIPTS) or word.startswith("./")) and not os.path.isabs(word)
        if named and any(os.path.isfile(os.path.join(folder, word)) for folder in (".", recipe_folder)):
            message = f"{word} is a file here, but no code is sent to the cluster; add `code: .`"
            report.add("warning", "no-code", message, ("command",))
            return


def _container(report: Report) -> None:
    plan, recipe = report.plan, report.plan.recipe
    if plan.container != "none":
        return
    if plan.profile.container == "none" and recipe.image:
        message = f"the profile says `container: none`, so {recipe.image} is not used and the job runs on the host"
        report.add("warning", "image-unused", f"{message}; set `container`, or `image: !unset`", ("image",))
    if recipe.mounts:
        mend = "set `container` in the profile" if recipe.image else "set `image`"
        message = f"the job runs in no container, so nothing is mounted; {mend}, or use the host's paths"
        report.add("warning", "mounts-unused", message, ("mounts",))
    if recipe.framework == "mindspeed-llm" and not recipe.image and not recipe.framework_dir:
        message = "there is no image, so the nodes themselves must have MindSpeed's checkout under /workspace"
        mend = "set `image` (or the profile's `images`), or `framework_dir`"
        if "-vl" not in (recipe.architecture or "").lower():
            mend += f". For a 910B on aarch64, Huawei publishes {_MINDSPEED_IMAGE}"
        report.add("warning", "no-image", f"{message}; {mend}")


def _line_breaks(report: Report) -> None:
    recipe = report.plan.recipe
    if recipe.framework not in ("torchrun", "lightning", "mindspeed-llm") or not recipe.command:
        return
    code = re.sub(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", " ", recipe.command)
    lines = [line.strip() for line in code.splitlines() if line.strip()]
    if len(lines) > 1:
        message = f"the line `{lines[1]}` is a command of its own, not more arguments"
        mend = "end the line before it with a backslash, or write `command: >`"
        report.add("warning", "line-break", f"{message}; {mend}", ("command",))


def _secrets(report: Report) -> None:
    recipe = report.plan.recipe
    scopes: dict[tuple[str, ...], dict[str, str]] = {("env",): recipe.env}
    scopes |= {("stages", name, "env"): stage.env for name, stage in recipe.stages.items()}
    for path, env in scopes.items():
        for name, value in env.items():
            if len(value) > 5 and _SECRET.search(name) and not _NOT_A_SECRET.search(name):
                message = f"{name} looks like a secret, and its value would be written into the script"
                mend = f"export it in your shell and write `secrets: [{name}]`"
                report.add("warning", "secret-in-env", f"{message}; {mend}", (*path, name))
