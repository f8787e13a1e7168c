"""Evaluates Oozie's expression language (EL) against a job's properties and a table of functions."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from lark import Token, Tree

from groupcheck.oozie.el import values
from groupcheck.oozie.el.syntax import Expression, parse_template
from groupcheck.oozie.el.values import UNSET, as_boolean, as_long, as_text, is_null
from groupcheck.oozie.errors import ExpressionError, Missing
from groupcheck.oozie.xml.empty_segments import joined
from groupcheck.oozie.xml.properties import MAX_VALUE_LENGTH, Properties

Functions = Mapping[str, Callable[..., Any]]
SIZES = {unit: 1024**power for power, unit in enumerate(("KB", "MB", "GB", "TB", "PB"), 1)}
_COERCIONS: dict[Any, Callable[[Any], Any]] = {str: as_text, int: as_long}


class NotYetKnown(Exception):
    """A function raises this in a preview when its value exists only once the job runs."""


class Scope:
    """Evaluates templates, which are texts that may hold ${...} expressions.

    In a preview, an expression that cannot be evaluated yet stays as written, and the properties that it lacks are
    collected in `missing`.
    """

    def __init__(
        self, properties: Properties, functions: Functions, constants: Mapping[str, Any] = SIZES, preview: bool = False
    ) -> None:
        self.properties, self.preview = properties, preview
        self.missing: set[str] = set()
        self._functions, self._constants = functions, constants

    def parts(self, template: str) -> list[tuple[str, bool]]:
        """Evaluate a template piece by piece.

        Each piece is paired with True for an expression's value, or False for literal text.
        """
        return [
            (part, False) if isinstance(part, str) else (self._text(part), True) for part in parse_template(template)
        ]

    def text(self, template: str) -> str:
        return joined(self.parts(template))

    def is_open(self, text: str) -> bool:
        """Return whether a preview left an unevaluated expression in `text`."""
        return self.preview and "${" in text

    def _text(self, expression: Expression) -> str:
        try:
            return as_text(self._evaluate(expression.tree))
        except (Missing, NotYetKnown) as error:
            names = set(error.names if isinstance(error, Missing) else ())
            names.update(*map(self.properties.lacks, expression.variables() - self._constants.keys()))
            if not self.preview:
                raise Missing(names) from None
            self.missing.update(names)
            return expression.source
        except ExpressionError as error:
            raise ExpressionError(f"Cannot evaluate {expression.source:.200}: {error}") from None

    def _evaluate(self, tree: Tree) -> Any:
        value = self._evaluate
        children: list[Any] = tree.children
        match tree.data, children:
            case "literal", [token]:
                return _literal(token)
            case "variable", [name]:
                return self._variable(str(name))
            case "choice", [condition, yes, no]:
                return value(yes if as_boolean(value(condition)) else no)
            case "either", [left, right]:
                return as_boolean(value(left)) or as_boolean(value(right))
            case "both", [left, right]:
                return as_boolean(value(left)) and as_boolean(value(right))
            case "unary", [sign, operand]:
                return values.unary(sign.type, value(operand))
            case "binary", [left, sign, right]:
                return values.binary(sign.type, value(left), value(right))
            case "member", [owner, name]:
                return _entry(value(owner), str(name))
            case "index", [owner, key]:
                return _entry(value(owner), as_text(value(key)))
        return self._call(str(children[0]), [value(argument) for argument in children[1:]])

    def _variable(self, name: str) -> Any:
        if name in self._constants:
            return self._constants[name]
        if lacking := self.properties.lacks(name):
            raise Missing(lacking)
        return self.properties[name]

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name not in self._functions:
            raise ExpressionError(f"The function {name} cannot be used here.")
        parameters = inspect.signature(self._functions[name]).parameters.values()
        if len(parameters) != len(arguments):
            raise ExpressionError(f"The function {name} takes {len(parameters)} arguments.")
        coercions = (_COERCIONS.get(parameter.annotation, lambda same: same) for parameter in parameters)
        result = self._functions[name](*(coerce(each) for coerce, each in zip(coercions, arguments, strict=True)))
        if isinstance(result, str):
            check_length(len(result))
        return result


def check_length(length: int) -> None:
    if length > MAX_VALUE_LENGTH:
        raise ExpressionError(f"The value grows past {MAX_VALUE_LENGTH:,} characters, the limit.")


def arities(functions: Functions) -> dict[str, int]:
    return {name: len(inspect.signature(function).parameters) for name, function in functions.items()}


def property_or_unset(properties: Properties, name: str) -> str:
    if name in properties and (lacking := properties.lacks(name)):
        raise Missing(lacking)
    return properties.get(name, UNSET)


def _literal(token: Token) -> Any:
    if token.type == "STRING":
        return re.sub(r"""\\([\\'"])""", r"\1", token[1:-1])
    if token.type in ("INTEGER", "FLOAT"):
        return as_long(str(token)) if token.type == "INTEGER" else float(token)
    return {"TRUE": True, "FALSE": False, "NULL": None}[token.type]


def _entry(owner: Any, key: str) -> Any:
    if is_null(owner):
        return None
    if not isinstance(owner, dict):
        raise ExpressionError(f"Only a map has entries. Read a property with a dot in its name as wf:conf('a.{key}').")
    return owner.get(key)
