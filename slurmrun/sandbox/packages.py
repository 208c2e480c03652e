"""Download Debian packages and unpack them into a cache, with no root and no change to the system."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from slurmrun import home
from slurmrun.sandbox.errors import SandboxError, error_lines

# The system's hooks would refresh or clean the system's own caches.
_APT_CONF = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::lists "{work}/lists";
Dir::State::extended_states "{work}/extended_states";
Dir::Cache "{work}";
Dir::Cache::archives "{work}/archives";
Dir::Log "{work}";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "2";
"""


def available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def directory() -> Path:
    shared = os.environ.get("SLURMRUN_SANDBOX_PACKAGES")
    return Path(shared).expanduser().absolute() if shared else home.cache_dir() / "packages"


def unpack(names: Sequence[str]) -> Path:
    """Return a folder with the unpacked packages and their dependencies, except those that are installed."""
    release = platform.freedesktop_os_release()
    digest = hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:8]
    label = f"{release['ID']}-{release.get('VERSION_ID', 'rolling')}-{platform.machine()}-{digest}"
    return cached(label, lambda tree, work: download(names, tree, work))


def cached(label: str, build: Callable[[Path, Path], None]) -> Path:
    """Return the cached folder called `label`. The first caller runs `build(tree, scratch)`, and others wait for it."""
    tree = directory() / label
    if tree.is_dir():
        return tree
    tree.parent.mkdir(parents=True, exist_ok=True)
    with (tree.parent / f"{label}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.is_dir():
            work = tree.parent / f"{label}.partial"
            shutil.rmtree(work, ignore_errors=True)
            (work / "tree").mkdir(parents=True)
            try:
                build(work / "tree", work)
                (work / "tree").rename(tree)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return tree


def download(names: Sequence[str], tree: Path, work: Path, apt_conf: str = "") -> None:
    for folder in ("lists", "archives"):
        (work / folder / "partial").mkdir(parents=True)
    (work / "apt.conf").write_text(_APT_CONF.format(work=work) + apt_conf)
    apt = ["apt-get", "--quiet", "--yes", "--config-file", str(work / "apt.conf")]
    # One broken third-party source fails the update, yet the packages may still be found.
    update = _run(*apt, "update")
    install = _run(*apt, "install", "--download-only", "--no-install-recommends", "--no-upgrade", *names)
    if install.returncode:
        raise SandboxError(
            f"could not download {', '.join(names)}; the sandbox needs the network the first time:\n"
            + error_lines(update.stdout + install.stdout)
        )
    for package in sorted((work / "archives").glob("*.deb")):
        extract = _run("dpkg-deb", "--extract", str(package), str(tree))
        if extract.returncode:
            raise SandboxError(f"could not unpack {package.name}:\n{error_lines(extract.stdout)}")


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env={**os.environ, "LC_ALL": "C"},
    )
