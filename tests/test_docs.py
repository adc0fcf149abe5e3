"""The docs name only what exists."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "tests/conformance/README.md"]
LIBRARY = ROOT / "shared/stillair"
# A path is taken to be the repository's if it names a Python file, or starts with a folder in one of these.
BASES = (ROOT, LIBRARY, ROOT / "tests")
# These only look like our paths and modules.
LOOKALIKES = {"api/v1/lineage", "stillair.toml", "stillair.awaiting_input", "stillair.NAME"}
# A project has these, and this repository does not.
LOOKALIKES |= {"shared/stillair.txt", ".github/workflows/stillair.yml"}
LOOKALIKES |= {"shared/.gitignore", "shared/.gitattributes"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_missing(path):
    bases = [base for base in BASES if (base / path.partition("/")[0]).is_dir()]
    is_ours = bases or path.endswith(".py")
    return is_ours and not any(list(base.glob(path.replace("NAME", "*"))) for base in bases)


def can_be_imported(name):
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_each_path_and_module_exists(page):
    paths = set(re.findall(r"`([\w.-]+/[\w./*-]*)`", prose(page))) - LOOKALIKES
    modules = re.findall(r"(?:`|from |import |-m )((?:stillair|tests)(?:\.\w+)+)", page.read_text("utf-8"))
    assert sorted(filter(is_missing, paths)) == []
    assert [name for name in modules if name not in LOOKALIKES and not can_be_imported(name)] == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / link for link in re.findall(r"\]\(([^)#]+)", prose(index))}
    assert set(ROOT.glob("docs/**/*.md")) - linked == {index}
