"""The secrets that are written in a document: hiding them, and noticing one that comes back hidden.

A secret in a comment, or under a harmless name, is not recognised.
"""

import json
import re

from stillair.secrets.masking import MASK, masked, redacted
from stillair.yaml_reader.nodes import DocumentError, Node
from stillair.yaml_reader.reading import read, text_of

# A template like this only says where a secret is, so it can be shown.
_REFERENCE = re.compile(r"\{\{[^{}'\"]*\}\}")
_ANCHOR_OR_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_LIKE_ANY_SECRET = "0" * 32


def without_secrets(file: str, content: bytes) -> str:
    """The document's text with its secrets masked. All else stays as it is written."""
    nodes = _values(read(file, content))
    hidden = {node.span: MASK for node in nodes if _is_secret(node)}
    text, pieces, position = text_of(content), [], 0
    # JSON inside a value has keys of its own.
    inside = {node.span: shown for node in nodes if (shown := redacted(node.text)) != masked(node.as_text())}
    for (start, end), shown in sorted((inside | hidden).items()):
        written = text[start:end].rstrip()
        pieces += [text[position:start], *_ANCHOR_OR_TAG.findall(written)[:1], json.dumps(shown)]
        position = start + len(written)
    return masked("".join(pieces) + text[position:])


def refuse_masks(document: Node) -> None:
    """A document that was fetched, edited and sent back would otherwise lose its secrets."""
    for node in _values(document):
        if _is_masked(node):
            raise DocumentError(
                f"The value has {MASK} where the API hid a secret. Write the secret again or, better, keep "
                "it in a variable or a connection and give a template.",
                node,
            )


def _values(document: Node) -> list[Node]:
    return [node for node in document.walk() if node.text and not node.is_null]


def _is_secret(node: Node) -> bool:
    is_harmless = isinstance(node.value, bool) or _REFERENCE.fullmatch(node.as_text())
    return node.is_sensitive and not is_harmless


def _is_masked(node: Node) -> bool:
    text = node.as_text()
    if MASK not in text:
        return False
    filled = text.replace(MASK, _LIKE_ANY_SECRET)
    would_be_hidden = redacted(filled).count(_LIKE_ANY_SECRET) < filled.count(_LIKE_ANY_SECRET)
    return would_be_hidden or (node.is_sensitive and text == MASK)
