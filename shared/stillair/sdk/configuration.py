"""`conf`: the options, as DAG code and providers read them."""

import json
import os
import pkgutil
from collections.abc import Callable
from typing import Any

from stillair.folders.options import usual_values
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.connections.secrets import mask_secret
from stillair.sdk.exceptions import AirflowConfigException
from stillair.sdk.loading import folder, providers

_BOOLEANS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
# These are Airflow's defaults for the options that providers and DAG files read with no fallback.
_DEFAULTS = {
    "core": {"enable_xcom_pickling": "False", "load_examples": "False", "unit_test_mode": "False"},
    "kubernetes": {"namespace": "default"},
    "logging": {"logging_level": "INFO", "remote_base_log_folder": "", "remote_logging": "False"},
    "email": {
        "email_backend": "airflow.utils.email.send_email_smtp",
        "email_conn_id": "smtp_default",
        "ssl_context": "default",
    },
    "kerberos": {"ccache": "/tmp/airflow_krb5_ccache", "kinit_path": "kinit", "principal": "airflow"},
}
# This default is Airflow's too. Links made from it lead nowhere, so `dags check` asks for a value.
_PLACEHOLDERS = {("webserver", "base_url"): "http://localhost:8080"}


class Configuration:
    """An honoured option is as it was published. For others a variable comes before the folder's settings."""

    def get(self, section: str, key: str, fallback: Any = NOTSET, **unused: object) -> Any:
        return self._read(section, key, fallback, str, "text")

    def get_mandatory_value(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self.get(section, key, NOTSET if fallback is None else fallback)

    def getint(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, int, "a whole number")

    def getfloat(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(section, key, fallback, float, "a number")

    def getboolean(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        return self._read(
            section, key, fallback, lambda text: _BOOLEANS[text.strip().lower()], "True or False"
        )

    def getjson(self, section: str, key: str, fallback: Any = None) -> Any:
        return self._read(section, key, fallback, json.loads, "JSON")

    def getimport(self, section: str, key: str, fallback: Any = NOTSET) -> Any:
        path = self.get(section, key, fallback)
        return pkgutil.resolve_name(path) if path else None

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = NOTSET) -> Any:
        def split(text: str) -> list[str]:
            return [item.strip() for item in text.split(delimiter)]

        return self._read(section, key, fallback, split, "a list")

    def has_option(self, section: str, option: str) -> bool:
        return self.get(section, option, None) is not None or _default(section, option) is not None

    def has_section(self, section: str) -> bool:
        return self.getsection(section) is not None

    def getsection(self, section: str) -> dict[str, str] | None:
        return self.as_dict().get(section.lower())

    def __getitem__(self, section: str) -> dict[str, str]:
        return self.as_dict()[section.lower()]

    def as_dict(self) -> dict[str, dict[str, str]]:
        here = folder.current
        core = {"dags_folder": str(here.root), "plugins_folder": str(here.plugins), "default_timezone": "utc"}
        options = [
            *(("core", key, value) for key, value in core.items()),
            *((section, *each) for section, given in here.settings.config.items() for each in given.items()),
            *(
                (parts[1], parts[2], value)
                for name, value in os.environ.items()
                if len(parts := name.split("__", 2)) == 3 and parts[0] == "AIRFLOW"
            ),
            *((*name.partition(".")[::2], text) for name, text in folder.options().as_text().items()),
        ]
        sections: dict[str, dict[str, str]] = {}
        for section, key, value in options:
            sections.setdefault(section.lower(), {})[key.lower()] = value
        return sections

    def _read(self, section: str, key: str, fallback: Any, convert: Callable[[str], Any], kind: str) -> Any:
        text = (self.getsection(section) or {}).get(key.lower())
        if text is None and fallback is not NOTSET:
            # As in Airflow, a fallback of "False" or "60" is read as the option's own text would be.
            if not isinstance(fallback, str) or convert in (str, json.loads):
                return fallback
            text = fallback
        if text is None:
            text = _PLACEHOLDERS.get((section.lower(), key.lower()), _default(section, key))
        if text is None:
            raise AirflowConfigException(why_not_set(section, key))
        mask_secret(text, key)
        try:
            return convert(text)
        except (ValueError, KeyError):
            raise AirflowConfigException(f"The option {key!r} of {section!r} must be {kind}.") from None


def _default(section: str, key: str) -> str | None:
    """Call this only for a reader with no fallback of its own, since it imports every provider's package."""
    section, key = section.lower(), key.lower()
    logs, written_for = folder.current.root.parent / "logs", folder.current.settings.written_for
    known = {
        **usual_values(written_for),
        **{f"{section}.{name}": text for name, text in _DEFAULTS.get(section, {}).items()},
        "logging.base_log_folder": logs,
        "scheduler.child_process_log_directory": logs / "scheduler" if written_for == 2 else None,
    }
    value = known.get(f"{section}.{key}")
    return providers.default_option(section, key) if value is None else str(value)


def why_not_set(section: str, key: str) -> str:
    return (
        f"The option {key!r} of {section!r} is not set. Put it under [dags.config.{section}] in "
        f"stillair.toml, or set {f'AIRFLOW__{section}__{key}'.upper()}."
    )


conf = Configuration()
