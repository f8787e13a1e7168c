"""`groupcheck check`: do the work of build_groups, report on it and keep nothing. It lists all the problems it can."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.ingest.common_values import CommonValue, commonest, report_common_values
from groupcheck.compute.spark.ingest.raw_tables import InputReader
from groupcheck.compute.spark.queries import aggregate
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.splits import SPLITS, assign_splits
from groupcheck.compute.spark.verdicts import settled_among
from groupcheck.config import Config, FieldConfig
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.curation.samples import Records
from groupcheck.curation.verdict_sources import read_entries, with_record_ids
from groupcheck.errors import InputError, outage_behind
from groupcheck.features.encoder import Encoder
from groupcheck.in_memory import figures
from groupcheck.in_memory.builder import BuiltInMemory
from groupcheck.models.export import load_weights
from groupcheck.models.file import ModelFile
from groupcheck.resolve.entries import Entry
from groupcheck.resolve.truth import LARGE_GROUP
from groupcheck.resolve.verdicts import Settled, settle
from groupcheck.steps.build_groups import SUMMARY, Builder, build_if_small, open_inputs
from groupcheck.store.outputs import CHECKED_RECORDS
from groupcheck.store.parquet import write_whole
from groupcheck.store.schemas import field_column
from groupcheck.training.groups.plan import GroupCounts, check_labels, why_self_taught
from groupcheck.training.plan import check_engine

_FEW_GROUPS = 50  # with fewer, the validation split, which is a tenth, has under five


class _Checked(NamedTuple):
    """The built groups, whether they are in memory or on Spark, and the questions that the check asks of them."""

    config: Config
    counts: dict[str, int]
    count_filled: Callable[[list[str]], dict[str, int]]
    settle: Callable[[Sequence[Entry]], Settled]
    commonest: Callable[[dict[str, FieldConfig]], list[CommonValue]]
    count_labels: Callable[[], GroupCounts]


def run(session: Session, arguments: Arguments) -> None:
    config, inputs = open_inputs(arguments)
    problems: list[str] = []
    against_training: list[str] = []
    with _noted(problems):
        _check_settings(session, config, inputs.model)
    with session.work.scratch() as folder, _noted(problems):
        small = build_if_small(session, config, inputs, problems)
        built = _in_memory(small) if small else _on_spark(session, folder, config, inputs, problems)
        log.info(SUMMARY.format(**built.counts))
        _report_fill(built)
        records = session.work.staged(folder, CHECKED_RECORDS)
        if small:
            write_whole(records, small.tables[CHECKED_RECORDS])
        entries = read_entries(config.verdicts, session.working_paths, Records(records))
        if entries or (config.verdicts and config.verdicts.names_a_table):
            verdicts = built.settle(entries)
            log.info(f"{len(verdicts.standing):,} verdicts stand, and {len(verdicts.conflicts):,} are in conflict")
        report_common_values(built.commonest, built.config, inputs.model.features if inputs.model else None)
        counts = built.count_labels()
        _report_labels(counts, for_training=inputs.model is None and not why_self_taught(counts, config))
        if inputs.model is None:
            with _noted(against_training):
                if reason := why_self_taught(counts, config):
                    log.info(f"the model will teach itself, as {reason}")
                check_labels(counts, config)
    if problems:
        raise InputError("\n  ".join(["A run would stop at these problems:", *problems, *against_training]))
    if against_training:
        log.warning(
            "warning: this input can be scored with --model, but not trained on. "
            f"A run without --model would stop with:\n  {against_training[0]}"
        )
    else:
        log.info("Nothing in the input or the config would stop a run.")


@contextmanager
def _noted(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if outage := outage_behind(error):
            raise outage from None
        problems.append(str(error))


def _check_settings(session: Session, config: Config, model: ModelFile | None) -> None:
    """Raise for any setting that a step after build_groups would refuse, whatever the data."""
    session.work.check_inputs_are_safe(config)
    if model:
        model.features.with_encoders_of(config)
        return
    for source in config.encoders.values():
        Encoder.at(source)
    check_engine(config.training)
    if config.training.start_from:
        load_weights(config.training.start_from)
    if config.training.workers:
        session.place(config.training)


def _in_memory(built: BuiltInMemory) -> _Checked:
    records = built.tables[CHECKED_RECORDS]
    ids = set(records["record_id"].to_pylist())
    return _Checked(
        built.config,
        built.counts,
        lambda names: {name: len(records) - records[name].null_count for name in names},
        lambda entries: settle(with_record_ids([entry.said for entry in entries], ids), ids),
        partial(figures.commonest, built),
        partial(figures.count_labels, built),
    )


def _on_spark(session: Session, folder: str, config: Config, inputs: InputReader, problems: list[str]) -> _Checked:
    built = Builder(session, folder, problems).build(config, inputs)
    members = built.records.join(tables.within_limits(built.groups, folder, built.counts), "record_id")
    return _Checked(
        built.config,
        built.counts,
        lambda names: aggregate(built.records, {name: F.count(name) for name in names}),
        partial(settled_among, built.groups),
        partial(commonest, built.records.join(built.groups, "record_id")),
        partial(_count_labels, members, tables.Scratch(f"{folder}/labels"), session, config.merge is not None),
    )


def _report_fill(built: _Checked) -> None:
    count = built.counts["records"]
    titles = {field_column(name): f"{name} ({kind})" for name, kind in built.config.field_types.items()}
    for column, own in built.count_filled([*titles, "label"]).items():
        log.info(f"  {titles.get(column, column)}: filled in {own:,} of {count:,} records, {own / max(count, 1):.1%}")


def _count_labels(members: DataFrame, scratch: tables.Scratch, session: Session, merge: bool) -> GroupCounts:
    """Count the groups by split and label, as build_dataset would."""
    figures = (
        F.count("*").alias("size"),
        F.count("label").alias("labelled"),
        F.coalesce(F.min("label") != F.max("label"), F.lit(False)).alias("wrong"),
    )
    members = scratch.keep(members.select("group_id", "label", "split_by"))
    groups = members.groupBy("group_id").agg(*figures).where("size > 1")
    split = members if merge else members.join(groups, "group_id", "left_semi")
    splits = assign_splits(split, scratch, session.partitions(1, 1), by_label=merge)
    kinds = {
        "wrong": "wrong",
        "correct": "NOT wrong AND labelled = size",
        "unknown": "NOT wrong AND labelled < size",
        "agreeing": "NOT wrong AND labelled < size AND labelled > 1",
        "largeWrong": f"wrong AND labelled > {LARGE_GROUP}",
    }
    tests = {f"{split} {kind}": f"split = '{split}' AND {test}" for split in SPLITS for kind, test in kinds.items()}
    found = aggregate(groups.join(splits, "group_id"), {key: F.count_if(F.expr(test)) for key, test in tests.items()})
    return {split: {kind: found[f"{split} {kind}"] for kind in kinds} for split in SPLITS}


def _report_labels(counts: GroupCounts, for_training: bool) -> None:
    correct, wrong, unknown, agreeing = (
        sum(own[kind] for own in counts.values()) for kind in ("correct", "wrong", "unknown", "agreeing")
    )
    log.info(f"by their labels, {correct:,} groups are correct, {wrong:,} wrong and {unknown:,} unknown")
    if for_training and 0 < min(wrong, correct + agreeing) < _FEW_GROUPS:
        log.warning(
            f"warning: with under {_FEW_GROUPS} groups of a kind, held-out figures are rough. Label more groups."
        )
