import base64
import html
import json
import re
import reprlib
import shlex
import textwrap
from pprint import pformat
from urllib.parse import quote, urlencode

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stillair.sdk.connections.secrets import mask_secret
from stillair.sdk.execution.tracebacks import one_line
from stillair.secrets.masking import REACH, MaskedStream, Masker, redacted


def masker_of(*secrets):
    masker = Masker()
    for secret in secrets:
        masker.add(secret)
    return masker


@pytest.mark.parametrize(
    "write",
    [
        str,
        repr,
        ascii,
        json.dumps,
        quote,
        shlex.quote,
        lambda secret: quote(secret, safe=""),
        lambda secret: repr(f"""a "b" 'c' {secret}"""),
        lambda secret: repr(secret.encode()),
        lambda secret: repr({"extra": json.dumps({"token": secret})}),
        lambda secret: urlencode({"__extra__": json.dumps({"token": secret})}),
    ],
)
@settings(max_examples=40)
@given(middle=st.text("'\"\\ /+%é😀\t\n\r$*.(", max_size=6))
def test_a_secret_is_masked_however_it_is_written(write, middle):
    secret = f"HEAD-{middle}-TAIL"
    masker = masker_of(secret)
    masked = "\n".join(map(masker.mask, write(secret).split("\n")))
    assert "HEAD" not in masked and "TAIL" not in masked and "***" in masked


WRITERS = {
    "pprint": lambda secret: pformat({"password": secret}, width=20),
    "pprint of a longer text": lambda secret: pformat(f"a 'b' {secret} c", width=12),
    "pprint of bytes": lambda secret: pformat(secret.encode(), width=12),
    "pprint of JSON": lambda secret: pformat(json.dumps({"a": secret}), width=12),
    "pprint in an error": lambda secret: one_line(OSError(pformat(secret, width=12))),
    "yaml": lambda secret: yaml.dump({"a": {"password": secret}}, width=12),
    "yaml with Unicode": lambda secret: yaml.dump({"a": secret}, width=12, allow_unicode=True),
    "yaml in quotes": lambda secret: yaml.dump([secret], width=12, default_style='"'),
    "yaml folded": lambda secret: yaml.dump([secret], width=12, default_style=">"),
    "yaml of JSON": lambda secret: yaml.dump([json.dumps([secret])], width=12),
    "yaml logged by line": lambda secret: textwrap.indent(yaml.dump([secret], width=12), "INFO "),
    "JSON thrice": lambda secret: json.dumps(json.dumps(json.dumps(secret))),
    "JSON of Go": lambda secret: json.dumps(secret).replace("&", "\\u0026").replace("/", "\\/"),
    "URL twice": lambda secret: quote(quote(secret)),
    "URL in lower case": lambda secret: re.sub("%..", lambda found: found[0].lower(), quote(secret, "&$")),
    "shell twice": lambda secret: shlex.quote(shlex.quote(secret)),
    "backslashes": re.escape,
    "HTML": html.escape,
}


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=25)
@given(
    gaps=st.lists(st.text("'\"\\ /+%&é€😀\t\n\x1b$:#", max_size=3), min_size=4, max_size=4),
    size=st.integers(1, 40),
)
def test_a_secret_that_is_wrapped_or_escaped_is_masked_however_it_is_read(writer, gaps, size):
    secret = "QZQZ{}JX {}ZZQ{} XJ{}JQJQ".format(*gaps)
    text, stream = f"before\n{WRITERS[writer](secret)}\nafter\n", MaskedStream(masker_of(secret))

    masked = "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size))

    assert re.findall("[QZJX]", masked) == []
    assert (masked[:7], masked[-7:], masked.count("\n")) == ("before\n", "\nafter\n", text.count("\n"))


@pytest.mark.parametrize("user", ["u", "us", "use"])
def test_a_secret_is_masked_in_base64(user):
    secret = "correct-horse?>battery"
    header = base64.b64encode(f"{user}:{secret}".encode()).decode()
    assert re.fullmatch(r".{,6}\*\*\*.{,4}", masker_of(secret).mask(header))
    assert "Y29y" not in masker_of(secret).mask(yaml.dump(secret.encode() * 9))


def test_a_secret_is_masked_where_it_was_cut():
    secret = "QZ" * 20 + "é" + "XJ" * 20
    masker, stream = masker_of(secret), MaskedStream(masker_of(secret))
    assert masker.mask(reprlib.repr(secret)) == "'***...***'"
    assert masker.mask(one_line(OSError("\n" * 1980 + secret))) == "OSError: ***…"
    assert stream.feed(f"killed at {secret[:9]}") + stream.finish() == "killed at ***"
    assert stream.feed(f"{secret[9:]} and on\n") == "*** and on\n"


def test_a_line_that_never_ends_is_given_in_parts_that_split_no_secret():
    secret = "QZ" * 500
    stream, text = MaskedStream(masker_of(secret)), f"{secret}-" * 600
    parts = [stream.feed(text[at : at + 50_000]) for at in range(0, len(text), 50_000)]
    assert len(stream.held) <= 2 * REACH
    assert set("".join(parts) + stream.finish()) == {"*", "-"}


@pytest.mark.parametrize(
    ("secrets", "text", "masked"),
    [
        (["abcde"], "x abcde y abcde", "x *** y ***"),
        (["abcde", "abcdefgh"], "abcdefgh!", "***!"),
        (["abcde", "cdefg"], "-abcdefg-", "-***-"),
        (["abcdefghij"], "abcde abcdefg… abcdeX… abcd… abcdef", "abcde ***… abcdeX… abcd… abcdef"),
        (["admin"], "bad mind b'adm'\n b'in'", "bad mind b'***\n ***'"),
        (["a.*b+c"], "aXXbc a.*b+c", "aXXbc ***"),
        (["abcd", "", "     ", "airflow", "False"], "abcd      airflow False", "abcd      airflow False"),
        (["{\n  first-line\r\n  second-line\n}"], "{ second-line }", "{ *** }"),
        (["half\udc80pair"], "a half\\udc80pair", "a ***"),
    ],
)
def test_what_is_masked(secrets, text, masked):
    assert masker_of(*secrets).mask(text) == masked


@pytest.mark.parametrize(
    ("arguments", "secrets"),
    [
        (["plain"], {"plain"}),
        ([123456], {"123456"}),
        ([["one", ("two",)]], {"one", "two"}),
        (["value", "colour"], set()),
        (["value", "MY_API_KEY"], {"value"}),
        ([{"a": "plain", "n": {"token": ["one"]}, "secret": {"x": "two", "on": True}}], {"one", "two"}),
        ([{"headers": '{"X-Api-Key": "one", "Accept": "plain"}'}], {"one"}),
    ],
)
def test_mask_secret(heard, arguments, secrets):
    mask_secret(*arguments)
    assert set(heard) == secrets


def test_a_value_that_holds_itself_is_walked_once(heard):
    loop = {"token": "value"}
    loop["again"] = loop
    mask_secret(loop)
    assert heard == ["value"]


def test_a_token_in_an_address_is_hidden_wherever_a_value_is_shown_or_recorded():
    conf = {"url": "https://host/export?page=2&api_key=k-1&Token=t%3D#top"}

    assert redacted(conf) == {"url": "https://host/export?page=2&api_key=***&Token=***#top"}
