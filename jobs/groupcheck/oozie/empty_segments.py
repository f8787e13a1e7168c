"""Paths in which a value left a name empty, as in ${base}/${unset}.

Such a path stands for its parent folder, so it is never deleted or moved. The text alone cannot tell, since apps often
end a path with a slash. So the mark goes with the value, through properties, concat and sub-workflows.
"""

import re
from collections.abc import Sequence

_EMPTY_NAME = re.compile(r"(^|/)[*?\s]*+\0[\0*?\s]*+(/|$)")  # \0 stands for an empty value


class PathWithEmptySegment(str):
    pass


def joined(parts: Sequence[tuple[str, bool]]) -> str:
    """Each part comes with whether it is a value, as opposed to the app's own text."""
    text, parts = "".join(own for own, _ in parts), [part for part in parts if any(part)]
    if len(parts) > 1 and not parts[0][0] and parts[1][1]:  # ${prefix}${path} is whole without a prefix
        parts = parts[1:]
    shape = "".join("\0" if is_value and not own.strip() else own for own, is_value in parts)
    is_hollow = ("/" in shape and _EMPTY_NAME.search(shape)) or any(
        isinstance(own, PathWithEmptySegment) for own, _ in parts
    )
    return PathWithEmptySegment(text) if is_hollow else text
