"""The packages that slurmrun imports are the packages that pyproject.toml declares."""

import ast
import importlib
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The modules that may import the packages of each extra.
USERS_OF_EXTRAS = {"dashboard": ("dashboard/", "cli/dashboard.py"), "plot": ("metrics/",)}
# The dashboard serves a JavaScript file from this package, and does not import it.
NOT_IMPORTED = {"plotly"}
PACKAGE_OF_MODULE = {"yaml": "pyyaml"}


def imported_packages(path):
    modules = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module)
    names = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"slurmrun"}
    return {PACKAGE_OF_MODULE.get(name, name) for name in names}


def declared_packages(extra=None):
    toml = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")  # pytest installs tomli
    project = toml.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["optional-dependencies"][extra] if extra else project["dependencies"]
    return {re.match(r"[\w.-]+", requirement)[0].lower() for requirement in requirements}


@pytest.fixture(scope="module")
def imports():
    package = ROOT / "slurmrun"
    return {path.relative_to(package).as_posix(): imported_packages(path) for path in package.rglob("*.py")}


def test_every_imported_package_is_declared(imports):
    missing = {name: packages - declared_packages() for name, packages in imports.items() if packages}
    for extra, users in USERS_OF_EXTRAS.items():
        for name in missing:
            if name.startswith(users):
                missing[name] -= declared_packages(extra)
    assert {name: packages for name, packages in missing.items() if packages} == {}


def test_every_declared_package_is_imported(imports):
    declared = declared_packages().union(*map(declared_packages, USERS_OF_EXTRAS))
    assert declared.difference(*imports.values()) == NOT_IMPORTED
