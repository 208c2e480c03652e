"""The folders that slurmrun uses on the client, and those of its built-in recipes and templates."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# In a wheel, both folders are inside the package. In a checkout, they are next to it.
_DATA = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
RECIPES = _DATA / "recipes"
TEMPLATES = _DATA / "templates"


def config_dir() -> Path:
    return _home_from_environment() or _platform_dir("config")


def cache_dir() -> Path:
    home = _home_from_environment()
    return home / "cache" if home else _platform_dir("cache")


def sandbox_dir() -> Path:
    return (_home_from_environment() or _platform_dir("data")) / "sandbox"


def profile_path(name: str) -> Path:
    return config_dir() / "clusters" / f"{name}.yaml"


def _home_from_environment() -> Path | None:
    home = os.environ.get("SLURMRUN_HOME")
    return Path(home).expanduser().absolute() if home else None


def _platform_dir(kind: str) -> Path:
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("slurmrun"))
