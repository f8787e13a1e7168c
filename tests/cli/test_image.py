"""What can be checked of the image and the compose file without a Docker engine."""

import json
import re
import shutil

import pytest
import yaml
from pyspark.ml.torch import distributor
from pyspark.resource import ResourceInformation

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


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_worker_gets_gpus_and_shared_memory_with_cuda(device):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or run_program(*compose, "version").returncode:
        pytest.skip("needs Docker Compose, though no engine")
    env = {"DEVICE": device, "GPUS": "2", "POSTGRES_PASSWORD": "x"}
    done = run_program(*compose, "config", "--format", "json", env=env, cwd=ROOT)
    worker = json.loads(done.stdout)["services"]["spark-worker"]
    assert worker["image"] == "groupcheck" and ("deploy" in worker) == (device == "cuda")
    if device == "cuda":
        assert [own["count"] for own in worker["deploy"]["resources"]["reservations"]["devices"]] == [2]
        assert int(worker["shm_size"]) >= 2**30 and "gpu.amount=2 " in worker["environment"]["SPARK_WORKER_OPTS"]


def test_the_entrypoint_starts_an_executor_or_the_given_command(tmp_path):
    names = ["HOME", "DRIVER_URL", "APPLICATION_ID", "RESOURCE_PROFILE_ID"]
    names += [f"EXECUTOR_{name}" for name in ("MEMORY", "ID", "CORES", "POD_IP", "POD_NAME")]
    env = stand_in(tmp_path, "java", 'printf "%s\\n" "$@"') | {f"SPARK_{name}": name.lower() for name in names}
    env |= {"SPARK_JAVA_OPT_10": "-Dlast=a b", "SPARK_JAVA_OPT_2": "-Dfirst"}
    words = run_program(ROOT / "docker/entrypoint", "executor", env=env).stdout.splitlines()
    assert words[:3] == ["-Dfirst", "-Dlast=a b", "-Xmxexecutor_memory"]
    assert words[words.index("--driver-url") + 1] == "driver_url"
    assert run_program(ROOT / "docker/entrypoint", "echo", "a  b").stdout == "a  b\n"


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, ["0", "1", "2", "3"]),
        ("3,1", ["3", "1"]),
        ("GPU-8932f937,MIG-4d2a", ["GPU-8932f937", "MIG-4d2a"]),
        ("2,-1,1", ["2"]),
        ("0,7", ["0"]),
        ("", []),
        ("NoDevFiles", []),
    ],
)
def test_the_discovery_script_leads_pyspark_to_the_visible_gpus(tmp_path, monkeypatch, visible, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    env = stand_in(tmp_path, "nvidia-smi", "seq 0 3")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", env.setdefault("CUDA_VISIBLE_DEVICES", visible))
    found = json.loads(run_program(ROOT / "docker/find-gpus", env=env).stdout)
    assert found == {"name": "gpu", "addresses": [str(place) for place in range(len(expected))]}
    monkeypatch.setattr(distributor, "_get_resources", lambda _: {"gpu": ResourceInformation(**found)})
    assert distributor._get_gpus_owned(None) == expected
