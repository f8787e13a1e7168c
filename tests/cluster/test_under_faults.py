"""Losing a daemon in the middle of a job. The job ends as if nothing had happened, or says why, and a retry does."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from groupcheck import assets
from groupcheck.models.file import ModelFile
from groupcheck.store import storage
from hadoop_cluster import NODE_MANAGERS
from helpers import entities_in, run_program
from live_airflow import wait_for
from yarn_jobs import on_yarn, submit

pytestmark = pytest.mark.cluster


@contextmanager
def running(words, log):
    """Yields a function that waits for a text in the output. Afterwards the function has the exit code."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (
        log.open("w") as output,
        subprocess.Popen(words, stdout=output, stderr=output, env=os.environ | {"PATH": path}) as job,
    ):

        def reach(text):
            wait_for(lambda: text in log.read_text() or job.poll() is not None, pause=0.1)
            assert job.poll() is None, log.read_text()

        try:
            yield reach
            reach.code = job.wait(1200)
        finally:
            job.kill()


def assert_done_or_retried(words, code, log):
    print(f"the job ended with {code}:", log.read_text()[-1500:])
    if code:
        assert code == 1 and re.search(r"^groupcheck: ", log.read_text(), re.MULTILINE), log.read_text()
        again = run_program(*words)
        assert again.returncode == 0, again.stdout + again.stderr
        return again.stdout
    return log.read_text()


def weights(work):
    return {name: own.tobytes() for name, own in ModelFile.load(f"{work}/model.safetensors").weights.items()}


def test_a_killed_data_node(yarn, local, folder, tmp_path):
    words = on_yarn(yarn, "run", "--config", local.upload(f"{folder}/in"), "--workingPath", f"{folder}/work")
    with running(words, tmp_path / "log") as job:
        job("[2/6]")
        yarn.kill("dn2")
    try:
        assert_done_or_retried(words, job.code, tmp_path / "log")
        assert entities_in(f"{folder}/work") == local.entities
    finally:
        yarn.start("dn2")


def test_a_name_node_that_is_down_for_a_while(yarn, local, folder, tmp_path):
    words = on_yarn(yarn, "run", "--config", local.upload(f"{folder}/in"), "--workingPath", f"{folder}/work")
    with running(words, tmp_path / "log") as job:
        for moment in ("[2/6]", "epoch 1/4"):  # while Spark writes, and while the ranks do
            job(moment)
            yarn.restart_name_nodes(after_seconds=20)
    assert_done_or_retried(words, job.code, tmp_path / "log")
    assert entities_in(f"{folder}/work") == local.entities


def test_a_killed_node_manager_during_training(yarn, local, folder, tmp_path):
    config = local.upload(f"{folder}/in", training=local.training | {"epochs": 100}, model={"name": "gcn"})
    unbroken, work = str(tmp_path / "unbroken"), f"{folder}/work"
    for own in (unbroken, work):
        storage.copy(f"{local.work}/groupDataset", f"{own}/groupDataset")
    train = [assets.JOBS / "train.py", "--config", config, "--workingPath"]
    assert run_program("spark-submit", "--master", "local[2]", *train, unbroken).returncode == 0

    def has_a_rank(name):
        return any(
            "LOCAL_RANK" in (own.as_dict(["environ"])["environ"] or ()) for own in yarn.processes[name].children(True)
        )

    words = submit(yarn, "client", *train, work)
    with running(words, tmp_path / "log") as job:
        job("epoch 5/100")
        victim = next(filter(has_a_rank, NODE_MANAGERS))
        yarn.kill(victim)
    try:
        assert "resuming from the checkpoint" in assert_done_or_retried(words, job.code, tmp_path / "log")
        assert weights(work) == weights(unbroken)
    finally:
        yarn.start(victim)
