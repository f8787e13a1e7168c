"""EL's coercions and operators, following section 2.3 of JSP 2.0. Numbers behave as Java's long and double."""

import math
import operator
import re
from decimal import Decimal
from typing import Any

from groupcheck.oozie.errors import ExpressionError


class _Unset(str):
    """The result of wf:conf for a property that is not set.

    It is both null and equal to '', because Oozie's specification says '', its code returns null, and apps test for
    either.
    """


UNSET = _Unset()
_LONG = re.compile(r"[+-]?[0-9]{1,19}")
_DOUBLE = re.compile(r"\s*[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?\s*")
_ORDERS = {"LT": operator.lt, "GT": operator.gt, "LE": operator.le, "GE": operator.ge}
_ARITHMETIC = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul}


def is_null(value: Any) -> bool:
    return value is None or value is UNSET


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _double_text(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={inner}" for key, inner in value.items()) + "}"
    return "" if is_null(value) else value if isinstance(value, str) else str(value)


def as_boolean(value: Any) -> bool:
    if value is None or isinstance(value, str | bool):
        return as_text(value).lower() == "true"
    raise ExpressionError(f"{as_text(value):.60} is neither true nor false.")


def as_long(value: Any) -> int:
    if value is None or value == "":
        return 0
    if type(value) in (int, float) and math.isfinite(value):
        return _wrapped(int(value))
    if isinstance(value, str) and _LONG.fullmatch(value) and int(value) == _wrapped(int(value)):
        return int(value)
    raise ExpressionError(f"{as_text(value)!r:.60} is not a whole number.")


def as_double(value: Any) -> float:
    if value is None or value == "":
        return 0.0
    if type(value) in (int, float) or (isinstance(value, str) and _DOUBLE.fullmatch(value)):
        return float(value)
    raise ExpressionError(f"{as_text(value)!r:.60} is not a number.")


def unary(name: str, value: Any) -> Any:
    if name == "NOT":
        return not as_boolean(value)
    if name == "EMPTY":
        return value in (None, "", {})
    return -as_double(value) if _is_fraction(value) else _wrapped(-as_long(value))


def binary(name: str, left: Any, right: Any) -> Any:
    if name in ("EQ", "NE"):
        return _equal(left, right) == (name == "EQ")
    if name in _ORDERS:
        if is_null(left) or is_null(right):
            return is_null(left) and is_null(right) and name in ("LE", "GE")
        return _ORDERS[name](*_comparable(left, right))
    if is_null(left) and is_null(right):
        return 0
    if name == "DIV":
        a, b = as_double(left), as_double(right)
        return a / b if b else a * math.copysign(math.inf, b)
    if _is_fraction(left) or _is_fraction(right):
        a, b = as_double(left), as_double(right)
        return _ARITHMETIC[name](a, b) if name != "MOD" else math.fmod(a, b) if b and math.isfinite(a) else math.nan
    whole, other = as_long(left), as_long(right)
    if name != "MOD":
        return _wrapped(_ARITHMETIC[name](whole, other))
    if not other:
        raise ExpressionError("The right side of % or mod is zero.")
    return abs(whole) % abs(other) * (-1 if whole < 0 else 1)


def _equal(left: Any, right: Any) -> bool:
    if is_null(left) or is_null(right):
        return (is_null(left) and is_null(right)) or left == right
    if {type(left), type(right)} == {bool, str}:
        return as_boolean(left) == as_boolean(right)
    return operator.eq(*_comparable(left, right))


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    types = {type(left), type(right)}
    convert = as_double if float in types else as_long if int in types else as_text
    return convert(left), convert(right)


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, str) and any(mark in value for mark in ".eE"))


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _double_text(number: float) -> str:
    if not math.isfinite(number):
        return str(Decimal(number))
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}"
