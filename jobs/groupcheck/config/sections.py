"""Reading a JSON config or settings file, and turning whatever is wrong with it into a clear message."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from groupcheck.config.masking import masked
from groupcheck.errors import InputError, suggest
from groupcheck.store import storage

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
# pydantic adds these to an error's location, but they are not keys in the user's file, so messages leave them out.
_UNION_MEMBERS = ("pair-gnn", "gcn", "gat-lstm", "pretrained", "self-taught", "int", "str", "float", "[key]")


class Section(BaseModel):
    """The base class of every config section: immutable, with camelCase keys, and refusing unknown keys."""

    model_config = ConfigDict(
        alias_generator=to_camel, serialize_by_alias=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                raise ValueError(f'unknown key "{key}".{suggest(key, known)} The keys are {", ".join(known)}.')
        return values


AnySection = TypeVar("AnySection", bound=Section)


def read_config(path: str) -> Any:
    if not storage.is_file(path):
        raise InputError(f"There is no config file at {path}. Check --config.")
    return read_values(path)


def read_values(path: str) -> Any:
    """Read a JSON file, refusing one that is too large, is nested too deeply or repeats a key."""
    try:
        with storage.open_stream(path) as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 2**20} MiB, the limit. Check that it is the right file.")
        level = [values := json.loads(data, object_pairs_hook=_without_repeats)]
        for _ in range(MAX_DEPTH):
            level = [inner for own in level for inner in _members(own)]
    except RecursionError:
        level = [path]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        hint = " Write paths with /, not with a backslash." if "escape" in str(error) else ""
        raise InputError(f"{path} is not valid JSON: {error}.{hint}") from None
    if level:
        raise InputError(f"{path} is nested over {MAX_DEPTH} deep, the limit.")
    return values


def _members(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def parse_section(section: type[AnySection], values: Any, origin: str) -> AnySection:
    """Validate JSON values as a section. `origin` says in error messages where they came from."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        raise InputError(f"In {origin}: " + " ".join(map(_explain, error.errors()))) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'the key "{key}" is given twice. Keep one.')
    return dict(pairs)


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"] if part not in _UNION_MEMBERS)
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        reason = "this must be a JSON object, in { }."
    else:
        reason = f"{error['msg']}, not {masked('', json.dumps(error['input'])):.200}."
    return f"{key}: {reason}" if key else reason
