"""Writing groupSplits/ for a small input."""

from collections import defaultdict

import pyarrow as pa

from groupcheck.compute.spark.group_splits import SCHEMA, split_rows
from groupcheck.compute.spark.reuse import earlier_output
from groupcheck.config.flags import Arguments
from groupcheck.in_memory.builder import rows_in
from groupcheck.in_memory.like_spark import cells_of, xxhash64
from groupcheck.in_memory.raw_tables import with_column
from groupcheck.in_memory.reuse import computed_or_reused
from groupcheck.in_memory.scores import with_labels
from groupcheck.store import schemas
from groupcheck.store.outputs import GROUP_SPLITS, GROUPS, PAIR_SCORES
from groupcheck.store.parquet import read_whole, write_whole
from groupcheck.store.schemas import DIGEST
from groupcheck.store.workdir import WorkDir


def write_splits(
    work: WorkDir, arguments: Arguments, cuts: tuple[float, float], votes: pa.Table, basis: str, folder: str
) -> dict[str, int]:
    """Returns, for the manifest, how many groups were reused."""
    group_of, inside = dict(rows_in(read_whole(work.path(GROUPS), schemas.GROUPS))), defaultdict(list)
    for source, target, vote in sorted(rows_in(votes)):
        if group_of[source] == group_of[target]:
            inside[group_of[source]].append((source, target, vote))
    scores = with_labels(work, read_whole(work.path(PAIR_SCORES), schemas.with_digest(schemas.PAIR_SCORES)))
    digests = (
        xxhash64(basis, digest, labels, xxhash64(inside[group]) if group in inside else None)
        for group, digest, labels in zip(
            *(cells_of(scores[own]) for own in ("group_id", DIGEST, "record_entities")), strict=True
        )
    )

    def compute(changed: pa.Table) -> pa.Table:
        return pa.Table.from_batches(split_rows(rows, cuts, votes) for rows in changed.to_batches() if len(rows))

    wanted, earlier = (
        with_column(scores, DIGEST, pa.array(digests, pa.int64())),
        earlier_output(work, arguments, GROUP_SPLITS, basis),
    )
    rows, reused = computed_or_reused("splits", wanted, earlier, schemas.with_digest(SCHEMA), compute)
    write_whole(work.staged(folder, GROUP_SPLITS), rows)
    return reused
