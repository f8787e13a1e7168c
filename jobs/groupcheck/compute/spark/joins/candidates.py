"""Pairing each record with a few records of other clusters: by the keys that they share, and by the matcher's links."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark.joins.members import fields_of
from groupcheck.features.candidates import BY_LINKS, HOLDERS_READ, MOST_HOLDERS, best_candidates, search_keys
from groupcheck.features.dataset import matrix_rows
from groupcheck.features.hashing import hash_strings, mix, pairs_within, ragged, utf8_bytes
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import JOIN_KEY

_KEYS_AT_ONCE = 1000
_ENDS = "a long, a_cluster long, b long, b_cluster long"


def candidate_pairs(members: DataFrame, links: DataFrame, features: Broadcast[FeatureState], buckets: int) -> DataFrame:
    """Return each pair once: the nodes `a` and `b`, hashes of their clusters, `linked` and the link's `score`.

    Of a pair's two records, `a` is in the cluster with the smaller hash.
    """
    members = members.withColumn("cluster_hash", F.xxhash64("cluster.id"))
    unlinked = {"chosen": F.lit(True), "linked": F.lit(False), "score": F.lit(None).cast("double")}
    found = _by_keys(members, features, buckets).withColumns(unlinked)
    if features.value.evidence != "groups":
        found = found.unionByName(_by_links(members, links))
    a, b = (F.struct(F.col(f"{end}_cluster").alias("cluster"), F.col(end).alias("node")) for end in "ab")
    ordered = [
        own[field].alias(end + suffix)
        for end, own in (("a", F.least(a, b)), ("b", F.greatest(a, b)))
        for field, suffix in (("node", ""), ("cluster", "_cluster"))
    ]
    highest = (F.max(name).alias(name) for name in unlinked)
    return found.groupBy(*ordered).agg(*highest).where("chosen").drop("chosen")


def _by_links(members: DataFrame, links: DataFrame) -> DataFrame:
    """Every link between two clusters, for its score, and each record's strongest again as `chosen`."""
    for end, name in (("source", "a"), ("target", "b")):
        ends = members.select("record_id", "node", "cluster_hash", "cluster.group_id", JOIN_KEY)
        links = links.join(ends.toDF(end, name, f"{name}_cluster", f"{name}_group", f"{name}_key"), end)
    links = links.where("a_cluster != b_cluster AND (a_key = b_key OR a_group = b_group)")
    reverse = "struct(b AS a, b_cluster AS a_cluster, a AS b, a_cluster AS b_cluster)"
    both = links.selectExpr(f"inline(array(struct(a, a_cluster, b, b_cluster), {reverse}))", "score")
    place = F.row_number().over(Window.partitionBy("a").orderBy(F.desc("score"), "b"))
    # As a filter, the limit applies before the shuffle, so a record with very many links makes no large task.
    strongest = both.withColumn("place", place).where(F.col("place") <= BY_LINKS).drop("place")
    found = strongest.withColumn("chosen", F.lit(True)).union(links.select(*both.columns, F.lit(False)))
    return found.withColumn("linked", F.lit(True))


def _by_keys(members: DataFrame, features: Broadcast[FeatureState], buckets: int) -> DataFrame:
    def keys(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            rows, own, weights = search_keys(fields_of(batch, features.value), features.value)
            # Only records that agree on the columns of merge.within share a key.
            own = (mix(own) ^ hash_strings(batch[JOIN_KEY])[rows]).view(np.int64)
            holders = {"node": batch["node"].take(rows), "cluster": batch["cluster_hash"].take(rows)}
            yield pa.record_batch({"key": own, "weight": weights, **holders})

    held = members.where(F.col(JOIN_KEY).isNotNull()).mapInArrow(
        keys, "key long, weight double, node long, cluster long"
    )
    # Spark applies this limit in every task before the shuffle, so a common key makes no large task.
    held = held.withColumn("place", F.row_number().over(Window.partitionBy("key").orderBy("node")))
    lists = (F.collect_list(name).alias(f"{name}s") for name in ("node", "cluster"))
    postings = (
        held.where(F.col("place") <= MOST_HOLDERS + 1).groupBy("key").agg(F.max("weight").alias("weight"), *lists)
    )
    postings = postings.where((F.size("nodes") <= MOST_HOLDERS) & (F.array_min("clusters") != F.array_max("clusters")))
    offers = postings.mapInArrow(
        _offers, "node long, cluster long, key long, weight double, holders long, others binary"
    )
    return offers.groupBy(F.pmod("node", buckets)).applyInArrow(_choose, _ENDS)


def _offers(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """For each holder of a key, the node and cluster of the holders in other clusters.

    They go as bytes, because Spark moves a list one element at a time.
    """
    for batch in (own.slice(at, _KEYS_AT_ONCE) for own in batches for at in range(0, len(own), _KEYS_AT_ONCE)):
        counts = batch["nodes"].value_lengths().to_numpy().astype(np.int64)
        nodes, clusters = (batch[name].flatten().to_numpy() for name in ("nodes", "clusters"))
        key = ragged(counts)[0]
        holder, other = pairs_within(counts)
        apart = clusters[holder] != clusters[other]
        offsets = np.cumulative_sum(np.bincount(holder[apart], minlength=len(nodes)), include_initial=True)
        others = matrix_rows(offsets, np.c_[nodes[other[apart]], clusters[other[apart]]], "<i8")
        of_key = {"key": batch["key"].take(key), "weight": batch["weight"].take(key), "holders": counts[key]}
        yield pa.record_batch({"node": nodes, "cluster": clusters, **of_key, "others": others})


def _choose(offers: pa.Table) -> pa.Table:
    offers = offers.sort_by([(name, "ascending") for name in ("node", "holders", "key")])
    nodes, first, record = np.unique(offers["node"].to_numpy(), return_index=True, return_inverse=True)
    own_clusters, holders = offers["cluster"].to_numpy()[first], offers["holders"].to_numpy()
    read = holders.cumsum() - (holders.cumsum() - holders)[first][record] <= HOLDERS_READ
    offers, record = offers.filter(read), record[read]
    data, lengths = utf8_bytes(offers["others"].combine_chunks())
    others, clusters = np.ascontiguousarray(data.view("<i8").reshape(-1, 2).T)
    record, weights = (own.repeat(lengths // 16) for own in (record, offers["weight"].to_numpy()))
    best = best_candidates(record, others, clusters, weights)
    own = {"a": nodes[record[best]], "a_cluster": own_clusters[record[best]]}
    return pa.table(own | {"b": others[best], "b_cluster": clusters[best]})
