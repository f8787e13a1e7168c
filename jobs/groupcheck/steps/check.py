"""`groupcheck check`: the work of build_groups, reported and thrown away. It goes on past problems where it can."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features.state import field_column
from groupcheck.params import Arguments
from groupcheck.steps import tables
from groupcheck.steps.build_groups import SUMMARY, Builder, Built, open_inputs
from groupcheck.steps.frames import aggregate
from groupcheck.steps.session import Session

_FEW_GROUPS = 50  # then the tenth that validates has about five


def run(session: Session, arguments: Arguments) -> None:
    config, inputs = open_inputs(arguments)
    problems: list[str] = []
    with session.work.scratch() as folder:
        try:
            built = Builder(session, folder, problems).build(config, inputs)
        except InputError as error:
            problems.append(str(error))
        else:
            log.info(SUMMARY.format(**built.counts))
            _report(built, tables.within_limits(built.groups, folder, built.counts), arguments["model"] is None)
    if problems:
        raise InputError("\n  ".join(["A run would stop at these problems:", *problems]))
    log.info("Nothing in the input would stop build_groups.")


def _report(built: Built, groups: DataFrame, for_training: bool) -> None:
    count = built.counts["records"]
    columns = {f"{name} ({kind})": field_column(name) for name, kind in built.config.field_types.items()}
    filled = {title: F.count(column) for title, column in (columns | {"label": "label"}).items()}
    for title, own in aggregate(built.records, filled).items():
        log.info(f"  {title}: filled in {own:,} of {count:,} records, {own / max(count, 1):.1%}")
    _report_labels(built.records.join(groups, "record_id"), for_training)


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
    found = aggregate(groups, {kind: F.count_if(F.expr(test)) for kind, test in kinds.items()})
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
