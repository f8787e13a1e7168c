"""The step build_dataset: write groupDataset/, with the pairs, features and split of each group of two or more.

The labels go into a table of their own, which later steps join to the features. If they are too few to train on, it
also samples the look-alikes that a self-taught model needs.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import reuse, tables
from groupcheck.compute.spark.data_summary import summarize
from groupcheck.compute.spark.group_dataset import (
    PARTITION_RECORDS,
    WrittenDataset,
    bucket_count,
    bucket_of_group,
    dataset_rows,
    fit_features,
    in_bucket_order,
)
from groupcheck.compute.spark.group_tallies import tally_groups
from groupcheck.compute.spark.joins.look_alikes import look_alikes
from groupcheck.compute.spark.knowledge import count_groups, facts_from_labels, labels_only, write_knowledge
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.splits import assign_splits
from groupcheck.config import Config, parse_config
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.in_memory.dataset import write_dataset
from groupcheck.models.file import ModelFile
from groupcheck.pipeline import OPTIONAL
from groupcheck.resolve.truth import LABELS
from groupcheck.store import schemas, storage
from groupcheck.store.formats import Stored, digest
from groupcheck.store.outputs import DATASET, GROUPS, KNOWLEDGE, LOOK_ALIKES, SPLITS, Output
from groupcheck.store.schemas import DIGEST
from groupcheck.training.groups.plan import why_self_taught


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    work.check_inputs_of("build_dataset")
    manifest = work.manifest(GROUPS)
    config = parse_config(manifest["config"], work.path(GROUPS))
    features = None if arguments["model"] is None else ModelFile.load(arguments["model"]).features
    if features:
        features.check_fits(config)
    work.check_replaceable(DATASET)

    with work.scratch() as folder:
        if session.works_in_memory:
            written = write_dataset(work, arguments, config, features, folder)
        else:
            written = _write_on_spark(session, arguments, config, features, folder)
        features, buckets, counts = written[:3]
        storage.write(f"{work.staged(folder, DATASET)}/{state.FILE_NAME}", features.to_bytes())
        teaches_itself = arguments["model"] is None and why_self_taught(counts, config) is not None
        if teaches_itself:
            groups = tables.read(session.spark, work.path(GROUPS), schemas.GROUPS)
            groups, scratch = tables.within_limits(groups, work.root, manifest), tables.Scratch(f"{folder}/sample")
            sample = look_alikes(session, groups, config, features.with_encoders_of(config), manifest, scratch)
            tables.write(sample, work.staged(folder, LOOK_ALIKES), schemas.LOOK_ALIKES)

        details = {
            "config": manifest["config"],
            "features": features.fingerprint(),
            "merge": config.merge is not None,
            "lookAlikes": teaches_itself,
            "buckets": buckets,
            "profiles": features.profiles,
            "nodeFeatures": NODE_FEATURES,
            "pairFeatures": pair_feature_names(features),
            "dataSummary": written.summary,
            "commonValues": written.quotes,
            **written.reuse,
        }
        # These decide every row. So building the same dataset again leaves the model and the scores fresh.
        run_id = digest([manifest["lineage"], details["features"], buckets])[:32]
        manifests: dict[Output, Stored] = {DATASET: details, KNOWLEDGE: {"groups": counts}}
        manifests |= {output: {} for output in (SPLITS, LOOK_ALIKES) if details[OPTIONAL[output.name]]}
        work.publish(folder, manifests, run_id=run_id)
    for split, by_label in counts.items():
        log.info(f"{split}: " + ", ".join(f"{by_label[label]:,} {label}" for label in LABELS))


def _write_on_spark(
    session: Session, arguments: Arguments, config: Config, features: FeatureState | None, folder: str
) -> WrittenDataset:
    work, manifest = session.work, session.work.manifest(GROUPS)
    spark, record_count = session.spark, manifest["records"]
    records = tables.checked_records(spark, work.root, config.field_types)
    links = tables.checked_links(spark, work.root)
    all_groups = tables.read(spark, work.path(GROUPS), schemas.GROUPS)
    groups = tables.within_limits(all_groups, work.root, manifest)
    partitions = session.partitions(record_count, PARTITION_RECORDS)
    features = features or fit_features(records, config, record_count)
    located = features.with_encoders_of(config)
    buckets, basis = bucket_count(record_count, partitions), reuse.basis_of(located.fingerprint())
    earlier = reuse.earlier_rows(session, arguments, DATASET, schemas.DATASET, basis)

    scratch = tables.Scratch(folder)
    tallies = tally_groups(all_groups, records, links, config, scratch)
    summary, quotes = summarize(all_groups, records, links, config, tallies.by_group)
    several = tables.within_limits(tallies.by_group, work.root, manifest).where("size > 1")
    if config.merge:  # joins are learnt from groups of one record too
        everyone = tables.within_limits(tallies.members, work.root, manifest)
        splits = scratch.keep(assign_splits(everyone, scratch, partitions, by_label=True))
    else:
        splits = assign_splits(tallies.members.join(several, "group_id", "left_semi"), scratch, partitions)
    wanted = several.select("group_id", F.xxhash64(F.lit(basis), DIGEST).alias(DIGEST)).join(splits, "group_id")

    def compute(own: DataFrame) -> DataFrame:
        members = records.drop("label", "split_by").join(groups.join(own, "group_id"), "record_id")
        own_links = tallies.links.join(own, "group_id", "left_semi")
        return dataset_rows(members, own_links, groups, located, record_count, partitions)

    reused = {}
    if earlier is None:
        rows = compute(scratch.keep(wanted))
    else:
        division = reuse.divide(wanted, earlier, scratch)
        rows = compute(division.changed).unionByName(division.reused.withColumn("bucket", bucket_of_group(buckets)))
        rows = in_bucket_order(rows, partitions)
        reused = {reuse.REUSED: division.reused_count}
        reuse.report("features", division.reused_count, manifest["groups"])
    staged, staged_knowledge = work.staged(folder, DATASET), work.staged(folder, KNOWLEDGE)
    dataset = tables.write(rows, staged, schemas.with_digest(schemas.DATASET), tables.STREAMED_ROW_GROUP_BYTES)
    if config.merge:
        tables.write(splits, work.staged(folder, SPLITS), schemas.SPLITS)

    write_knowledge(facts_from_labels(tallies.members), buckets, staged_knowledge)
    counts = count_groups(labels_only(dataset, staged_knowledge))
    return WrittenDataset(features, buckets, counts, summary, quotes, {reuse.BASIS: basis} | reused)
