"""`S3Watcher`: the objects of a bucket that are an asset's events."""

import re
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches

from stillair import limits
from stillair.errors import DefinitionError, LimitError
from stillair.events.s3_notifications import BUCKET_PATTERN
from stillair.events.s3_patterns import KeyPattern, KeyTemplate, SerializedS3Watcher

EXAMPLE = 'S3Watcher("s3://lake/raw/dt={day}/_SUCCESS", partition_key="{day}")'


@dataclass(frozen=True)
class S3Watcher:
    """Among an asset's `watchers`, this makes each new object that matches `pattern` an event of the asset.

    In the pattern, `{name}` and `*` stand for text with no slash, `{name:4}` for four characters, and `**`
    for any folders. `partition_key` is filled in from the named fields; `{name:02}` pads one with zeros.

    The whole key must match. Where there is a choice, an earlier field takes the least. A pattern can have
    `**` once, and a brace is written `{{` or `}}`. Leave any other change of the key to the consumer's
    mapper.

    A put, a post, a copy and a multipart upload all count. An object that matches nothing is no rejection,
    since any number of files lie beside each marker. Up to 64 of a bucket's are kept as examples for 14 days,
    and keys that differ only in their numbers share one. For a bucket that nothing watches, the first object
    of each day is a rejected event.

    If you configure a local bucket's notifications yourself, moto's replace Stillair's. Its direct ones count
    a multipart upload twice, and its EventBridge ones do not tell two uploads of one key apart.
    """

    pattern: str
    _: KW_ONLY
    partition_key: str | None = None

    def __post_init__(self) -> None:
        fields = KeyPattern(self._bucket_and_key()[1]).names
        if self.partition_key is not None:
            _check_template(self.partition_key, fields)
        elif fields:
            raise DefinitionError(
                f'Nothing uses the pattern\'s field {fields[0]!r}. Give partition_key="{{{fields[0]}}}" or, '
                "for events with no key, write * in its place."
            )

    def to_serialized(self, asset: str) -> SerializedS3Watcher:
        bucket, key = self._bucket_and_key()
        return SerializedS3Watcher(asset=asset, bucket=bucket, pattern=key, partition_key=self.partition_key)

    def _bucket_and_key(self) -> tuple[str, str]:
        if not isinstance(self.pattern, str) or not self.pattern.startswith("s3://"):
            shown = limits.shorten(repr(self.pattern), 100)
            raise DefinitionError(f"The pattern {shown} is not text that starts with s3://. Write {EXAMPLE}.")
        bucket, _, key = self.pattern.removeprefix("s3://").partition("/")
        if not re.fullmatch(BUCKET_PATTERN, bucket):
            raise DefinitionError(
                f"{limits.shorten(bucket, 100)!r} is not a bucket's name. Give one bucket, with no field or "
                "*, and one S3Watcher for each."
            )
        if not key or key.endswith("/"):
            raise DefinitionError(
                "The pattern names a folder, and only objects make events. End it with * for the objects "
                "in that folder, ** for all below it, or a marker's name such as _SUCCESS."
            )
        if len(key.encode(errors="replace")) > limits.OBJECT_KEY_BYTES or key != limits.shorten(key):
            raise LimitError(
                f"The pattern that starts {key[:40]!r} could be no key in S3. "
                f"Keep it within {limits.OBJECT_KEY_BYTES:,} bytes of UTF-8."
            )
        return bucket, key


def _check_template(template: object, fields: list[str]) -> None:
    if not isinstance(template, str):
        raise DefinitionError(
            f"An S3Watcher's partition_key is text, not a {type(template).__name__}, since the scheduler "
            f"runs none of your code. Write {EXAMPLE}, and leave the rest to the consumer's mapper."
        )
    limits.check_id("partition_key", template)
    used = KeyTemplate(template).names
    if unknown := [name for name in used if name not in fields]:
        close = get_close_matches(unknown[0], fields, n=1)
        fix = f"Did you mean {close[0]!r}?" if close else f"Put {{{unknown[0]}}} in the pattern."
        raise DefinitionError(
            f"The partition_key has the field {unknown[0]!r}, and the pattern has not. {fix}"
        )
    if fields and not used:
        raise DefinitionError(
            f"The partition_key {template!r} uses none of the pattern's fields, so all objects would have "
            f"the same key. Write one in braces, such as {{{fields[0]}}}, or write * in the pattern."
        )
