"""Cutting an option string into arguments. Only the app's own text is cut: a value in it stays within one argument.

The exception is an expression that stands alone where an option would, such as ${extraOptions}.
"""

import re
import shlex
from collections.abc import Callable

from groupcheck.oozie.el import Scope
from groupcheck.oozie.errors import ActionError

_VALUE = re.compile(r"\0(\d+)\0")  # XML cannot hold this character
_SWITCHES = ("--verbose", "--supervise", "--load-spark-defaults", "--help", "--version")


def marked(scope: Scope, template: str) -> tuple[str, Callable[[str], str]]:
    """The text with a mark for each value, and a function that fills those in."""
    parts = scope.parts(template)
    text = "".join(f"\0{at}\0" if is_value else text for at, (text, is_value) in enumerate(parts))
    return text, lambda own: _VALUE.sub(lambda found: parts[int(found[1])][0], own)


def shell_words(scope: Scope, template: str, spread: bool = True) -> list[str]:
    """With a shell's quotes, and none of its expansions."""
    text, fill = marked(scope, template)
    words, unquoted = [], text.split()
    try:
        for word in shlex.split(text):
            alone = spread and _VALUE.fullmatch(word) and word in unquoted and not scope.is_open(fill(word))
            words += shlex.split(fill(word)) if alone else [fill(word)]
    except ValueError as error:
        raise ActionError(f"Cannot cut {template!r:.200} into arguments: {error}.") from None
    return words


def spark_options(scope: Scope, template: str) -> list[str]:
    """As in Oozie, a value runs up to the next option, and loses its double quotes if they enclose all of it."""
    text, fill = marked(scope, template)
    options: list[list[str]] = []  # each is a flag and the words of its value

    def add(word: str) -> None:
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            options.append([flag, value] if equals else [flag])
        elif options:
            options[-1].append(word)
        else:
            raise ActionError(f"spark-opts must start with an option, not with {fill(word)!r:.100}.")

    for word in _quoted_words(text):
        awaited = options and len(options[-1]) == 1 and options[-1][0] not in _SWITCHES and "\0" not in options[-1][0]
        if awaited or not _VALUE.fullmatch(word):
            add(word)
        elif scope.is_open(fill(word)):
            options.append([word])
        elif options and not fill(word).lstrip().startswith("--") and fill(word).strip():
            add(word)
        else:
            for inner in _quoted_words(fill(word).replace("\0", "")):
                add(inner)
    words = []
    for flag, *value in options:
        written = " ".join(value)
        # The quotes may be a property's own.
        words += [fill(flag), fill(_unquoted(written)) if '"' in written else _unquoted(fill(written))][
            : 1 + bool(value)
        ]
    return words


def _quoted_words(text: str) -> list[str]:
    return re.findall(r'(?:"[^"]*"|\S)+', text)


def _unquoted(value: str) -> str:
    return value.replace('"', "") if re.fullmatch(r'([^="\s]+=)?"[^"]*"', value) else value
