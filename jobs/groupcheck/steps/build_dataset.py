"""groups/ to groupDataset/: one row for each group of two or more, with its graph, features, label and split."""

from groupcheck.config import parse_config
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.features import state
from groupcheck.features.dataset import LABELS, pair_feature_names
from groupcheck.features.structure import NODE_FEATURES
from groupcheck.models.file import ModelFile
from groupcheck.spark import tables
from groupcheck.spark.data_summary import summarize
from groupcheck.spark.group_dataset import (
    PARTITION_RECORDS,
    count_groups,
    dataset_rows,
    fit_features,
    with_entity_sizes,
)
from groupcheck.spark.session import Session
from groupcheck.spark.splits import assign_splits
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import DATASET, GROUPS, INPUTS


def run(session: Session, arguments: Arguments) -> None:
    work = session.work
    manifest = work.manifest(GROUPS)
    work.check_same_build(INPUTS)
    config = parse_config(manifest["config"], work.path(GROUPS))
    features = None if arguments["model"] is None else ModelFile.load(arguments["model"]).features
    if features:
        features.check_fits(config)
    work.check_replaceable(DATASET)

    spark, record_count = session.spark, manifest["records"]
    records = tables.checked_records(spark, work.root, config.field_types)
    links = tables.checked_links(spark, work.root)
    all_groups = tables.read(spark, work.path(GROUPS), schemas.GROUPS)
    groups = tables.within_limits(all_groups, work.root, manifest)
    partitions = session.partitions(record_count, PARTITION_RECORDS)
    features = features or fit_features(records, config, record_count)
    located = features.with_encoders_of(config)
    summary, quotes = summarize(all_groups, records, links, config)

    with work.scratch() as folder:
        scratch = tables.Scratch(folder)
        several = groups.groupBy("group_id").count().where("count > 1")
        records = with_entity_sizes(records).join(groups.join(several, "group_id", "left_semi"), "record_id")
        splits = assign_splits(scratch.keep(records.select("group_id", "split_by")), scratch, partitions)
        rows = dataset_rows(records.join(splits, "group_id"), links, groups, located, record_count, partitions)

        staged = f"{folder}/{DATASET.name}"
        counts = count_groups(tables.write(rows, staged, schemas.DATASET, tables.STREAMED_ROW_GROUP_BYTES))
        storage.write(f"{staged}/{state.FILE_NAME}", features.to_bytes())
        details = {
            "build": manifest["build"],
            "config": manifest["config"],
            "groups": counts,
            "features": features.fingerprint(),
            "profiles": features.profiles,
            "nodeFeatures": NODE_FEATURES,
            "pairFeatures": pair_feature_names(features),
            "dataSummary": summary,
            "commonValues": quotes,
        }
        work.publish(folder, {DATASET: details})
    for split, by_label in counts.items():
        log.info(f"{split}: " + ", ".join(f"{by_label[label]:,} {label}" for label in LABELS))
