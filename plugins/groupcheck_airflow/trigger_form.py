"""A DAG's trigger form, built from the parameter files of its steps."""

from collections.abc import Collection, Sequence
from typing import Any

from airflow.sdk import Param

from groupcheck.params import Parameter, ParameterFile


def trigger_form(steps: Sequence[str], leave_out: Collection[str] = ()) -> dict[str, Param]:
    """One field a flag. Where steps share a flag, the first to declare it describes it."""
    form: dict[str, Param] = {}
    for step in steps:
        for parameter in ParameterFile.of(step).parameters:
            if parameter.name not in leave_out:
                form.setdefault(parameter.name, _field(parameter))
    return form


def _field(parameter: Parameter) -> Param:
    schema: dict[str, Any] = {"type": parameter.type if parameter.required else ["null", parameter.type]}
    if parameter.choices:
        schema["enum"] = parameter.choices if parameter.required else [None, *parameter.choices]
    if parameter.minimum is not None:
        schema["minimum"] = parameter.minimum
    if parameter.maximum is not None:
        schema["maximum"] = parameter.maximum
    if parameter.required and parameter.default is None:
        return Param(description=parameter.description, **schema)
    return Param(parameter.default, parameter.description, **schema)
