"""Splits option strings, such as spark-opts and java-opts, into command-line arguments.

Only the literal text is split, so an expression's value stays within one argument. The exception is an expression that
stands alone in place of an option, such as ${extraOptions}, and sqoop's command.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.errors import ActionError

_VALUE = re.compile(r"\0(\d+)\0")  # XML cannot hold this character
# Unlike a shell, Oozie lets a backslash escape any character between double quotes.
_SHELL_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+""", re.DOTALL)
_SWITCHES = ("--verbose", "--supervise", "--load-spark-defaults", "--help", "--version")


def assignments(settings: Mapping[str, str], prefix: str = "") -> list[str]:
    return [f"{prefix}{name}={value}" for name, value in settings.items()]


def flagged(flag: str, values: Iterable[str]) -> list[str]:
    """Return the values, each after the flag."""
    return [word for value in values for word in (flag, value)]


def marked(scope: Scope, template: str) -> tuple[str, Callable[[str], str]]:
    """Return the template with a placeholder for each expression, and a function that fills in their values."""
    parts = scope.parts(template)
    text = "".join(f"\0{at}\0" if is_value else text for at, (text, is_value) in enumerate(parts))
    return text, lambda piece: _VALUE.sub(lambda found: parts[int(found[1])][0], piece)


def shell_words(scope: Scope, template: str, spread: bool = True) -> list[str]:
    """Split a template by a shell's quoting rules, without a shell's expansions.

    If `spread` is set, the value of an unquoted expression that stands alone is split too.
    """
    text, fill = marked(scope, template)
    words, unquoted = [], text.split()
    try:
        for word in shlex.split(text):
            alone = spread and _VALUE.fullmatch(word) and word in unquoted and not scope.is_open(fill(word))
            words += shlex.split(fill(word)) if alone else [fill(word)]
    except ValueError as error:
        raise ActionError(f"Cannot split {template!r:.200} into arguments: {error}.") from None
    return words


def sqoop_words(scope: Scope, template: str, as_shell: bool) -> list[str]:
    """Split sqoop's <command> as Oozie does: after its expressions are evaluated, and at spaces unless `as_shell`.

    Oozie takes a line break for part of an argument, which Sqoop then refuses. Here it separates arguments too.
    """
    text, fill = marked(scope, template)
    text = _VALUE.sub(lambda found: found[0] if scope.is_open(value := fill(found[0])) else value, text)
    if not as_shell:
        return [fill(word) for word in re.split(r"\s*\n\s*| +", text.strip()) if word]
    if re.sub(_SHELL_WORD, "", text).strip():
        raise ActionError(f"Cannot split {template!r:.200} into arguments: a quote or a backslash is left open.")
    return [fill(_SHELL_QUOTING.sub(_without_quoting, word)) for word in _SHELL_WORD.findall(text)]


def _without_quoting(found: re.Match[str]) -> str:
    single, double, escaped = found.groups()
    return single or escaped or re.sub(r"\\(.)", r"\1", double or "", flags=re.DOTALL)


def spark_options(scope: Scope, template: str) -> list[str]:
    """Split spark-opts.

    As in Oozie, an option's value runs up to the next option, and loses its double quotes if they enclose all of it.
    """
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
        expects_value = (
            options and len(options[-1]) == 1 and options[-1][0] not in _SWITCHES and "\0" not in options[-1][0]
        )
        if expects_value or not _VALUE.fullmatch(word):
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
        # If the literal text has no quotes, strip those that came with a property's value.
        words += [fill(flag), fill(_unquoted(written)) if '"' in written else _unquoted(fill(written))][
            : 1 + bool(value)
        ]
    return words


def _quoted_words(text: str) -> list[str]:
    return re.findall(r'(?:"[^"]*"|\S)+', text)


def _unquoted(value: str) -> str:
    return value.replace('"', "") if re.fullmatch(r'([^="\s]+=)?"[^"]*"', value) else value
