"""Starting a run: its config and inputs are checked without Spark, or its first steps are taken from another run."""

from typing import Any

from groupcheck import storage
from groupcheck.columns import find_sources, wanted_columns
from groupcheck.config import Config, load_config
from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.params import Arguments
from groupcheck.production.ledger import now
from groupcheck.production.run import LAST_TASK, START, Note, Run, digest
from groupcheck.training.plan import check_label_is_named
from groupcheck.workdir import Previous, outputs_of

SUCCESS_FLAG = "_SUCCESS"


class NoModelYet(InputError):
    pass


def config_path(run: Run, values: Arguments) -> str:
    """An audit that is given no config takes the one that the current model was trained with."""
    if values.get("config"):
        return values["config"]
    if run.kind == "train":
        raise InputError("Training needs a config. Give its path in the form, or in the settings file.")
    if head := run.home.models.head():
        return head.details["config"]
    if values.get("model"):
        raise InputError("An audit with a model of its own needs a config. Give its path in the form.")
    raise _no_model(run)


def start_run(run: Run, run_id: str, values: Arguments) -> dict[str, Any]:
    """Returns a few figures on what the run starts from."""
    run.home.check_pointers_are_ours()
    path = config_path(run, values)
    config = load_config(path)
    if values.get("previous"):
        Previous.find(values["previous"])
    tasks = (*run.steps, LAST_TASK[run.kind])
    resumed = tasks[: tasks.index(values.get("resumeFrom") or tasks[0])]
    if values.get("resumeRun") and not resumed:
        raise InputError(f"resumeRun needs resumeFrom, set to a later step than {tasks[0]}.")
    source = _run_to_resume(run, path, resumed, values.get("resumeRun")) if resumed else None

    model = None
    if run.kind == "train":
        check_label_is_named(config)
    else:
        model = _model_for_audit(run, values, source if "build_dataset" in resumed else None)
        ModelFile.load(model).features.check_fits(config)
    inputs = source.start() if source else _look_at_inputs(config, labels_optional=run.kind == "audit")

    run.work.create()
    run.mark_active()
    if source:
        _take_over(run, source, resumed)
    elif (earlier := run.note(START)) and earlier["token"] == inputs["token"]:
        inputs = earlier
    own = {"runId": run_id, "config": path, "model": model, "resumed": list(resumed)}
    run.write_note(START, inputs | own)
    figures = {"inputFiles": inputs["files"], "inputBytes": inputs["bytes"], "model": model}
    return figures | {"resumedRun": source.start()["runId"] if source else None}


def missing_flags(config: Config) -> list[str]:
    """The _SUCCESS flags that are not there yet: one in an input's folder, or beside its files."""
    flags = set()
    for table in config.tables.values():
        files = storage.data_files(table.path)
        is_folder = storage.exists(table.path) and not storage.is_file(table.path)
        folders = {table.path} if is_folder or not files else set(map(storage.parent, files))
        flags |= {f"{folder}/{SUCCESS_FLAG}" for folder in folders}
    return sorted(flag for flag in flags if not storage.is_file(flag))


def _look_at_inputs(config: Config, labels_optional: bool) -> Note:
    sources = find_sources(config, wanted_columns(config, labels_optional))
    files = [
        (file, *stamp)
        for source in sources.values()
        for file, stamp in zip(source.files, storage.sizes_and_times(source.files), strict=True)
    ]
    return {"token": digest(files), "inputSeen": now(), "files": len(files), "bytes": sum(file[1] for file in files)}


def _model_for_audit(run: Run, values: Arguments, dataset_from: Run | None) -> str:
    """Chosen once, so that a promotion cannot come between the steps of a run."""
    if dataset_from:  # whose features are those of that run's model
        model = dataset_from.start()["model"]
        if values.get("model") not in (None, model):
            raise InputError(f"The run to resume was scored with {model}. For another, resume from build_dataset.")
        return model
    model = values.get("model") or run.home.current_model()
    if model is None:
        raise _no_model(run)
    return model


def _no_model(run: Run) -> NoModelYet:
    return NoModelYet(f"{run.home.root} has no model yet. Run groupcheck_train with this workingPath first.")


def _run_to_resume(run: Run, config: str, steps: tuple[str, ...], name: str | None) -> Run:
    for other in Run.all(run.home, run.kind):
        if other.name != run.name and other.has_finished(steps):
            start = other.start()
            if name in (start["runId"], other.name, other.work.root) if name else start["config"] == config:
                return other
    which = f"called {name}" if name else f"with the config {config}"
    raise InputError(
        f"No run {which} in {run.home.runs(run.kind)} has finished {steps[-1]}. "
        "Resume from an earlier step, or name another run in resumeRun."
    )


def _take_over(run: Run, source: Run, steps: tuple[str, ...]) -> None:
    """Copies, so that either run can be redone or pruned without the other."""
    run.forget(START)
    for step in steps:
        for output in outputs_of(step):
            storage.delete(run.work.path(output))
            storage.copy(source.work.path(output), run.work.path(output))
        run.write_note(step, source.note(step) or {})
