"""Working out a column's spelling: whether its numbers have a decimal comma, or its dates have the day first.

A single 25/12/2024 or 0,5 in a column proves how to read its 01/02/2024 or 1,234. Spark searches for these patterns
too, so they must also be valid in Java.
"""

from collections.abc import Callable

from groupcheck.config import FieldConfig

_MARK_IS_DECIMAL = r"^[-+]?((0|\d{4,})?%(m)s\d+|[\d%(g)s ']*%(m)s(\d{1,2}|\d{4,})|[\d ']+%(g)s[\d%(g)s]+%(m)s\d+)$"
PROVES_DECIMAL_COMMA = _MARK_IS_DECIMAL % {"m": ",", "g": r"\."}
PROVES_DECIMAL_POINT = _MARK_IS_DECIMAL % {"m": r"\.", "g": ","}
PROVES_DAY_FIRST = r"^(1[3-9]|2\d|3[01])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{4}"
PROVES_MONTH_FIRST = r"^(0?[1-9]|1[0-2])[-/.] ?(1[3-9]|2\d|3[01])[-/.] ?\d{4}"
MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
# For each field type, the values that cannot be read without knowing the spelling.
AMBIGUOUS = {"number": r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$", "date": r"^(0?[1-9]|1[0-2])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{4}"}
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
