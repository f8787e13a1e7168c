"""The page: a template, its style and script, and the data as JSON. The script sets data only as text."""

import base64
import hashlib
from importlib.resources import files
from itertools import accumulate, takewhile
from typing import Any

from jinja2 import Environment
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from groupcheck.report import limits

FORMAT_VERSION = 1
_SCRIPTS = ("dom.js", "plots.js", "graph.js", "groups.js")


def render_page(
    totals: dict[str, Any], metrics: dict[str, Any], fields: list[str], groups: list[dict[str, Any]]
) -> bytes:
    sizes = accumulate(len(_json(group).encode()) for group in groups)
    fitting = len(list(takewhile(lambda size: size <= limits.GROUP_BYTES, sizes)))
    history = metrics["history"]
    data = {
        "fields": [name[: limits.CHARACTERS] for name in fields],
        "groups": groups[:fitting],
        "history": history[:: -(-len(history) // limits.EPOCHS)],
        "bestEpoch": metrics["bestEpoch"],
        "test": metrics["test"],
    }
    script = "\n".join(map(_asset, _SCRIPTS))
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    environment.filters["share"] = lambda value: "\N{EN DASH}" if value is None else f"{value:.3f}"
    page = environment.from_string(_asset("page.html")).render(
        version=FORMAT_VERSION,
        totals=totals,
        metrics=metrics,
        listed=fitting,
        data=_json(data),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode()


def _json(value: Any) -> Markup:
    return htmlsafe_json_dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def _asset(name: str) -> str:
    return files("groupcheck.report").joinpath(name).read_text(encoding="utf-8")
