"""Finding and reading a cluster's profile."""

import os
import shutil
from pathlib import Path

import msgspec

from slurmrun import home
from slurmrun.config.document import read_file
from slurmrun.config.layers import merge
from slurmrun.config.reader import Layer, read, suggest
from slurmrun.config.schema import Profile
from slurmrun.errors import InputError


class Cluster(msgspec.Struct, frozen=True):
    name: str
    profile: Profile
    settings: Layer
    path: Path | None = None


def load_cluster(name: str | os.PathLike[str] | None = None, *, needs_slurm: bool = False) -> Cluster:
    """The named profile, or else SLURMRUN_CLUSTER's, or else this machine. Without Slurm here, it is the sandbox."""
    wanted = os.fspath(name or os.environ.get("SLURMRUN_CLUSTER") or "")
    # Finding the configuration folder needs a slow import, which a plain `render` or a path does not need.
    known = profiles() if (wanted or needs_slurm) and "/" not in wanted else {}
    if not wanted and needs_slurm and "sandbox" in known and not shutil.which("sbatch"):
        wanted = "sandbox"
    if wanted in known:
        return _read(wanted, known[wanted])
    if wanted in ("", "local"):
        return Cluster("local", Profile(), Layer({}))
    path = Path(os.path.expanduser(wanted))
    if os.path.isfile(path):
        return _read(path.stem, path)
    if "/" in wanted or path.suffix in (".yaml", ".yml", ".json"):
        raise InputError(f"no cluster profile at {path}")
    if wanted == "sandbox":
        raise InputError("the sandbox has not been started: run `slurmrun sandbox up`")
    advice = suggest(wanted, known) if known else f"make one with `slurmrun cluster add {wanted} --host HOST`"
    raise InputError(f"no cluster is named {wanted!r} in {home.profile_path(wanted).parent}; {advice}")


def profiles() -> dict[str, Path]:
    found = {path.stem: path for path in sorted((home.config_dir() / "clusters").glob("*.yaml"))}
    sandbox = home.sandbox_dir() / "cluster.yaml"
    if sandbox.is_file():
        found.setdefault("sandbox", sandbox)
    return found


def _read(name: str, path: Path) -> Cluster:
    settings = read(read_file(path), Profile)
    data = merge([settings]).data
    if "ssh_config" in data:
        data["ssh_config"] = str(path.absolute().parent / os.path.expanduser(data["ssh_config"]))
    return Cluster(name, msgspec.convert(data, Profile), settings, path)
