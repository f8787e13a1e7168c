"""`groupcheck check`: the work of build_groups, reported and thrown away. It goes on past problems where it can."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.config import Config
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features.state import field_column
from groupcheck.params import Arguments
from groupcheck.steps import cleaning, link_cleaning
from groupcheck.steps.build_groups import SUMMARY, Build, open_inputs
from groupcheck.steps.session import Session

_FEW_GROUPS = 50  # then the tenth that validates has about five


def run(session: Session, arguments: Arguments) -> None:
    config, inputs = open_inputs(arguments)
    problems: list[str] = []

    @contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems.append(str(error))

    with session.work.scratch() as folder:
        build = Build(session, config, inputs, folder)
        with noted():
            cleaning.check_records(build.records, build.raw.records.count(), config)
        if problems:
            build.records = build.records.where(~cleaning.is_blank("record_id")).dropDuplicates(["record_id"])
        if not config.set_aside_bad_links:
            with noted():
                link_cleaning.check_links(build.given_links, build.records, config)
        if records := _report_fields(build.records, config):
            with noted():
                links, counts = build.links(set_aside=config.set_aside_bad_links or bool(problems))
                groups = build.groups(links, counts["links"])
                log.info(
                    SUMMARY.format(records=records, **counts, **build.count_groups(groups, links, counts["links"]))
                )
                _report_labels(build.records.join(groups, "record_id"), for_training=arguments["model"] is None)
    if problems:
        raise InputError("\n  ".join(["A run would stop at these problems:", *problems]))
    log.info("Nothing in the input would stop build_groups.")


def _report_fields(records: DataFrame, config: Config) -> int:
    """Returns how many records there are."""
    columns = {f"{name} ({kind})": field_column(name) for name, kind in config.field_types.items()} | {"label": "label"}
    filled = cleaning.aggregate(records, {title: F.count(column) for title, column in columns.items()})
    count = records.count()
    for title, own in filled.items():
        log.info(f"  {title}: filled in {own:,} of {count:,} records, {own / max(count, 1):.1%}")
    return count


def _report_labels(members: DataFrame, for_training: bool) -> None:
    figures = (
        F.count("*").alias("size"),
        F.count("label").alias("labelled"),
        (F.min("label") != F.max("label")).alias("wrong"),
    )
    groups = members.groupBy("group_id").agg(*figures).where("size > 1")
    kinds = {
        "wrong": "wrong",
        "correct": "NOT wrong AND labelled = size",
        "agreeing": "NOT wrong AND labelled > 1",
        "all": "true",
    }
    found = cleaning.aggregate(groups, {kind: F.count_if(F.expr(test)) for kind, test in kinds.items()})
    unknown = found["all"] - found["wrong"] - found["correct"]
    log.info(
        f"by their labels, {found['correct']:,} groups are correct, {found['wrong']:,} wrong and {unknown:,} unknown"
    )
    if not for_training:
        return
    if not (found["wrong"] and found["agreeing"]):
        log.warning(
            "warning: this input can be scored with --model, but not trained on. That needs groups in which two labels "
            "differ, and groups in which two or more agree."
        )
    elif min(found["wrong"], found["agreeing"]) < _FEW_GROUPS:
        log.warning(
            f"warning: with under {_FEW_GROUPS} groups of a kind, held-out figures are rough. Label more groups."
        )
