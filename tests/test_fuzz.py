"""Our parsers on generated input: what was written is read back, and damage is never fatal.

SLURMRUN_FUZZ=100 makes a run that many times as long, with new examples.
"""

import gzip
import json
import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.lab import executable

import slurmrun
from slurmrun import InputError, Job
from slurmrun.config import units
from slurmrun.home import TEMPLATES
from slurmrun.metrics import samples
from slurmrun.metrics.lines import STEP_ERE, Series
from slurmrun.metrics.progress import progress
from slurmrun.runs.logs import line_splitter
from slurmrun.runs.state.current import describe
from slurmrun.runs.state.directory import parse_report
from slurmrun.slurm import devices, fields, limits, reasons, sinfo, squeue
from slurmrun.slurm.health import read_health
from slurmrun.slurm.queue import parse_queue

LONGER = int(os.environ.get("SLURMRUN_FUZZ", 0))


def examples(count):
    return settings(max_examples=count * (LONGER or 1), derandomize=not LONGER)


DEBRIS = [*"0123456789:-=,.|/()[]{}\"' \t\r\n\0\x1e\x1f²٣\ufffd", "9" * 30, "e308", "nan", "N/A", "null", "(null)"]


@st.composite
def damaged(draw, texts, debris=DEBRIS):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 5, 30]))
        text = text[:start] + "".join(draw(st.lists(st.sampled_from(debris), max_size=2))) + text[end:]
    return text


# Durations, sizes and recipes


@examples(60)
@given(st.integers(0, 400), st.integers(0, 23), st.integers(0, 59), st.integers(1, 59))
def test_every_spelling_of_a_duration(d, h, m, s):
    total = ((d * 24 + h) * 60 + m) * 60 + s
    spelled = [f"{d}-{h}:{m}:{s}", f"{d * 24 + h}:{m:02}:{s:02}", f"{total // 60}:{s}", f"{d}d{h}h{m}m{s}s"]
    spelled += [f" {d} Days {h} hr {m}min {s} sec", f"{total - 1}.5s", units.slurm_time(total)]
    assert {units.seconds(text) for text in spelled} == {limits.time_limit(spelled[-1])} == {total}
    assert units.seconds(f"{d}-{h}:{m}") == units.seconds(str(total // 60)) == total - s
    assert total - units.seconds(units.brief_time(total)) == (m * 60 + s if d else s if h else 0)


@examples(60)
@given(st.integers(0, 900_000), st.sampled_from(["", "B", "iB", "b"]))
def test_every_spelling_of_a_size(size, ending):
    spelled = [str(size), f"{size}M{ending}", f"{size * 1024} k{ending}", units.slurm_size(size)]
    assert {units.megabytes(text) for text in spelled} == {size}
    assert units.megabytes(f"{size}.5G{ending}") == size * 1024 + 512
    assert units.megabytes(f"{size}T{ending}") == size << 20


@pytest.mark.parametrize("text", ["", "h", "1h30", "30m1h", "1h1h", "2 weeks", "1234567890s", "1,5h", "-1"])
def test_what_is_no_duration(text):
    with pytest.raises(InputError, match="is not a duration"):
        units.seconds(text)


@examples(100)
@given(damaged(["1-02:03:04", "1d2h30m0.5s", "1.5TiB"]))
def test_a_damaged_amount_is_refused_and_never_means_no_limit(text):
    for parse in (units.seconds, units.megabytes):
        with suppress(InputError):
            assert (parse(text) > 0) == bool(re.search("[1-9]", text))


RECIPES = [
    "framework: torchrun\ncommand: t.py\nresources: {nodes: 2, time: 1h}\nenv: &e {A: 1}\nsbatch: {mem: 1G}\n"
    "stages:\n  a: {command: x, after: train, env: {<<: *e}}\nmounts: [/a:/b:ro]\nrestart: {when: [time]}\n",
    "extends: qwen3-8b\nargs:\n  +a.b: [1, {c: 1e-6}]\n  trainer: {seed: !unset }\ncode: .\nmodel: hf://a/b\n",
    '{"extends": "qwen3-32b", "name": "\\ud83d\\ude00", "args": {"lr": 0.1}, "accelerators": {"npu": {"args": {}}}}',
]
YAML_DEBRIS = [*DEBRIS, *"&*!?~#%@>\\“：\u00a0\u200b\ufeff", "!unset ", ": ", "- ", "\n  ", "---\n", "<<: ", "\udcff"]


@examples(150)
@given(damaged(RECIPES, YAML_DEBRIS))
def test_a_damaged_recipe_renders_or_is_refused(text):
    with tempfile.NamedTemporaryFile() as file, suppress(InputError):
        Path(file.name).write_bytes(text.encode(errors="surrogateescape"))
        assert slurmrun.render(Job(file.name)).startswith("#!/bin/bash\n")


@examples(100)
@given(damaged(["args.a.b=[1, {c: 2}]", "resources={nodes: 2}", "stages.a.command='x'", "env=!unset"], YAML_DEBRIS))
def test_a_damaged_option_renders_or_is_refused(text):
    with suppress(InputError):
        assert slurmrun.render(Job(argv=["true"], set=[text])).startswith("#!/bin/bash\n")


# Slurm's output

free_text = st.text(st.characters(codec="utf-8", exclude_characters="\0\x1e\x1f"), max_size=12)
types = st.sampled_from(["", "h100", "910b", "a100_1g.5gb", "Ascend910-B4"])
counts = st.integers(1, 64)


def record(*values, token=""):
    return "".join(f"{value}\x1f" for value in values) + f"\x1e{token}\n"


@examples(50)
@given(free_text, types, counts, counts, st.integers(0, 10**8), st.sampled_from(["gres:", "gres/"]))
def test_a_job_in_the_queue(name, kind, nodes, count, elapsed, prefix):
    gres = ":".join(filter(None, ["npu", kind]))
    clock = units.slurm_time(elapsed or 1).removeprefix("00:")
    ways = [
        [f"{prefix}{gres}:{count}", "N/A", "N/A", "N/A", ""],
        ["N/A", f"{prefix}{gres}={count * nodes}", "N/A", "N/A", ""],
        ["N/A", "N/A", "N/A", "N/A", f"cpu=8,gres/{gres}={count * nodes},gres/npumem=9"],
    ]
    rows = [
        ("7_[1-3]", "u", "p", "RUNNING", clock, 5, "None", nodes, 1, "*", *way, f"{name}\x1f\x1e\n") for way in ways
    ]
    jobs = parse_queue("".join(record(*row, token="end") for row in rows), "end", None)
    expected = ("7_[1-3]", f"{name}\x1f\x1e\n", "u", "p", "RUNNING", nodes, count, elapsed or 1, 5, None)
    assert list(map(msgspec.structs.astuple, jobs)) == [expected] * 3


@examples(50)
@given(st.dictionaries(types, counts, min_size=1), free_text)
def test_a_node(by_type, reason):
    gres = ",".join(":".join(filter(None, ["gpu", kind, f"{count}(S:0,1)"])) for kind, count in by_type.items())
    used = "gpu:(null):1(IDX:0,2-3),shard:0"
    [node] = sinfo.parse_nodes(record("n1", "main*", 8, 64, f"{gres},shard:9", "infinite", "mixed", used, f"r{reason}"))
    assert (node.gres, node.gres_used) == ({"gpu": sum(by_type.values()), "shard": 9}, {"gpu": 1, "shard": 0})
    assert (node.gres_types, node.reason) == ([f"gpu:{kind}" for kind in by_type if kind], f"r{reason}")


@examples(50)
@given(st.integers(0, 255), st.integers(1, 64), free_text)
def test_how_a_job_ended(status, signal, folder):
    spelled = [f"{status}:0", str(status << 8), f"0:{signal}", str(signal), str(signal | 128)]
    assert list(map(squeue.exit_code, spelled)) == [status, status, *[128 + signal] * 3]
    [job] = squeue.parse_jobs(record(7, "FAILED", folder, spelled[0], 1800000009, 1800000000, "N/A", "None"))
    assert job == squeue.QueuedJob("7", "FAILED", folder, status, 1800000009, 1800000000)


SLURMS = [
    record("n1", "main*", 8, 64, "gpu:h100:8(S:0-1)", "1-00:00:00", "idle", "gpu:h100:0(IDX:N/A)", "none"),
    record(7, "FAILED", "/w", "1:0", 1800000009, 1800000000, "N/A", "QOSMaxWallDurationPerJobLimit"),
    record(7, "u", "p", "RUNNING", "1-02:03:04", 5, "None", "2-4", 1, "*", *["gres/gpu:2"] * 4, "gres/gpu=2", "x"),
    "7|CANCELLED by 0|0:15|1800000009\nnormal|1-00:00:00|node=2,gres/gpu=8|DenyOnLimit\nPartitionName=a MaxTime=1:00",
]


@examples(150)
@given(damaged(SLURMS))
def test_damaged_output_of_slurm_is_passed_over(text):
    numbers = [devices.requested(text, None), devices.allocated(text, None), *fields.gres_counts(text).values()]
    numbers += [count for node in sinfo.parse_nodes(text) for count in (node.cpus, node.megabytes)]
    numbers += [count for job in parse_queue(text, "", None) for count in (job.devices_per_node, job.elapsed_s)]
    numbers += [count for limit in limits.parse_limits(text, "QOS").values() for count in limit.tres.values()]
    for job in filter(None, [*squeue.parse_jobs(text), squeue.parse_ending(text.partition("\n")[0])]):
        numbers.append(job.exit_code or 0)
        assert reasons.explain(job.reason, job.job_id)[1]
    assert min(numbers) >= 0 and all(
        each["PartitionName"] == key for key, each in limits.parse_partitions(text).items()
    )


# A run directory

T = 1800000000
PLAN = {"name": "a", "accelerator": "cpu", "nodes": 1, "devices_per_node": 0, "stages": ["train"], "output": None}
STOP = {"attempt": "0", "stage": "train", "cause": "killed", "category": "transient", "exit_code": "137", "saved": ""}
EVENTS = "".join(
    json.dumps({"t": T + 10 * place, "event": kind, "submission": 0, "job": "7", **texts}) + "\n"
    for place, (kind, texts) in enumerate(
        [
            ("start", {"attempt": "0", "output": "/o"}),
            ("nodes", {"names": "n1"}),
            ("stage", {"name": "train", "checkpoint": "5"}),
            ("stop", STOP),
            ("start", {"attempt": "1", "output": "/o"}),
            ("end", {"state": "failed", "exit_code": "3", "reason": "", "cause": "unknown"}),
        ]
    )
)
FILES = {
    "run.json": json.dumps({"format": 1, "id": "a", "plan": PLAN | {"recipe": {"args": {"lr": 0.1}}}}),
    "state/events": EVENTS,
    "state/submission.0": f'{{"t": {T}, "job": "7"}}',
    "state/claim.0": "7",
    "state/ending.0": f"7|FAILED|3:0|{T + 50}",
    "state/score.base": "acc\t0.5",
}


def runs_in(files):
    lines = "".join(f"a/{name}:{line}\n" for name, text in files.items() for line in text.split("\n"))
    report = parse_report(gzip.compress("\0".join([str(T + 99), "/runs", "ext4", "", "a", lines]).encode()))
    return [describe(directory, report, "lab") for directory in report.directories]


def test_a_line_torn_at_any_place_costs_only_itself():
    [whole] = runs_in(FILES)
    assert (whole.state, whole.exit_code, whole.attempt, whole.history[0].cause) == ("failed", 3, 1, "killed")
    *earlier, last = EVENTS.splitlines(keepends=True)
    for length in range(len(last) - 1):
        for hole in ("", "\0\0\0", "\n"):
            assert runs_in(FILES | {"state/events": "".join([*earlier, last[:length], hole, last])}) == [whole]


@pytest.mark.parametrize("name", FILES)
@examples(60)
@given(data=st.data())
def test_a_damaged_file_does_not_break_status(name, data):
    runs = runs_in(FILES | {name: data.draw(damaged([FILES[name]]))})
    assert runs or name == "run.json"
    for run in runs:
        assert json.loads(json.dumps(run.to_dict(), allow_nan=False))["id"] == "a"
        assert run.state == "failed" or name in ("state/events", "state/ending.0")


# Device tools


def accelerator(vendor, code, **tools):
    with tempfile.TemporaryDirectory() as folder:
        for tool, printed in tools.items():
            Path(folder, f"{tool}.txt").write_text(printed)
            executable(Path(folder, tool.replace("_", "-")), f"cat {folder}/{tool}.txt")
        parts = ("runtime/common", "runtime/answers", f"accelerators/{vendor}/job")
        sources = "; ".join(f"source {TEMPLATES}/{part}.sh" for part in parts)
        script = f"unset CUDA_VISIBLE_DEVICES; PATH={folder}:$PATH; {sources}"
        done = subprocess.run(["bash", "-c", f"{script}; {code}"], capture_output=True, text=True, errors="replace")
    assert not done.stderr
    return done.stdout


def three_readings(vendor, printed):
    """What the job's check, its samples and `nodes --health` make of a tool's output."""
    tool, kind = ("npu-smi", "npu") if vendor == "ascend" else ("nvidia-smi", "gpu")
    for_check, for_sample, for_health = printed
    faults = accelerator(vendor, "accelerator::check", **{tool: for_check}).splitlines()
    sampled = accelerator(vendor, "accelerator::sample", **{tool: for_sample})
    sections = dict.fromkeys(["nvidia-smi", "npu-smi", "dcgmi", "dmesg"], "127\n") | {tool: f"0\n{for_health}"}
    health = read_health("".join(f"\x1e{name} {text}\n" for name, text in sections.items()), {kind: 1}, True)
    rows = samples.parse_sample(f"1 1 0,0,0 {sampled or '-'} .").devices
    return faults, {index: msgspec.structs.astuple(row)[1:] for index, row in rows.items()}, health


readings = st.tuples(st.integers(0, 100), st.integers(0, 65536), st.just(65536), st.integers(20, 99), counts)


def npu_table(chips, pad, two_a_card):
    rows = ["| NPU   Name  | Health | Power(W) Temp(C) Hugepages-Usage(page)|", "| Chip | Bus-Id | AICore(%) HBM |"]
    for index, ((busy, used, total, heat, power), state) in enumerate(chips):
        card, chip = (index // 2, f"{index % 2} {pad}{index}") if two_a_card else (index, "0")
        rows.append(f"| {card} {pad}910B3{pad}| {state}{pad}| {power}.0 {pad}{heat} 0{pad}/ 0 |")
        rows.append(f"| {chip}{pad}| 0000:C1:00.0 | {busy} {pad}0 / 0 {used}{pad}/ {total}{pad}|\n+===+===+")
    return "\n".join([*rows, "| NPU Chip | Process id | Process name | Memory |", "| 0 0 | 41 | Alarm | 4 |\n"])


@examples(15)
@given(
    st.lists(st.tuples(readings, st.sampled_from(["OK", "Warning", "Alarm", "Critical"])), min_size=1, max_size=16),
    st.sampled_from(["", " ", "     "]),
    st.booleans(),
)
def test_npus(chips, pad, two_a_card):
    faults, sampled, health = three_readings("ascend", [npu_table(chips, pad, two_a_card)] * 3)
    states = [state for _, state in chips]
    assert faults == [f"{n} npu-smi says NPU {n} is {s}" for n, s in enumerate(states) if s in ("Alarm", "Critical")]
    assert sampled == {n: (*values, state != "OK") for n, (values, state) in enumerate(chips)}
    assert health.devices == [f"NPU {n} (910B3): {state}" for n, state in enumerate(states)]
    assert health.verdict == ("faulty" if faults else "warning" if "Warning" in states else "healthy")


def gpu_tables(gpus, name):
    forms = ("{n}, {ecc}", "{n}, GPU-{n}a, {name}, {0}, {1}, {2}, {3}, {4}.00, {ecc}", "{n}, {name}, {3}, 0, {ecc}")
    return [
        "".join(form.format(*values, n=n, name=name, ecc=ecc) + "\n" for n, (values, ecc) in enumerate(gpus))
        for form in forms
    ]


@examples(15)
@given(
    st.lists(st.tuples(readings, st.sampled_from([0, 0, 10, "[N/A]"])), min_size=1, max_size=16),
    st.sampled_from(["NVIDIA H100 80GB HBM3", "Tesla T4, rev. 2"]),
)
def test_gpus(gpus, name):
    faults, sampled, health = three_readings("nvidia", gpu_tables(gpus, name))
    assert faults == [f"- GPU {n} has 10 uncorrected ECC errors" for n, (_, ecc) in enumerate(gpus) if ecc == 10]
    assert sampled == {n: (*values, None if ecc == "[N/A]" else ecc) for n, (values, ecc) in enumerate(gpus)}
    assert (len(health.devices), health.verdict) == (len(gpus), "faulty" if faults else "healthy")


WELL = (50, 1, 65536, 40, 90)


@examples(20)
@given(damaged([npu_table([(WELL, "OK")] * 2, " ", True)]), damaged(gpu_tables([(WELL, "[N/A]")] * 2, "H100")[1:2]))
@example(npu_table([(WELL, "OK")] * 2, " ", True).replace("| NPU ", "|2 NPU ", 1), "")
def test_damaged_output_of_a_device_tool_still_makes_a_sample_and_blames_no_npu(npus, gpus):
    faults, sampled, health = three_readings("ascend", [npus] * 3)
    assert not faults and len(sampled) <= 2 and health.verdict in ("healthy", "unknown")
    assert len(three_readings("nvidia", [gpus] * 3)[1]) <= 2


def as_ranges(numbers):
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))


@examples(15)
@given(st.lists(st.sets(st.integers(0, 15), min_size=1).map(sorted), min_size=1, max_size=4), types)
def test_the_npus_that_slurm_gave_each_node(given_ids, kind):
    gres = ":".join(filter(None, ["npu", kind]))
    rows = [
        f"   Nodes=n{node} CPU_IDs=0-1,4 GRES=vnpu:1(IDX:9),{gres}:{len(ids)}(IDX:{as_ranges(ids)}),gpu:1(IDX:3)\n"
        for node, ids in enumerate(given_ids)
    ]
    names = " ".join(f"n{node}" for node in reversed(range(len(rows))))
    code = f'sr_gres=npu sr_devices=8 sr_names="{names}"; accelerator::find_devices; echo "$sr_device_ids"'
    found = accelerator("ascend", code, scontrol="JobId=7\n   NumNodes=2\n" + "".join(rows))
    assert found.split() == [",".join(map(str, ids[:8])) for ids in reversed(given_ids)]


# Logs


@examples(150)
@given(st.lists(st.sampled_from(["a", "中", "😀", "\r", "\n", "\r\n"]), max_size=20).map("".join), st.integers(1, 9))
def test_lines_do_not_depend_on_how_the_bytes_arrive(text, step):
    data = f"{text}\n".encode()
    expected = [part for line in text.split("\n") for part in list(filter(None, line.split("\r"))) or [""]]
    for longest in (100, 5):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(line_splitter, "LONGEST_LINE", longest)
            splitter = line_splitter.LineSplitter()
            lines = [line for at in range(0, len(data), step) for line in splitter.split(data[at : at + step])]
        assert max(map(len, lines)) <= longest and not splitter.has_rest
        assert "".join(line.decode() for line in lines) == "".join(expected)
        assert longest == 5 or [line.decode() for line in lines] == expected


FORMATS = {
    "verl": lambda step, pairs: f"\x1b[36m(Task pid=4)\x1b[0m step:{step} - " + " - ".join(map(":".join, pairs)),
    "megatron": lambda step, pairs: f" iteration {step:8}/ 9 | " + "".join(f"{a}: {b} | " for a, b in pairs),
    "trainer": lambda step, pairs: "{" + "".join(f"'{a}': {b}, " for a, b in pairs) + f"'step': {step}}}",
    "plain": lambda step, pairs: f"INFO step={step} " + " ".join(map("=".join, pairs)),
}
NAMES = st.sampled_from(["lr", "actor/kl", "val-core/gsm8k/acc/mean@1", "grad_norm", "a.b"])
NUMBERS = st.builds(format, st.floats(width=32), st.sampled_from(["", ".3f", ".6E", "g"]))


@pytest.mark.parametrize("trainer", FORMATS)
@examples(30)
@given(step=st.integers(1, 10**9), values=st.dictionaries(NAMES, NUMBERS), loss=NUMBERS)
def test_a_step_line(trainer, step, values, loss):
    values |= {"loss": loss}
    line = FORMATS[trainer](step, list(values.items()))
    series = Series()
    series.read(line)
    assert series.steps == {step: {name: None if "n" in text.lower() else float(text) for name, text in values.items()}}
    assert re.search(STEP_ERE, line)


TIMES = [("timing_s/step", "1.5"), ("elapsed time per iteration (ms)", "2"), ("total_steps", "9"), ("loss", "1")]
LINES = [write(3, TIMES) for write in FORMATS.values()] + ["Epoch 1/2:  10%|#  | 1/10 [00:10<1:01:30, 1it/s]"]


@examples(150)
@given(st.lists(damaged(LINES), max_size=3))
@example(["step=1 total_steps=1e300 a=1", "{'loss': 1, 'step': -1e30}"])
@example(["step=2/2 a=1", "step:1 - timing_s/step:1e308", "step:2 - timing_s/step:1e308"])
def test_damaged_step_lines_can_be_stored_and_give_a_sane_progress(lines):
    series = Series()
    for line in lines:
        series.read(line)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(series), type=Series) == series
    assert all(0 <= number < 10**16 for number in progress(lines, [], 0) if number is not None)


@pytest.mark.timeout(60)
def test_no_line_makes_the_patterns_backtrack():
    series = Series()
    for start in ("step:1 - a:", "iteration 1/2 | a: ", "iteration 1/2 |", "{'loss': ", "step=1 a=", "1%|"):
        for filler in ("1", " ", "a:", "a=", " '", "|"):
            series.read(start + filler * 100_000 + "x")
    assert not series.steps


def test_a_torn_sample_is_no_sample():
    whole = "1800000010 1800000000 5,10,20 0,97,1,2,60,300.5,0; ."
    assert samples.parse_sample(whole).devices[0].power_w == 300.5
    for length in range(1, len(whole)):
        assert samples.parse_sample(whole[:length]) is samples.parse_sample(whole[:length] + whole) is None
