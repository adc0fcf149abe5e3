"""The standard provider's `utils.hitl`, for a team's own operators that ask a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.human_input.requests import as_param, check_chosen, check_param_names


def params_from_serialized(serialized: Mapping[str, Any]) -> ParamsDict:
    return ParamsDict({name: as_param(each) for name, each in serialized.items()})


def validate_chosen_options(chosen_options: Sequence[str], options: Sequence[str]) -> None:
    check_chosen(chosen_options, options)


def validate_params(params: ParamsDict) -> None:
    check_param_names(params)


def validate_params_input(params_input: Mapping[str, Any], params: ParamsDict) -> None:
    if params and params_input and params.keys() != params_input.keys():
        raise ValueError(f"The answer has the params {sorted(params_input)}, and the task {sorted(params)}.")
    ParamsDict(params).update({name: value for name, value in params_input.items() if name in params})
