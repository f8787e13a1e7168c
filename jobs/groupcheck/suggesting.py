"""`groupcheck init`: a config guessed from the names and first values of the columns."""

import json
import os
import re
from collections.abc import Iterable
from statistics import mean
from typing import Any

from groupcheck import storage
from groupcheck.config import FieldType, parse_config
from groupcheck.errors import InputError
from groupcheck.features.values import MISSING
from groupcheck.peeking import Columns, peek
from groupcheck.sources import Source

# Of names in lower case, with _ between their words.
_ID = r"(.*_)?(id|key|uid|uuid)"
_LABEL = r"label|orcid|(true|gold|truth|ground_truth|known)(_.*)?|(entity|person|author)_id|entity|cluster"
_GROUP = r"(z_)?(cluster|group|component|canon)(_id)?"
_SCORES = ("match_probability", "match_weight", r"(.*_)?(score|similarity|probability|confidence|weight|prob|sim|p)")
_MATCHERS_OWN = r"z_.*|confidence_score|cluster_id|source_dataset|tf_.*|index(_level_\d+)?|unnamed_\d+|fold|split|"
_ENDS = ("source", "target"), ("src", "dst"), ("from", "to"), ("left", "right"), ("l", "r"), ("a", "b"), ("1", "2")
_DATE = (
    r"\d{4}[-/.]\d\d?([-/.]\d\d?)?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?"
    r"|(\d\d?[ -])?[A-Za-z]{3,9}[ -](\d\d?, )?\d{4}"
)
_NUMBER = r"[-+]?(\d+([.,]\d+)*|[.,]\d+)([eE][-+]?\d+)?"


def write_config(records: str, links: str, path: str) -> None:
    path = storage.absolute(path)
    if storage.exists(path):
        raise InputError(f"{path} exists. Remove it, or name another file with --config.")
    (own, rows, record_table), (matched, _, link_table) = (
        _look(*each, path) for each in ((records, "records"), (links, "links"))
    )
    config, notes = _suggest(own, rows, matched)
    config["records"] = record_table | config["records"]
    form = "links" if "links" in config else "groups"
    config[form] = link_table | config[form]
    parse_config(config, "the suggested config")
    text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    try:
        storage.write(path, text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}") from None
    print(text, *notes, sep="\n")
    print(f"These are guesses from the first {rows:,} records. Edit them, then: groupcheck check --config {path}")


def _look(path: str, key: str, config: str) -> tuple[Columns, int, dict[str, str]]:
    path = storage.absolute(path)
    if not storage.data_files(path):
        raise InputError(f"There is no file of {key} at {path}.")
    near = storage.is_local(path) and storage.is_local(config) and path.startswith(f"{storage.parent(config)}/")
    table = {"path": os.path.relpath(path, storage.parent(config)) if near else path}
    source = Source.find(path, key)
    if source.format == "CSV" and re.fullmatch(r"part-\d+-.*-c\d+\.csv.*", os.path.basename(source.files[0])):
        source, table = Source.find(path, key, "\\"), table | {"escape": "\\"}  # Spark wrote it
    return *peek(source), table


def _suggest(records: Columns, rows: int, matched: Columns) -> tuple[dict[str, Any], list[str]]:
    if not rows:
        raise InputError("The table of records has no rows.")
    ends, group = _ends(matched), _named(matched, _GROUP)
    if not ends and not group:
        plain = [name for name in matched if not any(_named([name], each) for each in _SCORES)]
        if len(ends := plain[:2]) < 2:
            raise InputError(
                f"The links need two columns of ids, or an id and a group. They have {', '.join(matched) or 'none'}."
            )
    own: dict[str, Any] = {"id": _id(records, rows, matched, ends)}
    dataset = _named(records, "source_dataset")
    if ends:
        other = {"source": ends[0], "target": ends[1]} | _given(
            score=next(filter(None, (_named(matched, each) for each in _SCORES)), None)
        )
        datasets = _given(
            sourceDataset=_named(matched, "source_dataset_l"), targetDataset=_named(matched, "source_dataset_r")
        )
    else:
        others = [name for name in matched if name != group]
        other = {
            "id": _named(others, re.escape(_words(own["id"]))) or _named(others, _ID) or [*others, ""][0],
            "group": group,
        }
        datasets = _given(dataset=_named(matched, "source_dataset"))
    if dataset and datasets:
        own, other = own | {"dataset": dataset}, other | datasets
    candidates = [name for name in records if name not in (own["id"], other.get("group"))]
    coded = [name for name in candidates if all(re.search(r"\d", str(value)) for value in records[name])]
    label = _named(candidates, _LABEL) or _named(coded, r"person|author|customer|patient")
    own |= _given(label=label, splitBy=_named(candidates, r"block(ing)?(_key|_id)?"))

    # A second label would give the answer away.
    usable = [
        name for name in candidates if name not in own.values() and not _named([name], f"{_LABEL}|{_MATCHERS_OWN}")
    ]
    fields = {name: kind for name in usable if (kind := _field_type(name, records[name]))}
    notes = (
        [f"Left out: {', '.join(left)}."]
        if (left := [n for n in candidates if n not in fields and n not in own.values()])
        else []
    )
    if "label" not in own:
        notes.append("No column looks like a label. To train, set records.label to the one that holds the true entity.")
    if other.get("score") in ("match_probability", "match_weight"):
        notes.append("Splink also writes the pairs that it rejects. Set links.minScore to your threshold.")
    return {"records": own, "links" if ends else "groups": other, "fields": fields}, notes


def _words(name: str) -> str:
    return "_".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _named(names: Iterable[str], pattern: str) -> str | None:
    return next((name for name in names if re.fullmatch(pattern, _words(name))), None)


def _given(**values: str | None) -> dict[str, str]:
    return {key: value for key, value in values.items() if value}


def _ends(columns: Columns) -> list[str]:
    """Two names that differ as left and right do. Splink has such a pair for every field."""
    names = {_words(name): name for name in columns}
    pairs = [
        [name, names[twin]]
        for words, name in names.items()
        for first, second in _ENDS
        if (twin := re.sub(rf"(?<![^_]){first}(?![^_])", second, words)) != words and twin in names
    ]
    of_ids = [pair for pair in pairs if {"id", "key"} & set(_words(pair[0]).split("_")) and "match" not in pair[0]]
    bare = [pair for pair in pairs if "_" not in _words(pair[0])]
    return next(iter(of_ids or ([] if _named(columns, _GROUP) else bare or pairs)), [])


def _id(records: Columns, rows: int, matched: Columns, ends: list[str]) -> str:
    linked = {str(value) for end in ends for value in matched[end]}
    stem = _words(ends[0])[:-2] if ends and ends[0].endswith("_l") else None  # Splink names the id's column

    def likelihood(name: str) -> tuple[Any, ...]:
        values = set(map(str, records[name]))
        is_unique, is_named = len(values) > 0.9 * rows, bool(_named([name], _ID))
        return _words(name) == stem, is_unique and is_named, is_unique, len(values & linked), is_named, len(values)

    if not (names := [name for name in records if not _named([name], f"{_GROUP}|{_MATCHERS_OWN}")]):
        raise InputError("The records have no column that could be their id.")
    return max(names, key=likelihood)


def _field_type(name: str, values: list[Any]) -> FieldType | None:
    words = _words(name)
    of_people = re.search(r"name|author|owner|person|member|creator", words)
    lists = [own for own in values if isinstance(own, list)]
    if lists and all(isinstance(item, float) for own in lists for item in own):
        return "vector" if len(set(map(len, lists))) == 1 else "set"
    texts = [text for own in values if (text := str(own).strip()).lower() not in MISSING]
    if not texts or isinstance(values[0], bytes):
        return None

    def share(pattern: str) -> float:
        return mean(bool(re.fullmatch(pattern, text[:1000], re.DOTALL)) for text in texts)

    if share(r"\[[-\d.eE,\s]*\.[-\d.eE,\s]*\]?") == 1:
        return "vector"
    if lists or share(r"\[.*|.*[;|].*") > 0.3:
        return "names" if of_people else "set"
    if share(_DATE) > 0.7 or (re.search(r"date|dob|birth|born", words) and share(rf"{_DATE}|\d{{8}}") > 0.7):
        return "date"
    is_code = re.search(r"zip|post|code|phone|ssn|isbn|mail", words)
    if share(_NUMBER) == 1:
        return "name" if is_code or share(r"0\d+") else "number"
    length = mean(len(text.split()) for text in texts)
    if (of_people or is_code) and length <= 4:
        return "name"
    return "text" if length > 2 else "category" if len(set(texts)) <= len(texts) / 2 else "name"
