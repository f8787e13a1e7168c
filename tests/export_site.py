"""A finished run on any record table, without Spark. Its entities are made up; the rest is read as a run reads it."""

import csv
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.config import DATASET_MARK, parse_config
from groupcheck.store.outputs import ENTITIES, GROUPS, INPUTS
from groupcheck.store.workdir import WorkDir
from groupcheck.tables import values
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.required_columns import find_source, wanted_columns
from helpers import run_cli


def finished_run(folder, path, entity_of=lambda own: f"e{own}", fields=None, **records):
    """Returns the working path. `path` is None for several `tables`."""
    links = {"path": str(folder / "links.csv"), "source": "a", "target": "b"}
    links |= {"sourceDataset": "c", "targetDataset": "d"} if "dataset" in records else {}
    sections = {"records": {"path": str(path or ""), "id": "id"} | records, "links": links, "fields": fields or {}}
    config = parse_config(sections, "the test")
    wanted, checked = wanted_columns(config, labels_optional=False), []
    sources = [find_source(config, key, table, wanted) for key, table in config.inputs.items() if key != "links"]
    wanted = wanted["records"]
    for source in sources:
        for raw in (raw for piece in pieces_of(source) for raw in piece.read(source.as_named_here(wanted), Counter())):
            parsed = {own.alias: values.parse(raw[own.alias], own.field, "") for own in wanted if own.field}
            checked.append(pa.table(dict(zip(raw.schema.names, raw.columns, strict=True)) | parsed))
    table, rows = pa.concat_tables(checked), {}
    for row in table.to_pylist():
        own = DATASET_MARK.join(filter(None, [row.get("dataset_of_record_id"), row["record_id"]]))
        rows[own] = row | {"record_id": own}
    entities = pa.table({"record_id": list(rows), "entity_id": list(map(entity_of, rows))})
    work = WorkDir(str(folder / "work"))
    steps = [{INPUTS: pa.Table.from_pylist(list(rows.values()), table.schema), GROUPS: entities}, {ENTITIES: entities}]
    for outputs in steps:
        with work.scratch() as scratch:
            for output, own in outputs.items():
                staged = work.staged(scratch, output) + "/records" * (output == INPUTS)
                pq.write_to_dataset(own, staged)
            work.publish(scratch, {output: {"config": config.to_store()} for output in outputs})
    return folder / "work"


def export(work, file, *flags):
    return run_cli("export", "--workingPath", work, file, *flags)


def exported(work, name, *flags):
    """Export beside the working path. Gives the rows of a CSV file as lists, or a Parquet file as a table."""
    file = work.parent / name
    result = export(work, file, *flags)
    assert result.code == 0, result.err
    if name.endswith(".parquet"):
        return pq.read_table(file)
    with open(file, encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
