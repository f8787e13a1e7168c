"""How many of the misses that labels reveal are among the candidates. No model can make the other joins."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark.joins.suitors import Wanted
from groupcheck.compute.spark.queries import aggregate
from groupcheck.store.schemas import JOIN_KEY


def count_covered(members: DataFrame, suitors: DataFrame, wanted: Wanted) -> dict[str, int]:
    """A miss is a cluster whose label is also that of a cluster in another group, with the same join key.

    It is covered if such a cluster is among its suitors. Only the `wanted` clusters are counted.
    """
    labelled = members.where((F.col("label") == F.col("cluster.label")) & F.col(JOIN_KEY).isNotNull())
    clusters = labelled.withColumns({"cluster_id": F.col("cluster.id"), "wanted": wanted(F.col("cluster"))})
    clusters = clusters.select("label", JOIN_KEY, "cluster.group_id", "cluster_id", "wanted").distinct()
    entity = Window.partitionBy("label", JOIN_KEY)
    clusters = clusters.withColumn("missed", F.min("group_id").over(entity) != F.max("group_id").over(entity))
    has_true = F.exists(
        "suitors.other",
        lambda other: (other["label"] == F.col("own.label")) & (other["group_id"] != F.col("own.group_id")),
    )
    misses = clusters.where("missed AND wanted").select("cluster_id").distinct()
    misses = misses.join(suitors.select("cluster_id", has_true.alias("covered")), "cluster_id", "left")
    return aggregate(misses, {"misses": F.count("*"), "covered": F.count_if("covered")})
