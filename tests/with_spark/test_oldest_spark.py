"""The Spark back end on the oldest Spark that is supported, which `make test-slow` installs."""

import os
import sys

import pytest

from helpers import ROOT, run_program

OLDEST = ROOT / "build/pyspark35"
pytestmark = pytest.mark.slow


@pytest.fixture
def oldest():
    """Runs Python with that Spark ahead of the installed one."""
    assert OLDEST.is_dir(), "run make test-slow, which installs it"
    path = os.pathsep.join(filter(None, [str(OLDEST), os.environ.get("PYTHONPATH")]))
    env = {"PYTHONPATH": path, "SPARK_HOME": str(OLDEST / "pyspark")}
    return lambda *words: run_program(sys.executable, *words, env=env, cwd=ROOT)


def test_both_python_and_the_jvm_are_the_oldest_that_the_package_allows(oldest):
    assert oldest("-c", "import pyspark; print(pyspark.__version__)").stdout.startswith("3.5.")
    assert "version 3.5." in oldest("-c", "import os; os.system('spark-submit --version')").stderr
    assert '"pyspark>=3.5,' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    "tests",
    [
        ("test_frames.py", "classic"),
        ("test_frames.py", "connect"),
        ("test_cluster.py", "the_whole_pipeline"),  # --master, and ranks in barrier tasks
        ("test_cluster.py", "ranks_meet"),  # spark-submit
    ],
    ids=" ".join,
)
def test_these_tests_pass_on_it(oldest, tests, tmp_path):
    file, chosen = tests
    done = oldest("-m", "pytest", f"tests/with_spark/{file}", "-x", "-m", "", "-k", chosen, "--basetemp", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
