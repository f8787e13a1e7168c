"""The jobs on YARN, submitted by hand. The nodes have no Python but the packed one."""

import pytest

from groupcheck import assets
from groupcheck.compute.spark.yarn import error_in
from groupcheck.errors import InputError
from groupcheck.pipeline import TRAINING_STEPS
from groupcheck.store import storage
from helpers import assert_refused, entities_in, run_program, write_json
from yarn_jobs import on_yarn, submit, training_of

pytestmark = pytest.mark.cluster


def test_each_job_in_turns_of_client_and_cluster_mode_on_hdfs(yarn, local, folder):
    config = local.upload(f"{folder}/in")
    for number, step in enumerate(TRAINING_STEPS):
        flags = ["--workingPath", f"{folder}/work", "--numPartitions", 2] + ["--config", config] * (not number)
        done = run_program(*submit(yarn, ("cluster", "client")[number % 2], assets.JOBS / f"{step}.py", *flags))
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert training_of(f"{folder}/work")["workers"] == 2
    assert entities_in(f"{folder}/work") == local.entities


def test_a_run_with_everything_on_s3_and_then_one_that_follows_it_from_a_local_disk(yarn, local, tmp_path):
    config, work = local.upload(f"{yarn.s3}/run/in"), f"{yarn.s3}/run/work"
    done = run_program(*on_yarn(yarn, "run", "--config", config, "--workingPath", work))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "rank 1: " in done.stdout and entities_in(work) == local.entities

    storage.copy(work, str(tmp_path))
    follow = ["spark-submit", "--master", "local[2]", assets.JOBS / "repair.py", "--previous", work, "--workingPath"]
    for own in (tmp_path, work):  # the second replaces outputs on S3
        done = run_program(*follow, own)
        assert done.returncode == 0, done.stdout + done.stderr
        assert entities_in(str(own)) == local.entities


def test_a_table_on_s3_trains_a_network_in_a_local_working_path(yarn, tmp_path):
    rows = "".join(f'{{"x": {number % 2}, "y": {number % 2}}}\n' for number in range(40))
    storage.write(f"{yarn.s3}/table/rows.jsonl", rows.encode())
    network = {"input": {"columns": ["x"]}, "layers": [{"size": 1}], "target": "y", "loss": "squaredError"}
    data = {"path": f"{yarn.s3}/table/rows.jsonl"}
    write_json(tmp_path / "config.json", {"data": data, "network": network, "training": {"epochs": 1}})
    flags = ["--config", tmp_path / "config.json", "--workingPath", tmp_path / "work", "--master", "local[2]"]
    done = run_program("groupcheck", "fit", *flags)
    assert done.returncode == 0 and (tmp_path / "work/model.safetensors").exists(), done.stdout + done.stderr


def test_executors_without_groupcheck_are_told_of_pack(yarn, local, folder):
    flags = ["--config", local.upload(folder), "--workingPath", f"{folder}/work", "--master", "yarn"]
    checked = run_program("groupcheck", "check", *flags)  # which lists its problems below a heading
    assert checked.returncode == 2 and "groupcheck pack" in checked.stderr and "Traceback" not in checked.stderr
    assert_refused(run_program("groupcheck", "run", *flags, "--environment", "hdfs:///none.tar"), "groupcheck pack")


def test_an_archive_of_other_code_is_refused(yarn, local, folder):
    flags = ["--config", local.upload(folder), "--workingPath", f"{folder}/work"]
    words = submit(
        yarn, "client", "--conf=spark.executorEnv.GROUPCHECK_CODE=0", assets.JOBS / "build_groups.py", *flags
    )
    assert_refused(run_program(*words), "Run groupcheck pack again")


def test_an_error_before_spark_starts_reaches_spark_submit_in_cluster_mode(yarn, folder):
    flags = ["--config", f"{folder}/none.json", "--workingPath", folder]
    done = run_program(*submit(yarn, "cluster", assets.JOBS / "build_groups.py", *flags))
    errors = [error for line in done.stderr.splitlines() if (error := error_in(line))]
    assert done.returncode and isinstance(errors[-1], InputError)
    assert str(errors[-1]) == f"There is no config file at {folder}/none.json. Check --config."
