# ruff: noqa: E501
"""Step lines, samples, and what `metrics` makes of them."""

import csv
import io
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs
from support.lab import executable, until

from slurmrun.home import TEMPLATES
from slurmrun.metrics import samples
from slurmrun.metrics.lines import Series, headline
from slurmrun.metrics.progress import progress

VERL = (
    "Training Progress:   4%|▍   | 4/105 [08:35<3:37:00, 128.9s/it]\x1b[36m(TaskRunnerV1 pid=4127, ip=192.0.2.12)\x1b[0m step:5 - "
    "actor/pg_loss:np.float64(-0.0035) - actor/grad_norm:nan - perf/mfu/actor:np.float64(0.38) - val-core/openai/gsm8k/acc/mean@1:np.float64(0.87)"
    " - critic/rewards/mean:0.625 - timing_s/step:128.9 - perf/throughput:1e3"
)
MEGATRON = (
    " [2026-01-15 10:42:07] iteration       12/    2000 | consumed samples:          192 | elapsed time per iteration (ms): 2000.0 |"
    " learning rate: 7.500000E-07 | global batch size:    16 | lm loss: 1.284517E+00 | number of nan iterations:   0 |"
)
TRAINER = (
    "\r 10%|█   | 10/100 [00:10<01:30,  1it/s]\r    \r{'loss': 0.5, 'learning_rate': 5e-05, 'epoch': 0.1}\n"
    "\r 20%|█   | 20/100 [00:20<01:20,  1it/s]\r    \r{'loss': '0.25', 'epoch': '0.2'}\n"
    "\r 50%|██  | 2/4 [00:01<00:01]\r100%|████| 4/4 [00:02<00:00]\r{'eval_loss': 0.3, 'epoch': 0.2}\n"
)
TRAINER_STEPS = {
    10: {"loss": 0.5, "learning_rate": 5e-5, "epoch": 0.1},
    20: {"loss": 0.25, "epoch": 0.2, "eval_loss": 0.3},
}


def read(text):
    series = Series()
    for line in text.splitlines():
        series.read(line)
    return series


def test_verl():
    series = read(VERL)
    assert series.total == 105 and len(series.steps[5]) == 7
    assert (series.steps[5]["actor/pg_loss"], series.steps[5]["actor/grad_norm"]) == (-0.0035, None)
    roles = [
        "actor/pg_loss",
        "critic/rewards/mean",
        "val-core/openai/gsm8k/acc/mean@1",
        "perf/throughput",
        "perf/mfu/actor",
    ]
    assert list(headline(series.steps[5]).values()) == roles
    assert progress([VERL], [], 0) == (5, 105, 12890)


SFT = [
    "Total steps: 100, num_warmup_steps: 1",
    "Epoch 2/2:   2%|▏         | 1/60 [00:01<00:59,  1.00s/it]step:62 - train/loss:5.78125 - train/grad_norm:6.35",
    "Epoch 2/2:   3%|▎         | 2/60 [00:01<00:59,  1.00s/it]",
]


def test_verls_sft_steps_count_across_epochs():
    assert progress(SFT, [], None)[:2] == (62, 100)
    assert progress(SFT[1:], [], None)[:2] == (62, 120)
    assert progress(SFT[1:], [{"event": "stage"}, {"event": "plan", "total_steps": "100"}], 62) == (62, 100, 38)


def test_megatron_the_trainer_and_plain_lines():
    assert {"lm loss": 1.284517, "learning rate": 7.5e-7, "samples_per_s": 8}.items() <= read(MEGATRON).steps[
        12
    ].items()
    assert progress([MEGATRON], [], 0) == (12, 2000, 3976)
    assert (read(TRAINER).steps, read(TRAINER).total) == (TRAINER_STEPS, 100)
    assert read("INFO step=3/9, loss=1.5, val/acc=0.5 path=3rd\nmax_step=7 x=1").steps == {
        3: {"loss": 1.5, "val/acc": 0.5}
    }
    began = [{"event": "stage", "name": "train", "t": 100, "checkpoint": "20"}]
    assert progress(["step=30 total_steps=50 loss=1"], began, 50) == (30, 50, 100)


@given(
    st.lists(
        st.sampled_from([VERL, MEGATRON, TRAINER, "step=1 total_steps=1e999 a=1e999", "1 2 3,4 0,,,,,,; ."]), max_size=3
    ),
    st.data(),
)
def test_a_damaged_line_is_never_fatal(pieces, data):
    line = "".join(pieces)
    start, end = (data.draw(st.integers(0, len(line))) for _ in range(2))
    line = line[:start] + data.draw(st.text("0123456789:/ -e.", max_size=4)) + line[end:]
    assert all(isinstance(value, float | None) for values in read(line).steps.values() for value in values.values())
    assert progress(line.splitlines(), [], 0).time_left_s != -1 and samples.arrange({"n": [line]})[1][0].node == "n"


NPU_910B = """| npu-smi 24.1.rc3                 Version: 24.1.rc3                                             |
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 0     910B2               | OK            | 312.4       58                0    / 0             |
| 0                         | 0000:C1:00.0  | 87          0    / 0          51234/ 65536         |
+===========================+===============+====================================================+
| 1     910B4-1             | Warning       | 91.7        41                0    / 0             |
| 0                         | 0000:C2:00.0  | 0           0    / 0          3380 / 65536         |
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
| 0       0                 | 412345        | python                   | 47890                   |"""
NPU_A3 = """| 1     Ascend910           | OK            | -           38                0    / 0             |
| 1     3                   | 0000:9B:00.0  | 0           0    / 0          2890 / 65536         |"""
NPU_310P = """| 8       310P3                 | OK              | NA           45                0     / 0             |
| 0       2                     | 0000:01:00.0    | 12           1804 / 21527                            |"""
GPUS = """0, GPU-1a, NVIDIA H100 80GB HBM3, 97, 71234, 81559, 63, 612.40, 0
Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error
2, GPU-2b, NVIDIA RTX, [N/A], 10, 24000, 40, [Unknown Error], [N/A]"""


@pytest.mark.parametrize(
    ("vendor", "printed", "sampled"),
    [
        ("ascend", NPU_910B, "0,87,51234,65536,58,312.4,0;1,0,3380,65536,41,91.7,1;"),
        ("ascend", NPU_A3, "3,0,2890,65536,38,,0;"),
        ("ascend", NPU_310P, "2,12,1804,21527,45,,0;"),
        ("nvidia", GPUS, "0,97,71234,81559,63,612.40,0;2,,10,24000,40,,;"),
    ],
    ids=["910B", "A3", "310P", "NVIDIA"],
)
def test_the_vendors_layouts(tmp_path, vendor, printed, sampled):
    executable(tmp_path / ("npu-smi" if vendor == "ascend" else "nvidia-smi"), f"cat <<END\n{printed}\nEND")
    script = f"unset CUDA_VISIBLE_DEVICES; PATH={tmp_path}:$PATH; source {TEMPLATES}/accelerators/{vendor}/job.sh; accelerator::sample"
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == sampled


def test_a_months_samples_stay_bounded_and_keep_their_gap(tmp_path):
    month = 30 * 86400
    lines = [f"{t} {0 if t < 9e5 else 1000000} 1,2,3 - ." for t in range(0, month + 1, 10) if not 9e5 <= t < 1e6]
    (tmp_path / "n1").write_text("\n".join(lines) + "\n")
    script = f"source {TEMPLATES}/runtime/samples.sh; SLURMD_NODENAME=n1; samples::thin {tmp_path}/n1 {month}"
    subprocess.run(["bash", "-c", script], check=True)
    kept = (tmp_path / "n1").read_text().splitlines()
    assert kept == samples.thin(lines) and len(kept) < 2100 and kept[-360:] == lines[-360:]
    [gap] = [each.t for each in samples.arrange({"n1": kept})[1][0].samples if each.cpu_percent is None]
    assert 8.9e5 < gap < 1e6


def test_one_series_across_a_restart_and_its_exports(lab):
    needs.modules("matplotlib")
    command = (
        "[ $SLURMRUN_NODE_RANK = 1 ] || exit 0; set -- 1 2 3 4 5; [ $SLURMRUN_ATTEMPT = 0 ] || set -- 3 4; "
        'for n; do echo "step=$n total_steps=4 loss=$SLURMRUN_ATTEMPT.$n"; done; [ $SLURMRUN_ATTEMPT = 1 ]'
    )
    run = lab.run(command, "--nodes", 2, name="=1+1", restart={"when": ["crash"]})
    (lab.shared / "trainer").write_text(TRAINER)
    other = lab.run(f"cat {lab.shared}/trainer")
    own, others = lab.json("metrics", run["id"], other["id"])
    assert own["steps"] == [{"step": n + 1, "values": {"loss": loss}} for n, loss in enumerate([0.1, 0.2, 1.3, 1.4])]
    assert {each["step"]: each["values"] for each in others["steps"]} == TRAINER_STEPS
    rows = list(csv.reader(io.StringIO(lab.cli("metrics", run["id"], "--csv").stdout)))
    assert (rows[0], rows[-1]) == (["id", "name", "step", "loss"], [run["id"], "'=1+1", "4", "1.4"])
    assert (
        f'slurmrun_metric{{run="{run["id"]}",name="loss"}} 1.4\n'
        in lab.cli("metrics", run["id"], "--prometheus").stdout
    )
    summary = lab.cli("metrics", run["id"], other["id"], "--plot", "curves.png").stdout
    assert "4/4" in summary and "▁▁██ 1.4" in summary and "█▁ 0.25" in summary
    assert (lab.folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "4/4" in lab.cli("status", run["id"], "--watch").stdout


def test_a_refresh_moves_only_what_is_new_and_waits_for_a_whole_line(lab):
    many = "seq -f 'step=%g total_steps=30000 loss=0.5' 20000; printf 'step=20001 loss=0.1'"
    run = lab.launch(f"{many}; until [ -e go ]; do sleep 0.1; done; echo 25; seq 200000")
    lab.await_log(run, "step=20001")
    assert len(lab.json("metrics", run["id"])[0]["steps"]) == 20000
    status = lab.status(run)
    assert status["step"] >= 20000 and status["total_steps"] == 30000 and status["time_left_s"] is not None
    Path(run["output"], "go").touch()
    lab.wait(run)
    with lab.relayed() as relay:
        assert lab.json("metrics", run["id"])[0]["steps"][-1] == {"step": 20001, "values": {"loss": 0.125}}
        assert relay.bytes_down < 30_000


def test_samples_show_idle_devices_a_straggler_and_gaps(lab):
    tool = f"""[[ $* == *utilization* ]] || exit 0; [ ! -e {lab.shared}/stall ] || sleep 600
    busy=95; [ $SLURMD_NODENAME != n2 ] || busy=40
    for gpu in "0, a, H100, $busy" '1, b, H100, 0' '5, c, H100, 99'; do echo "$gpu, 10, 80, 50, 300, 0"; done"""
    executable(lab.wrappers / "nvidia-smi", tool)
    run = lab.launch("until [ -e go ]; do sleep 0.1; done", "--nodes", 2, "--devices", 2, sample_every="1s")

    def found():
        return lab.json("metrics", run["id"])[0]

    notes = until(lambda: len(notes := found()["notes"]) == 3 and notes, 120)
    assert "idle on n1: device 1" in notes[0] and "n2 may be straggling" in notes[2]
    (lab.shared / "stall").touch()
    device = until(lambda: (each := found()["devices"][0])["samples"][-1]["utilisation"] is None and each, 120)
    assert device["samples"][0] | {"t": 0} == {
        "t": 0,
        "utilisation": 95,
        "memory_used_mb": 10,
        "memory_total_mb": 80,
        "temperature_c": 50,
        "power_w": 300,
        "errors": 0,
    }
    assert [(each["node"], each["index"]) for each in found()["devices"]] == [
        ("n1", 0),
        ("n1", 1),
        ("n2", 0),
        ("n2", 1),
    ]
    assert found()["hosts"][0]["samples"][0]["memory_total_mb"] > 0 and "·" in lab.cli("metrics", run["id"]).stdout
    Path(run["output"], "go").touch()
    lab.wait(run)
    lab.assert_nothing_runs()
