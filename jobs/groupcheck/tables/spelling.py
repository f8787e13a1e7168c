"""Working out a column's spelling: whether its numbers have a decimal comma, or its dates have the day first.

A single 25/12/2024 or 0,5 in a column proves how to read its 01/02/2024 or 1,234.
"""

from collections.abc import Callable

from groupcheck.config import Config, FieldConfig
from groupcheck.errors import InputError
from groupcheck.tables.dates import WEEKDAY

_MARK_IS_DECIMAL = (
    r"^[-+]?((0|\d{4,})?%(m)s\d+|[\d%(g)s ']*%(m)s(\d{1,2}|\d{4,})|[\d ']+%(g)s[\d%(g)s]+%(m)s\d+"
    r"|[1-9]\d{0,2}(%(g)s\d{3}){2,})$"
)
PROVES_DECIMAL_COMMA = _MARK_IS_DECIMAL % {"m": ",", "g": r"\."}
PROVES_DECIMAL_POINT = _MARK_IS_DECIMAL % {"m": r"\.", "g": ","}
PROVES_DAY_FIRST = rf"^{WEEKDAY}(1[3-9]|2\d|3[01])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{{4}}"
PROVES_MONTH_FIRST = rf"^{WEEKDAY}(0?[1-9]|1[0-2])[-/.] ?(1[3-9]|2\d|3[01])[-/.] ?\d{{4}}"
MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_OTHER_NUMBER = r"^[-+]?(\d*[1-9][\d ']*|[\d.]+[eE][-+]?\d+)$"  # but for 0, which is 0 on any scale
_DAY_OR_MONTH = "|".join(
    rf"0?{first}\. ?0?({'|'.join(str(second) for second in range(1, 13) if second != first)})" for first in range(1, 13)
)
# For each field type, the values that cannot be read without knowing the spelling.
AMBIGUOUS = {
    "number": r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$",
    "date": rf"^{WEEKDAY}(0?[1-9]|1[0-2])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{{4}}",
}
# For each field type, the patterns that together make the parser's default reading a guess, and what to say then.
# A column of only 1.234 and the like is read on one scale, whichever it is. The parser itself refuses 1,234.
GUESSES = {
    "number": (
        [MAY_BE_THOUSANDS, _OTHER_NUMBER],
        "it has values like 1.234 beside others like 950, and none shows whether the point is a decimal point or a "
        'thousands mark. Set "decimal" to "." if 1.234 is less than 2, or to "," if it is 1234.',
    ),
    "date": (
        [rf"^{WEEKDAY}({_DAY_OR_MONTH})[-/.] ?\d{{4}}"],
        'values like 01.02.2024 may have the day or the month first. Set "dayFirst" to true or false.',
    ),
}
# For each field type, the config option that holds the spelling, and the pattern that proves each of its values.
PROOFS: dict[str, tuple[str, dict]] = {
    "number": ("decimal", {",": PROVES_DECIMAL_COMMA, ".": PROVES_DECIMAL_POINT}),
    "date": ("day_first", {True: PROVES_DAY_FIRST, False: PROVES_MONTH_FIRST}),
}


def is_open(field: FieldConfig) -> bool:
    """Return whether this is a number or date field whose spelling is not set yet."""
    return field.type in PROOFS and getattr(field, PROOFS[field.type][0]) is None


def reopened(field: FieldConfig) -> FieldConfig:
    """Return the field with its spelling unset, so that it is worked out from the data again."""
    return field.model_copy(update={PROOFS[field.type][0]: None}) if field.type in PROOFS else field


def as_trained(config: Config) -> dict[str, FieldConfig]:
    """How a model's training data was read, by config key. A column whose values showed no spelling is left out.

    A model of release 0.2 or earlier does not note those. They stay in, unset, and so keep that release's reading.
    """
    looked_at = config.inferred_spellings or ()
    return {key: field for key, field in config.spelled_columns.items() if not (key in looked_at and is_open(field))}


def keeps_default(trained: FieldConfig | None) -> bool:
    return trained is not None and is_open(trained)


def refuse_guess(
    field: FieldConfig, occurs: Callable[[str], bool], key: str, trained: FieldConfig | None = None
) -> None:
    """Raise if the field, as `settled` gave it, could still be read in two ways."""
    if is_open(field) and not keeps_default(trained):
        patterns, message = GUESSES[field.type]
        if all(map(occurs, patterns)):
            raise InputError(f"{key}: {message}")


def settled(field: FieldConfig, occurs: Callable[[str], bool], trained: FieldConfig | None = None) -> FieldConfig:
    """Return the field with its spelling filled in, where that can be worked out.

    The config comes first, then what the column proves, then the spelling of the training data. `occurs` says whether
    any value in the column matches a pattern.
    """
    if not is_open(field):
        return field
    option, proofs = PROOFS[field.type]
    proven = [answer for answer, pattern in proofs.items() if occurs(pattern)]
    if not proven and trained and occurs(AMBIGUOUS[field.type]):
        proven = [getattr(trained, option)]
    return field.model_copy(update={option: proven[0]}) if len(proven) == 1 else field
