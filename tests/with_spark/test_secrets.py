"""Keys and passwords reach the job, and stay out of command lines, containers' environments and Spark's logs."""

import os

import pytest

from groupcheck.compute.job import Job
from groupcheck.compute.spark import s3_keys, shipping, submit_command
from groupcheck.compute.spark.backend import OnSpark
from groupcheck.compute.stage import PartitionNumber
from watching import watched

KEYS = {"AWS_ACCESS_KEY_ID": "hunter2-id", "AWS_SECRET_ACCESS_KEY": "hunter2-key", "AWS_SESSION_TOKEN": "hunter2-token"}


@pytest.fixture
def keys(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


def test_no_key_is_put_in_a_containers_environment(keys, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    passed = shipping.variables("spark.executorEnv")
    assert passed["spark.executorEnv.AWS_REGION"] == "eu-west-1" and "hunter2" not in str(passed)


def test_python_workers_get_the_keys_only_for_a_path_on_s3(spark, keys, monkeypatch, tmp_path):
    context, backend = spark.sparkContext, OnSpark(lambda _: spark)
    job = Job(backend, str(tmp_path), 1)
    monkeypatch.setattr(context, "environment", dict(context.environment))

    def found_by_a_worker(*paths):
        backend.reach(*paths)
        (found,) = job.map(lambda _: os.environ.get("AWS_SECRET_ACCESS_KEY"), PartitionNumber())
        return found

    assert found_by_a_worker("/data", "hdfs://main/data", None) != "hunter2-key"
    assert found_by_a_worker("/data", "s3a://bucket/data") == "hunter2-key"
    assert "hunter2" not in context.getConf().toDebugString()


def test_a_driver_on_yarn_finds_the_keys_in_what_spark_submits(spark, tmp_path, monkeypatch):
    jvm, file = spark._jvm, tmp_path / "__spark_conf__/__spark_hadoop_conf__.xml"
    hadoop = jvm.org.apache.hadoop.conf.Configuration()
    util = getattr(getattr(jvm.org.apache.spark.deploy, "SparkHadoopUtil$"), "MODULE$")
    util.appendS3CredentialsFromEnvironment(hadoop, None, *KEYS.values())
    file.parent.mkdir()
    hadoop.writeXml(stream := jvm.java.io.FileOutputStream(str(file)))
    stream.close()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    s3_keys.take_s3_keys_of_submitter()
    assert os.environ == KEYS


def test_spark_hides_secrets_in_its_ui_and_event_log(spark):
    jvm = spark._jvm
    secrets = {"db.pwd": "hunter2", "account.key": "hunter2", "url": "x://me:hunter2@db/", "sas": "x://a/?sig=hunter2"}
    settings = jvm.PythonUtils.toScalaMap(secrets | {"plain": "shown"}).toSeq()
    shown = jvm.org.apache.spark.util.Utils.redact(spark._jsc.sc().conf(), settings).toString()
    assert "hunter2" not in shown and "(plain,shown)" in shown


def test_only_the_settings_before_the_application_are_rewritten():
    words = [
        "submit",
        "-v",
        "--conf",
        "a=1",
        "--name",
        "--conf",
        "--conf=b=x=y",
        "-c",
        "c=3",
        "job.py",
        "--conf",
        "a=0",
    ]
    expected = ["submit", "--conf", "a=2", "--conf", "b=x=y", "--conf", "c=3", "-v", "--name", "--conf", *words[-3:]]
    assert submit_command.with_conf(words, {"a": "2"}) == expected


JOB = """
from pyspark import SparkConf, SparkContext
SparkContext._ensure_initialized()
conf, java = SparkConf(), SparkContext._jvm.java.lang
found = [conf.get(f"spark.{name}") for name in ("given", "site")] + [java.System.getProperty("store.password")]
print(ascii([*found, java.Runtime.getRuntime().maxMemory() < 2**29 + 2**27]))
"""


def test_settings_reach_a_real_job_and_no_command_line(tmp_path):
    odd = "hunter2 ü=\\#'"
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "spark-defaults.conf").write_text("spark.given default\nspark.site kept\n")
    conf = {"spark.given": odd, "spark.driver.memory": "512m"}
    conf["spark.driver.extraJavaOptions"] = '-Da=1 -Dstore.password="hunter2 #b"'
    words = submit_command.with_conf(["spark-submit", "--master", "local[1]", "job.py"], conf)
    (folder := tmp_path / "a b").mkdir()
    words = submit_command.with_conf_in(folder, words, is_driver_here=True)
    seen = watched(*words, scratch=tmp_path / "tmp", env={"SPARK_CONF_DIR": str(tmp_path)})
    assert ascii([odd, "kept", "hunter2 #b", True]) in seen.output
    assert "org.apache.spark.deploy.SparkSubmit" in seen.words and "hunter2" not in str(seen.words)
