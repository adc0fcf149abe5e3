"""What a cluster policy asked about a run, in a form that the scheduler can answer with no user code."""

from functools import cached_property
from typing import Any, Literal

from pydantic import JsonValue

from stillair.documents import Document, digest

Check = Literal["is_given", "is_true", "is", "equals", "starts_with", "ends_with", "contains"]


class RunTest(Document):
    subject: Literal["run_type", "run_id", "conf"]
    # In the conf. None for the subject as a whole.
    key: str | None = None
    check: Check
    value: JsonValue = None

    @cached_property
    def name(self) -> str:
        return digest(self.to_json(), length=12)

    def passes(self, subject: Any) -> bool:
        if self.key is not None and self.key not in subject:
            return False
        found, value = subject if self.key is None else subject[self.key], self.value
        is_text = isinstance(found, str) and isinstance(value, str)
        match self.check:
            case "is_given":
                return True
            case "is_true":
                return bool(found)
            case "is":
                return found is value
            case "equals":
                return bool(found == value)
            case "starts_with":
                return is_text and found.startswith(value)
            case "ends_with":
                return is_text and found.endswith(value)
        return (is_text or isinstance(found, list | dict)) and value in found
