"""What can be checked of the image and the compose file without a Docker engine."""

import json
import re

import yaml

from helpers import ROOT, run_program


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin"}


def test_the_image_and_ci_install_through_one_script():
    for file in ("Dockerfile", "Makefile", ".ci/run"):
        text = (ROOT / file).read_text()
        assert "scripts/install " in text
        assert not re.search(r"(pip|apt-get) install", text)


def test_only_airflow_is_published_and_only_on_loopback():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert {name: own["ports"] for name, own in services.items() if "ports" in own} == {
        "api-server": ["127.0.0.1:8080:8080"]
    }
    assert all("data:/data" in own["volumes"] for name, own in services.items() if name != "postgres")


def test_the_entrypoint_starts_an_executor_or_the_given_command(tmp_path):
    names = ["HOME", "DRIVER_URL", "APPLICATION_ID", "RESOURCE_PROFILE_ID"]
    names += [f"EXECUTOR_{name}" for name in ("MEMORY", "ID", "CORES", "POD_IP", "POD_NAME")]
    env = stand_in(tmp_path, "java", 'printf "%s\\n" "$@"') | {f"SPARK_{name}": name.lower() for name in names}
    env |= {"SPARK_JAVA_OPT_10": "-Dlast=a b", "SPARK_JAVA_OPT_2": "-Dfirst"}
    words = run_program(ROOT / "docker/entrypoint", "executor", env=env).stdout.splitlines()
    assert words[:3] == ["-Dfirst", "-Dlast=a b", "-Xmxexecutor_memory"]
    assert words[words.index("--driver-url") + 1] == "driver_url"
    assert run_program(ROOT / "docker/entrypoint", "echo", "a  b").stdout == "a  b\n"


def test_the_discovery_script_lists_the_gpus(tmp_path):
    done = run_program(ROOT / "docker/find-gpus", env=stand_in(tmp_path, "nvidia-smi", "echo 0; echo 1"))
    assert json.loads(done.stdout) == {"name": "gpu", "addresses": ["0", "1"]}
