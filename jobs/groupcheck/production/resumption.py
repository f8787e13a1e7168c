"""Resuming: which run is meant, which of the form's values still apply, and what to enter to resume a run.

A form is always submitted whole. So a value that equals the form's default counts as not chosen, and gives way to
what the resumed run was made with.
"""

from collections.abc import Collection, Sequence
from typing import Any

from groupcheck import pipeline
from groupcheck.config import load_config
from groupcheck.config.flags import Arguments, ParameterFile
from groupcheck.errors import InputError
from groupcheck.outputs.report.summary import headline
from groupcheck.production.run import ACTIVITY, LAST_TASK, START, Run, bearing_on, choices_among
from groupcheck.store import storage
from groupcheck.store.outputs import QUESTIONS, USED_VERDICTS
from groupcheck.store.publishing import copy_outputs


def how_to_resume(run: Run, task: str, **more: object) -> str:
    """Tell the user how to resume this run: the end of a sentence, then a line for each form field."""
    fields = {"config": run.start()["config"], "workingPath": run.home.root, "resumeFrom": task}
    fields |= {"resumeRun": _unique_name(run), **more}
    lines = (f"  {name}: {value}" for name, value in fields.items())
    return "\n".join([f"trigger groupcheck_{run.kind} with these values:", *lines])


def run_to_resume(run: Run, steps: tuple[str, ...], values: Arguments, usual_configs: Collection[str | None]) -> Run:
    """Find the run whose outputs are to take the place of `steps`. `values` holds the config to look for."""
    others = [other for other in Run.all(run.home, run.kind) if other.name != run.name and other.note(START)]
    # A run that is cleared keeps its source, whichever runs have come since.
    name = (values.get("resumeRun") or "").strip().rstrip("/") or (run.note(START) or {}).get("source")
    is_release = steps == run.steps
    if name:
        found = [other for other in others if name in (other.start()["runId"], other.name, other.work.root)]
    elif is_release:
        found = _waiting_among(others, None if values["config"] in usual_configs else values["config"])
    else:
        found = [other for other in others if other.start()["config"] == values["config"]]
    if is_release and len(found) > 1:
        choices = (f"  {_unique_name(other)}, with the config {other.start()['config']}" for other in found)
        question = f"This could mean {len(found)} runs. Trigger again, with one of these in resumeRun:"
        raise InputError("\n".join([question, *choices]))
    source = next((other for other in found if other.has_finished(steps)), None)
    if source is None:
        raise _no_run(run, steps, name, values["config"], is_anything_found=bool(found))
    if is_release and run.kind == "audit" and _is_superseded(source):
        raise InputError(
            f"The run {_unique_name(source)} cannot be released: it has been published already, or a later run has. "
            f"The latest output is {run.home.latest_output()}. Name another run in resumeRun, or trigger a new audit."
        )
    return source


def config_to_resume_with(source: Run, steps: Sequence[str], given: str, usual: Collection[str | None]) -> str:
    own = source.start()["config"]
    trains_anew = source.kind == "train" and "train" not in steps
    if given == own or (trains_anew and _differ_only_in_training(given, own)):
        return given
    if given in usual:
        return own
    raise InputError(
        f"The run {_unique_name(source)} read its input with the config {own}, so {given} would be ignored. "
        f"Set config to the first, or set resumeFrom to {source.steps[0]} and leave resumeRun empty."
    )


def inherited_values(source: Run, steps: Sequence[str], values: Arguments, defaults: Arguments) -> Arguments:
    """The values that the skipped steps were given, where they differ from the form. Refuses one that is ignored."""
    inherited = {}
    for step in steps:
        note, figures = source.note(step) or {}, headline(source.work, step) if pipeline.STEPS[step].headline else {}
        for name in choices_among(bearing_on(step, dict.fromkeys(p.name for p in ParameterFile.of(step).parameters))):
            value, used = values.get(name), note.get(name, figures.get(name))
            if name == "previous":  # it is the latest output, unless the user chose another
                chosen = value if value == used else source.start().get(name)
            else:  # a note of release 0.1 lists no choices
                chosen = note["choices"].get(name) if "choices" in note else used
            if value not in (None, defaults.get(name), chosen, used):
                raise InputError(
                    f"{name} is {value}, but it would be ignored: it belongs to {step}, which this run skips. "
                    f"Set resumeFrom to {step} to apply it, or leave {name} empty."
                )
            if name in values and value != chosen:
                inherited[name] = chosen
    return inherited


def take_over(run: Run, source: Run, steps: tuple[str, ...]) -> None:
    """Copy the outputs and notes of `steps`. With copies, either run can be redone or pruned without the other."""
    run.forget(START)
    with run.home.locked(run.kind):  # or a prune could take the source away halfway
        source.start()
        for step in steps:
            copy_outputs(source.work.root, run.work.root, source.outputs(step))
            run.write_note(step, source.note(step) or {})


def carry_questions(run: Run, source: Run | None) -> None:
    """Hand an audit the questions of `source`, or of the last audit that asked any, even if that was held back.

    Its repair needs them to tell which answers are to random questions, and then replaces them.
    """
    names = [QUESTIONS.name, USED_VERDICTS.name]
    if run.kind != "audit" or storage.exists(run.work.path(QUESTIONS)):
        return
    with run.home.locked(run.kind):
        for other in filter(None, [source, *Run.all(run.home, run.kind)]):
            if other.note("repair") and all(storage.exists(other.work.path(name)) for name in names):
                copy_outputs(other.work.root, run.work.root, names)
                break


def revised(run: Run, step: str) -> Run:
    """Start a revision of a promoted or published run, whose folder must never change, to redo `step` in."""
    revision, steps, start = run.revision(), run.steps[: run.steps.index(step)], run.start()
    revision.work.create()
    with run.home.locked(run.kind):
        revision.mark_active()
    take_over(revision, run, steps)
    carry_questions(revision, run)
    revision.write_note(START, start | {"resumed": list(steps), "source": run.name})
    return revision


def _waiting_among(runs: Sequence[Run], config: str | None) -> list[Run]:
    """List the runs that a release or forced promotion could mean. Of a run and its copies, only the newest counts."""
    by_result: dict[str, Run] = {}
    for run in runs:
        result = run.result_id()
        if result and config in (None, run.start()["config"]) and not _is_superseded(run):
            by_result.setdefault(result, run)
    return list(by_result.values())


def _is_superseded(run: Run) -> bool:
    """Whether this run, or a later one, has been promoted or published."""
    if run.kind == "train":
        return (run.note("evaluate") or {}).get("against") != run.home.current_model()
    head, created = run.home.published.head(), (run.note(ACTIVITY) or {}).get("created", "")
    return head is not None and (head.details["inputSeen"], head.details["at"]) > (run.start()["inputSeen"], created)


def _unique_name(run: Run) -> str:
    """The run's id. Airflow lets the id of a deleted run be used again, and then only the folder tells them apart."""
    run_id = run.start()["runId"]
    namesakes = [other for other in Run.all(run.home, run.kind) if (other.note(START) or {}).get("runId") == run_id]
    return run_id if len(namesakes) == 1 else run.name


def _differ_only_in_training(path: str, other: str) -> bool:
    if not storage.is_file(other):  # there is nothing to compare with
        return True
    ignored: dict[str, Any] = {"model": True, "training": True, "verdicts": {"config_file"}}
    first, second = (load_config(each).model_dump(exclude=ignored) for each in (path, other))
    return first == second


def _no_run(run: Run, steps: tuple[str, ...], name: str | None, config: str, is_anything_found: bool) -> InputError:
    folder = run.home.runs(run.kind)
    if steps == run.steps and not name and not is_anything_found:
        return InputError(
            f"No run in {folder} has finished {steps[-1]} and is waiting to {LAST_TASK[run.kind]}. "
            "Check config and workingPath, or name the run in resumeRun."
        )
    which = f"called {name}" if name else f"with the config {config}"
    return InputError(
        f"No run {which} in {folder} has finished {steps[-1]}. "
        "Resume from an earlier step, or name another run in resumeRun."
    )
