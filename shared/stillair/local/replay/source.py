"""This process's end of the deployed stack. Another reads it, so no task is near the user's credentials."""

from collections.abc import Callable
from typing import Any

from stillair.local.account.apart import Apart
from stillair.local.replay.reading import DeployedTry


class Source:
    """`on_note` hears each note at once, since the user may be at a breakpoint."""

    def __init__(
        self,
        make: Callable[[], DeployedTry],
        explain: Callable[[Exception], str],
        on_note: Callable[[str], None],
    ) -> None:
        self._reader, self._on_note = Apart(make, explain), on_note
        self.notes: list[str] = []

    def ask(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        value, notes = self._reader.call("answer", method, *arguments, **keywords)
        for note in notes:
            self.note(note)
        return value

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self._on_note(text)

    def close(self) -> None:
        self._reader.close()
