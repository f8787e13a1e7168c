"""Parses the JSP expression language (EL), and splits a text into literal parts and ${...} expressions."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from lark import Lark, LarkError, Tree

from groupcheck.errors import suggest
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.xml.document import Element

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_GRAMMAR = r"""
?choice: either | either "?" choice ":" choice
?either: both | either ("||" | "or") both
?both: equality | both ("&&" | "and") equality
?equality: order | equality (EQ | NE) order -> binary
?order: sum | order (LE | GE | LT | GT) sum -> binary
?sum: product | sum (ADD | SUB) product -> binary
?product: prefixed | product (MUL | DIV | MOD) prefixed -> binary
?prefixed: value | (SUB | NOT | EMPTY) prefixed -> unary
?value: (FLOAT | INTEGER | STRING | TRUE | FALSE | NULL) -> literal
    | NAME -> variable
    | FUNCTION "(" (choice ("," choice)*)? ")" -> call
    | value "." NAME -> member
    | value "[" choice "]" -> index
    | "(" choice ")"

EQ.2: "==" | /eq\b/
NE.2: "!=" | /ne\b/
LE.3: "<=" | /le\b/
GE.3: ">=" | /ge\b/
LT.2: "<" | /lt\b/
GT.2: ">" | /gt\b/
ADD: "+"
SUB: "-"
MUL: "*"
DIV.2: "/" | /div\b/
MOD.2: "%" | /mod\b/
NOT.2: /!(?!=)/ | /not\b/
EMPTY.2: /empty\b/
TRUE.2: /true\b/
FALSE.2: /false\b/
NULL.2: /null\b/
FUNCTION.1: /[^\W\d]\w*(:[^\W\d]\w*)?(?=\s*\()/
NAME: /[^\W\d]\w*/
FLOAT.1: /([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+/
INTEGER: /[0-9]+/
STRING: /'(\\[\s\S]|[^'\\])*'|"(\\[\s\S]|[^"\\])*"/
%ignore /\s+/
"""
_OPENING = re.compile(r"\\?\$\{")
_BODY = re.compile(r"""((?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^'"}])*+)\}""", re.DOTALL)


class Expression(NamedTuple):
    source: str
    tree: Tree

    def calls(self) -> list[tuple[str, int]]:
        """Return the name and the number of arguments of each function call."""
        return [(str(call.children[0]), len(call.children) - 1) for call in self.tree.find_data("call")]

    def properties(self) -> set[str]:
        """Return every property that may be read: the variables, and literal names in wf:conf and coord:conf."""
        calls = (call.children for call in self.tree.find_data("call") if str(call.children[0]).endswith(":conf"))
        names = (first.children[0] for _, first, *_ in calls if isinstance(first, Tree) and first.data == "literal")
        return {str(name).strip("'\"") for name in names} | {
            str(each.children[0]) for each in self.tree.find_data("variable")
        }

    def variables(self) -> set[str]:
        """Return the variables that are always read, leaving out those that ?:,

        or && may skip.
        """
        found, pending = set(), [self.tree]
        while pending:
            tree = pending.pop()
            if tree.data == "variable":
                found.add(str(tree.children[0]))
            certain = tree.children[:1] if tree.data in ("choice", "either", "both") else tree.children
            pending += [child for child in certain if isinstance(child, Tree)]
        return found


@lru_cache(4096)
def parse_template(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    at = 0
    while opening := _OPENING.search(text, at):
        parts.append(text[at : opening.start()])
        if opening[0].startswith("\\"):
            parts.append("${")
            at = opening.end()
        elif body := _BODY.match(text, opening.end(), opening.end() + MAX_LENGTH + 1):
            parts.append(_parse_expression(body[1]))
            at = body.end()
        else:
            start = text[opening.start() :][:60]
            raise ExpressionError(f"The expression {start} is not closed within {MAX_LENGTH:,} characters.")
    return tuple(part for part in [*parts, text[at:]] if part)


def expressions(text: str) -> list[Expression]:
    return [part for part in parse_template(text) if isinstance(part, Expression)]


def faults(root: Element, functions: Mapping[str, int]) -> Iterator[str]:
    """Yield an error message for each syntax error, unknown function or wrong number of arguments under `root`.

    `functions` maps each known function to its number of arguments.
    """
    for element in root.walk():
        for text in element.templates():
            try:
                calls = [call for each in expressions(text) for call in each.calls()]
            except ExpressionError as error:
                yield f"{element.where}: {error}"
                continue
            for name, count in calls:
                if name not in functions:
                    yield f"{element.where}: the function {name} is not supported here.{suggest(name, functions)}"
                elif count != functions[name]:
                    yield f"{element.where}: the function {name} takes {functions[name]} arguments, not {count}."


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="choice", parser="lalr")


def _parse_expression(body: str) -> Expression:
    try:
        tree = _parser().parse(body)
    except LarkError as error:
        at = getattr(error, "pos_in_stream", None) or 0
        raise ExpressionError(f"${{{body:.200}}} is not valid EL, near {body[at : at + 20]!r}.") from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        if not (level := [child for each in level for child in each.children if isinstance(child, Tree)]):
            return Expression(f"${{{body}}}", tree)
    raise ExpressionError(f"${{{body:.60}... is nested over {MAX_DEPTH} deep, the limit.")
