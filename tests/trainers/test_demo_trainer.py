"""The demo recipe's programs, under real torchrun."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

from support import needs
from support.paths import REPOSITORY

DEMO = REPOSITORY / "recipes/qwen3-tiny/demo"
STEPS = 40


def environment(output):
    return {"PATH": os.environ["PATH"], "SLURMRUN_OUTPUT_DIR": str(output), "SLURMRUN_CHECKPOINT_EVERY": "5"}


def children(pid):
    return [int(child) for child in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


@contextmanager
def training(output, *flags):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *rendezvous, DEMO / "train.py", f"--steps={STEPS}", "--batch-size=4", *flags]
    with subprocess.Popen(command, env=environment(output), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def finish(process):
    log = process.stdout.read()
    assert process.wait() == 0, log
    return log


def read_until(process, prefix):
    assert any(line.startswith(prefix) for line in process.stdout), f"no line began with {prefix}"


def latest(output):
    return int((output / "checkpoints/latest.txt").read_text())


def test_a_run_that_is_stopped_then_killed_exports_the_weights_of_an_undisturbed_one(tmp_path):
    needs.modules("torch", "transformers")
    needs.program("pgrep")
    undisturbed, disturbed = tmp_path / "undisturbed", tmp_path / "disturbed"

    with training(undisturbed) as process:
        log = finish(process)
    losses = re.findall(rf"^step=\d+ total_steps={STEPS} loss=(\S+) tokens_per_s=\d+$", log, re.MULTILINE)
    assert len(losses) == STEPS
    assert float(losses[-1]) < float(losses[0]) / 2

    with training(disturbed, "--step-seconds=0.3") as process:
        read_until(process, "step=1 ")
        os.kill(children(process.pid)[-1], signal.SIGUSR1)
        log = finish(process)
    assert f"saved step {latest(disturbed)} and stopped" in log

    with training(disturbed, "--step-seconds=0.2") as process:
        read_until(process, f"step={latest(disturbed) + 7} ")
        for worker in children(process.pid):
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        assert process.wait() != 0
    killed_after = latest(disturbed)
    incomplete = disturbed / f"checkpoints/step_{killed_after + 5}"
    incomplete.mkdir(exist_ok=True)
    (incomplete / "state.pt").write_text("half a checkpoint")

    with training(disturbed) as process:
        assert finish(process).startswith(f"resumed from step {killed_after}\nstep={killed_after + 1} ")

    (disturbed / "model").mkdir()
    (disturbed / "model/notes.txt").write_text("mine")
    log = subprocess.check_output([sys.executable, DEMO / "export.py"], env=environment(disturbed), text=True)
    assert "sample: the sleepy " in log
    assert (disturbed / "model.old-1/notes.txt").read_text() == "mine"

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    exported = AutoModelForCausalLM.from_pretrained(disturbed / "model").state_dict()
    expected = torch.load(undisturbed / f"checkpoints/step_{STEPS}/state.pt")["model"]
    torch.testing.assert_close(exported, expected, rtol=0, atol=0)
    tokenizer = AutoTokenizer.from_pretrained(disturbed / "model")
    text = "the robot, at dawn. 你好"
    assert tokenizer.encode(text) == list(text.encode())
    assert tokenizer.decode(list(text.encode())) == text
