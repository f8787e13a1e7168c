import subprocess
import sys

import psutil
import pytest

from live_airflow import alive, wait_for

# The grandchild is orphaned, in a session of its own, and deaf to SIGTERM.
OWNER = """
import subprocess, sys
from groupcheck.compute.tether import Tether

with Tether(grace_seconds=0.2):
    subprocess.run(["sh", "-c", "trap '' TERM; sleep 600 & echo $!"], start_new_session=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_what_the_block_started_ends_and_nothing_else(killed):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        grandchild = psutil.Process(int(owner.stdout.readline()))
        bystander = psutil.Popen(["sleep", "600"])
        if killed:
            owner.kill()
    wait_for(lambda: not alive([grandchild]), 20)
    assert alive([bystander])
    bystander.kill()
    bystander.wait()
