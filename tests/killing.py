"""Killing a training run at work."""

import re
import subprocess
import tempfile

import psutil

from groupcheck.models.file import ModelFile
from live_airflow import alive, wait_for


def killed_midway(command, work, victim, after_step):
    """SIGKILL the `driver` or a `rank`, once it has saved that step. Every rank must end. Returns the output."""

    def saved():
        steps = [int(re.search(r"step(\d+)", file.name)[1]) for file in work.glob("_checkpoints/*.safetensors")]
        return driver.poll() is not None or min(steps, default=0) >= after_step

    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, cwd=work.parent) as driver:
            wait_for(saved, 240, pause=0.02)
            ranks = [process for process in psutil.Process().children(recursive=True) if _is_rank(process)]
            if ranks:
                (driver if victim == "driver" else ranks[-1]).kill()
        output.seek(0)
        text = output.read()
    assert ranks and driver.returncode, text
    wait_for(lambda: not alive(ranks), 30)
    assert not (work / "model.safetensors").exists()
    return text


def _is_rank(process):
    return "LOCAL_RANK" in (process.as_dict(["environ"])["environ"] or ())


def assert_same_weights(work, other):
    found, expected = (ModelFile.load(str(folder / "model.safetensors")) for folder in (work, other))
    assert {name: array.tobytes() for name, array in found.weights.items()} == {
        name: array.tobytes() for name, array in expected.weights.items()
    }
    assert found.metrics == expected.metrics
    assert not (work / "_checkpoints").exists()
