"""Taking back a value that was shown masked, without storing the mask in place of the secret."""

import json
import re
from typing import Any

from stillair import limits
from stillair.errors import StillairError
from stillair.secrets.entries import storable_json
from stillair.secrets.masking import json_inside, redacted

# This finds a mask as `redacted` leaves one: a whole value, or a part of an address or of JSON text.
_MASK_IN_PLACE = re.compile(r'(?:^|[:/="])\*{3}(?![*\w])')


class MaskedValueError(StillairError):
    """A mask stands where no stored secret does."""


def unmasked(given: Any, stored: Any, name: str) -> Any:
    """`given`, with the stored secret wherever it has the mask that was shown in that place."""
    # They are compared as JSON, in which true is not 1.
    if json.dumps(given) in (json.dumps(stored), json.dumps(redacted(stored, name))):
        return stored
    if isinstance(given, dict):
        under = stored if isinstance(stored, dict) else {}
        return {key: unmasked(child, under.get(key), key) for key, child in given.items()}
    if isinstance(given, list):
        # Once a list has changed, a position no longer says whose secret a mask is.
        return [unmasked(child, None, "") for child in given]
    if not isinstance(given, str) or not _MASK_IN_PLACE.search(given):
        return given
    if isinstance(inside := json_inside(given), dict | list):
        limits.check_json("value", inside, limits.REQUEST_BYTES)
        whole = unmasked(inside, json_inside(stored) if isinstance(stored, str) else None, "")
        return storable_json(json.dumps(whole))
    raise MaskedValueError("The value holds the mask *** in place of a secret. Give the secret itself.")
