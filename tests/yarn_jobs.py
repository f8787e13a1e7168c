"""Command lines for jobs on the test cluster, as the docs give them."""

import json

from groupcheck.store import storage


def submit(cluster, mode, *words):
    options = ["--master", "yarn", "--deploy-mode", mode, "--archives", f"{cluster.archive}#groupcheck-env"]
    if mode == "cluster":
        options += ["--conf", "spark.pyspark.driver.python=groupcheck-env/bin/python"]
        options += ["--conf", "spark.driver.memoryOverhead=2g"]
    return list(map(str, ["spark-submit", *options, *words]))


def on_yarn(cluster, *words):
    return ["groupcheck", *words, "--numPartitions", "2", "--master", "yarn", "--environment", cluster.archive]


def training_of(work):
    return json.loads(storage.read(f"{work}/metrics.json"))["training"]
