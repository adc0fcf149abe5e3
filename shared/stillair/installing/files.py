"""Requirements files, read as pip reads them."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stillair.errors import StillairError
from stillair.providers import AIRFLOWS_OWN, provider_of_extra

REQUIREMENT = re.compile(
    r"(?P<name>\w[\w.-]*)\s*(\[(?P<extras>[^]]*)\])?\s*(?P<range>([<>=!~(@-][^;]*)?)(?P<marker>;.*)?"
)
_OPTION = re.compile(r"""(?P<option>--[\w-]+|-\w)[\s=]*["']?(?P<value>.*?)["']?""")
_LONG_OPTIONS = {"-r": "--requirement", "-c": "--constraint", "-f": "--find-links", "-i": "--index-url"}
# Where MWAA puts a repository's dags and plugins.
MWAA_HOME = "/usr/local/airflow/"


@dataclass(frozen=True)
class Line:
    """A line with no comment. An `--option` has its long name, and `text` is then its value."""

    file: Path
    text: str
    option: str = ""

    def __str__(self) -> str:
        return f"{self.option} {self.text}".strip()

    @property
    def requirement(self) -> re.Match[str] | None:
        is_named = not self.option and not self.text.endswith((".whl", ".zip", ".tar.gz"))
        return REQUIREMENT.fullmatch(self.text) if is_named or "@" in self.text else None

    @property
    def name(self) -> str:
        return canonical(self.requirement["name"]) if self.requirement else ""

    @property
    def pin(self) -> str | None:
        found = self.requirement and re.match(r"\(?===?\s*([\w.!+*]+)", self.requirement["range"])
        return found[1] if found else None

    @property
    def path(self) -> Path | None:
        """The file or folder that it names, if that is here."""
        places = [self.file.parent / self.text, Path(self.text)]
        if self.text.startswith(MWAA_HOME):
            # MWAA's own layout has requirements/requirements.txt.
            homes = self.file.parent, self.file.resolve().parent.parent, Path()
            places += (home / self.text.removeprefix(MWAA_HOME) for home in homes)
        return next((place.resolve() for place in places if os.path.exists(place)), None)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())


def extras_of(requirement: re.Match[str]) -> list[str]:
    return re.findall(r"[\w.-]+", requirement["extras"] or "")


def named_in(file: Path) -> list[str]:
    """The requirements of a file and of those that it includes, with the providers of Airflow's extras."""
    found: list[str] = []
    for line in read(file):
        if line.requirement and line.name in AIRFLOWS_OWN:
            found += filter(None, map(provider_of_extra, extras_of(line.requirement)))
        elif line.requirement:
            found.append(line.text)
    return found


def read(file: Path, including: tuple[Path, ...] = ()) -> Iterator[Line]:
    """With the lines of each file that it includes in place of the line that does."""
    if file.resolve() in including:
        raise StillairError(f"{file} includes itself. Remove the line that does.")
    for line in parse(file, file.read_bytes()):
        if line.option == "--requirement" and line.path:
            yield from read(line.path, (*including, file.resolve()))
        else:
            yield line


def parse(file: Path, content: bytes) -> Iterator[Line]:
    # PowerShell's `pip freeze >` writes UTF-16.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise StillairError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    text = re.sub(r"(?m)(^|[ \t])#.*", "", "\n".join(text.splitlines())).replace("\\\n", " ")
    text = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1]) or found[0], text)
    for line in filter(None, map(str.strip, text.splitlines())):
        if not line.startswith("-") or line.startswith(("-e", "--editable")):
            yield Line(file, line)
            continue
        # A line may have several, as in `--no-index --find-links wheels`.
        for part in re.split(r"\s+(?=--\w|-[rcfi]\s)", line):
            if found := _OPTION.fullmatch(part):
                yield Line(file, found["value"], _LONG_OPTIONS.get(found["option"], found["option"]))


def pins_in(lines: Iterator[Line] | list[Line]) -> dict[str, str]:
    return {line.name: line.pin for line in lines if line.pin}
