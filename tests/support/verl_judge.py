"""Ask verl's own configuration code whether it accepts a command line. It cannot tell whether the job would run.

A list holds the words after `python -m verl.trainer.main_ppo`. With --config-name=sft_trainer_engine
first, compose judges those of verl.trainer.sft_trainer. A verdict is None for accepted, else the error text.
"""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import needs

VERSIONS = ("0.8.0", "0.9.1")


def compose(version, lists):
    """Hydra's verdict: syntax, key names, interpolations and mandatory values."""
    needs.modules("hydra")
    return _ask("compose", version, lists)


def validate(lists):
    """compose, then the checks that verl 0.9.1 makes at start-up and as its workers build their dataclasses."""
    needs.modules("hydra", "torch", "ray", "tensordict", "transformers", "codetiming")
    return _ask("validate", "0.9.1", lists)


def _site(version):
    """The folder that holds this version's package."""
    spec = importlib.util.find_spec("verl")
    if spec and importlib.metadata.version("verl") == version:
        return Path(spec.origin).parents[1]
    return needs.unpacked("verl", version)


def _ask(level, version, lists):
    site = _site(version)
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "verdicts.json")  # not standard output, where verl prints too
        result = subprocess.run(
            [sys.executable, "-m", "support.verl_judge", level, site, answer],
            input=json.dumps(list(lists)),
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "HF_HUB_OFFLINE": "1"},
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"the judge itself failed:\n{result.stderr}"
        return json.loads(answer.read_text())


def _compose(site, argv):
    import hydra
    from hydra._internal.utils import get_args_parser
    from omegaconf import OmegaConf

    options, unknown = get_args_parser().parse_known_args(argv)
    if unknown:
        raise ValueError(f"unrecognized arguments: {unknown}")
    with hydra.initialize_config_dir(str(Path(site, "verl/trainer/config")), version_base=None):
        config = hydra.compose(options.config_name or "ppo_trainer", options.overrides)
    OmegaConf.to_container(config, resolve=True)
    # The critic and the reward model have mandatory values too, but GRPO reads neither.
    for part in ("actor_rollout_ref", "algorithm", "data", "trainer") if "algorithm" in config else ("model", "optim"):
        OmegaConf.to_container(config[part], resolve=True, throw_on_missing=True)
    return config


def _validator():
    """Imports verl once, and outside any verdict, so that a broken installation does not read as a refusal."""
    from omegaconf import open_dict
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils.config import omega_conf_to_dataclass, validate_config

    def check(config):
        validate_config(config, need_reference_policy(config), need_critic(config))
        worker = config.actor_rollout_ref
        omega_conf_to_dataclass(worker.rollout)
        if need_reference_policy(config):
            # A worker builds the reference from the actor's dataclass, so it gives these keys the actor's names.
            with open_dict(worker.ref) as ref:
                ref.ppo_mini_batch_size = worker.actor.ppo_mini_batch_size
                ref.use_dynamic_bsz = ref.pop("log_prob_use_dynamic_bsz", False)
                for size in ("micro_batch_size", "micro_batch_size_per_gpu", "max_token_len_per_gpu"):
                    ref[f"ppo_{size}"] = ref.pop(f"log_prob_{size}", None)
            omega_conf_to_dataclass(ref)

    return check


def _main(level, site, answer):
    sys.path.insert(0, site)
    check = _validator() if level == "validate" else None
    verdicts = []
    for argv in json.load(sys.stdin):
        try:
            config = _compose(site, argv)
            if check:
                check(config)
            verdicts.append(None)
        except Exception as error:
            verdicts.append(f"{type(error).__name__}: {error}")
    Path(answer).write_text(json.dumps(verdicts))


if __name__ == "__main__":
    _main(*sys.argv[1:])
