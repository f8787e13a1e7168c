"""A program written against release 0.1 keeps working: its modules, names, arguments, DAG files and job scripts."""

import importlib
import inspect
import pkgutil
import re
import sys
import warnings

import pytest

from groupcheck import moved
from helpers import ROOT, run_program

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def released_names():
    found, names = {}, []
    for line in (ROOT / "tests/release_api.txt").read_text().splitlines()[1:]:
        if line.startswith(" "):
            name, *arguments = re.findall(r"[\w.]+", line)
            names.append((name, arguments if "(" in line else None))
        else:
            names = found[line] = []
    return found


def problems_with(module, name, arguments):
    try:
        found = pkgutil.resolve_name(f"{module}:{name}")
    except AttributeError:
        return [f"{module}.{name} is gone"]
    if arguments is None or isinstance(found, property):  # which stands for a renamed method
        return []
    now = {key: own for key, own in inspect.signature(found).parameters.items() if key not in ("self", "cls")}
    key = found.__module__.removeprefix("groupcheck.")
    renamed = moved.ARGUMENTS.get(key, {})
    expected = [renamed.get(argument, argument) for argument in arguments]
    named = [key for key, own in now.items() if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    required = [key for key in named if now[key].default is inspect.Parameter.empty]
    if named[: len(expected)] != expected or not set(required) <= set(expected):
        return [f"{key}:{found.__qualname__} took {arguments}, and takes {named}"]
    return []


def test_every_public_name_is_there_and_takes_its_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    problems = []
    for module, names in released_names().items():
        importlib.import_module(module)
        problems += [problem for name in names for problem in problems_with(module, *name)]
    assert problems == []


def test_an_old_name_warns_at_the_line_that_uses_it(tmp_path):
    lines = [
        "from groupcheck import storage",
        "from groupcheck.config import Running, load_config",
        "from groupcheck.training.course import *",
        "print(storage.is_local('/a'), Running.__name__, Course.__name__)",
    ]
    (tmp_path / "old.py").write_text("\n".join(lines))
    done = run_program(sys.executable, "old.py", cwd=tmp_path)
    assert done.stdout == "True TrainingSettings Task\n"
    for line, message in [
        (1, "groupcheck.storage is deprecated. Use groupcheck.store.storage."),
        (2, "groupcheck.config.Running is deprecated. Use groupcheck.config.training.TrainingSettings."),
        (3, "groupcheck.training.course.Course is deprecated. Use groupcheck.training.task.Task."),
    ]:
        assert f"old.py:{line}: DeprecationWarning: {message}" in done.stderr
    assert "load_config is deprecated" not in done.stderr


def test_an_old_argument_and_attribute_reach_the_new_one():
    from groupcheck.training.loop import Trainer

    engine = type("Engine", (), {"ranks": None})()
    with pytest.warns(DeprecationWarning, match="course .*Use task"):
        trainer = Trainer(engine, course="the task", settings=None, checkpoints=None, progress=None)
    with pytest.warns(DeprecationWarning, match="Trainer.course"):
        assert trainer.course == trainer.task == "the task"


def test_setting_a_constant_through_an_old_module_takes_effect(monkeypatch):
    from groupcheck import lock as old
    from groupcheck.store import lock

    monkeypatch.setattr(lock, "LAPSE_SECONDS", 5)
    old.LAPSE_SECONDS = 1
    assert lock.LAPSE_SECONDS == 1


def test_a_name_that_never_was_is_an_ordinary_error():
    for statement in ("from groupcheck.workdir import nothing", "from groupcheck.config import nothing"):
        with warnings.catch_warnings(action="ignore"), pytest.raises(ImportError, match="nothing"):
            exec(statement)
