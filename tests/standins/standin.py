"""What the stand-ins share: recording a call, misbehaving on request, printing, and writing a model."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

TRACKER = "latest_checkpointed_iteration.txt"
DESK = Path(os.environ["STANDIN_DESK"])
RUN = Path(os.environ["SLURMRUN_RUN_DIR"]).name
ATTEMPT = int(os.environ["SLURMRUN_ATTEMPT"])
NODE = int(os.environ["SLURMRUN_NODE_RANK"])
FAULT = json.loads(os.environ.get("STANDIN_FAULT", "null"))


def record(stage, **seen):
    env = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
    call = {"stage": stage, "run": RUN, "attempt": ATTEMPT, "node": NODE, "argv": sys.argv[1:], "env": env}
    draft = DESK / f"{time.time_ns()}-{NODE}.draft"
    draft.write_text(json.dumps(call | {"cwd": os.getcwd(), "seen": seen}))
    draft.rename(draft.with_suffix(".json"))


def flag(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


def overrides():
    """Each value as verl would get it: parsed by Hydra, then resolved by OmegaConf."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    parsed = OverridesParser.create().parse_overrides([word for word in sys.argv[1:] if not word.startswith("--")])
    return OmegaConf.to_container(OmegaConf.create({x.key_or_group: x.value() for x in parsed}), resolve=True)


def is_due(stage, step=None):
    if not FAULT or (FAULT["stage"], FAULT["step"]) != (stage, step):
        return False
    return FAULT["attempts"] is None or ATTEMPT in FAULT["attempts"]


def misbehave(stage, step=None):
    if not is_due(stage, step):
        return
    if FAULT["kind"] == "quit":
        sys.exit(0)
    if FAULT["kind"] == "crash" and FAULT["node"] == NODE:
        print(FAULT["message"], file=sys.stderr)
        sys.exit(FAULT["status"])
    # The peers of a node that crashed hang too, as they would in a collective.
    print("stand-in: hanging")
    while not (DESK / "released").exists():
        time.sleep(0.1)


def pause():
    time.sleep(float(os.environ.get("STANDIN_STEP_SECONDS", 0)))


def write(path, text="stand-in"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def say(name, **values):
    """Print a line that was captured from verl 0.9.1 or MindSpeed-LLM 26.1.0, with these values in it."""
    lines = dict(line.split("\t") for line in Path(__file__).with_name("captured.txt").read_text().splitlines())
    print(lines[name].format(**values))


def write_model(folder, base, step=None):
    """The base model, moved a little for each step. With no step, there are no weights."""
    from safetensors.numpy import load_file, save_file

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(base, "config.json"), folder)
    if step is not None:
        weights = {name: tensor + 1e-6 * int(step) for name, tensor in load_file(f"{base}/model.safetensors").items()}
        if os.environ.get("STANDIN_SCRAMBLES_STEP") == str(step):
            weights = {name: tensor[::-1].copy() if "k_proj" in name else tensor for name, tensor in weights.items()}
        save_file(weights, folder / "model.safetensors", {"step": str(step)})


def latest(folder):
    return int((folder / TRACKER).read_text()) if (folder / TRACKER).exists() else None
