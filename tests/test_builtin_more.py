"""LoRA, MindSpeed-MM and verl's SFT trainer; the evaluate and infer stages; and one run's model in the next."""

import json
import re
from pathlib import Path

import pytest
from support import verl_judge
from support.lab import Lab
from support.standins import StandIns, as_flags, checkpoints, exported_step, fault

KNOWN_FLAGS = json.loads((Path(__file__).parent / "data/mindspeed-flags.json").read_text())
MM_FLAGS = (Path(__file__).parent / "standins/MindSpeed-MM/flags.txt").read_text().split()
TWO_DEVICES = ("--devices", 2)
GSM8K = "openai/gsm8k/acc/mean@1"


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    with Lab(sandbox, tmp_path_factory.mktemp("more")) as lab:
        yield StandIns(lab)


@pytest.fixture(scope="module")
def sft(site):
    return site.run("qwen3-8b/verl-sft", *TWO_DEVICES, accelerator="nvidia")


@pytest.fixture(scope="module")
def chained(site, sft):
    keys = {"model": f"run:{sft['id']}", "stages": {"evaluate": {"args": {"data": {"val_batch_size": 8}}}}}
    return site.run("qwen3-8b/verl-grpo", accelerator="nvidia", **keys)


def stages(site, run, attempt=0):
    return [call.stage for call in site.calls(run=run) if call.attempt == attempt]


def scores(run):
    return {path.suffix[1:]: path.read_text() for path in Path(run["dir"], "state").glob("score.*")}


def test_verl_sft_prepares_alpaca_trains_without_ray_and_exports(site, sft):
    import pyarrow.parquet

    [train] = site.calls("train", sft)
    assert train.seen["world"] == 2 and "RAY_ADDRESS" not in train.env
    turns = [{"role": "user", "content": "Add these.\n2, 3"}, {"role": "assistant", "content": "5"}]
    assert pyarrow.parquet.read_table(train.seen["config"]["data.train_files"]).to_pylist() == [{"messages": turns}]
    assert (checkpoints(sft), exported_step(sft)) == (["global_step_200", "global_step_250"], 250)


def test_a_runs_model_is_trained_further_and_scored_before_and_after(site, sft, chained):
    assert stages(site, chained) == ["evaluate-base", "train", "export", "evaluate"]
    base, train, _, trained = (call.seen for call in site.calls(run=chained))
    assert train["config"]["actor_rollout_ref.model.path"] == f"{sft['output']}/model"
    assert (base["start"], trained["start"]) == (0, 50)
    assert [seen["config"].get("data.val_batch_size") for seen in (base, train, trained)] == [8, None, 8]
    assert scores(chained) == {"base": f"{GSM8K}\t0.5\n", "trained": f"{GSM8K}\t0.55\n"}
    assert json.loads(Path(chained["output"], "scores.json").read_text()) == {GSM8K: {"base": 0.5, "trained": 0.55}}
    assert re.search(rf"{GSM8K} +0\.5000 +0\.5500 +\+0\.0500", site.lab.logs(chained))


@pytest.mark.parametrize("version", verl_judge.VERSIONS)
def test_real_verl_accepts_the_arguments(site, sft, chained, version):
    evaluations = [site.calls(stage, chained)[0].argv for stage in ("evaluate-base", "evaluate")]
    tuning = ["--config-name=sft_trainer_engine", *site.calls("train", sft)[0].argv]
    *good, wrong = verl_judge.compose(version, [*evaluations, tuning, [*tuning, "optim.rate=1"]])
    assert good == [None] * 3 and "optim.rate" in wrong


def test_lora_is_merged_as_trained_and_the_merged_model_is_scored(site):
    layout = {"train-iters": 400, "tensor-model-parallel-size": 2, "lora-r": 4}
    both = {"evaluate": {}, "infer": {}}
    crash = fault("train", "crash", step=300)
    run = site.run("qwen3-30b-a3b/mindspeed-lora", *TWO_DEVICES, args=layout, stages=both, env=crash)
    assert stages(site, run) == ["data", "convert", "convert", "evaluate-base", "train"]
    assert stages(site, run, 1) == ["train", "export", "convert", "evaluate", "convert", "infer"]
    given = {call.stage: as_flags(call.argv) for call in site.calls(run=run)}
    for stage, flags in given.items():
        parser = {"data": "preprocess", "convert": "convert", "export": "convert"}.get(stage, "train")
        assert not flags.keys() - set(KNOWN_FLAGS[parser])
    assert {
        "--load-dir": as_flags(site.calls("train", run)[0].argv)["--load"],
        "--lora-load": given["train"]["--save"],
        "--lora-r": "4",
        "--lora-alpha": "32",
        "--lora-target-modules": "linear_qkv linear_proj linear_fc1 linear_fc2",
    }.items() <= given["export"].items()
    assert given["evaluate"]["--task-data-path"] == f"{site.datasets}/mmlu/test"
    assert given["evaluate"]["--moe-token-dispatcher-type"] == "allgather"
    assert not {"--lora-r", "--save", "--sequence-parallel", "--prompt-type"} & given["evaluate"].keys()
    assert (given["infer"]["--task"], site.calls("infer", run)[0].seen) == ("greedy", {"step": 400})
    assert scores(run) == {"base": "mmlu\t0.5\n", "trained": "mmlu\t0.54\n"}
    assert not Path(given["infer"]["--load"]).exists()


def test_an_evaluation_without_a_score_fails_a_run_only_if_it_is_all_that_was_asked_for(site):
    keys = {"args": {"train-iters": 10}, "stages": {"evaluate": {}}, "env": fault("evaluate", "quit", attempts=(0, 1))}
    run = site.run("qwen3-8b/mindspeed-lora", *TWO_DEVICES, **keys)
    assert "printed no score" in site.lab.logs(run)
    assert (exported_step(run), list(scores(run))) == (10, ["base"])
    site.resume(run, "--only", "evaluate", state="failed")
    assert stages(site, run, 1) == ["convert", "evaluate"]


def test_the_vision_model_resumes_on_mindspeed_mm_with_a_cache_for_each_node(site):
    keys = {"args": {"train-iters": 400, "tensor-model-parallel-size": 1}, "env": fault("train", "crash", step=300)}
    run = site.run("qwen2.5-vl-32b/mindspeed-sft", "--devices", 4, restart={"when": []}, state="failed", **keys)
    site.resume(run)
    assert (stages(site, run), stages(site, run, 1)) == (["convert", "train", "train"], ["train", "train", "export"])
    caches = set()
    for call in site.calls("train", run):
        flags, data = as_flags(call.argv), call.seen["data"]["dataset_param"]
        assert not flags.keys() - set(MM_FLAGS)
        assert "--finetune" not in flags and ("--no-load-optim" in flags) == (call.attempt == 0)
        assert call.seen["start"] == 200 * call.attempt
        assert data["preprocess_parameters"]["model_name_or_path"] == f"{site.models}/Qwen/Qwen2.5-VL-32B-Instruct"
        caches.add(data["basic_parameters"].pop("cache_dir"))
        folder = f"{site.datasets}/llava-instruct"
        expected = {"template": "stand-in", "dataset_dir": folder, "dataset": f"{folder}/train.json"}
        assert data["basic_parameters"] == expected
    assert len(caches) == 2
    for stage, layers in {"convert": "[[1,9,9,9,9,9,9,9]]", "export": "[1,9,9,9,9,9,9,9]"}.items():
        assert as_flags(site.calls(stage, run)[0].argv[2:])["--cfg.parallel_config.llm_pp_layers"] == layers
    assert exported_step(run) == 400
