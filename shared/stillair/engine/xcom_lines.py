"""A try's XComs as one JSON object with a line for each key, so that one can be read without the others.

Values stay JSON text here. Parsed, they would take several times the memory.
"""

import json
import re
from collections.abc import Mapping
from typing import IO

from pydantic_core import to_json

from stillair.documents import Payload

# A value that an XCom backend gave to be stored begins so.
FROM_BACKEND = b'{"__xcom_type__":"backend"'
_OPENING = b"{\n"
_KEY = re.compile(rb'("(?:[^"\\]|\\.)*"):')
_SKIPPED_AT_ONCE = 1024 * 1024


def join(texts: Mapping[str, bytes]) -> bytes:
    parts = [part for key, text in texts.items() for part in (b",\n", to_json(key), b":", text, b"\n")]
    return b"".join([_OPENING, *parts[1:], b"}"])


def split(content: bytes) -> dict[str, bytes]:
    if not content.startswith(_OPENING):
        # A cutover stores plain JSON, as release f2b3b9a did.
        return {key: to_json(value) for key, value in json.loads(content).items()}
    members = [(line, _KEY.match(line)) for line in content.split(b"\n")]
    return {json.loads(key[1]): line[key.end() :] for line, key in members if key}


def may_be_backends(output: Payload) -> bool:
    """Whether an XCom backend may have stored part of it. To save a request, any output in the bucket may."""
    return output.text is None or FROM_BACKEND.decode() in output.text


def find(stream: IO[bytes], key: str) -> bytes:
    """Return the key's text, or nothing. The stream is read to its end, so its connection can be reused."""
    if (opening := stream.read(len(_OPENING))) != _OPENING:
        return split(opening + stream.read()).get(key, b"")
    start, found = to_json(key) + b":", b""
    while piece := stream.readline(len(start)):
        if piece == start:
            piece = found = stream.readline()
        while piece and not piece.endswith(b"\n"):
            piece = stream.readline(_SKIPPED_AT_ONCE)
    return found
