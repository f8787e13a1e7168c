"""OpenAIRE's export, where a line is a group, with its records in `docs` and its links in `simrels`."""

from typing import Any

from groupcheck.errors import InputError
from groupcheck.inputs.json_lines import read_json, read_object


def documents(text: str | None, name: str, path: str) -> list[dict[str, Any]]:
    """Return the objects in a JSON list. Each item may be an object, or a string that holds one as JSON."""
    items = read_json(text) if text else []
    if not isinstance(items, list) or not all(item is None or isinstance(item, str | dict) for item in items):
        raise InputError(f'"{name}" in {path} must be a list, as in the export of OpenAIRE.')
    return [read_object(item, path) if isinstance(item, str) else item for item in items if item is not None]
