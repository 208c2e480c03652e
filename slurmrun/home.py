"""Where slurmrun keeps things on the client, and where its recipes and templates are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries both folders inside the package; a checkout has them beside it.
_DATA = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
RECIPES = _DATA / "recipes"
TEMPLATES = _DATA / "templates"


def config_dir() -> Path:
    return _own_home() or _platform_dir("config")


def cache_dir() -> Path:
    home = _own_home()
    return home / "cache" if home else _platform_dir("cache")


def sandbox_dir() -> Path:
    return (_own_home() or _platform_dir("data")) / "sandbox"


def profile_path(name: str) -> Path:
    return config_dir() / "clusters" / f"{name}.yaml"


def _own_home() -> Path | None:
    home = os.environ.get("SLURMRUN_HOME")
    return Path(home).expanduser().absolute() if home else None


def _platform_dir(kind: str) -> Path:
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("slurmrun"))
