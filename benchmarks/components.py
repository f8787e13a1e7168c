"""Time connected components against GraphFrames, GraphX and Splink, from Parquet to Parquet with 32-character ids."""

import logging
import os
import shutil
import subprocess
import uuid
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
from graphframes import GraphFrame
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from splink import DuckDBAPI, SparkAPI
from splink.clustering import cluster_pairwise_predictions_at_threshold

from benchmarks.figures import Figure, in_turns, require, seconds_of
from groupcheck.compute.job import stored
from groupcheck.compute.session import Session, backend_for
from groupcheck.grouping.by_group import PARTITION_LINKS
from groupcheck.grouping.components import connected_components
from groupcheck.store.manifests import count_rows
from groupcheck.store.workdir import WorkDir

MILLION = 1_000_000
TREE_LINKS = 5
GRAPHFRAMES_JARS = [f"io.graphframes:{name}-spark4_2.13:0.12.3" for name in ("graphframes", "graphframes-graphx")]
GRAPHFRAMES_ALGORITHMS = ("two_phase", "randomized_contraction")  # the first is its default
# A solver reads the links at a path, and writes the columns `vertex` and `component` to `out` in the given folder.
Solver = Callable[[Session, str, Path], None]


def measure(folder: Path, _: Namespace) -> Iterator[Figure]:
    warnings.filterwarnings("ignore")
    logging.getLogger("splink").setLevel(logging.ERROR)
    _fetch_graphframes(folder / "jars")
    arguments, work = {"workingPath": str(folder), "master": "local[*]"}, WorkDir(str(folder))
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "4g")  # the peers work in the JVM,
    os.environ.setdefault("SPARK_SUBMIT_OPTS", "")  # and get its optimising compiler
    with closing(backend_for("benchmark", arguments, work)) as backend:
        bench = Bench(Session(backend, arguments, work), folder)
        backend.spark.conf.set("spark.sql.shuffle.partitions", 8 * backend.cores)
        rivals = {"ours": ours, "GraphX": graphx}
        frames = {name: partial(graphframes, algorithm=name) for name in GRAPHFRAMES_ALGORITHMS}
        rivals |= frames
        bench.race("trees", MILLION // 10, rivals | {"Splink": splink_on_spark}, 1)  # warms up the JVM
        for count, rounds in ((MILLION, 3), (10 * MILLION, 1)):
            took = bench.race("trees", count, rivals, rounds)
            name = f"components of {count // MILLION}M links"
            for algorithm in frames:
                yield _faster(f"{name}, times as fast as GraphFrames' {algorithm}", took, "ours", algorithm, 2)
            yield _faster(f"{name}, times as fast as GraphX", took, "ours", "GraphX", 2)

        took = bench.race(
            "trees", MILLION, {"ours": ours, "on Spark": splink_on_spark, "on DuckDB": splink_on_duckdb}, 1
        )
        yield _faster("components of 1M links, times as fast as Splink on Spark", took, "ours", "on Spark", 5)
        yield _faster("components of 1M links, times as fast as Splink on DuckDB", took, "ours", "on DuckDB", None)

        took = in_turns({shape: partial(bench.time, ours, shape, MILLION) for shape in ("trees", "chain", "star")}, 3)
        for shape in ("chain", "star"):
            behind = f"{took[shape]:.1f} s against {took['trees']:.1f} s"
            yield Figure(f"one {shape} of 1M links, over small trees", took[shape] / took["trees"], behind, at_most=2)


def _fetch_graphframes(folder: Path) -> None:
    """Put its jars on the class path of the JVM that is about to start. This needs Maven."""
    subprocess.run([Path(__file__).parents[1] / "scripts/install", "jars", folder, *GRAPHFRAMES_JARS], check=True)
    os.environ["SPARK_DIST_CLASSPATH"] = f"{folder}/*"


def _faster(name: str, took: dict[str, float], solver: str, peer: str, at_least: float | None) -> Figure:
    return Figure(name, took[peer] / took[solver], f"{took[solver]:.1f} s against {took[peer]:.1f} s", at_least)


class Bench:
    """Times solvers on generated links, and checks each result."""

    def __init__(self, session: Session, folder: Path) -> None:
        self._session, self._folder = session, folder

    def race(self, shape: str, count: int, solvers: dict[str, Solver], rounds: int) -> dict[str, float]:
        return in_turns({name: partial(self.time, solver, shape, count) for name, solver in solvers.items()}, rounds)

    def time(self, solver: Solver, shape: str, count: int) -> float:
        spark, links, work = (
            self._session.backend.spark,
            self._folder / f"{shape}-{count}",
            self._folder / uuid.uuid4().hex,
        )
        if not links.exists():
            generated = generate(spark, shape, count).orderBy(F.rand(1))  # so that no partition holds complete trees
            generated.repartition(max(2, count // MILLION)).write.parquet(str(links))
        work.mkdir()
        spark._jvm.System.gc()
        seconds = seconds_of(lambda: solver(self._session, str(links), work))
        require(_summary(spark.read.parquet(str(work / "out"))) == self._truth(shape, count), f"{solver} on a {shape}")
        shutil.rmtree(work)
        return seconds

    def _truth(self, shape: str, count: int) -> tuple:
        """Summarise the true components, which follow from how `generate` numbers the vertices."""
        size = TREE_LINKS + 1 if shape == "trees" else count + 1
        vertices = self._session.backend.spark.range(count // (size - 1) * size)
        return _summary(
            vertices.select(_id(F.col("id")).alias("vertex"), F.floor(F.col("id") / size).alias("component"))
        )


def _summary(labels: DataFrame) -> tuple:
    """Return a fingerprint of how the vertices are divided into components, whatever the components are called."""
    parts = labels.groupBy("component").agg(
        F.bit_xor(F.xxhash64("vertex")).alias("members"), F.count("*").alias("size")
    )
    return tuple(parts.agg(F.count("*"), F.sum("size"), F.bit_xor(F.xxhash64("members"))).collect()[0])


def generate(spark: SparkSession, shape: str, count: int) -> DataFrame:
    number = F.col("id")
    root, place = F.floor(number / TREE_LINKS) * (TREE_LINKS + 1), number % TREE_LINKS + 1
    source, target = {
        "trees": (root + F.pmod(F.xxhash64(number), place), root + place),
        "chain": (number, number + 1),
        "star": (F.lit(0), number + 1),
    }[shape]
    return spark.range(count).select(_id(source).alias("source"), _id(target).alias("target"))


def _id(number: Column) -> Column:
    return F.md5(number.cast("string"))


def ours(session: Session, links: str, folder: Path) -> None:
    count, edges = count_rows(links), stored(links, pa.schema(dict.fromkeys(("source", "target"), pa.string())))
    with session.job(str(folder), count / PARTITION_LINKS) as job:
        labels = pa.schema(dict.fromkeys(("vertex", "component"), pa.string()))
        job.write(connected_components(job, edges, count), str(folder / "out"), labels)


def graphx(session: Session, links: str, folder: Path) -> None:
    """Run GraphX on 64-bit hashes of the ids, without leaving the JVM, and then join the ids back."""
    spark = session.backend.spark
    java, edges = spark._jvm.org.apache.spark, spark.read.parquet(links)
    longs = java.sql.Encoders.tuple(java.sql.Encoders.LONG(), java.sql.Encoders.LONG())
    hashed = getattr(edges.select(F.xxhash64("source"), F.xxhash64("target")).toDF("_1", "_2")._jdf, "as")(longs).rdd()
    level, scala = java.storage.StorageLevel.MEMORY_AND_DISK(), spark._jvm.scala
    graph = java.graphx.Graph.fromEdgeTuples(
        hashed, 0, scala.Option.empty(), level, level, scala.reflect.ClassTag.Int()
    )
    vertices = spark._jsparkSession.createDataset(graph.ops().connectedComponents().vertices(), longs)
    ids = (
        edges.select(F.explode(F.array("source", "target")).alias("id")).distinct().withColumn("key", F.xxhash64("id"))
    )
    found = DataFrame(vertices.toDF(), spark).toDF("own", "lowest")
    found = found.join(ids.toDF("vertex", "own"), "own").join(ids.toDF("component", "lowest"), "lowest")
    found.select("vertex", "component").write.parquet(str(folder / "out"))
    for cached in spark.sparkContext._jsc.getPersistentRDDs().values():
        cached.unpersist()


def graphframes(session: Session, links: str, folder: Path, algorithm: str) -> None:
    spark = session.backend.spark
    spark.sparkContext.setCheckpointDir(str(folder / "checkpoints"))
    edges = spark.read.parquet(links).toDF("src", "dst")
    vertices = edges.select(F.explode(F.array("src", "dst")).alias("id")).distinct()
    # Its documentation recommends -1, as much faster than the default.
    found = GraphFrame(vertices, edges).connectedComponents(algorithm=algorithm, broadcastThreshold=-1)
    found.select(F.col("id").alias("vertex"), "component").write.parquet(str(folder / "out"))
    spark.catalog.clearCache()


def splink_on_spark(session: Session, links: str, folder: Path) -> None:
    spark = session.backend.spark
    spark.sparkContext.setCheckpointDir(str(folder / "checkpoints"))
    edges = spark.read.parquet(links)
    nodes = edges.select(F.explode(F.array("source", "target")).alias("vertex")).distinct()
    api = SparkAPI(spark_session=spark, register_udfs_automatically=False)
    found = cluster_pairwise_predictions_at_threshold(nodes, edges, api, "vertex", "source", "target")
    found.as_spark_dataframe().select("vertex", F.col("cluster_id").alias("component")).write.parquet(
        str(folder / "out")
    )


def splink_on_duckdb(_: Session, links: str, folder: Path) -> None:
    with duckdb.connect() as connection:
        edges = connection.read_parquet(f"{links}/*.parquet")
        nodes = edges.select("source AS vertex").union(edges.select("target")).distinct()
        found = cluster_pairwise_predictions_at_threshold(
            nodes, edges, DuckDBAPI(connection), "vertex", "source", "target"
        )
        found.as_duckdbpyrelation().select("vertex, cluster_id AS component").write_parquet(str(folder / "out"))
