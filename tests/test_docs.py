import re
import subprocess
import sys
from pathlib import Path

import pytest

from slurmrun.spec.schema import Profile, Recipe, Resources, StageSpec

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", linked.read_text()), anchor


def test_the_command_reference_is_current():
    done = subprocess.run([sys.executable, ROOT / "scripts/update_docs.py", "--print"], capture_output=True, text=True)
    assert done.stdout == (ROOT / "docs/commands.md").read_text(), "run scripts/update_docs.py"


@pytest.mark.parametrize("schema", [Recipe, Resources, StageSpec, Profile])
def test_every_key_is_documented(schema):
    text = (ROOT / "docs" / ("clusters.md" if schema is Profile else "recipes.md")).read_text()
    assert [key for key in schema.__struct_fields__ if f"`{key}`" not in text] == []
