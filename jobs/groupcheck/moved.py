"""Where the modules and names of release 0.1 have gone. The old ones still work, with a DeprecationWarning.

The tables at the top list every change, and an import hook applies them. So no other module carries an alias.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Each module of release 0.1 that lost names, and the modules that hold them now. One that still exists lists itself.
MODULES: dict[str, tuple[str, ...]] = {
    "builder": ("tabular.builder",),
    "cli": ("cli", "cli.commands"),
    "columns": ("inputs.required_columns",),
    "config": ("config", "config.architectures", "config.training"),
    "console": ("console", "config.flags"),
    "delimited": ("inputs.csv_files",),
    "features.dataset": ("features.dataset", "store.schemas", "resolve.truth"),
    "features.spelling": ("inputs.spelling",),
    "features.state": ("features.state", "store.schemas"),
    "features.transform": ("tabular.transform",),
    "features.values": ("inputs.values", "inputs.dates"),
    "init": ("cli.init",),
    "init.command": ("cli.init.command",),
    "init.field_types": ("cli.init.field_types",),
    "init.peeking": ("cli.init.peeking",),
    "init.roles": ("cli.init.roles",),
    "java": ("spark.java",),
    "lock": ("store.lock",),
    "masking": ("config.masking",),
    "masters": ("spark.masters",),
    "model_commands": ("cli.model_commands",),
    "models.entities": ("resolve.entities",),
    "models.file": ("models.file",),
    "models.layers": ("tabular.layers",),
    "models.linkage": ("resolve.splitting", "store.schemas"),
    "models.network_file": ("tabular.model_file",),
    "models.networks": ("models.architectures",),
    "models.stacks": ("tabular.stacks",),
    "models.store": ("models.export", "serving.model_files"),
    "network_config": ("tabular.config",),
    "network_demos": ("cli.tabular_demos",),
    "oozie.coordinator_action": ("oozie.coordinator_action", "oozie.coordinator_functions"),
    "oozie.hollow": ("oozie.empty_segments",),
    "oozie.launching": ("oozie.launcher",),
    "oozie.places": ("oozie.paths",),
    "oozie.running": ("oozie.runner",),
    "oozie.words": ("oozie.arguments",),
    "oozie.work": ("oozie.action_plan",),
    "params": ("config.flags",),
    "production.promotion": ("production.promotion",),
    "registry": ("config.registry",),
    "sections": ("config.sections",),
    "serving.cells": ("inputs.python_values", "inputs.cells"),
    "serving.groups": ("serving.groups",),
    "serving.tables": ("tabular.predictor",),
    "sources": ("inputs.table_files",),
    "steps.build_dataset": ("steps.build_dataset", "spark.group_dataset", "spark.knowledge"),
    "steps.cleaning": ("spark.ingest.record_cleaning",),
    "steps.components": ("spark.components.rounds",),
    "steps.contraction": ("spark.components.contraction",),
    "steps.distributor": ("spark.distributor",),
    "steps.entity_ids": ("spark.entity_ids",),
    "steps.executor_errors": ("spark.executor_errors",),
    "steps.fit_transform": ("tabular.fit_transform",),
    "steps.frames": ("spark.queries",),
    "steps.given_groups": ("spark.ingest.given_groups",),
    "steps.inputs": ("spark.ingest.raw_tables",),
    "steps.link_cleaning": ("spark.ingest.link_cleaning",),
    "steps.network_dataset": ("tabular.dataset",),
    "steps.parcels": ("spark.components.blocks",),
    "steps.parsing": ("spark.ingest.parsing",),
    "steps.placement": ("spark.placement",),
    "steps.reading": ("spark.ingest.scan", "spark.ingest.inferred_schema"),
    "steps.repair": ("steps.repair", "spark.repairing"),
    "steps.score": ("steps.score", "spark.group_scores"),
    "steps.session": ("spark.session",),
    "steps.splits": ("spark.splits",),
    "steps.tables": ("spark.tables", "store.schemas"),
    "steps.train": ("steps.train", "training.plan", "spark.distributor"),
    "storage": ("store.storage",),
    "streams": ("tabular.streams",),
    "summary": ("report.summary",),
    "tensorfile": ("store.tensorfile",),
    "tether": ("spark.tether",),
    "training.__main__": ("training.__main__", "cli.torchrun"),
    "training.course": ("training.task",),
    "training.decisions": ("training.groups.tuning",),
    "training.engines": ("training.engine",),
    "training.examples": ("tabular.examples",),
    "training.group_course": ("training.groups.task",),
    "training.group_share": ("training.groups.shard",),
    "training.held_out": ("training.groups.held_out",),
    "training.loader": ("training.loader",),
    "training.metrics": ("training.groups.metrics",),
    "training.network_plan": ("tabular.plan",),
    "training.network_run": ("tabular.fit",),
    "training.plan": ("training.plan", "training.groups.plan"),
    "training.rank": ("training.worker",),
    "training.ranks": ("training.process_group",),
    "training.run": ("training.groups.fit",),
    "training.sharing": ("training.gradient_sharing",),
    "training.stack_engines": ("tabular.parallel_engines",),
    "training.table_course": ("tabular.task",),
    "transform_spec": ("tabular.transform_spec",),
    "workdir": ("store.workdir", "store.outputs", "store.formats", "store.previous", "pipeline"),
}

# By old module: the functions, classes and constants that have a new name.
NAMES: dict[str, dict[str, str]] = {
    "config": {"Running": "TrainingSettings"},
    "features.dataset": {"SCHEMA": "LABELLED_DATASET", "group_rows": "labelled_rows"},
    "models.file": {"NETWORK_KIND": "TABULAR_KIND"},
    "models.linkage": {"SCORED_SCHEMA": "LABELLED_PAIR_SCORES"},
    "models.network_file": {"NetworkFile": "TabularModelFile"},
    "models.networks": {"build_network": "build_group_network"},
    "models.store": {"Source": "ModelSource"},
    "network_config": {
        "NetworkTraining": "TabularTraining",
        "NetworkConfig": "TabularConfig",
        "is_network_config": "is_tabular_config",
        "load_network_config": "load_tabular_config",
    },
    "oozie.hollow": {"Hollow": "PathWithEmptySegment"},
    "oozie.places": {"Places": "PathResolver"},
    "production.promotion": {"Verdict": "Decision"},
    "serving.groups": {"GroupJudge": "GroupPredictor"},
    "sources": {"Wanted": "WantedColumn", "Source": "TableFiles"},
    "steps.inputs": {"RawInput": "RawTables", "Inputs": "InputReader"},
    "steps.parcels": {"PARCEL_BYTES": "BLOCK_BYTES", "Parcels": "Blocks", "Parcel": "Block"},
    "summary": {"network_headline": "tabular_headline"},
    "training.course": {"Course": "Task"},
    "training.group_course": {"GroupCourse": "GroupTask"},
    "training.group_share": {"GroupShare": "GroupShard"},
    "training.loader": {"Share": "Shard"},
    "training.network_plan": {"NetworkPlan": "TabularPlan"},
    "training.plan": {"Plan": "GroupPlan"},
    "training.run": {"read_shares": "read_shards"},
    "training.table_course": {"TableCourse": "TabularTask"},
    "workdir": {"NETWORK_DATASET": "TABULAR_DATASET"},
}

# By present module: the arguments that have a new name, in all of its functions and methods.
ARGUMENTS: dict[str, dict[str, str]] = {
    "groupcheck_airflow.run_tasks": {"verdict": "decision"},
    "oozie.coordinator": {"places": "resolver"},
    "oozie.job": {"places": "resolver"},
    "spark.components.blocks": {"parcels": "blocks"},
    "spark.components.contraction": {"parcels": "blocks"},
    "tabular.parallel_engines": {"course": "task"},
    "training.engine": {"course": "task"},
    "training.groups.fit": {"shares": "shards"},
    "training.groups.held_out": {"share": "shard"},
    "training.loader": {"share": "shard"},
    "training.loop": {"course": "task"},
    "training.progress": {"course": "task"},
}

# By present module and class: the methods and attributes that have a new name.
MEMBERS: dict[str, dict[str, dict[str, str]]] = {
    "oozie.job": {"Job": {"places": "resolver"}},
    "spark.tables": {"Scratch": {"keep_parcels": "keep_blocks"}},
    "training.loop": {"Trainer": {"course": "task"}},
}

_PACKAGE = "groupcheck"


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, _: Any = None) -> ModuleSpec | None:
        key = name.removeprefix(f"{_PACKAGE}.")
        if key == name and not name.startswith(f"{_PACKAGE}_airflow."):
            return None
        if key in MODULES and key not in MODULES[key]:
            is_package = any(other.startswith(f"{key}.") for other in MODULES)
            return ModuleSpec(name, _GoneModuleLoader(key), is_package=is_package)  # type: ignore[arg-type]
        if (key in MODULES or key in ARGUMENTS or key in MEMBERS) and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _ChangedModuleLoader(key, spec.loader)  # type: ignore[assignment]
            return spec
        return None


class _GoneModuleLoader:
    """Makes a stand-in for a module that no longer exists. Reading or setting a name reaches its new home."""

    def __init__(self, key: str) -> None:
        self._key = key

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        key = self._key

        class StandIn(ModuleType):
            def __getattr__(self, name: str) -> Any:
                return _public_names(key) if name == "__all__" else _look_up(key, name)

            def __setattr__(self, name: str, value: Any) -> None:
                home = None if isinstance(value, ModuleType) else _home_of(key, name)
                ModuleType.__setattr__(*(home or (self, name)), value)

        return StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _warn(module.__name__, f"{_PACKAGE}.{MODULES[self._key][0]}")


class _ChangedModuleLoader:
    """Loads a module as usual, then makes it answer to the names and arguments that it has lost."""

    def __init__(self, key: str, loader: Any) -> None:
        self._key, self._loader = key, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        if self._key in MODULES:
            vars(module)["__getattr__"] = functools.partial(_look_up, self._key)
        if renamed := ARGUMENTS.get(self._key):
            _accept_old_arguments(module, module.__name__, renamed)
        for owner, members in MEMBERS.get(self._key, {}).items():
            for old, new in members.items():
                setattr(getattr(module, owner), old, _old_member(old, new))


def _home_of(key: str, name: str) -> tuple[ModuleType, str] | None:
    new_name = NAMES.get(key, {}).get(name, name)
    for home in MODULES[key] if not name.startswith("__") else ():
        module = import_module(f"{_PACKAGE}.{home}")
        if new_name in vars(module):
            return module, new_name
    return None


def _look_up(key: str, name: str) -> Any:
    home = _home_of(key, name)
    if home is None:
        raise AttributeError(f"module '{_PACKAGE}.{key}' has no attribute {name!r}")
    _warn(f"{_PACKAGE}.{key}.{name}", f"{home[0].__name__}.{home[1]}")
    return getattr(*home)


def _public_names(key: str) -> list[str]:
    found = [name for home in MODULES[key] for name in vars(import_module(f"{_PACKAGE}.{home}"))]
    return [name for name in (*found, *NAMES.get(key, ())) if not name.startswith("_")]


def _accept_old_arguments(owner: Any, module_name: str, renamed: dict[str, str]) -> None:
    """Wrap those functions of a module or a class that have one of the new arguments."""
    for name, found in list(vars(owner).items()):
        function = found.__func__ if isinstance(found, classmethod) else found
        if getattr(function, "__module__", None) != module_name:
            continue
        if inspect.isclass(found):
            _accept_old_arguments(found, module_name, renamed)
        elif inspect.isfunction(function) and inspect.signature(function).parameters.keys() & renamed.values():
            wrapped = _taking_old_arguments(function, renamed)
            setattr(owner, name, wrapped if function is found else classmethod(wrapped))


def _taking_old_arguments(function: Callable[..., Any], renamed: dict[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        for old in renamed.keys() & named.keys():
            _warn(f"The argument {old} of {function.__qualname__}", renamed[old])
            named[renamed[old]] = named.pop(old)
        return function(*arguments, **named)

    return call


def _old_member(old: str, new: str) -> property:
    def read(owner: object) -> Any:
        _warn(f"{type(owner).__name__}.{old}", new)
        return getattr(owner, new)

    return property(read, lambda owner, value: setattr(owner, new, value))


def _warn(old: str, new: str) -> None:
    """Points at the caller's line, because Python by default shows only the warnings of the script that was run."""
    frame, level = sys._getframe(), 1
    while frame.f_back and (frame.f_code.co_filename == __file__ or "importlib._bootstrap" in frame.f_code.co_filename):
        level += frame.f_code.co_filename == __file__  # warnings.warn itself does not count importlib's frames
        frame = frame.f_back
    warnings.warn(f"{old} is deprecated. Use {new}.", DeprecationWarning, stacklevel=level)
