"""Running one machine's training ranks as child processes. This module does not import PySpark."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from groupcheck.compute.rendezvous import STORE_FILE, Network
from groupcheck.compute.tether import Tether
from groupcheck.errors import GroupcheckError


def run_ranks(
    arguments: Sequence[str],
    ranks: range,
    count: int,
    say: Callable[[str], object],
    network: Network | None = None,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Run `python ARGUMENTS` as each of `ranks`, out of `count` in all, and give `say` each line of their output.

    Without a `network`, these are all the ranks. As soon as one fails, the others are ended.
    """
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1", **(variables or {})}
    environment |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(len(ranks))}
    listeners = [network.listener.fileno()] if network and network.listener else []
    failures: list[str] = []
    with (
        tempfile.TemporaryDirectory(prefix="groupcheck-ranks-") as folder,
        ThreadPoolExecutor(len(ranks)) as waiters,
        Tether(environment=environment) as tether,
    ):
        environment |= network.variables() if network else {STORE_FILE: f"{folder}/store"}

        def wait(rank: int, process: subprocess.Popen) -> None:
            if code := process.wait():
                failures.append(f"rank {rank} ended with {f'code {code}' if code > 0 else signal.Signals(-code).name}")
                tether.cut()

        reading, writing = os.pipe()
        with open(reading, errors="replace") as output:
            with open(writing, "wb") as shared:
                processes = {
                    rank: subprocess.Popen(
                        [sys.executable, *arguments],
                        env=environment | {"RANK": str(rank), "LOCAL_RANK": str(ranks.index(rank))},
                        stdin=subprocess.DEVNULL,
                        stdout=shared,
                        stderr=shared,
                        pass_fds=listeners if rank == 0 else (),
                        start_new_session=True,  # Ctrl-C is for this process, which then ends the ranks
                    )
                    for rank in ranks
                }
            endings = [waiters.submit(wait, *started) for started in processes.items()]
            for line in output:
                say(line.rstrip())
        for ending in endings:  # a process closes its output a moment before it ends
            ending.result()
    if failures:
        say(failures[0])
        raise GroupcheckError(failures[0])
