"""Tracks paths in which an empty value left a segment empty, as in ${base}/${unset}.

Such a path points at its parent folder, so it is never deleted or moved. The text alone does not show the mistake,
since apps often end a path with a slash. So the path gets a subclass of str, which it keeps through properties, concat
and sub-workflows.
"""

import re
from collections.abc import Sequence

_EMPTY_NAME = re.compile(r"(^|/)[*?\s]*+\0[\0*?\s]*+(/|$)")  # \0 stands for an empty value


class PathWithEmptySegment(str):
    """A path that is unsafe to delete or move, because a value left one of its segments empty."""


def joined(parts: Sequence[tuple[str, bool]]) -> str:
    """Concatenate the parts, and return a PathWithEmptySegment if a value left a segment empty.

    Each part is paired with True for an expression's value, or False for literal text.
    """
    text, parts = "".join(piece for piece, _ in parts), [part for part in parts if any(part)]
    if len(parts) > 1 and not parts[0][0] and parts[1][1]:  # ${prefix}${path} is complete without a prefix
        parts = parts[1:]
    shape = "".join("\0" if is_value and not piece.strip() else piece for piece, is_value in parts)
    has_empty_segment = ("/" in shape and _EMPTY_NAME.search(shape)) or any(
        isinstance(piece, PathWithEmptySegment) for piece, _ in parts
    )
    return PathWithEmptySegment(text) if has_empty_segment else text
