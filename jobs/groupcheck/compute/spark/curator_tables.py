"""Writing the tables for curators."""

from collections.abc import Sequence
from typing import Any

from groupcheck.compute.spark import tables
from groupcheck.curation.questions import Question
from groupcheck.curation.spot_checks import drawn_in, spot_checks
from groupcheck.resolve.verdicts import STAND_IN_PLACE, Settled
from groupcheck.store import schemas
from groupcheck.store.outputs import CONFLICTS, QUESTIONS, USED_VERDICTS
from groupcheck.store.parquet import write_whole
from groupcheck.store.publishing import staged


def write_for_curators(
    folder: str, asked: list[Question], verdicts: Settled, earlier_runs: Sequence[str]
) -> dict[str, Any]:
    """Write questions/, conflicts/ and usedVerdicts/ in `folder`, and return their figures for the manifests."""
    drawn = drawn_in(earlier_runs)
    used = [*((STAND_IN_PLACE, stand_in) for stand_in in verdicts.stand_ins), *enumerate(verdicts.given, 1)]
    rows = {
        QUESTIONS: (schemas.QUESTIONS, ((rank, *own[:4]) for rank, own in enumerate(asked, 1))),
        CONFLICTS: (schemas.CONFLICTS, verdicts.conflicts),
        USED_VERDICTS: (
            schemas.USED_VERDICTS,
            ((place, *verdict, drawn.get(verdict.pair)) for place, verdict in used),
        ),
    }
    for output, (schema, own_rows) in rows.items():
        write_whole(staged(folder, output.name), tables.table_of(own_rows, schema))
    counts = {"verdicts": len(verdicts.given), "conflicts": len(verdicts.conflicts), "questions": len(asked)}
    return counts | {"spotChecks": spot_checks(verdicts.given, drawn)}
