"""Finding a page's generated blocks, and writing them again."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from docs.generator import subjects

ROOT = Path(__file__).resolve().parents[2]
START, END = "<!-- generated: {} -->", "<!-- end generated -->"
_MARKER = re.compile(r"(?m)^<!-- *(?:end )?generated\b")
_BLOCK = re.compile(rf"(?ms)^{START.format('([a-z0-9-]+)')}\n(?:(?!^<!-- generated).)*?^{END}$")
_FENCE = re.compile(r"(?ms)^ *(`{3,}).*?^ *\1$")


class BlockError(Exception):
    pass


def find_pages() -> list[Path]:
    return sorted(ROOT.glob("docs/**/*.md"))


@cache
def find_blocks() -> dict[str, Callable[[], str]]:
    modules = [import_module(f"{subjects.__name__}.{each.name}") for each in iter_modules(subjects.__path__)]
    return {name: write for module in modules for name, write in module.BLOCKS.items()}


def refreshed(page: str) -> str:
    """Return the page with each block as the code has it now. What stood in a block is never read."""
    # With one marker missing, written text would be taken for a block's and lost.
    if _MARKER.search(_BLOCK.sub("", page)):
        raise BlockError(f"Start each block with the line {START.format('NAME')} and end it with {END}.")
    return _BLOCK.sub(lambda found: _block(found[1]), page)


def _block(name: str) -> str:
    blocks = find_blocks()
    if name not in blocks:
        raise BlockError(f"There is no block {name}. Use one of: {', '.join(sorted(blocks))}.")
    return f"{START.format(name)}\n\n{blocks[name]().strip()}\n\n{END}"


def written_words(page: str) -> int:
    """A word has a letter or a digit, so a table's bars and a list's dashes do not count."""
    text = _FENCE.sub("", _BLOCK.sub("", page))
    return sum(any(map(str.isalnum, word)) for word in text.split())
