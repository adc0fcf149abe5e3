"""A program written against a released API keeps working."""

from pathlib import Path

from stillair.api.openapi import document
from tests.api.support import shared_api
from tests.api.surface import surface


def test_nothing_that_was_released_is_gone_or_changed_and_all_that_is_new_is_listed():
    released = set(Path(__file__).with_name("released.txt").read_text().splitlines())
    present = surface(document(shared_api()))
    assert sorted(released - present) == [], "These were released, and have to stay."
    assert sorted(present - released) == [], "If these are meant for ever, see tests/api/surface.py."
