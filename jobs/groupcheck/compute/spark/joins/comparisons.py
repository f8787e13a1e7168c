"""Writing clusterPairs/, with the earlier run's row for any two clusters whose candidate pairs have not changed."""

from collections.abc import Callable

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import reuse, tables
from groupcheck.compute.spark.session import Session
from groupcheck.config.flags import Arguments
from groupcheck.features.state import FeatureState
from groupcheck.store import schemas
from groupcheck.store.manifests import count_rows
from groupcheck.store.outputs import CLUSTER_PAIRS
from groupcheck.store.schemas import DIGEST, field_column

_SCHEMA = schemas.with_digest(schemas.CLUSTER_PAIRS)
_CLUSTERS = ["a_cluster", "b_cluster"]
_KEYS = [*_CLUSTERS, DIGEST]


class StoredComparisons:
    """Stages the table in `folder`. Once it has, `basis` and `counts` are what the manifest says of it."""

    def __init__(self, session: Session, arguments: Arguments, folder: str) -> None:
        self._session, self._arguments = session, arguments
        self._scratch = tables.Scratch(f"{folder}/comparisons")
        self.path = session.work.staged(folder, CLUSTER_PAIRS)
        self.basis = ""
        self.counts: dict[str, int] = {}

    def write(
        self, pairs: DataFrame, members: DataFrame, features: FeatureState, compare: Callable[[DataFrame], DataFrame]
    ) -> DataFrame:
        """Return what `compare` makes of the candidate `pairs`, if either end is among the `wanted` `members`."""
        self.basis, pairs = reuse.basis_of(features.fingerprint()), _with_digests(pairs, members, features)
        folder = reuse.earlier_output(self._session.work, self._arguments, CLUSTER_PAIRS, self.basis)
        if folder is None:
            rows = tables.write(compare(self._scratch.keep(pairs)), self.path, _SCHEMA)
            self.counts = {CLUSTER_PAIRS.name: count_rows(self.path)}
            return rows

        hashes = {"a_cluster": F.xxhash64("own.id"), "b_cluster": F.xxhash64("other.id")}
        earlier = tables.read(self._session.spark, folder, _SCHEMA).withColumns(hashes)
        pairs = self._scratch.keep(pairs.join(earlier.select(*_KEYS, F.lit(True).alias("is_reused")), _KEYS, "left"))
        same = pairs.where("is_reused").select(_KEYS).distinct()
        reused = earlier.join(same, _KEYS, "left_semi").drop(*_CLUSTERS)
        rows = tables.write(compare(pairs.where("is_reused IS NULL")).unionByName(reused), self.path, _SCHEMA)
        reused_count, count = same.count(), count_rows(self.path)
        self.counts = {CLUSTER_PAIRS.name: count, "reusedClusterPairs": reused_count}
        reuse.report("comparisons", reused_count, count, "pairs of clusters")
        return rows


def _with_digests(pairs: DataFrame, members: DataFrame, features: FeatureState) -> DataFrame:
    """Give all the pairs between two clusters one digest: of those pairs, and of both clusters with their records."""
    described = members.select("record_id", *map(field_column, features.fields), "cluster.*", "wanted")
    clusters = described.groupBy(F.xxhash64("id")).agg(_of_rows(described, described.columns), F.first("wanted"))
    for end in "ab":
        pairs = pairs.join(clusters.toDF(f"{end}_cluster", f"{end}_digest", f"{end}_wanted"), f"{end}_cluster")
    of_pairs = _of_rows(pairs, ["a", "b", "linked", "score"]).over(Window.partitionBy(_CLUSTERS))
    pairs = pairs.where("a_wanted OR b_wanted").withColumn(DIGEST, F.xxhash64(of_pairs, "a_digest", "b_digest"))
    return pairs.drop("a_digest", "b_digest", "a_wanted", "b_wanted")


def _of_rows(frame: DataFrame, names: list[str]) -> Column:
    return F.bit_xor(reuse.digest_of(frame, names))
