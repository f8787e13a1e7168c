"""Writing the tables for curators, and carrying over from run to run which questions were drawn at random."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import SparkSession

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.resolve.questions import RANDOM_JOIN, RANDOM_SPLIT, Question
from groupcheck.resolve.spot_checks import Drawn, spot_checks
from groupcheck.resolve.verdicts import Settled
from groupcheck.spark import tables
from groupcheck.store import manifests, schemas
from groupcheck.store.outputs import CONFLICTS, QUESTIONS, USED_VERDICTS
from groupcheck.store.parquet import read_whole

_ASKED = ((USED_VERDICTS, schemas.USED_VERDICTS, "asked_as"), (QUESTIONS, schemas.QUESTIONS, "reason"))


def write_for_curators(
    spark: SparkSession, folder: str, asked: list[Question], verdicts: Settled, earlier_runs: Sequence[str]
) -> dict[str, Any]:
    """Write questions/, conflicts/ and usedVerdicts/ in `folder`, and return their figures for the manifests."""
    drawn = _drawn_in(earlier_runs)
    rows = {
        QUESTIONS: (schemas.QUESTIONS, ((rank, *own[:4]) for rank, own in enumerate(asked, 1))),
        CONFLICTS: (schemas.CONFLICTS, verdicts.conflicts),
        USED_VERDICTS: (
            schemas.USED_VERDICTS,
            ((place, *own, drawn.get(own.pair)) for place, own in enumerate(verdicts.given, 1)),
        ),
    }
    for output, (schema, own_rows) in rows.items():
        tables.write(tables.from_rows(spark, own_rows, schema), f"{folder}/{output.name}", schema)
    counts = {"verdicts": len(verdicts.given), "conflicts": len(verdicts.conflicts), "questions": len(asked)}
    return counts | {"spotChecks": spot_checks(verdicts.given, drawn)}


def _drawn_in(earlier_runs: Sequence[str]) -> Drawn:
    """The pairs that these working paths ask at random, and those that were answered in runs before them."""
    drawn = {}
    for root in dict.fromkeys(earlier_runs):
        for output, schema, column in _ASKED:
            try:
                if not (manifests.find(root, output.name) and manifests.verify(root, output)):
                    continue
                rows = read_whole(f"{root}/{output.name}", schema).select(["source", "target", column]).to_pydict()
            except InputError as error:
                log.warning(f"warning: answers to earlier random questions may not be counted. {error}")
                continue
            for source, target, reason in zip(*rows.values(), strict=True):
                if reason in (RANDOM_SPLIT, RANDOM_JOIN):
                    drawn[min(source, target), max(source, target)] = reason
    return drawn
