"""How table columns become numbers, in the JSON form of Apache SystemDS's transformencode."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, StrictInt, model_validator

from groupcheck.config.sections import Section
from groupcheck.errors import InputError
from groupcheck.tables.wanted_columns import WantedColumn

ColumnName = StrictInt | str  # a position from 1, or a name
MAX_CODES = 100_000  # the most categories, bins or hash buckets per column
_POSITION = re.compile(r"\d{1,9}")


class _OfColumn(Section):
    id: StrictInt | None = None
    name: str | None = None

    @model_validator(mode="after")
    def _check_column(self) -> Self:
        if (self.id is None) == (self.name is None):
            raise ValueError('give the column\'s position in "id", or else its "name".')
        return self

    @property
    def column(self) -> ColumnName:
        return self.name if self.name is not None else self.id or 0


class Bin(_OfColumn):
    method: Literal["equi-width", "equi-height"] = "equi-width"
    numbins: int = Field(ge=1, le=MAX_CODES)


class Impute(_OfColumn):
    method: Literal["global_mean", "global_mode", "constant"]
    value: str | int | float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.method == "constant") != (self.value is not None):
            raise ValueError('"value" goes with the method "constant", which needs one.')
        return self


class Treatment(NamedTuple):
    """Everything that a spec says about one column."""

    recode: bool = False
    dummycode: bool = False
    hash: bool = False
    omit: bool = False
    bin: Bin | None = None
    impute: Impute | None = None

    @property
    def is_text(self) -> bool:
        return self.recode or self.hash


class TransformSpec(Section):
    ids: bool = False
    recode: list[ColumnName] = Field(default_factory=list)
    dummycode: list[ColumnName] = Field(default_factory=list)
    hash: list[ColumnName] = Field(default_factory=list)
    omit: list[ColumnName] = Field(default_factory=list)
    bin: list[Bin] = Field(default_factory=list)
    impute: list[Impute] = Field(default_factory=list)
    k: int | None = Field(None, ge=1, le=MAX_CODES, alias="K")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hash and not self.k:
            raise ValueError('hash needs "K", the number of its buckets.')
        return self

    def entries(self) -> list[tuple[str, ColumnName, Any]]:
        """Flatten the spec to (key, column, setting). The setting is a Bin, an Impute, or True for the other keys."""
        plain = [(key, own, True) for key in ("recode", "dummycode", "hash", "omit") for own in getattr(self, key)]
        found = plain + [(key, own.column, own) for key in ("bin", "impute") for own in getattr(self, key)]
        return [
            (key, int(own) if self.ids and _POSITION.fullmatch(str(own)) else own, setting)
            for key, own, setting in found
        ]

    def treatments(self, names: Sequence[str], origin: str) -> dict[str, Treatment]:
        """Return the Treatment of each column in `names`. `origin` names the table in messages."""
        found: dict[str, dict[str, Any]] = {name: {} for name in names}
        for key, column, setting in self.entries():
            name = find_column(column, names, f"data.transform.{key}", origin)
            if found[name].setdefault(key, setting) != setting:
                raise InputError(f'data.transform.{key} names "{name}" twice. Keep one.')
        return {name: _settled(name, Treatment(**own)) for name, own in found.items()}


def _settled(name: str, treatment: Treatment) -> Treatment:
    """Refuse treatments that conflict, and add the recode that dummycode implies unless it is binned or hashed."""
    for keys in (("recode", "bin", "hash"), ("omit", "impute")):
        if len(given := [key for key in keys if getattr(treatment, key)]) > 1:
            raise InputError(f'data.transform has "{name}" in both {given[0]} and {given[1]}. Keep one.')
    treatment = treatment._replace(
        recode=treatment.recode or (treatment.dummycode and not treatment.bin and not treatment.hash)
    )
    if treatment.is_text and treatment.impute and treatment.impute.method == "global_mean":
        raise InputError(f'"{name}" holds categories, which have no mean. Impute it by global_mode or a constant.')
    return treatment


def find_column(column: ColumnName, names: Sequence[str], key: str, origin: str) -> str:
    if isinstance(column, str):
        return str(WantedColumn(column, column, key).among(names, origin))
    if not 1 <= column <= len(names):
        raise InputError(f"{key} names column {column}, but those of {origin} are numbered from 1 to {len(names)}.")
    return names[column - 1]
