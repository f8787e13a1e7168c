"""Oozie's basic EL functions, such as concat and trim, which workflows and coordinators share."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus
from xml.sax.saxutils import escape

import javaproperties

from groupcheck.oozie.el.scope import Functions, check_length
from groupcheck.oozie.el.values import is_null
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.xml.empty_segments import joined


def configuration_xml(values: Mapping[str, str]) -> str:
    entries = (f"<property><name>{escape(k)}</name><value>{escape(v)}</value></property>" for k, v in values.items())
    return f"<configuration>{''.join(entries)}</configuration>"


def _concat(first: str, second: str) -> str:
    return joined([(first, True), (second, True)])


def _trim(text: str) -> str:
    return text.strip("".join(map(chr, range(33))))


def _url_encode(text: str) -> str:
    return quote_plus(text, safe="*", errors="replace").replace("~", "%7E")


def _replace_all(text: str, pattern: Any, replacement: str) -> str:
    """Replace every match. As in Java, $1 or ${name} in the replacement is a group, and a backslash escapes."""
    if is_null(pattern):
        return text
    length = len(text)

    def replaced(found: re.Match[str]) -> str:
        nonlocal length
        new = re.sub(
            r"\\(.)|\$([0-9])|\$\{(\w+)\}", lambda ref: ref[1] or found[ref[3] or int(ref[2])] or "", replacement
        )
        check_length(length := length + len(new) - len(found[0]))
        return new

    try:
        return re.sub(re.sub(r"\(\?<(?=[a-zA-Z])", "(?P<", str(pattern)), replaced, text, flags=re.ASCII)
    except (re.error, IndexError, OverflowError, RecursionError) as error:
        raise ExpressionError(f"replaceAll cannot use the pattern {pattern!r:.60}: {error}.") from None


def _append_all(text: str, suffix: str, delimiter: str) -> str:
    if not delimiter:
        return text
    parts = text.split(delimiter)
    while len(parts) > 1 and not parts[-1]:  # Java's split drops trailing empty strings
        parts.pop()
    check_length(len(text) + len(parts) * len(suffix))
    return delimiter.join(part + suffix for part in parts)


def _map(value: Any) -> dict[str, str]:
    if not is_null(value) and not isinstance(value, dict):
        raise ExpressionError("This function takes a map, such as the result of wf:actionData.")
    return value or {}


BASIC: Functions = {
    "firstNotNull": lambda first, second: second if is_null(first) else first,
    "concat": _concat,
    "replaceAll": _replace_all,
    "appendAll": _append_all,
    "trim": _trim,
    "urlEncode": _url_encode,
    "toJsonStr": lambda value: json.dumps(_map(value), separators=(",", ":"), ensure_ascii=False),
    "toPropertiesStr": lambda value: javaproperties.dumps(_map(value), timestamp=False),
    "toConfigurationStr": lambda value: configuration_xml(_map(value)),
}
