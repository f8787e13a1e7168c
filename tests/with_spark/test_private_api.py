"""The private members of PySpark and Airflow still do what spark/private_api.py expects, and no other file uses one."""

import ast
import importlib
import inspect
import json
import logging
import os
import re
import shlex
import smtplib
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest.mock import MagicMock, patch

import pytest
from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.ml.torch.distributor import TorchDistributor

from groupcheck.compute.spark import private_api, yarn
from groupcheck.errors import HeldBack, InputError
from helpers import ROOT

HOME = "jobs/groupcheck/compute/spark/private_api.py"
COVERED = set()
# These look private, but Python documents them.
STANDARD = {"_asdict", "_exit", "_field_defaults", "_fields", "_getframe", "_make", "_replace"}


def relies_on(*members):
    """Decorate a test, so that any failure in it names these members and the file to adapt."""
    COVERED.update(member.rpartition(".")[2] for member in members)

    @contextmanager
    def explained():
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:
            raise AssertionError(f"{' or '.join(members)} has moved or changed. Adapt {HOME}. ({error!r})") from error

    return explained()


@relies_on("SparkContext._ensure_initialized")
def test_pyspark_reads_its_settings_from_a_given_jvm():
    gateway = MagicMock()
    with patch.multiple(SparkContext, _gateway=None, _jvm=None):
        private_api.use_gateway(SparkContext, gateway)
        SparkConf()
    gateway.jvm.SparkConf.assert_called_once_with(True)


@relies_on("SparkContext._jsc", "Scala's SparkContext.maxNumConcurrentTasks", "Scala's SparkContext.getExecutorIds")
def test_slots_are_counted(spark):
    assert private_api.slots_and_executors(spark.sparkContext) == (2, 0)  # a local master has no executors


@relies_on("TorchDistributor._run")
def test_the_distributor_runs_a_function_through_our_launcher(spark):
    launched = []

    def launcher(input_params, script):
        launched.append(input_params["num_processes"])
        subprocess.run([sys.executable, script], check=True)

    distributor = TorchDistributor(3, local_mode=True, use_gpu=False)
    assert private_api.run_with_launcher(distributor, launcher, pow, 2, exp=5) == 32
    assert launched == [3]


@relies_on("pyspark.ml.torch.distributor.LogStreamingServer")
def test_the_distributor_starts_our_log_server(spark):
    server = MagicMock(port=-1)
    distributor = TorchDistributor(1, local_mode=False, use_gpu=False)
    distributor._check_encryption = lambda: 1 / 0  # the next thing that it does
    with private_api.log_server_made_by(lambda: server), pytest.raises(ZeroDivisionError):
        distributor.run(print)
    server.start.assert_called_once_with(spark_host_address="127.0.0.1")


@relies_on("SparkContext._jvm", "SparkConf._jconf", "Scala's Utils.getConfiguredLocalDirs")
def test_the_scratch_roots_are_found(spark):
    (root,) = private_api.scratch_roots(SparkContext, spark.sparkContext.getConf())
    assert SparkFiles.getRootDirectory().startswith(root)


@pytest.fixture
def airflow(tmp_path, monkeypatch):
    """Set up Airflow with two Spark connections, and put tmp_path first on the PATH for stand-in programs."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYSPARK_DRIVER_PYTHON", sys.executable)  # which the operator would set and leave behind
    monkeypatch.setenv("AIRFLOW_CONN_HERE", '{"conn_type": "spark", "host": "local[2]"}')
    extra = '{"deploy-mode": "cluster", "queue": "q", "principal": "p", "namespace": "n"}'
    monkeypatch.setenv("AIRFLOW_CONN_THERE", f'{{"conn_type": "spark", "host": "yarn", "extra": {extra}}}')
    write_program(tmp_path / "spark-submit", "exit 99")
    root = logging.getLogger()  # which Airflow takes over when it is first imported
    handlers, level = list(root.handlers), root.level
    importlib.import_module("groupcheck_airflow.step_operator")
    root.handlers = handlers
    root.setLevel(level)


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def spark_hook(conn_id):
    from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

    return SparkSubmitHook(conn_id=conn_id)


def step_operator(conn_id, **arguments):
    from groupcheck_airflow.step_operator import GroupcheckOperator

    return GroupcheckOperator(task_id="step", step="build_dataset", conn_id=conn_id, **arguments)


def submit(operator):
    operator.submit_step({}, {"workingPath": "/out"})


def kill_once_started(run, kill, folder):
    """Call `run` with a spark-submit that announces a YARN application and hangs. Return the arguments of `yarn`."""
    # The filler overflows the pipe, so by the time the file exists, the hook has read the first line.
    script = f"echo application_1_2; head -c 300000 /dev/zero | tr '\\0' ' '; touch {folder}/started; exec sleep 20"
    write_program(folder / "spark-submit", script)
    write_program(folder / "yarn", f'echo "$@" > {folder}/killed')

    def watch():
        deadline = time.monotonic() + 20
        while not (folder / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with pytest.raises(Exception, match=r"Error code is: -\d"):
            run()
    finally:
        watcher.join()
    return (folder / "killed").read_text().strip() if (folder / "killed").exists() else None


@relies_on("SparkSubmitOperator._conn_id", "SparkSubmitOperator._get_hook", "SparkSubmitHook._connection")
def test_the_connection_can_be_chosen_when_the_task_runs(airflow):
    operator = step_operator("here")
    assert private_api.connection_id(operator) == "here"
    private_api.set_connection_id(operator, "there")
    expected = {"master": "yarn", "deploy_mode": "cluster", "spark_binary": "spark-submit"}
    expected |= {"queue": "q", "principal": "p", "keytab": None, "namespace": "n"}
    assert expected.items() <= private_api.resolved_connection(private_api.create_hook(operator)).items()


@relies_on("SparkSubmitHook._connection")
def test_a_connection_that_vanishes_does_not_fall_back_to_yarn(airflow):
    from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

    hook = spark_hook("here")
    answers = [hook.get_connection("here"), AirflowNotFoundException()]
    refusal = pytest.raises(AirflowException, match="Could not read the connection here")
    with patch.object(type(hook), "get_connection", side_effect=answers), refusal:
        submit(step_operator("here"))


@relies_on("SparkSubmitOperator._hook", "SparkSubmitHook._mask_cmd")
def test_even_a_short_secret_is_masked_in_the_log_and_the_error(airflow):
    with patch.object(type(spark_hook("here")), "log") as log, pytest.raises(Exception, match="99") as raised:
        submit(step_operator("here", conf={"fs.access.key": "abc"}))
    assert "fs.access.key=***" in str(log.mock_calls)
    assert "key=abc" not in str(raised.value) + str(log.mock_calls)


@relies_on("SparkSubmitOperator._hook", "SparkSubmitHook._submit_sp", "SparkSubmitHook._last_submit_log_lines")
def test_the_exit_code_gives_the_kind_of_error(airflow, tmp_path):
    for error in (InputError, HeldBack):
        script = f"echo noise; echo 'groupcheck: No such column.' >&2; exit {error.exit_code}"
        write_program(tmp_path / "spark-submit", script)
        with pytest.raises(error, match=r"^No such column\.$"):
            submit(step_operator("here"))
        assert type(yarn.error_in(yarn.diagnosis(error("On YARN.")))) is error


@pytest.fixture
def yarn_commands(tmp_path, monkeypatch):
    """Stand in for YARN's client, which finds one application. Gives a function that lists its calls."""
    (tmp_path / "bin").mkdir()
    write_program(tmp_path / "bin/spark-class", f'echo "$3 $4" >> {tmp_path}/calls; echo " application_1_2\tname"')
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    return lambda: (tmp_path / "calls").read_text().splitlines() if (tmp_path / "calls").exists() else []


@pytest.mark.parametrize("conn_id", ["here", "there"])
@relies_on("SparkSubmitHook._connection")
def test_a_step_is_killed_and_so_is_its_driver_on_yarn(airflow, yarn_commands, tmp_path, conn_id):
    operator = step_operator(conn_id)
    kill_once_started(lambda: submit(operator), operator.on_kill, tmp_path)
    assert yarn_commands() == (["-list -appTags", "-kill application_1_2"] if conn_id == "there" else [])


@relies_on("SparkSubmitHook._build_spark_submit_command", "SparkSubmitHook._process_spark_submit_log")
def test_a_retry_on_yarn_kills_leftovers_and_learns_the_error(airflow, yarn_commands, tmp_path, monkeypatch):
    lines = ["diagnostics: groupcheck: No such column. (exit code 2)", *["more"] * 30, "finished with failed status"]
    script = f'echo "$@" > {tmp_path}/words; cat "$2" > {tmp_path}/passed; printf "%s\\n" {shlex.join(lines)}; exit 1'
    write_program(tmp_path / "spark-submit", script)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    context = {"ti": MagicMock(try_number=2), "dag_run": MagicMock()}
    with pytest.raises(InputError, match=r"^No such column\.$"):
        step_operator("there", conf={"spark.yarn.tags": "own"}).submit_step(context, {"workingPath": "/out"})
    assert yarn_commands() == ["-list -appTags", "-kill application_1_2"]
    passed = (tmp_path / "passed").read_text()
    assert passed.count("spark.yarn.tags=") == passed.count("spark.yarn.tags=own,groupcheck-") == 1
    assert "spark.driver.minMemoryOverhead=2g" in passed
    assert "hunter2" not in passed + (tmp_path / "words").read_text()


def test_a_steps_settings_are_in_a_private_file_and_a_flag_with_a_password_is_refused(airflow, tmp_path):
    script = f'echo "$@" > {tmp_path}/words; cp "$2" {tmp_path}/passed; ls -ld "${{2%/*}}" > {tmp_path}/mode'
    write_program(tmp_path / "spark-submit", script)
    submit(operator := step_operator("here", conf={"spark.any.name": "hunter2"}))
    assert "spark.any.name=hunter2" in (tmp_path / "passed").read_text()
    words = (tmp_path / "words").read_text().split()
    assert "hunter2" not in str(words) and not os.path.exists(words[1])
    assert (tmp_path / "mode").read_text().startswith("drwx------")
    with pytest.raises(InputError, match=r"^--workingPath holds a password"):
        operator.submit_step({}, {"workingPath": "s3://me:hunter2@bucket/out"})


@pytest.mark.parametrize(
    "master", ["spark://k8s-master:7077", "spark://yarn-edge:7077", "k8s://https://localhost:6443"]
)
@relies_on("SparkSubmitHook._is_kubernetes", "SparkSubmitHook._is_yarn_cluster_mode")
def test_a_master_is_not_judged_by_its_host_name(airflow, tmp_path, monkeypatch, master):
    monkeypatch.setenv("AIRFLOW_CONN_NAMED", json.dumps({"conn_type": "spark", "host": master}))
    write_program(tmp_path / "spark-submit", f'echo "$@" | cat - "$2" | tee {tmp_path}/words')
    submit(step_operator("named", env_vars={"A": "b"}))
    words = (tmp_path / "words").read_text()
    assert f"--master {master} " in words and "appMasterEnv" not in words
    assert ("spark.kubernetes.driverEnv.A=b" in words) == master.startswith("k8s://")


@relies_on("Scala's ApplicationMaster.master", "Scala's ApplicationMaster.finish")
def test_yarns_application_master_can_be_told_of_a_failure(spark):
    jvm = spark._jvm
    private_api.fail_yarn_application(jvm, 2, "there is none in a local Spark")
    methods = jvm.java.lang.Class.forName("org.apache.spark.deploy.yarn.ApplicationMaster").getMethods()
    assert [method.getParameterCount() for method in methods if method.getName() == "finish"] == [3]


@relies_on("SparkSubmitHook._is_yarn", "SparkSubmitHook._connection")
def test_a_ready_made_command_is_killed_on_its_own_master(airflow, tmp_path):
    hook = spark_hook("here")
    private_api.set_command(hook, ["spark-submit"], "yarn", "cluster")
    assert kill_once_started(hook.submit, hook.on_kill, tmp_path) == "application -kill application_1_2"


@relies_on("SparkSubmitHook._build_spark_submit_command", "SparkSubmitHook._should_track_driver_status")
def test_a_ready_made_command_runs_as_it_is(airflow, tmp_path, monkeypatch):
    standalone = '{"conn_type": "spark", "host": "spark://localhost:1", "extra": {"deploy-mode": "cluster"}}'
    monkeypatch.setenv("AIRFLOW_CONN_HERE", standalone)
    hook, words = spark_hook("here"), [write_program(tmp_path / "show", 'echo "$@"'), "--any", "option"]
    private_api.set_command(hook, words, "spark://localhost:1", "cluster")
    hook.submit()  # a hook that tracked the driver would raise, as the output gives no driver id
    assert private_api.exit_code_and_last_lines(hook) == (0, ["--any option"])


@relies_on("SparkSubmitHook._is_kubernetes")
def test_a_ready_made_command_fails_with_its_kubernetes_driver(airflow):
    hook = spark_hook("here")
    private_api.set_command(hook, ["echo", "exit code: 7"], "k8s://localhost", "cluster")
    with pytest.raises(Exception, match="Kubernetes spark exit code is: 7"):
        hook.submit()


@relies_on("SmtpHook._smtp_client")
def test_the_smtp_client_is_reached(airflow, monkeypatch):
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    extra = '{"disable_ssl": true, "disable_tls": true}'
    monkeypatch.setenv("AIRFLOW_CONN_MAIL", f'{{"conn_type": "smtp", "host": "localhost", "extra": {extra}}}')
    with patch.object(smtplib.SMTP, "connect", return_value=(220, b"")), SmtpHook("mail") as hook:
        assert isinstance(private_api.smtp_client(hook), smtplib.SMTP)


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_" and name not in STANDARD


def is_library(module):
    return module.partition(".")[0] in ("pyspark", "airflow")


def private_uses(tree):
    """Yield the line and name of each private member that a module uses, other than those that it defines itself."""
    own = {name for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for _, name in members_in(node)}
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Attribute) and node.attr not in own:
            names = [node.attr]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            names = [name.value for name in node.args[1:2] if isinstance(name, ast.Constant)]
        elif isinstance(node, ast.ImportFrom) and is_library(node.module or ""):
            names = [*node.module.split("."), *(alias.name for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [part for alias in node.names if is_library(alias.name) for part in alias.name.split(".")]
        yield from ((node.lineno, name) for name in names if is_private(name))


def members_in(definition):
    """Yield the line and name of each member that a class defines, or uses through self, cls or super()."""
    for node in definition.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.lineno, node.name
        for target in getattr(node, "targets", [getattr(node, "target", None)]):
            if isinstance(target, ast.Name):
                yield node.lineno, target.id
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "cls", "super()"):
            yield node.lineno, node.attr


def inherited_uses(tree, namespace):
    """Yield the line and name of each private member of a library's class that a subclass uses or overrides."""
    for definition in tree.body:
        if isinstance(definition, ast.ClassDef):
            bases = [base for base in inspect.getmro(namespace[definition.name]) if is_library(base.__module__)]
            theirs = {name for base in bases for name in vars(base)}
            theirs |= {name for base in bases for name in re.findall(r"\bself\.(_\w+)", inspect.getsource(base))}
            yield from ((line, name) for line, name in members_in(definition) if is_private(name) and name in theirs)


def test_no_other_file_uses_a_private_member(airflow):
    uses = set()
    for folder in ("jobs", "plugins", "dags"):
        for path in set((ROOT / folder).rglob("*.py")) - {ROOT / HOME}:
            tree = ast.parse(path.read_text())
            found = list(private_uses(tree))
            if any(isinstance(node, ast.ClassDef) and node.bases for node in tree.body):
                module = ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__")
                found += inherited_uses(tree, vars(importlib.import_module(module)))
            uses |= {f"{path.relative_to(ROOT)}:{line} uses {name}" for line, name in found}
    assert not uses, f"Use a public member, or move the use to {HOME}:\n" + "\n".join(sorted(uses))


def test_the_search_finds_each_kind_of_use(airflow):
    source = """
from pyspark.ml.torch.distributor import _get_resources
from groupcheck_airflow.step_operator import GroupcheckOperator

class Mine(GroupcheckOperator):
    def _get_hook(self):
        self._mine = self._conn_id
        return spark._jvm, getattr(frame, "_jdf"), row._asdict()
"""
    tree, namespace = ast.parse(source), {"__name__": "mine"}
    exec(source, namespace)
    found = {name for _, name in (*private_uses(tree), *inherited_uses(tree, namespace))}
    assert found == {"_get_resources", "_get_hook", "_conn_id", "_jvm", "_jdf"}


def test_every_private_member_has_a_test_here():
    tree = ast.parse((ROOT / HOME).read_text())
    used = {name for _, name in private_uses(tree)}
    used |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword) and is_private(node.arg or "")}
    assert used - COVERED == set()


def test_a_renamed_member_is_not_set_in_vain():
    with pytest.raises(AttributeError, match="_mask_cmd"):
        private_api.set_masking(type("Upgraded", (), {})(), str)
