"""`groupcheck check`: do the work of build_groups, report on it and keep nothing. It lists all the problems it can."""

from collections.abc import Iterator
from contextlib import contextmanager

from groupcheck.compute.session import Session
from groupcheck.config import Config
from groupcheck.config.flags import Arguments
from groupcheck.console import log
from groupcheck.curation.samples import Records
from groupcheck.curation.settling import settled_among
from groupcheck.curation.verdict_sources import read_entries
from groupcheck.errors import InputError, outage_behind
from groupcheck.features.encoder import Encoder
from groupcheck.grouping.by_group import ByGroup, load_of
from groupcheck.grouping.common_values import report_common_values
from groupcheck.models.export import load_weights
from groupcheck.models.file import ModelFile
from groupcheck.steps.build_groups import SUMMARY, build, open_inputs
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.outputs import CHECKED_RECORDS, PARTITIONS
from groupcheck.store.schemas import field_column
from groupcheck.store.workdir import WorkDir
from groupcheck.training.groups.plan import GroupCounts, check_labels, why_self_taught
from groupcheck.training.groups.splits import assign_splits
from groupcheck.training.plan import check_engine

_FEW_GROUPS = 50  # with fewer, the validation split, which is a tenth, has under five


def run(session: Session, arguments: Arguments) -> None:
    sources, model = open_inputs(arguments)
    config, problems, against_training = sources.config, list[str](), list[str]()
    with _noted(problems):
        _check_settings(session, config, model)
    with session.work.scratch() as folder, _noted(problems):
        built = build(session, folder, sources, model, WorkDir(folder).path, problems)
        log.info(SUMMARY.format(**built.counts))
        with session.job(folder, load_of(built.counts), built.counts[PARTITIONS]) as job:
            counts = _report(session, ByGroup(job, WorkDir(folder), built.counts, built.config), model)
        _report_labels(counts, for_training=model is None and not why_self_taught(counts, config))
        if model is None:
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
        session.backend.rank_count(config.training)


def _report(session: Session, groups: ByGroup, model: ModelFile | None) -> GroupCounts:
    """Report on the fields and the verdicts, and count the groups by split and label."""
    job, config, records, count = groups.job, groups.config, groups.records(), groups.built["records"]
    titles = {field_column(name): f"{name} ({kind})" for name, kind in config.field_types.items()} | {"label": "label"}
    for column, filled in job.total(
        lambda rows: {name: len(rows) - rows[name].null_count for name in titles}, records
    ).items():
        log.info(f"  {titles[column]}: filled in {filled:,} of {count:,} records, {filled / max(count, 1):.1%}")
    entries = read_entries(config.verdicts, session.working_paths, Records(groups.work.path(CHECKED_RECORDS)))
    if entries or (config.verdicts and config.verdicts.names_a_table):
        verdicts = settled_among(job, groups.records([]), entries)
        log.info(f"{len(verdicts.standing):,} verdicts stand, and {len(verdicts.conflicts):,} are in conflict")
    read_as = (
        (model.features.not_placeholders, model.features.version)
        if model
        else (config.not_placeholders, FEATURE_VERSION)
    )
    report_common_values(job, records, config, *read_as)
    return assign_splits(groups)[1]


def _report_labels(counts: GroupCounts, for_training: bool) -> None:
    correct, wrong, unknown, agreeing = (
        sum(own[kind] for own in counts.values()) for kind in ("correct", "wrong", "unknown", "agreeing")
    )
    log.info(f"by their labels, {correct:,} groups are correct, {wrong:,} wrong and {unknown:,} unknown")
    if for_training and 0 < min(wrong, correct + agreeing) < _FEW_GROUPS:
        log.warning(
            f"warning: with under {_FEW_GROUPS} groups of a kind, held-out figures are rough. Label more groups."
        )
