"""What the job concludes from a trainer's step lines. The command here only prints lines that verl printed."""

import pytest
from support.lab import until
from support.paths import TESTS
from support.standins import need_ray

LINES = dict(line.split("\t") for line in (TESTS / "standins/captured.txt").read_text().splitlines())
SAVE = "mkdir -p checkpoints; echo {} >checkpoints/latest_checkpointed_iteration.txt"


def steps(numbers, norm):
    line = LINES["verl-step"].replace("actor/grad_norm:", f"actor/grad_norm:{norm} - other:")
    return "".join(f"echo '{line.format(step=number)}'\n" for number in numbers)


def launch(lab, script, **keys):
    need_ray()
    script = f"echo '{LINES['verl-plan'].format(steps=10)}'\n{script}\n: \"$@\""
    args = {
        "trainer.total_epochs": 2,
        "actor_rollout_ref.model.path": "x",
        "data": {"train_files": "x", "val_files": "x"},
    }
    return lab.launch(script, "--nodes", 1, "--only", "train", extends="qwen3-tiny/verl-grpo", args=args, **keys)


@pytest.mark.parametrize(
    ("script", "cause", "words"),
    [
        (steps(range(1, 6), 0.5) + SAVE.format(5), "stopped-early", "status 0 at checkpoint 5 of 10 steps"),
        ("", "setup-error", "status 0 but saved nothing"),
        ("echo 'train dataset size: 64, val dataset size: 8'; sleep 300", "too-few-epochs", "ends training at step 8"),
        ("echo 'Size of train dataloader: 3, Size of val'; sleep 300", "too-few-epochs", "ends training at step 6"),
    ],
    ids=["early", "unsaved", "epochs-0.9", "epochs-0.8"],
)
def test_training_that_is_not_complete_does_not_succeed(lab, script, cause, words):
    run = lab.wait(launch(lab, script, restart={"when": []}), "failed")
    why = lab.json("why", run["id"])
    assert why["cause"] == cause and words in why["evidence"][0]


def test_grpo_without_a_gradient_gets_a_warning_until_it_has_one(lab):
    gate = f"until [ -e {lab.shared}/$1 ]; do sleep 0.1; done"
    script = f"pause() {{ {gate}; }}\n{steps(range(1, 6), 'np.float64(0.0)')}pause a\n{steps([6], 0.05)}pause b\n"
    run = launch(lab, script + SAVE.format(10))
    until(lambda: "the model is not learning" in (lab.status(run)["reason"] or ""), 240)
    assert "warning: the gradient norm is 0 in each of the first 5 steps" in lab.all_logs(run)
    (lab.shared / "a").touch()
    until(lambda: lab.status(run)["reason"] is None)
    (lab.shared / "b").touch()
    assert lab.wait(run)["attempt"] == 0
