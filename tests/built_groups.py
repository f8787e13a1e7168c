"""Records and links taken through build_groups, for tests of what follows it."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job
from groupcheck.config import parse_config
from groupcheck.grouping.by_group import ByGroup
from groupcheck.store import outputs
from groupcheck.store.workdir import WorkDir
from helpers import run_step, write_json, write_lines

RECORDS = {"path": "records.jsonl", "id": "id"}
LINKS = {"path": "links.jsonl", "source": "source", "target": "target", "score": "score"}


def write_input(folder, rows, links, /, **sections):
    """Returns the config's path. A link is a source, a target and a score."""
    folder.mkdir(exist_ok=True)
    write_lines(folder / "records.jsonl", rows)
    write_lines(folder / "links.jsonl", [dict(zip(("source", "target", "score"), link, strict=True)) for link in links])
    config = {"records": RECORDS, "fields": {}} | ({} if "groups" in sections else {"links": LINKS})
    return write_json(folder / "config.json", config | sections)


def built_groups(parent, rows, links, /, partitions=3, **sections):
    folder = Path(tempfile.mkdtemp(dir=parent))
    config = write_input(folder, rows, links, **sections)
    result = run_step("build_groups", folder / "work", config=config, numPartitions=partitions)
    assert result.code == 0, result.err
    work = WorkDir(str(folder / "work"))
    built = work.manifest(outputs.GROUPS)
    return ByGroup(Job(Embedded(), str(folder), partitions), work, built, parse_config(built["config"], "the test"))


def spread(job, table):
    """Deal the rows out to the job's partitions."""
    return job.keep([table.take(np.arange(at, len(table), job.partitions)) for at in range(job.partitions)])


def tables_in(work):
    """Every Parquet table under a working path, with its rows sorted."""
    folders = {file.parent for file in work.rglob("*.parquet")}
    return {str(folder.relative_to(work)): _rows(folder) for folder in folders}


def _rows(folder):
    """A bucket only names the partition."""
    rows = (row for file in folder.glob("*.parquet") for row in pq.read_table(file).to_pylist())
    return sorted(repr(row | {"bucket": None}) for row in rows)
