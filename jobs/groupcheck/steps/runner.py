"""Running steps in one Spark session, for `groupcheck run` and for the scripts in jobs/."""

import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from importlib import import_module

from groupcheck import console
from groupcheck.config import load_config
from groupcheck.config.flags import Arguments, ParameterFile, describe, read_flags
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.pipeline import JOBS, NETWORK_STEP, STEPS
from groupcheck.report.summary import print_summary
from groupcheck.spark.executor_errors import input_errors_from_executors
from groupcheck.spark.jvm import errors_to_yarn
from groupcheck.spark.session import Session
from groupcheck.store.outputs import ENTITIES, GROUPS, PREVIOUS_ENTITIES
from groupcheck.store.previous import Previous
from groupcheck.store.training_log import detail_in_log
from groupcheck.store.workdir import WorkDir

_PARENT_POLL_SECONDS = 0.2


def submit(step: str) -> None:
    """Run one step as a spark-submit job. Each script in jobs/ only calls this."""
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with console.command(), errors_to_yarn():
        run_steps([step], read_flags(step, f"spark-submit jobs/{step}.py", sys.argv[1:]), shows_detail=True)


def run_steps(steps: Sequence[str], arguments: Arguments, shows_detail: bool = False) -> None:
    warnings.filterwarnings("ignore", module="pyspark")
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    session = Session(" ".join(steps), arguments, WorkDir(arguments["workingPath"], _input_paths(steps[0], arguments)))
    declared = [STEPS[name] for name in steps]
    if any(step.trains for step in declared[1:]):
        session.will_train(load_config(arguments["config"]).training)
    # A mistyped --previous should not cost a whole run.
    previous = arguments.get("previous") if any(step.baseline == "previous" for step in declared) else None
    follows_itself = previous and Previous.lies_in(previous, session.work)
    if previous and not follows_itself:
        Previous.find(previous)
    with session.work.claimed(), closing(session), nullcontext() if shows_detail else detail_in_log(session.work):
        if previous and follows_itself:  # only now, because the claim finishes a killed run's moves
            Previous.find(previous, session.work)
        for number, step in enumerate(declared, 1):
            flags = ParameterFile.load(step.flags).resolve(arguments)
            log.info(f"[{number}/{len(steps)}] {step.name} {describe(flags)}")
            started = time.perf_counter()
            if step.reads:
                # The step itself says what is missing, and a dataset may be trained on by itself.
                with suppress(InputError):
                    session.expect(session.work.manifest(GROUPS), needs_spark=number < len(steps))
            with input_errors_from_executors():
                import_module(step.module).run(session, flags)
            if step in JOBS:  # the last line of `check` should be its conclusion
                log.info(f"{step.name} took {time.perf_counter() - started:.0f} s\n")
        print_summary(session.work, steps)
        session.close()  # first, as stopping Spark takes long enough to be killed in
        if any(ENTITIES.name in (*step.reads, *step.writes) for step in declared):
            session.work.discard(PREVIOUS_ENTITIES)


def _input_paths(step: str, arguments: Arguments) -> list[str]:
    """The user's tables, if this step reads them."""
    if STEPS[step].reads:
        return []
    if step == NETWORK_STEP:
        from groupcheck.tabular.config import load_tabular_config

        return list(filter(None, [load_tabular_config(arguments["config"]).data.path]))
    return [table.path for table in load_config(arguments["config"]).tables.values()]


def _end_with(parent: int) -> None:
    """Exit when the JVM does. Killing spark-submit would otherwise leave this process training, with the lock held."""
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
