"""Validating a run's `conf` against its DAG's params."""

from stillair import limits
from stillair.documents import JsonObject
from stillair.engine.serialized import SerializedParam
from stillair.errors import StillairError

_REASON_CHARACTERS = 300
# The formats that are checked, with a value of each. Left to itself, jsonschema would check whichever it
# finds a library for, and so accept on Lambda what it refuses on a laptop.
_FORMATS = {
    "date": "2026-03-01",
    "date-time": "2026-03-01T06:00:00+00:00",
    "duration": "PT1H30M",
    "email": "ann@example.com",
    "idn-email": "ann@example.com",
    "idn-hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "regex": "^[a-z]+$",
    "time": "06:00:00",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}


class ParamValidationError(StillairError, ValueError):
    """A param has no value, or one that its schema refuses."""


def check_conf(params: dict[str, SerializedParam], conf: JsonObject) -> None:
    """Every param needs a valid value, from `conf` or else its default. Other keys of `conf` are free."""
    for name, param in params.items():
        if name in conf:
            check_value(name, conf[name], param.json_schema)
        elif param.default is not None:
            check_value(name, param.default["value"], param.json_schema)
        else:
            raise ParamValidationError(
                f"The param {name!r} has no default. Give it a value in the run's conf."
            )


def check_value(name: str, value: object, schema: JsonObject) -> None:
    if not schema:
        return
    # jsonschema is slow to import, and most DAGs have no schema.
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With an empty registry, a `$ref` is never fetched from the network.
        jsonschema.validate(
            value, schema, format_checker=jsonschema.FormatChecker(_FORMATS), registry=Registry()
        )
    except jsonschema.ValidationError as error:
        reason = limits.shorten(error.message, _REASON_CHARACTERS)
        if error.validator == "format":
            reason += f". Write it like {_FORMATS[str(error.validator_value)]}"
        raise ParamValidationError(f"The param {name!r} is not valid: {reason}.") from None
    except ArithmeticError:
        # The checkers of `duration` and `regex` raise this instead of a validation error.
        raise ParamValidationError(f"The param {name!r} is not valid: a number in it is too large.") from None
    except (jsonschema.SchemaError, Unresolvable) as error:
        reason = limits.shorten(str(error).partition("\n")[0], _REASON_CHARACTERS)
        raise ParamValidationError(f"The schema of the param {name!r} cannot be used: {reason}.") from None
