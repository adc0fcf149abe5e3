"""The docs name only what exists."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name, walk_packages

import pytest

from stillair import engine, folders, records
from stillair.documents import Document
from stillair.records.keys import Kind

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


def subclasses(model):
    return {each for child in model.__subclasses__() for each in (child, *subclasses(child))}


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


def test_the_page_on_formats_has_each_stored_spelling():
    for package in (engine, folders, records):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    in_code = {(kind.value, f"Kind.{kind.name}") for kind in Kind if kind.value != kind.name}
    in_code |= {
        (field.alias, f"{model.__name__}.{name}")
        for model in subclasses(Document)
        if model.__module__.startswith((engine.__name__, folders.__name__, records.__name__))
        for name, field in model.model_fields.items()
        if field.alias
    }

    table = (
        prose(ROOT / "docs/internals/formats.md").partition("## Stored spellings")[2].partition("\n## ")[0]
    )
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \|", table)
    assert {(stored, name) for stored, names in rows for name in re.findall(r"`(.*?)`", names)} == in_code
