"""Where user code's logging goes, and `self.log`."""

import functools
import logging
import sys
from collections.abc import Callable
from typing import Any

from stillair.secrets.masking import redacted

# `logging` itself takes these keywords, so they are not fields.
_OPTIONS = ("exc_info", "stack_info", "stacklevel", "extra")
FORMAT = "%(levelname)s %(message)s"


def log_to_output() -> None:
    """Call this before any user code runs. It replaces Lambda's own handler, which masks nothing."""
    logging.basicConfig(level=logging.INFO, stream=sys.stdout, format=FORMAT, force=True)
    # At INFO, botocore says where it found its credentials, once for each client.
    logging.getLogger("botocore").setLevel(logging.WARNING)


def _at_level(level: int, **options: Any) -> Callable[..., None]:
    def write(self: "FieldLogger", /, *args: Any, **fields: Any) -> None:
        self._write(level, args, options | fields)

    return write


def _awaitable(name: str) -> Callable[..., Any]:
    async def write(self: "FieldLogger", /, *args: Any, **fields: Any) -> None:
        getattr(self, name)(*args, **fields)

    return write


class FieldLogger:
    """A `logging.Logger` that also takes structlog's keyword fields, as Airflow 3's does."""

    def __init__(self, logger: logging.Logger, fields: dict[str, Any]) -> None:
        self._logger, self._fields = logger, fields

    debug = _at_level(logging.DEBUG)
    info = msg = _at_level(logging.INFO)
    warning = warn = _at_level(logging.WARNING)
    error = _at_level(logging.ERROR)
    exception = _at_level(logging.ERROR, exc_info=True)
    critical = fatal = _at_level(logging.CRITICAL)
    adebug, ainfo, awarning, aerror, aexception, acritical, alog = map(
        _awaitable, ("debug", "info", "warning", "error", "exception", "critical", "log")
    )

    def log(self, level: int, *args: Any, **fields: Any) -> None:
        self._write(level, args, fields)

    def bind(self, /, **fields: Any) -> "FieldLogger":
        return FieldLogger(self._logger, self._fields | fields)

    def new(self, /, **fields: Any) -> "FieldLogger":
        return FieldLogger(self._logger, fields)

    def unbind(self, *keys: str) -> "FieldLogger":
        return self.new(**{key: value for key, value in self._fields.items() if key not in keys})

    try_unbind = unbind

    def is_enabled_for(self, level: int) -> bool:
        return self._logger.isEnabledFor(level)

    def get_effective_level(self) -> int:
        return self._logger.getEffectiveLevel()

    def _write(self, level: int, given: tuple[Any, ...], fields: dict[str, Any]) -> None:
        if not self._logger.isEnabledFor(level):
            return
        message, *args = given or (fields.pop("event", None) or fields.pop("msg", ""),)
        options = {name: fields.pop(name) for name in _OPTIONS if name in fields}
        if fields := self._fields | fields:
            text = "".join(f" {key}={_shown(key, value)}" for key, value in fields.items())
            message = f"{message}{text.replace('%', '%%') if args else text}"
        self._logger.log(level, message, *args, **options | {"stacklevel": options.get("stacklevel", 1) + 2})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._logger, name)


def _shown(key: str, value: object) -> str:
    hidden = redacted(value, key)
    return hidden if isinstance(hidden, str) and hidden.split() == [hidden] else repr(hidden)


@functools.cache
def logger_named(name: str) -> FieldLogger:
    """A name always gives the same logger, so that a test can patch its methods."""
    return FieldLogger(logging.getLogger(name), {})


class Logs:
    """Gives `self.log`. `LoggingMixin` is a subclass, so that it can be listed before an operator or hook."""

    # The class has the defaults, since many subclasses never call `__init__`.
    _log: Any = None
    _logger_name: str | None = None
    _log_config_logger_name: str | None = None

    @classmethod
    def logger(cls) -> Any:
        return _logger_of(cls, None)

    @property
    def log(self) -> Any:
        return self._log or _logger_of(type(self), self._logger_name)


def _logger_of(kind: type[Logs], own_name: str | None) -> FieldLogger:
    parts = (kind._log_config_logger_name, own_name or f"{kind.__module__}.{kind.__name__}")
    return logger_named(".".join(filter(None, parts)))


class LoggingMixin(Logs):
    def __init__(self, context: object = None, **kwargs: Any) -> None:
        """In Airflow, `context` only names the log. The other arguments are for the next base class."""
        super().__init__(**kwargs)
