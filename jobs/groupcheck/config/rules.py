"""The config's section `rules`: what users know of their data. docs/rules.md describes it."""

from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from groupcheck.config.sections import Section

RULE_COLUMN = "rule_"  # and a number: where the checked records keep each rule's values


class Rule(NamedTuple):
    kind: str  # its key in the section
    column: str
    stored_as: str
    sources: tuple[str, ...] = ()  # of duplicateFree; none stands for all

    @property
    def key(self) -> str:
        return f"rules.{self.kind}"


class Rules(Section):
    duplicate_free: dict[str, Literal[True] | tuple[str, ...]] = Field(default_factory=dict)
    must_agree: tuple[str, ...] = ()
    identifies: tuple[str, ...] = ()
    identifies_at_most: int = Field(100, ge=2)  # records; a value that more hold is taken for a placeholder

    @field_validator("must_agree", "identifies", mode="before")
    @classmethod
    def _accept_one_column(cls, columns: Any) -> Any:
        return [columns] if isinstance(columns, str) else columns

    @field_validator("duplicate_free", mode="before")
    @classmethod
    def _check_sources(cls, given: Any) -> Any:
        def listed(sources: Any) -> list[str]:
            sources = [sources] if type(sources) is str else sources
            if not (type(sources) in (list, tuple) and sources and all(type(each) in (str, int) for each in sources)):
                raise ValueError(
                    'give a column and its sources, as in {"source": ["crm"]}, or {"source": true} for all.'
                )
            return list(map(str, sources))

        by_column = given if isinstance(given, dict) else {"": None}
        return {column: sources is True or listed(sources) for column, sources in by_column.items()}

    @property
    def each(self) -> list[Rule]:
        """In an order that the order of the config's keys does not change."""
        free = sorted(self.duplicate_free.items())
        found = [("duplicateFree", column, () if sources is True else sources) for column, sources in free]
        found += [("mustAgree", column, ()) for column in dict.fromkeys(self.must_agree)]
        found += [("identifies", column, ()) for column in dict.fromkeys(self.identifies)]
        return [Rule(kind, column, f"{RULE_COLUMN}{at}", sources) for at, (kind, column, sources) in enumerate(found)]
