"""The step evaluate: measure a newly trained model and the current one on the same test groups.

With `merge`, each model also repairs the whole input, blind to the labels, and is judged on the test records. The step
writes evaluation.json, on which promotion is decided, and a report.
"""

from collections.abc import Iterator
from statistics import harmonic_mean
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.group_dataset import PARTITION_RECORDS, dataset_rows
from groupcheck.compute.spark.group_scores import score_groups
from groupcheck.compute.spark.knowledge import with_labels
from groupcheck.compute.spark.queries import aggregate
from groupcheck.compute.spark.repairing import Repairer, repair_groups
from groupcheck.compute.spark.session import Session
from groupcheck.config import Config, parse_config
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features.state import FeatureState
from groupcheck.models.file import ModelFile
from groupcheck.models.weights import restore
from groupcheck.outputs.report.page import render_model_page
from groupcheck.resolve.joining import NO_JOINS
from groupcheck.store import schemas, storage
from groupcheck.store.formats import to_json
from groupcheck.store.outputs import DATASET, EVALUATION, EVALUATION_VERSION, GROUPS, KNOWLEDGE, MODEL, REPORT, SPLITS
from groupcheck.training.groups.held_out import HeldOut, Tallies
from groupcheck.training.groups.shard import GroupShard
from groupcheck.training.process_group import Ranks


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("evaluate")
    manifest = work.manifest(DATASET)
    config = parse_config(manifest["config"], work.path(DATASET))
    candidate = ModelFile.load(work.path(MODEL))
    if candidate.features.fingerprint() != manifest["features"]:
        raise InputError(f"{work.path(MODEL)} was trained on another dataset than this one. Run train again.")
    current = None if arguments["against"] is None else ModelFile.load(arguments["against"])

    test = tables.read_groups(session.spark, work, DATASET).where(F.col("split") == "test")
    test = with_labels(test, work.path(KNOWLEDGE)).where(F.col("labelled") > 1)
    found: dict[str, Any] = {"candidate": held_out_figures(test, candidate), "current": None, "incomparable": None}
    measured = {"candidate": candidate}
    if current:
        try:
            current.features.check_fits(config)
            features = current.features.with_encoders_of(config)
        except InputError as error:
            found["incomparable"] = str(error)
            log.warning(f"warning: the current model cannot read this input. {error}")
        else:
            same = features.fingerprint() == manifest["features"]
            found["current"] = held_out_figures(test if same else rebuilt(session, test, config, features), current)
            measured["current"] = current
    found["selfTaught"] = {"candidate": candidate.is_self_taught, "current": bool(current and current.is_self_taught)}
    with work.scratch() as folder:
        if config.merge and config.record_source.label:
            repairer = Repairer.of(session, tables.Scratch(folder))
            for name, model in measured.items():
                found[name]["wholeRepair"] = whole_repair(repairer, model, f"{folder}/{name}")
        storage.write(f"{folder}/{REPORT}", render_model_page(candidate.metrics, found))
        storage.write(f"{folder}/{EVALUATION}", to_json({"formatVersion": EVALUATION_VERSION, **found}))
        work.publish(folder, {}, [REPORT, EVALUATION], "evaluate")


def whole_repair(repairer: Repairer, model: ModelFile, staged: str) -> dict[str, Any]:
    """B-cubed of the labelled test records, after splitting and joining. A join with any other split counts too."""
    session, work, config = repairer.session, repairer.session.work, repairer.config
    dataset = work.path(DATASET)
    if model.features.fingerprint() != work.manifest(DATASET)["features"]:
        groups = tables.read_groups(session.spark, work, DATASET)
        rows = _with_features(session, groups, config, model.features.with_encoders_of(config))
        tables.write(rows, dataset := staged, schemas.DATASET, tables.STREAMED_ROW_GROUP_BYTES)
    join_cut = model.join.cut if model.join else NO_JOINS
    scores = score_groups(session.spark, dataset, model)
    parts = repairer.scratch.keep(repair_groups(scores, model.cut, repairer.bolder_cut(model.cut, model, join_cut)))
    entities = repairer.repair(parts, model, join_cut, use_labels=False).entities

    splits = tables.read(session.spark, work.path(SPLITS), schemas.SPLITS)
    labelled = entities.join(repairer.labels, "record_id").join(splits, "group_id")
    both, size = (F.count("*").over(Window.partitionBy("entity_id", *more)) for more in (["label"], []))
    terms = labelled.withColumns({"precision": both / size, "recall": both / F.col("entity_size")})
    means = {name: F.avg(name) for name in ("precision", "recall")}
    found = aggregate(terms.where("split = 'test'"), {"records": F.count("*"), **means})
    return found | {"f1": harmonic_mean([found[name] for name in means]) if found["records"] else None}


def rebuilt(session: Session, test: DataFrame, config: Config, features: FeatureState) -> DataFrame:
    """Compute the test groups again with another model's features, as each model has its own token rarities."""
    rows = _with_features(session, test, config, features).drop("bucket")
    return rows.join(test.select("group_id", *schemas.RECORD_TRUTH.names), "group_id")


def _with_features(session: Session, rows: DataFrame, config: Config, features: FeatureState) -> DataFrame:
    spark, work = session.spark, session.work
    groups = tables.read(spark, work.path(GROUPS), schemas.GROUPS).join(rows.select("group_id", "split"), "group_id")
    records = tables.checked_records(spark, work.root, config.field_types)
    links = tables.checked_links(spark, work.root)
    records = records.join(groups, "record_id")
    count = max(groups.count(), 1)
    return dataset_rows(records, links, groups, features, count, session.partitions(count, PARTITION_RECORDS))


def held_out_figures(rows: DataFrame, model: ModelFile) -> dict[str, Any]:
    """Measure a model on labelled rows. Executors tally them, and only a fixed number of sums reaches the driver."""
    model_bytes = rows.sparkSession.sparkContext.broadcast(model.to_bytes())

    def tally(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own = ModelFile.from_bytes(model_bytes.value, "the model")
        network = restore(own)
        for batch in batches:
            held_out = HeldOut(network, GroupShard.of(pa.table(batch), own.features), Ranks.alone())
            sums = held_out.tallies(own.calibration, own.cut).flat()
            yield pa.record_batch({"position": np.flatnonzero(sums), "value": sums[sums != 0]})

    sums = rows.mapInArrow(tally, "position long, value double").groupBy("position").sum("value").toArrow()
    return Tallies.from_sparse(*(column.to_numpy() for column in sums.columns)).figures()
