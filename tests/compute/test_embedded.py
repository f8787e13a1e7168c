"""The threads and the processes that run a stage on this machine."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from built_groups import spread
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job
from groupcheck.compute.session import Session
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
