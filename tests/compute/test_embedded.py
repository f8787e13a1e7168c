"""The threads and the processes that run a stage on this machine."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import loky
import psutil
import pytest

from built_groups import spread
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job
from groupcheck.compute.session import Session
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError, InputError
from live_airflow import alive, wait_for
from random_tables import random_table, rows_in

COMMAND = """
import os, sys, time
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job

def work(_):
    os.write(1, b"started\\n")
    time.sleep(600)

backend = Embedded()
backend.cores = 2
Job(backend, sys.argv[1], 2, is_heavy=True).map(work, [0, 1])
"""


@pytest.fixture
def heavy(tmp_path):
    with closing(Embedded()) as backend:
        backend.cores = 2
        yield Job(backend, str(tmp_path), 5, is_heavy=True)


def workers_of(job):
    return [psutil.Process(pid) for pid in set(job.map(lambda _: os.getpid(), range(job.partitions)))]


def test_only_a_heavy_job_gets_processes_which_give_the_same_and_end_with_it(heavy):
    light, rows = replace(heavy, is_heavy=False), random_table(300)
    assert workers_of(light) == workers_of(replace(heavy, partitions=1)) == [psutil.Process()]
    assert psutil.Process() not in (workers := workers_of(heavy))
    found = [job.aggregate(spread(job, rows), ["word"], {"n": ("id", "count")}) for job in (light, heavy)]
    assert light.map(rows_in, found[0]) == [*map(rows_in, heavy.map(lambda some: some, found[1]))]
    heavy.runner.close()
    assert not alive(workers)


@pytest.mark.parametrize(("load", "partitions", "is_heavy"), [(0, 1, False), (0.5, 2, False), (4.1, 6, True)])
def test_the_size_of_the_data_sets_the_partitions_unless_the_user_does(heavy, load, partitions, is_heavy):
    for given in (None, 11):
        job = Session(heavy.runner, {"workingPath": heavy.folder, "numPartitions": given}, None).sized(heavy, load)
        assert (job.partitions, job.is_heavy) == (given or partitions, is_heavy)


def test_a_workers_error_is_raised_as_it_is_and_stops_the_others(heavy):
    def refuse(partition):
        if partition == 0:
            raise InputError("Mend the input.")
        time.sleep(600)

    workers = workers_of(heavy)
    with pytest.raises(InputError, match=r"^Mend the input\.$"):
        heavy.map(refuse, range(5))
    assert not alive(workers)


def test_a_killed_worker_is_explained_and_the_next_stage_gets_new_ones(heavy):
    test = os.getpid()
    with pytest.raises(GroupcheckError, match="lack of memory"):
        heavy.map(lambda _: os.getpid() == test or os.kill(os.getpid(), signal.SIGKILL), range(5))
    assert heavy.map(abs, [-1, -2]) == [1, 2]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_the_workers_end_with_the_command(tmp_path, ending):
    with psutil.Popen([sys.executable, "-c", COMMAND, tmp_path], stdout=subprocess.PIPE) as command:
        assert command.stdout.readline() == command.stdout.readline() == b"started\n"
        started = command.children(recursive=True)
        command.send_signal(ending)
    assert len(started) >= 2
    wait_for(lambda: not alive(started), 30, pause=0.1)


def test_a_pool_that_cannot_start_says_why(heavy, monkeypatch):
    def refuse(*_, **__):
        raise OSError("There are no semaphores.")

    monkeypatch.setattr(loky, "ProcessPoolExecutor", refuse)
    with pytest.raises(OSError, match="no semaphores"):
        heavy.map(abs, [-1, -2])


RANK = """
import os, pathlib

def train(folder, *_):
    pathlib.Path(folder, "rank " + os.environ["RANK"]).touch()
"""


def test_ranks_import_what_the_command_does_and_nothing_from_its_folder(tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    (library / "noting_rank.py").write_text(RANK)
    (tmp_path / "pickle.py").write_text("raise SystemExit('A file of the user was imported.')")
    monkeypatch.syspath_prepend(library)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Embedded, "rank_count", lambda *_: 2)
    from noting_rank import train

    Embedded().launch(partial(train, tmp_path), TrainingSettings(), str(tmp_path))
    assert sorted(path.name for path in tmp_path.glob("rank *")) == ["rank 0", "rank 1"]


@pytest.mark.parametrize(("limit", "cores"), [("max", 32), (2**63 - 4096, 32), (6 * 2**30, 3), (2**30, 1)])
def test_a_container_gets_no_more_workers_than_its_memory_holds(tmp_path, monkeypatch, limit, cores):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr("groupcheck.compute.embedded._MEMORY_LIMITS", (tmp_path / "memory.max", tmp_path / "absent"))
    monkeypatch.setattr(loky, "cpu_count", lambda: 32)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**37))
    assert Embedded().cores == cores
