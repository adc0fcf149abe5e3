"""`make docs` keeps the generated blocks true, and leaves what is written alone."""

import pytest

from docs.generator import pages
from docs.generator.markdown import prose, table
from docs.generator.subjects.commands import commands, walk

PAGE = "Before.\n\n<!-- generated: sample -->\n{}<!-- end generated -->\n\nAfter it.\n"


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.setattr(pages, "find_blocks", lambda: {"sample": lambda: r"New \1 text"})


@pytest.mark.parametrize("page", pages.find_pages(), ids=lambda page: page.name)
def test_no_block_is_stale(page):
    text = page.read_text(encoding="utf-8")
    is_current = pages.refreshed(text) == text
    assert is_current, f"The code has changed since {page.name} was generated. Run `make docs`."


@pytest.mark.parametrize("old", ["", "Old\n", "<<<<<<< ours\n```\n=======\n>>>>>>> theirs\n"])
def test_only_the_block_is_written_again(sample, old):
    assert pages.refreshed(PAGE.format(old) * 2) == PAGE.format("\nNew \\1 text\n\n") * 2


@pytest.mark.parametrize(
    "page",
    [
        "<!-- generated: sample -->\nWritten.\n",
        "<!-- generated: sample -->\nWritten.\n" + PAGE.format(""),
        "<!--generated: sample-->\n<!-- end generated -->\n",
        "Written.\n<!-- end generated -->\n",
    ],
)
def test_a_marker_without_its_partner_is_refused(sample, page):
    with pytest.raises(pages.BlockError, match="Start each block"):
        pages.refreshed(page)


def test_an_unknown_block_is_refused_with_the_known_ones(sample):
    with pytest.raises(pages.BlockError, match=r"no block simple\. Use one of: sample"):
        pages.refreshed(PAGE.format("").replace("sample", "simple"))


def test_only_written_words_are_counted():
    page = PAGE.format("Not these.\n") + "```sh\nnor these\n```\n| a | b |\n|---|---|\n- one\n"
    assert pages.written_words(page) == 6


def test_text_stays_text():
    cell = prose("a|b <c> *d* _e_ f_g $H [i](j)\n  `k|<*>`")
    assert table(["x"], [[cell]]).splitlines()[2] == r"| a\|b \<c> \*d\* \_e\_ f_g \$H \[i](j) `k\|<*>` |"


def test_each_command_has_its_usage_and_a_shared_option_is_given_once():
    block = commands()
    for context in walk():
        assert f"# `{context.command_path.removeprefix('stillair ')}`\n" in block
    assert "\nstillair dags state DAG_ID RUN_ID\n" in block
    assert block.count("| `--profile TEXT` |") == 1
