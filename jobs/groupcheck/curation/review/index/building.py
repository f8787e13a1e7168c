"""Writing the index. It streams the outputs, so its memory does not grow with the run."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pyarrow as pa

from groupcheck.config import FieldType, parse_config
from groupcheck.curation.questions import STAKE_POWER
from groupcheck.curation.review.index.lookups import PAIR_ARRAYS, Damaged, Index
from groupcheck.curation.review.index.search import indexed_words
from groupcheck.curation.spot_checks import drawn_in
from groupcheck.errors import InputError
from groupcheck.features import state
from groupcheck.features.folding import fold
from groupcheck.outputs.report.disagreements import all_pairs, likeness, mean_likeness
from groupcheck.outputs.report.groups import value_text
from groupcheck.outputs.report.origin import origin_of
from groupcheck.outputs.report.titles import SAMPLE_SIZE, title_fields
from groupcheck.resolve.verdicts import used_stand_ins, used_verdicts
from groupcheck.store import outputs, schemas, storage
from groupcheck.store.formats import digest
from groupcheck.store.parquet import open_part, read_whole
from groupcheck.store.workdir import WorkDir

FORMAT_VERSION = 1  # it is part of the file's name, so an index of another version is simply built again
_BATCH_ROWS, _BATCH_GROUPS = 5000, 200
_USUAL_ENTITIES, _USUAL_RECORDS = 1000, 6  # the sample that shows how alike an entity's records usually are


def run_id(work: WorkDir) -> str:
    return digest(work.manifest(outputs.ENTITIES))[:16]


def index_path(folder: str, run: str) -> str:
    return f"{folder}/index-{FORMAT_VERSION}-{run}.sqlite"


def is_whole(path: str) -> bool:
    """Whether there is an index that has not been cut short, as by a full disk while its folder was copied."""
    try:
        with closing(Index(path)) as index:
            ((size,),) = index.rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    except (Damaged, sqlite3.Error):
        return False
    return size == os.path.getsize(path)


def build(working_path: str, run: str, folder: str) -> None:
    """Write the index of the run into `folder`, in place of any other. Several processes may ask at once."""
    work, path = WorkDir(working_path), index_path(folder, run)
    with filelock.FileLock(f"{folder}/_lock"):
        if is_whole(path):
            return
        unfinished = Path(f"{folder}/index-unfinished")
        unfinished.unlink(missing_ok=True)
        work.check_inputs_of("report")
        work.check_same_build(outputs.ENTITY_CHANGES)
        try:
            work.access.create(str(unfinished))
            _write(work, run, str(unfinished))
            work.check_inputs_of("report")
            if run_id(work) != run:
                raise InputError(f"A new run has replaced the one in {work.root}. Start again.")
            with unfinished.open("rb") as written:
                os.fsync(written.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        for other in set(Path(folder).glob("index-*")) - {Path(path)}:
            other.unlink()


def _write(work: WorkDir, run: str, path: str) -> None:
    built, repair = work.manifest(outputs.GROUPS), work.manifest(outputs.ENTITIES)
    config = parse_config(built["config"], work.path(outputs.GROUPS))
    fields: dict[str, FieldType] = {name: field.type for name, field in config.fields.items() if field.type != "vector"}
    has_questions = "spotChecks" in repair
    asked = read_whole(work.path(outputs.QUESTIONS), schemas.QUESTIONS).sort_by("rank") if has_questions else None
    used = used_verdicts(work.root) if has_questions else []
    with closing(sqlite3.connect(path)) as database:
        database.create_function("fold", 1, fold, deterministic=True)
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -100000;")
        database.executescript(_script("schema.sql"))
        titled_by = _copy_records(database, work, fields, bool(config.within))
        _copy_pair_scores(database, work)
        copies = [
            ("members", outputs.ENTITIES.name, True),
            ("links", outputs.CHECKED_LINKS, True),
            ("links", outputs.CHECKED_WEAK_LINKS, built.get("weakLinks")),
            ("cut_links", outputs.CUT_LINKS.name, True),
            ("joins", outputs.JOINS.name, repair.get("merge")),
            ("choices", outputs.JOIN_CHOICES.name, repair.get("joinChoices")),
            ("changes", outputs.ENTITY_CHANGES.name, True),
        ]
        for table, folder, is_there in copies:
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            _insert(database, table, _rows(work.path(folder), columns) if is_there else iter(()))
        database.executescript(_script("derived.sql"))

        facts = {
            "run": run,
            "fields": fields,
            "titledBy": titled_by,
            "within": config.within,
            "minScore": config.links and config.links.min_score,
            "origin": origin_of(work, config),
            "repair": {name: value for name, value in repair.items() if isinstance(value, int | float)},
            "totals": {name: built.get(name, 0) for name in ("records", "groups", "oversizedGroups")},
            "questions": asked.drop_columns("rank").to_pylist() if asked else [],
            "standIns": used_stand_ins(work.root) if has_questions else [],
            "drawn": [[*pair, reason] for pair, reason in drawn_in([work.root]).items()],
        }
        features = storage.read(f"{work.path(outputs.DATASET)}/{state.FILE_NAME}")
        _insert(database, "facts", iter({"run": json.dumps(facts), "used": json.dumps(used)}.items()))
        database.execute("INSERT INTO facts VALUES ('features', ?)", [features])
        database.commit()
        with closing(Index(path)) as index:
            usual = _usual_likeness(index)
        database.execute("INSERT INTO facts VALUES ('usual', ?)", [json.dumps(usual)])
        database.commit()


def _copy_records(
    database: sqlite3.Connection, work: WorkDir, fields: dict[str, FieldType], has_join_key: bool
) -> list[int]:
    """Returns the positions of the fields that give a record its title."""
    columns = ["record_id", "label", schemas.JOIN_KEY if has_join_key else "label", *map(schemas.field_column, fields)]
    rows = _rows(work.path(outputs.CHECKED_RECORDS), columns)
    first = list(islice(rows, SAMPLE_SIZE))
    titled_by = title_fields([list(map(value_text, row[3:])) for row in first], fields)
    for number, (record_id, label, join_key, *values) in enumerate(chain(first, rows)):
        stored = number, record_id, label, join_key if has_join_key else None, json.dumps(values, ensure_ascii=False)
        database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", stored)
        words = indexed_words(record_id, label, values, titled_by)
        database.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", (number, words))
    return titled_by


def _copy_pair_scores(database: sqlite3.Connection, work: WorkDir) -> None:
    columns = ["group_id", "p_correct", "record_ids", *PAIR_ARRAYS]
    for rows in _batches(work.path(outputs.PAIR_SCORES), columns, _BATCH_GROUPS):
        for group_id, p_correct, ids, *lists in zip(*(rows[name] for name in columns), strict=True):
            arrays = [np.asarray(own.values, kind) for own, kind in zip(lists, PAIR_ARRAYS.values(), strict=True)]
            doubt = float(np.minimum(arrays[-1], 1 - arrays[-1]).mean()) * len(ids) ** STAKE_POWER
            scores = group_id.as_py(), p_correct.as_py(), len(arrays[-1]), doubt
            database.execute("INSERT INTO scores VALUES (?, ?, ?, ?)", scores)
            pairs = group_id.as_py(), json.dumps(ids.as_py()), *(own.tobytes() for own in arrays)
            database.execute("INSERT INTO pair_scores VALUES (?, ?, ?, ?, ?, ?)", pairs)


def _usual_likeness(index: Index) -> dict[str, float]:
    # In the order of a multiplicative hash, which is as good as random and the same each time.
    sample = index.rows(
        "SELECT id FROM entities WHERE size > 1 ORDER BY rowid * 2654435761 % 4294967296 LIMIT ?", _USUAL_ENTITIES
    )
    query = "SELECT * FROM placed WHERE entity_id = ? ORDER BY number LIMIT ?"
    entities = [index.records_from(query, entity, _USUAL_RECORDS) for (entity,) in sample]
    if not entities:
        return {}
    pairs, records = all_pairs(np.array(list(map(len, entities)))), index.columns(list(chain(*entities)))
    return {name: mean_likeness(own) for name, own in likeness(records, index.fields, pairs, index.features).items()}


def _batches(folder: str, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    for file in storage.data_files(folder):
        with open_part(file) as parquet:
            for group in range(parquet.num_row_groups):  # one at a time, or Arrow reads far ahead
                yield from parquet.iter_batches(size, [group], list(dict.fromkeys(columns)), use_threads=False)


def _rows(folder: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    for batch in _batches(folder, columns, _BATCH_ROWS):
        yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)


def _insert(database: sqlite3.Connection, table: str, rows: Iterator[tuple[Any, ...]]) -> None:
    if first := next(rows, None):
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(first))})", chain([first], rows))


def _script(name: str) -> str:
    return files("groupcheck.curation.review.index").joinpath(name).read_text(encoding="utf-8")
