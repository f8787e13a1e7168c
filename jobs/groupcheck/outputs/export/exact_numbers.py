"""Numbers as text that sorts as they do. A float would make neighbours equal from the sixteenth digit on."""

from decimal import MAX_EMAX, Decimal, InvalidOperation

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import FieldConfig
from groupcheck.tables import values
from groupcheck.tables.arrow_text import rewritten

_REVERSED = str.maketrans("0123456789", "9876543210")


def number_keys(texts: pa.Array, field: FieldConfig, key: str) -> pa.Array:
    """The `sort_key` of each trimmed text, or null where the field has no number."""
    are_numbers = values.parse(texts, field, key).is_valid()
    numbers = pc.if_else(are_numbers, texts, None)
    return rewritten(numbers, are_numbers, lambda text: sort_key(_decimal(values.plain_number(text, field.decimal))))


def sort_key(number: Decimal) -> str:
    """The sign, the exponent at a fixed width, and then the digits. Equal numbers have equal keys."""
    if not number:
        return "1"
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    size = f"{5 * MAX_EMAX + number.adjusted()}{digits}" if number.is_finite() else "9"
    return f"2{size}" if number > 0 else f"0{size.translate(_REVERSED)}~"


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:  # an exponent of twenty digits
        return Decimal(float(text))
