"""Reusing an earlier run's rows for the groups that have not changed.

Each row of groupDataset/, pairScores/ and groupSplits/ has a digest of all that it was computed from: the group's
records and links, and then the model, the cuts, the labels and the verdicts. A row of the earlier run stands in for one
with the same group id and digest. So nothing has to trace what a change may have reached.
`joins.comparisons` does the same for pairs of clusters.
"""

import sys
from importlib.metadata import version
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import shipping, tables
from groupcheck.compute.spark.session import Session
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.errors import InputError, outage_behind
from groupcheck.store import schemas, storage
from groupcheck.store.formats import digest
from groupcheck.store.outputs import Output
from groupcheck.store.previous import Previous
from groupcheck.store.workdir import WorkDir

KEYS = ["group_id", schemas.DIGEST]
BASIS, REUSED = "basis", "reusedGroups"  # keys of a manifest
# The row of a larger group is computed again, as a shuffle would hold several copies of it.
_LARGEST_REUSED = 10_000
_COMPUTED_WITH = ("anyascii", "numpy", "pyarrow", "rapidfuzz", "regex", "scipy", "torch", "torch-geometric")


def basis_of(*settings: Any) -> str:
    """A digest of what all the rows of an output depend on. That includes code, which an upgrade may correct."""
    return digest([shipping.code_digest(), sys.version_info[:2], *map(version, _COMPUTED_WITH), *settings])[:32]


def digest_of(frame: DataFrame, names: list[str]) -> Column:
    """Hash a row. Spark's hash skips nulls and runs lists together, so it would miss a value that moved to the next."""
    kinds = dict(frame.dtypes)
    sizes = (F.array_size(name) if kinds[name].startswith("array") else F.lit(0) for name in names)
    return F.xxhash64(
        *names,
        *(F.when(F.isnull(own), -1).otherwise(size).cast("long") for own, size in zip(names, sizes, strict=True)),
    )


def earlier_output(work: WorkDir, arguments: Arguments, output: Output, basis: str) -> str | None:
    """The folder of this output in the run that --previous names, if any of its rows could be of use."""
    if not arguments.get("previous") or arguments.get("reuse") is False:
        return None
    earlier = WorkDir(storage.parent(Previous.find(arguments["previous"], work).path))
    try:
        is_comparable = earlier.manifest(output).get(BASIS) == basis and bool(earlier.verify(output))
    except InputError as error:
        if outage := outage_behind(error):
            raise outage from None
        log.info(f"reusing nothing, as {earlier.path(output)} is missing or not whole")
        return None
    if not is_comparable:
        log.info(f"reusing nothing, as {earlier.path(output)} comes from another model, cut or release")
        return None
    return earlier.path(output)


def earlier_rows(
    session: Session, arguments: Arguments, output: Output, schema: pa.Schema, basis: str
) -> DataFrame | None:
    if (folder := earlier_output(session.work, arguments, output, basis)) is None:
        return None
    return tables.read(session.spark, folder, schemas.with_digest(schema)).where(F.col("size") <= _LARGEST_REUSED)


class Division(NamedTuple):
    changed: DataFrame  # the wanted rows that are to be computed
    reused: DataFrame  # the earlier rows that stand in for the others, with the other columns of `wanted`
    reused_count: int


def divide(wanted: DataFrame, earlier: DataFrame, scratch: tables.Scratch) -> Division:
    """`wanted` has a narrow row for each group, with KEYS."""
    marked = scratch.keep(wanted.join(earlier.select(*KEYS, F.lit(True).alias("is_reused")), KEYS, "left"))
    changed, same = (marked.where(test).drop("is_reused") for test in ("is_reused IS NULL", "is_reused"))
    return Division(changed, earlier.drop(*set(same.columns) - set(KEYS)).join(same, KEYS), same.count())


def report(what: str, reused: int, of: int, unit: str = "groups") -> None:
    log.info(f"reused the {what} of {reused:,} of {of:,} {unit}, {reused / max(of, 1):.0%}")
