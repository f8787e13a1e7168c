"""With no variable set, nothing on one machine listens beyond loopback, and Spark's scratch files are closed."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from groupcheck.compute.rank_processes import run_ranks
from groupcheck.compute.spark.rank_network import LogServer, network_of
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import GroupcheckError
from helpers import ROOT, config_with, metrics_of, write_json
from networks import xor_with
from watching import beyond_loopback, watched

STARTS = {
    "fit": ["groupcheck", "fit", "--master", "local[2]"],
    "spark-submit": ["spark-submit", "--master", "local[2]", ROOT / "jobs/train_network.py"],
    "no Spark": [sys.executable, "-m", "groupcheck.training"],
}
# As on an edge node, whose settings are meant for jobs on the cluster.
SITE_DEFAULTS = "spark.ui.enabled true\nspark.driver.bindAddress 0.0.0.0\n"
QUICK = {("fit", 2), ("no Spark", 1)}


@pytest.mark.parametrize(
    ("start", "workers"),
    [pytest.param(s, n, marks=() if (s, n) in QUICK else pytest.mark.slow) for s in STARTS for n in (1, 2)],
)
def test_training_listens_only_on_loopback_and_one_rank_not_at_all(tmp_path, start, workers):
    (tmp_path / "spark-defaults.conf").write_text(SITE_DEFAULTS)
    config = write_json(
        tmp_path / "config.json", xor_with({"type": "gru", "size": 4}, workers=workers, maxIterations=200)
    )
    flags = "--config", config, "--workingPath", tmp_path / "work"
    seen = watched(*STARTS[start], *flags, scratch=tmp_path / "tmp", env={"SPARK_CONF_DIR": str(tmp_path)})
    is_its_own_rank = (start, workers) == ("no Spark", 1)
    assert seen.ranks == (set() if is_its_own_rank else set(range(workers)))
    assert metrics_of(tmp_path / "work")["training"]["workers"] == workers
    assert not beyond_loopback(seen.listeners)
    assert len(seen.rank_listeners) == (workers if workers > 1 else 0)  # gloo's, and no store's
    assert bool(seen.listeners - seen.rank_listeners) == (start != "no Spark")
    assert seen.block_modes == (set() if start == "no Spark" else {0o700})


@pytest.mark.parametrize("master", [None, pytest.param("local[2]", marks=pytest.mark.slow)])
def test_a_whole_run_opens_no_port_and_no_scratch_file(sample, tmp_path, master):
    config = config_with(sample, tmp_path, model={"name": "gcn"}, training={"epochs": 1})
    flags = "--config", config, "--workingPath", tmp_path / "work", "--numPartitions", 2
    seen = watched("groupcheck", "run", *flags, *(["--master", master] if master else []), scratch=tmp_path / "tmp")
    if master:
        assert seen.ranks == {0} and seen.listeners and not beyond_loopback(seen.listeners) | seen.rank_listeners
        assert "train.py" in {path.name for path in seen.files}
    else:
        assert not seen.listeners
    assert not [path for path, is_open in seen.files.items() if is_open]


def test_the_tasks_of_a_cluster_meet_at_the_address_of_the_first():
    hosts, barrier, said = ["127.0.0.1", "localhost"], threading.Barrier(2, timeout=20), ["", ""]

    def join(number):
        def gather(text):
            said[number] = text
            barrier.wait()
            return said

        infos = [SimpleNamespace(address=f"{host}:7000") for host in hosts]
        task = SimpleNamespace(partitionId=lambda: number, getTaskInfos=lambda: infos, allGather=gather)
        with network_of(task, TrainingSettings()) as network:
            return network, network.listener and network.listener.getsockname()

    with ThreadPoolExecutor(2) as pool:
        (first, bound), (second, unbound) = pool.map(join, range(2))
    assert bound == (first.host, first.port) == (second.host, second.port) and first.host == hosts[0] and not unbound


def test_the_log_server_listens_on_the_drivers_address():
    (server := LogServer(None)).start("127.0.0.1")
    assert server.server.socket.getsockname() == ("127.0.0.1", server.port)
    server.shutdown()


@pytest.mark.parametrize(("ending", "named"), [("sys.exit(3)", "code 3"), ("os.kill(os.getpid(), 9)", "SIGKILL")])
def test_a_rank_that_fails_ends_the_others(ending, named):
    script = f"import os, sys, time; time.sleep(600) if os.environ['RANK'] == '0' else (print('last words'), {ending})"
    lines = []
    with pytest.raises(GroupcheckError, match=f"^rank 1 ended with {named}$"):
        run_ranks(["-c", script], range(2), 2, lines.append)
    assert lines[0] == "last words"
