"""Reporting what the readers noticed across a whole table, as log lines or as an error."""

from collections.abc import Sequence

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.tables.raw_batches import Findings
from groupcheck.tables.wanted_columns import WantedColumn

# For each column that can hold markers, such as -1 or NA: what they mean, and the config key that lists them.
_MARKERS = {"label": ("no label", "noLabel"), "group_id": ("no group", "noGroup")}


def review(findings: Findings, wanted: Sequence[WantedColumn], origin: str) -> None:
    """Raise if a required column was in no file or a key is ambiguous. Log the markers and the skipped totals."""
    names = [name for kind, name, _ in findings if kind == "other column"]
    for want in wanted:
        if names and not findings["found", want.alias, ""]:  # a table with no rows may have no columns either
            want.among(names, origin)
        if findings["thousands", want.alias, "round"] and findings["thousands", want.alias, "other"]:
            raise InputError(
                f'"{want.name}" in {origin} has values such as 1.000 and 1.001, so 1.000 may mean 1 or 1000. '
                "Write them without a thousands mark."
            )
        markers = {text: count for (*about, text), count in sorted(findings.items()) if about == ["marker", want.alias]}
        if markers and want.alias in _MARKERS:
            meaning, option = _MARKERS[want.alias]
            listed = ", ".join(f"{text!r} in {count:,} rows" for text, count in markers.items())
            log.info(
                f'read as {meaning} in "{want.name}": {listed}. If that is a real value, list the markers that you '
                f"do use in {want.key.partition('.')[0]}.{option}, or give [] for none."
            )
    if count := findings["totals", "", ""]:
        log.info(f"skipped {count:,} rows of totals in {origin}")
