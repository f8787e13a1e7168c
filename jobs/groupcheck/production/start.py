"""Starting a run: its config and inputs are checked without Spark, or its first steps are taken from another run."""

from collections.abc import Iterator
from typing import Any

from groupcheck.config import Config, load_config
from groupcheck.config.flags import Arguments
from groupcheck.curation.verdict_sources import read_verdicts
from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.production.arrival import last_written
from groupcheck.production.exports import check_export
from groupcheck.production.ledger import now
from groupcheck.production.resumption import (
    carry_questions,
    config_to_resume_with,
    inherited_values,
    run_to_resume,
    take_over,
)
from groupcheck.production.run import LAST_TASK, START, Note, Run
from groupcheck.store import storage
from groupcheck.store.formats import digest, file_digest
from groupcheck.store.previous import Previous
from groupcheck.tables.delta import DeltaFile
from groupcheck.tables.iceberg import IcebergFile
from groupcheck.tables.input_files import described
from groupcheck.tables.required_columns import find_sources, wanted_columns
from groupcheck.tables.table_files import TableFiles


class NoModelYet(InputError):
    pass


def config_path(run: Run, values: Arguments) -> str:
    """The run's config. An audit that is given none takes the one that the current model was trained with."""
    if values.get("config"):
        return values["config"]
    if run.kind == "train":
        raise InputError("Training needs a config. Give its path in the form, or in the settings file.")
    if head := run.home.models.head():
        return head.details["config"]
    if values.get("model"):
        raise InputError("An audit with a model of its own needs a config. Give its path in the form.")
    raise _no_model(run)


def start_run(run: Run, run_id: str, values: Arguments, defaults: Arguments) -> dict[str, Any]:
    """Check a run and write its first note. Returns a few figures to show. `defaults` are the form's defaults."""
    run.home.check_pointers_are_ours()
    path = config_path(run, values)
    tasks = (*run.steps, LAST_TASK[run.kind])
    resumed = tasks[: tasks.index(values.get("resumeFrom") or tasks[0])]
    if values.get("resumeRun") and not resumed:
        raise InputError(f"resumeRun needs resumeFrom, set to a later step than {tasks[0]}.")
    source, inherited = None, {}
    if resumed:
        head = run.home.models.head()
        usual_configs = (defaults.get("config"), head.details["config"] if head else None)
        source = run_to_resume(run, resumed, values | {"config": path}, usual_configs)
        path = config_to_resume_with(source, resumed, path, usual_configs)
        inherited = inherited_values(source, resumed, values, defaults)
    config = load_config(path)
    previous = (values | inherited).get("previous")
    if previous and "repair" not in resumed:
        Previous.find(previous)

    model = None
    read_verdicts(config.verdicts, run.home.root)
    if run.kind == "audit":
        model = _model_for_audit(run, values, defaults, source if "build_dataset" in resumed else None)
        ModelFile.load(model).features.check_fits(config)
    inputs = source.start() if source else _look_at_inputs(config, labels_optional=run.kind == "audit")
    if values.get("waitForInput") and not source:
        inputs["inputWritten"] = last_written(config)
    check_export(run, config, values, defaults)

    run.work.create()
    with run.home.locked(run.kind):
        run.mark_active()
    if source:
        take_over(run, source, resumed)
    elif run.note(START) and run.start()["inputDigest"] == inputs["inputDigest"]:
        inputs = run.start()
    carry_questions(run, source)
    own: Note = {"runId": run_id, "config": path, "model": model, "modelDigest": model and file_digest(model)}
    own |= {"previous": previous, "resumed": list(resumed), "source": source and source.name, "inherited": inherited}
    run.write_note(START, inputs | own)
    figures = {"config": path, "inputFiles": inputs["files"], "inputBytes": inputs["bytes"], "model": model}
    return figures | inherited | {"resumedRun": source.start()["runId"] if source else None}


def check_copied_input_is_current(run: Run) -> None:
    """Refuse to redo a resumed run's first step on changed input, which would publish data that nobody has seen."""
    start = run.start()
    if not start["resumed"]:
        return
    if (
        _look_at_inputs(load_config(start["config"]), labels_optional=run.kind == "audit")["inputDigest"]
        != start["inputDigest"]
    ):
        raise InputError(
            f"The outputs of {run.steps[0]} that this run copied are not whole, and the input has changed since they "
            "were made, or lies in a database. Trigger a new run without resuming."
        )


def _look_at_inputs(config: Config, labels_optional: bool) -> Note:
    sources = find_sources(config, wanted_columns(config, labels_optional))
    files = [entry for source in sources.values() for entry in _stamped(source)]
    return {
        # Nothing shows that a table of Spark's catalog has stayed the same.
        "inputDigest": digest(files if len(sources) == len(config.inputs) else [files, now()]),
        "inputSeen": now(),
        "files": len(files),
        "bytes": sum(file[1] for file in files),
    }


def _stamped(source: TableFiles) -> Iterator[tuple]:
    """Each file with its size, and with what else changes when its rows do. A database always counts as changed."""
    stamps = source.stamps if source.is_snapshot else storage.sizes_and_times(source.files)
    for file, stamp in zip(source.files, stamps, strict=True):
        if scan := described(file).scan:  # a lake table can delete rows and leave their file as it is
            yield file, *stamp, scan.version if isinstance(scan, DeltaFile | IcebergFile) else now()
        else:
            yield file, *stamp


def _model_for_audit(run: Run, values: Arguments, defaults: Arguments, dataset_from: Run | None) -> str:
    """Choose the audit's model once, at its start, so that a promotion cannot change it between two steps."""
    if dataset_from:  # the copied dataset has the features of that run's model
        model = dataset_from.start()["model"]
        if values.get("model") not in (None, defaults.get("model"), model):
            raise InputError(f"The run to resume was scored with {model}. For another, resume from build_dataset.")
        return model
    model = values.get("model") or run.home.current_model()
    if model is None:
        raise _no_model(run)
    return model


def _no_model(run: Run) -> NoModelYet:
    return NoModelYet(f"{run.home.root} has no model yet. Run groupcheck_train with this workingPath first.")
