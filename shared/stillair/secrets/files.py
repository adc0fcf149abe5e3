"""Files of variables or connections by name, as Airflow exports them and LocalFilesystemBackend reads them.

Errors give a line's number and never its text, which may hold a secret.
"""

import json
from dataclasses import asdict
from pathlib import PurePath
from typing import IO, Any

from stillair import limits
from stillair.errors import LimitError, StillairError
from stillair.secrets.connection_formats import ConnectionFields, ConnectionFormatError

FILE_FORMATS = ("json", "yaml", "env")


def format_of(path: str) -> str | None:
    ending = PurePath(path).name.lower().rpartition(".")
    name = "yaml" if ending[2] == "yml" else ending[2]
    return name if ending[1] and name in FILE_FORMATS else None


def connections_file(connections: dict[str, ConnectionFields], file_format: str, as_uris: bool) -> str:
    """The text that `airflow connections export` would write. An extra is a string of JSON there."""
    found = {conn_id: asdict(fields) for conn_id, fields in connections.items()}
    if file_format == "json":
        return json.dumps(found, indent=2) + "\n"
    if file_format == "yaml":
        import yaml

        return yaml.safe_dump(found)
    if unfit := next((conn_id for conn_id in connections if "=" in conn_id), None):
        raise StillairError(f"An env file cannot hold the id {unfit!r}, which has a =. Export JSON or YAML.")
    return "".join(
        f"{conn_id}={fields.get_uri() if as_uris else json.dumps(found[conn_id])}\n"
        for conn_id, fields in connections.items()
    )


def fits_a_uri(fields: ConnectionFields) -> bool:
    """Whether the fields read back from their URI, apart from the description."""

    def content(given: ConnectionFields) -> dict[str, Any]:
        return {name: each for name, each in given.by_name().items() if each and name != "description"}

    try:
        return content(connection_fields(fields.get_uri())) == content(fields)
    except ConnectionFormatError:
        return False


def connection_fields(given: object) -> ConnectionFields:
    """`given` is a URI, JSON text or a dict of fields."""
    if isinstance(given, dict):
        # Airflow's own files may repeat the id, and give the extra parsed.
        renamed = {"extra" if name == "extra_dejson" else name: each for name, each in given.items()}
        given = json.dumps({name: each for name, each in renamed.items() if name != "conn_id"}, default=str)
    text = str(given).strip()
    return ConnectionFields.parse_json(text) if text.startswith("{") else ConnectionFields.of({"uri": text})


def read_named(file: IO[bytes], what: str, advice: str) -> dict[str, Any]:
    """Values by name. The file is JSON, unless its name ends as YAML's or an env file's does."""
    import yaml

    content, name = file.read(limits.INPUT_BYTES + 1), PurePath(str(getattr(file, "name", ""))).name.lower()
    if len(content) > limits.INPUT_BYTES:
        raise LimitError(f"The file is over {limits.INPUT_BYTES // 2**20} MB. Split it.")
    try:
        if name.endswith(".env"):
            given = _assignments(content.decode("utf-8-sig"), advice)
        else:
            given = yaml.safe_load(content) if name.endswith((".yaml", ".yml")) else json.loads(content)
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise StillairError("The file is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise StillairError(f"The file is not YAML at line {line}. {advice}") from None
    except json.JSONDecodeError as error:
        raise StillairError(f"The file is not JSON: {error}. {advice}") from None
    except (ValueError, RecursionError):
        raise StillairError(f"The file is nested too deeply, or has an impossible value. {advice}") from None
    if not isinstance(given, dict):
        raise StillairError(f"The file does not name its {what}. {advice}")
    return {str(key): value for key, value in given.items()}


def _assignments(text: str, advice: str) -> dict[str, str]:
    given = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            key, equals, value = line.partition("=")
            # With a colon, the line is a bare URI whose query has the sign.
            if not (key and equals) or "://" in key:
                raise StillairError(f"Line {number} of the file is not NAME=VALUE. {advice}")
            given[key.strip()] = value.strip()
    return given
