"""Writing pairScores/ and scores/ for a small input."""

import pyarrow as pa

from groupcheck.compute.spark.reuse import earlier_output
from groupcheck.config.flags import Arguments
from groupcheck.drift.data_summary import GroupScores, count_scores
from groupcheck.in_memory.like_spark import xxhash64
from groupcheck.in_memory.raw_tables import with_column
from groupcheck.in_memory.reuse import computed_or_reused
from groupcheck.models.file import ModelFile
from groupcheck.resolve.knowledge import Knowledge
from groupcheck.resolve.truth import with_record_truth
from groupcheck.store import schemas
from groupcheck.store.outputs import DATASET, KNOWLEDGE, PAIR_SCORES, SCORES
from groupcheck.store.parquet import read_whole, write_whole
from groupcheck.store.schemas import DIGEST
from groupcheck.store.workdir import WorkDir


def write_scores(
    work: WorkDir, arguments: Arguments, model: ModelFile, basis: str, folder: str
) -> tuple[GroupScores, dict[str, int]]:
    """Also returns, for the manifest, how many groups were reused."""

    def compute(changed: pa.Table) -> pa.Table:
        from groupcheck.models.scoring import GroupScorer, on_one_thread  # only now, because it imports torch

        with on_one_thread():
            return pa.Table.from_batches(map(GroupScorer(model).score, filter(len, changed.to_batches())))

    dataset = read_whole(work.path(DATASET), schemas.with_digest(schemas.DATASET))
    wanted = with_column(
        dataset, DIGEST, pa.array((xxhash64(basis, own) for own in dataset[DIGEST].to_pylist()), pa.int64())
    )
    earlier = earlier_output(work, arguments, PAIR_SCORES, basis)
    rows, reused = computed_or_reused("scores", wanted, earlier, schemas.with_digest(schemas.PAIR_SCORES), compute)
    write_whole(work.staged(folder, PAIR_SCORES), rows)
    proven = with_labels(work, rows)["label"]
    write_whole(work.staged(folder, SCORES), rows.select(schemas.SCORES.names).append_column("labels_prove", proven))
    return count_scores(rows["p_correct"].to_pylist()), reused


def with_labels(work: WorkDir, rows: pa.Table) -> pa.Table:
    return with_record_truth(rows, Knowledge(work.path(KNOWLEDGE)).about(rows))
