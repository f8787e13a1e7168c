"""Whole numbers that a tool wrote as floats or decimals: 7.0 by pandas, 1e+05 by R, 1.0E7 by Java, 7.00 by SQL."""

import re
from decimal import Decimal

# These do not match leading zeros, since 007 is a code, or a bare exponent, since 12e3 may be a hash or a postcode.
_ZERO_FRACTION = r"-?(?:0|[1-9][0-9]*)(?:\.0+|,00?)"
_EXPONENT = r"-?[0-9](?:(?:[.,][0-9]+)?[eE]\+|\.[0-9]+E)[0-9]{1,2}"
FLOAT_SPELLING = f"(?:{_ZERO_FRACTION}|{_EXPONENT})"  # valid in Arrow too
FLOAT_MARKS = b".,+"  # each such spelling has one of these
_FLOAT_SPELLING = re.compile(FLOAT_SPELLING)
# A spreadsheet saves a long number as displayed, rounded to six digits.
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"-?[0-9](?:[.,][0-9]{1,5})?E\+(?:1[1-9]|[2-9][0-9])")
LARGEST_EXACT_FLOAT = 2**53


def as_whole_number(text: str) -> str:
    """Rewrite a whole number such as 7.0 or 1e+05 as plain digits. Return any other text unchanged."""
    if not _FLOAT_SPELLING.fullmatch(text) or has_lost_digits(text):
        return text
    number = Decimal(text.replace(",", "."))
    whole = number.to_integral_value()
    return text if whole != number else format(whole, "f") if whole else "0"


def has_lost_digits(text: str) -> bool:
    """Return whether the text is a rounded number such as 1.23457E+11, which several different ids may have become."""
    if not re.fullmatch(_EXPONENT, text):
        return False
    return bool(_ROUNDED_BY_A_SPREADSHEET.fullmatch(text)) or abs(float(text.replace(",", "."))) >= LARGEST_EXACT_FLOAT
