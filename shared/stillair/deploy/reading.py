"""Reading a project's `stillair.toml`, saying on which line it is wrong, and comparing it with SAM's."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stillair import limits
from stillair.deploy.settings import Settings, Stage
from stillair.deploy.tables import Table
from stillair.errors import LimitError, StillairError

PROBLEMS_SHOWN = 5
KINDS = {
    "int_type": "give a whole number, without quotes",
    "float_type": "give a number, without quotes",
    "string_type": "give text, in quotes",
    "bool_type": "give true or false, without quotes",
    "list_type": "give a list in [ ], or tables under [[ ]]",
    "dict_type": "give a table, such as [queues.NAME]",
    "model_type": "give a table, such as [queues.NAME]",
    "missing": "this setting is required. Add it",
}


def read_settings(path: Path) -> Settings:
    if path.stat().st_size > limits.SETTINGS_BYTES:
        raise LimitError(f"{path} is over {limits.SETTINGS_BYTES // 1024} KB. Shorten it.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StillairError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    return parse_settings(text, path)


def parse_settings(text: str, path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StillairError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        problems = [_problem(each) for each in error.errors()[:PROBLEMS_SHOWN]]
        raise StillairError(" ".join(_sentence(text, path, *each) for each in problems)) from None


def check_files_exist(settings: Settings, path: Path) -> None:
    for name, queue in settings.queues.items():
        for setting in queue.model_fields_set & {"requirements", "dockerfile"}:
            if not (path.parent / (file := getattr(queue, setting))).is_file():
                text, fix = path.read_text(encoding="utf-8-sig"), f"there is no file {file}. Make it"
                raise StillairError(_sentence(text, path, ("queues", name, setting), fix))


def _problem(error: ErrorDetails) -> tuple[Sequence[str | int], str]:
    place = [
        *(each for each in error["loc"] if each != "[key]"),
        *getattr(error.get("ctx", {}).get("error"), "place", ()),
    ]
    if error["type"] != "extra_forbidden":
        message = re.sub(r"^(Input|List|Dictionary) should", "the value should", error["msg"])
        return place, KINDS.get(error["type"], message.removeprefix("Value error, "))
    known = {name for table in _tables(Table) for name in table.model_fields}
    selects_dags = len(place) > 2 and place[-3] in ("alerts", "deadlines")
    if selects_dags and {place[-1], f"{place[-1]}s"} <= known:
        return place, f"there is no such setting here. Write {place[-1]}s, with a list"
    if place[-1] in known:
        return place, "this setting does not belong in this table. See docs/reference/settings.md"
    nearest = get_close_matches(str(place[-1]), known, n=1)
    return place, "there is no such setting. " + (f"Write {nearest[0]}" if nearest else "Remove it")


def _tables(kind: type[Table]) -> list[type[Table]]:
    return [table for each in kind.__subclasses__() for table in (each, *_tables(each))]


def _sentence(text: str, path: Path, place: Sequence[str | int], fix: str) -> str:
    setting = limits.shorten(".".join(each for each in place if isinstance(each, str)), 200)
    return f"{path}, line {_line_of(text, place)}: {setting}: {fix}."


def _line_of(text: str, place: Sequence[str | int]) -> int:
    """tomllib gives no positions, so this is where the text first holds all that it has of `place`."""
    lines, wanted, start = text.split("\n"), _depth(tomllib.loads(text), place), 1
    for count in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):
            if _depth(tomllib.loads("\n".join(lines[:count])), place) == wanted:
                break
            start = count + 1
    return start


def _depth(document: Any, place: Sequence[str | int]) -> int:
    for depth, step in enumerate(place):
        try:
            document = document[step]
        except (LookupError, TypeError):
            return depth
    return len(place)


SAMCONFIG = "samconfig.toml"
BUILT = ".aws-sam/build/template.yaml"


def saved_region(folder: Path, stages: dict[str, Stage], name: str) -> str | None:
    """The region that `sam deploy --guided` has saved, which decides where a stack really goes."""
    regions = (each.get("region") for _, stage, each in _configs(folder, stages) if stage.name == name)
    return next(filter(None, regions), None)


def samconfig_disagreements(folder: Path, stages: dict[str, Stage]) -> Iterator[str]:
    for config, stage, saved in _configs(folder, stages):
        for key, wanted in {"stack_name": stage.stack, "region": stage.region}.items():
            if wanted and saved.get(key, wanted) != wanted:
                yield (
                    f"{SAMCONFIG} has the {key} {saved[key]} under [{config}], and stillair.toml has "
                    f"{wanted} for {stage.name}. Make them agree, or the commands will not find the stack."
                )
        if saved and not saved.keys() & {"template", "template_file"}:
            yield (
                f"{SAMCONFIG} names no template under [{config}], so with no build `sam deploy` would upload "
                f'the whole project. Under [{config}.deploy.parameters], add: template = "{BUILT}"'
            )


def _configs(folder: Path, stages: dict[str, Stage]) -> Iterator[tuple[str, Stage, dict[str, Any]]]:
    if not (folder / SAMCONFIG).exists():
        return
    try:
        document = tomllib.loads((folder / SAMCONFIG).read_text(encoding="utf-8-sig"))
        for config, stage in {"default": next(iter(stages.values())), **stages}.items():
            shared, own = (
                document.get(config, {}).get(each, {}).get("parameters", {}) for each in ("global", "deploy")
            )
            yield config, stage, shared | own
    except (ValueError, AttributeError, TypeError) as error:
        raise StillairError(f"{folder / SAMCONFIG} cannot be read ({error}). Correct it.") from None
