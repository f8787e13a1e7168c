"""A DAG's trigger form, built from the parameter files of its steps."""

from collections.abc import Collection, Sequence
from typing import Any

from airflow.sdk import Param

from groupcheck.config.flags import Arguments, Parameter, ParameterFile

_TUNING = ("numPartitions", "sparkLogLevel")


def trigger_form(steps: Sequence[str]) -> dict[str, Param]:
    """Return the `params` for a DAG of your own, with one field per flag of the given steps."""
    return form_fields(ParameterFile.merged(steps), {})


def form_fields(
    parameters: dict[str, Parameter], defaults: Arguments, may_be_empty: Collection[str] = ()
) -> dict[str, Param]:
    fields = {}
    for name in sorted(parameters, key=lambda name: name in _TUNING):
        parameter = parameters[name]
        fields[name] = _field(parameter, defaults.get(name, parameter.default), name in may_be_empty)
    return fields


def _field(parameter: Parameter, default: Any, may_be_empty: bool) -> Param:
    required = parameter.required and not may_be_empty
    schema: dict[str, Any] = {"type": parameter.type if required else [parameter.type, "null"]}
    if parameter.choices:
        schema["enum"] = parameter.choices if required else [*parameter.choices, None]
        schema["values_display"] = {"null": "not set"}
    if parameter.minimum is not None:
        schema["minimum"] = parameter.minimum
    if parameter.maximum is not None:
        schema["maximum"] = parameter.maximum
    if required and default is None:
        return Param(description=parameter.description, **schema)
    return Param(default, parameter.description, **schema)
