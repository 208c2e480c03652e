"""Sweeps, selecting runs, visibility, and help with writing recipes."""

import json
import os
import stat
from pathlib import Path

import pytest
import yaml
from support import needs
from support.lab import slurmrun as cli

import slurmrun
from slurmrun.config.sweep import combinations
from slurmrun.home import RECIPES


def test_a_sweep_makes_a_tagged_run_for_each_combination_from_one_upload(lab):
    (lab.folder / "blob").write_bytes(os.urandom(1 << 20))
    recipe = lab.recipe('test -s blob && echo >> blob && echo "$B"', code=".", output=str(lab.shared / "out"))
    sweep = ["launch", "--recipe", recipe, "--id", "s", "--sweep", "args.lr=1e-6,1.10", "--sweep", "env.B=x,'y,z'"]
    with lab.relayed() as relay:
        assert lab.cli(*sweep).stdout.split() == ["s-0", "s-1", "s-2", "s-3"]
        assert relay.connections == 1 and relay.bytes_up < 1.2 * (1 << 20)
    runs = lab.json(*sweep, "--wait")
    assert [lab.logs(run) for run in runs] == [f"{b} --lr {lr}\n" for lr in ("1e-6", "1.10") for b in ("x", "y,z")]
    assert runs[2]["tags"] == {"args.lr": "1.10", "env.B": "x", "sweep": "s"} and all(
        len(run["job_ids"]) == 1 for run in runs
    )
    assert [run["output"] for run in runs] == [f"{lab.shared}/out/s-{n}" for n in range(4)]
    assert {Path(run["dir"], "code/blob").stat().st_size for run in runs} == {(1 << 20) + 1}


def test_a_sweep_that_slurm_cuts_short_says_so_and_can_be_completed(lab):
    first = lab.launch("true", sbatch={"hold": True})
    lab.wrap("squeue", f'echo >> {lab.shared}/squeues; exec $real "$@"')
    lab.wrap("sbatch", '[[ $* != */s-2* ]] && exec $real "$@"; echo QOSMaxSubmitJobPerUserLimit >&2; exit 1')
    sweep = ["launch", "--id", "s", "--after", first["id"], "--sweep", "env.A=0,1,2,3", "--", "true"]
    assert "That was s-2; the sweep's earlier runs are queued" in lab.cli(*sweep, status=4).stderr
    assert len(lab.queue()) == 3 and (lab.shared / "squeues").read_text() == "\n" * 2
    (lab.wrappers / "sbatch").unlink()
    assert lab.cli(*sweep).stdout.split() == ["s-0", "s-1", "s-2", "s-3"] and len(lab.queue()) == 5


def test_status_and_cancel_select_by_tag_name_and_state(lab):
    lab.cli("launch", "--recipe", lab.recipe("true", sbatch={"hold": True}), "--id", "s", "--sweep", "env.A=1,2")
    lab.run("true", "--id", "done", "--name", "other one", tags={"env.A": "1"})

    def ids(*arguments):
        return [run["id"] for run in lab.json(*arguments)]

    assert ids("status", "--tag", "env.A=1") == ["s-0", "done"]
    assert ids("status", "--tag", "sweep", "--tag", "env.A=2") == ["s-1"]
    assert ids("status", "--name", "other*") == ids("status", "--state", "succeeded,failed") == ["done"]
    assert ids("cancel", "--tag", "env.A=1") == ["s-0"] and ids("cancel", "--tag", "nothing") == []
    assert ids("status", "--state", "pending") == ["s-1"]
    lab.cli("cancel", status=2)
    lab.cli("status", "--state", "done", status=2)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (["args.a"], "expected KEY=A,B,C"),
        (["args.a=1,,2"], "no value empty"),
        (["args.a=1", "args.a=2"], "given twice"),
        (["code=a,b"], "share this"),
        (["resources.nodes=1,x"], "--sweep resources.nodes: .*whole number"),
        ([f"args.k{n}=1,2,3,4" for n in range(40)], "over the limit of 1,000"),
    ],
)
def test_a_bad_sweep_is_refused(sweep, message):
    with pytest.raises(slurmrun.InputError, match=message):
        combinations(sweep)


def test_commas_in_brackets_do_not_part_values():
    assert len(combinations(["args.a=[1,2],[3,{b: 4, c: 5}],it's,x"])) == 4


@pytest.mark.parametrize(("visibility", "mode"), [(None, 0o700), ("group", 0o750)])
def test_visibility(lab, visibility, mode):
    lab.configure(login_setup=[*lab.profile["login_setup"], "umask 077"])
    command = 'touch made; stat -c %a "$SLURMRUN_RUN_DIR/state/secrets"'
    run = lab.run(command, code=".", visibility=visibility, secrets=["T"], environ={"T": "x"})
    assert stat.S_IMODE(Path(run["dir"]).stat().st_mode) == mode and lab.logs(run) == "600\n"
    unreadable = [path for path in Path(run["dir"]).rglob("*") if not path.stat().st_mode & stat.S_IRGRP]
    assert visibility is None or not unreadable


@pytest.mark.parametrize("base", [each["name"] for each in slurmrun.recipes()])
def test_init_writes_a_recipe_that_changes_nothing_until_it_is_edited(tmp_path, base):
    path = slurmrun.init_recipe(tmp_path / "mine.yaml", base)
    assert len(path.read_text().splitlines()) < 30
    assert slurmrun.resolve_recipe(slurmrun.Job(path)) == slurmrun.resolve_recipe(slurmrun.Job(base, name="mine"))


def test_init_does_not_overwrite(tmp_path):
    assert cli("init", cwd=tmp_path).stdout == "recipe.yaml\n"
    assert "exists" in cli("init", cwd=tmp_path, status=2).stderr


def test_the_schemas_take_real_files_and_refuse_a_wrong_key():
    needs.modules("jsonschema")
    import jsonschema

    recipe, profile = (json.loads(cli("schema", kind).stdout) for kind in ("recipe", "profile"))
    for path in RECIPES.glob("*/*.yaml"):
        if path.parent.name != "models":
            lines = [line for line in path.read_text().splitlines() if "!unset" not in line]
            jsonschema.validate(yaml.safe_load("\n".join(lines)), recipe)
    jsonschema.validate({"host": "a", "resources": {"time": 90}, "login_setup": "module load slurm"}, profile)
    for wrong in ({"resources": {"node": 2}}, {"framework": "torch"}, {"resources": {"nodes": 0}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, recipe)
