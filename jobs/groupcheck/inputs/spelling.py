"""One 25/12/2024 or 0,5 in a column says how to read its 01/02/2024 or 1,234.

The patterns are valid in Java too, where Spark looks for them.
"""

from collections.abc import Callable

from groupcheck.config import FieldConfig

_MARK_IS_DECIMAL = r"^[-+]?((0|\d{4,})?%(m)s\d+|[\d%(g)s ']*%(m)s(\d{1,2}|\d{4,})|[\d ']+%(g)s[\d%(g)s]+%(m)s\d+)$"
PROVES_DECIMAL_COMMA = _MARK_IS_DECIMAL % {"m": ",", "g": r"\."}
PROVES_DECIMAL_POINT = _MARK_IS_DECIMAL % {"m": r"\.", "g": ","}
PROVES_DAY_FIRST = r"^(1[3-9]|2\d|3[01])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{4}"
PROVES_MONTH_FIRST = r"^(0?[1-9]|1[0-2])[-/.] ?(1[3-9]|2\d|3[01])[-/.] ?\d{4}"
MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
# By field type: what cannot be read without knowing the spelling.
AMBIGUOUS = {"number": r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$", "date": r"^(0?[1-9]|1[0-2])[-/.] ?(0?[1-9]|1[0-2])[-/.] ?\d{4}"}
# By field type: the option that they settle, and the proof of each of its values.
PROOFS: dict[str, tuple[str, dict]] = {
    "number": ("decimal", {",": PROVES_DECIMAL_COMMA, ".": PROVES_DECIMAL_POINT}),
    "date": ("day_first", {True: PROVES_DAY_FIRST, False: PROVES_MONTH_FIRST}),
}


def is_open(field: FieldConfig) -> bool:
    return field.type in PROOFS and getattr(field, PROOFS[field.type][0]) is None


def reopened(field: FieldConfig) -> FieldConfig:
    return field.model_copy(update={PROOFS[field.type][0]: None}) if field.type in PROOFS else field


def settled(field: FieldConfig, occurs: Callable[[str], bool], trained: FieldConfig | None = None) -> FieldConfig:
    """The config's spelling comes first, then the one that the column proves, then that of the training data.

    `occurs` looks for a pattern in the column.
    """
    if not is_open(field):
        return field
    option, proofs = PROOFS[field.type]
    proven = [answer for answer, pattern in proofs.items() if occurs(pattern)]
    if not proven and trained and occurs(AMBIGUOUS[field.type]):
        proven = [getattr(trained, option)]
    return field.model_copy(update={option: proven[0]}) if len(proven) == 1 else field
