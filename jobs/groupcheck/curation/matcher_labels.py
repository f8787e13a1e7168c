"""The labels that people gave to Splink, Zingg or dedupe, as the source, target and verdict of each pair."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

from groupcheck.config import DATASET_MARK, Config, column_key
from groupcheck.errors import InputError
from groupcheck.tables.cells import dotted_paths, text_of
from groupcheck.tables.datasets import DATASET_COLUMNS
from groupcheck.tables.identifiers import id_text, key_text
from groupcheck.tables.input_files import naming, open_text
from groupcheck.tables.raw_batches import Findings, RawColumns
from groupcheck.tables.wanted_columns import WantedColumn, match_column

Row = tuple[Any, ...]
_SCORE, _SPLINK_ID, _SIDES = "clerical_match_score", "unique_id", ("_l", "_r")
_CLUSTER, _IS_MATCH = "z_cluster", "z_isMatch"
TELLING_COLUMNS = (_SCORE, _SPLINK_ID + _SIDES[0], _CLUSTER, _IS_MATCH)
_ZINGG_ANSWERS = {"1": "same", "0": "different", "2": "unsure", "-1": None, "": None}
_DEDUPE_LISTS = {"match": "1", "distinct": "0"}
_DEDUPE_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(match|distinct)"\s*:\s*\[')
_MOST_DEDUPE_BYTES = 2**28  # it is read whole


class GivenTable(NamedTuple):
    origin: str
    names: Sequence[str]
    read: Callable[[Sequence[WantedColumn]], Iterable[Row]]


def reader_for(names: Sequence[str]) -> Callable[[GivenTable, Config], Iterator[Row]] | None:
    """None unless these are the columns of a matcher's labels."""
    keys = set(map(column_key, names))
    if {"source", "target", "verdict"} <= keys:
        return None
    if column_key(_IS_MATCH) in keys:
        return _marked_pairs
    return _scored_pairs if keys & {_SCORE, _SPLINK_ID + _SIDES[0]} else None


def label_columns(config: Config) -> list[str]:
    """All that a reader may ask for."""
    names = (*_id_names(config), *_dataset_names(config))
    return [_SCORE, _CLUSTER, _IS_MATCH, *(name + side for name in names for side in ("", *_SIDES))]


def _scored_pairs(table: GivenTable, config: Config) -> Iterator[Row]:
    left, right = (_naming_columns(table, config, side) for side in _SIDES)
    record_id = _namer(table, config)
    for *cells, score in table.read([*left, *right, WantedColumn("score", _SCORE, "verdicts")]):
        yield record_id(*cells[:2]), record_id(*cells[2:]), _answer_to(score, table.origin)


def _answer_to(score: Any, origin: str) -> str | None:
    """Splink, too, parts matches from the rest at a half."""
    if not (text := (text_of(score) or "").strip().casefold()) or text in ("true", "false"):
        return text
    with suppress(ValueError):
        if 0 <= (number := float(text.replace(",", "."))) <= 1:
            return "same" if number > 0.5 else "different" if number < 0.5 else "unsure"
    raise InputError(f"In {origin}, {_SCORE} holds {score!r:.100}. Write a number from 0 to 1.")


def _marked_pairs(table: GivenTable, config: Config) -> Iterator[Row]:
    """A row is a record. Its mark holds for it and each other record of its cluster, in whichever file that is."""
    marking = [WantedColumn(name, name, "verdicts", role="key") for name in (_CLUSTER, _IS_MATCH)]
    record_id, marks, members = _namer(table, config), dict[str, str](), defaultdict[str, set[str]](set)
    for *cells, written_cluster, written_mark in table.read([*_naming_columns(table, config, ""), *marking]):
        cluster, mark = key_text(written_cluster, "verdicts"), key_text(written_mark, "verdicts")
        if not cluster or mark not in _ZINGG_ANSWERS or marks.setdefault(cluster, mark) != mark:
            raise InputError(
                f"In {table.origin}, {_CLUSTER} {cluster!r:.100} has {_IS_MATCH} {mark!r:.100}. Give each row a "
                "cluster, and all rows of a cluster one mark: 1 for a match, 0 for none, or 2 for unsure."
            )
        members[cluster].add(record_id(*cells))
    # Spark names its files at random, but Zingg starts a cluster's name with the time.
    for cluster in sorted(members, key=with_numbers):
        ids = sorted(members[cluster])
        pairs = combinations(ids, 2) if len(ids) > 1 else [(ids[0], ids[0])]  # which is listed as a conflict
        yield from ((*pair, _ZINGG_ANSWERS[marks[cluster]]) for pair in pairs)


def with_numbers(name: str) -> list[str | int]:
    """A key by which round9.csv comes before round10.csv."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,100})", name))]


def dedupe_training(file: str) -> GivenTable | None:
    """The records of a training.json, marked as Zingg would have. None for any other file."""
    with open_text(file) as stream:
        if not _DEDUPE_START.match(text := stream.read(4096)):
            return None
        text += stream.read(_MOST_DEDUPE_BYTES)
        if stream.read(1):
            raise InputError(f"{file} is over {_MOST_DEDUPE_BYTES >> 20} MiB, the limit for dedupe's training data.")
    try:
        with naming(file):  # newer releases wrap each pair, and any tuple or set among its values
            lists = json.loads(text, object_hook=lambda found: found.get("__value__", found))
        pairs = [(one, other, mark) for key, mark in _DEDUPE_LISTS.items() for one, other in lists.get(key, ())]
        records = [
            {**record, _CLUSTER: number, _IS_MATCH: mark}
            for number, (*pair, mark) in enumerate(pairs)
            for record in pair
        ]
        names = list(dict.fromkeys(name for record in records for name in dotted_paths(record)))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{file} starts as dedupe's training data, but does not hold pairs of records with named fields: {error}."
        ) from None

    def read(wanted: Sequence[WantedColumn]) -> Iterable[Row]:
        return zip(*RawColumns(wanted, file, {}, Findings()).of_rows(records).to_pydict().values(), strict=True)

    return GivenTable(file, names, read)


def _id_names(config: Config) -> list[str]:
    return [config.record_source.id, *([config.groups.id] if config.groups else []), _SPLINK_ID]


def _dataset_names(config: Config) -> list[str]:
    named = config.record_source.dataset, config.groups.dataset if config.groups else None
    return [*filter(None, named), *DATASET_COLUMNS]


def _naming_columns(table: GivenTable, config: Config, side: str) -> list[WantedColumn]:
    """Those of a record's id and dataset. `side` is the ending of their names."""

    def first_of(names: Iterable[str]) -> str | None:
        return next(filter(None, (match_column(name + side, table.names, table.origin) for name in names)), None)

    records = config.record_source
    own_id, dataset = first_of(_id_names(config)), first_of(_dataset_names(config))
    if not own_id:
        raise InputError(
            f'The labels in {table.origin} have no column "{records.id}{side}", so they do not say which records they '
            "are about. Add each record's id under that name, or give a table of source, target and verdict."
        )
    if records.dataset and not dataset:
        raise InputError(
            f'The labels in {table.origin} have no column "{records.dataset}{side}", so they do not say which dataset '
            "an id is of. Add each record's dataset under that name."
        )
    return [
        WantedColumn(f"id{side}", own_id, "verdicts", role="id"),
        WantedColumn(f"dataset{side}", dataset, "verdicts", optional=not records.dataset, role="key"),
    ]


def _namer(table: GivenTable, config: Config) -> Callable[[Any, Any], str]:
    """Gives a record's id as the run has it."""
    has_datasets, dataset_of = bool(config.record_source.dataset), dict[str, str]()

    def record_id(written_id: Any, written_dataset: Any) -> str:
        own_id, dataset = id_text(written_id, "verdicts") or "", key_text(written_dataset, "verdicts")
        if has_datasets:
            return dataset + DATASET_MARK + own_id if own_id and dataset else ""
        if own_id and dataset and dataset_of.setdefault(own_id, dataset) != dataset:
            raise InputError(
                f"In {table.origin}, the id {own_id!r:.100} names a record of {dataset_of[own_id]!r:.100} and one of "
                f"{dataset!r:.100}, which this config cannot tell apart. Set records.dataset."
            )
        return own_id

    return record_id
