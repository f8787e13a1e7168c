"""`groupcheck airflow` as a child process, and its REST API."""

import contextlib
import os
import re
import signal
import socket
import sys
import time
from urllib.parse import quote

import jwt
import psutil
import requests

TRAIN, AUDIT = "groupcheck_train", "groupcheck_audit"


def wait_for(find, seconds=900, pause=1):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return found


def note_failure(context, path):
    """A notifier."""
    with open(path, "a") as file:
        print(context["run_id"], context["ti"].task_id, context.get("exception"), file=file)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return found


class Api:
    def __init__(self, address, password):
        self.address, self.password = address, password
        login = requests.post(f"{address}/auth/token", json={"username": "admin", "password": password})
        self.headers = {"Authorization": f"Bearer {login.json()['access_token']}"}

    def token_as(self, role):
        """A token for a user with this role. `groupcheck airflow` itself has only an admin."""
        own = self.headers["Authorization"].removeprefix("Bearer ")
        claims = jwt.decode(own, options={"verify_signature": False}) | {"role": role}
        return jwt.encode(claims, (self.home / "jwt-secret").read_text(), jwt.get_unverified_header(own)["alg"])

    def get(self, path):
        return requests.get(self.address + path, headers=self.headers)

    def call(self, path, method="GET", **body):
        answer = requests.request(method, f"{self.address}/api/v2/{path}", headers=self.headers, json=body or None)
        assert answer.ok, answer.text
        return answer.json()

    def trigger(self, dag, run_id=None, **conf):
        started = self.call(f"dags/{dag}/dagRuns", "POST", dag_run_id=run_id, logical_date=None, conf=conf)
        return DagRun(self, dag, started["dag_run_id"])

    def unpause(self, dag):
        wait_for(lambda: self.get(f"/api/v2/dags/{dag}").ok)
        assert self.call(f"dags/{dag}")["is_paused"]
        self.call(f"dags/{dag}", "PATCH", is_paused=False)

    def runs(self, dag, run_type):
        found = self.call(f"dags/{dag}/dagRuns?run_type={run_type}&order_by=id")["dag_runs"]
        return [DagRun(self, dag, run["dag_run_id"]) for run in found]


class DagRun:
    def __init__(self, api, dag, run_id):
        self.api, self.dag, self.id = api, dag, run_id
        self.path = f"dags/{dag}/dagRuns/{quote(run_id, safe='')}"

    def details(self):
        return self.api.call(self.path)

    def tasks(self):
        return {task["task_id"]: task for task in self.api.call(f"{self.path}/taskInstances")["task_instances"]}

    def states(self):
        return {name: task["state"] for name, task in self.tasks().items()}

    def end(self, expected="success"):
        wait_for(lambda: self.details()["state"] in ("success", "failed"), 1800)
        failed = [name for name, state in self.states().items() if state == "failed"]
        assert self.details()["state"] == expected, [self.log(name)[-4000:] for name in failed]
        return self

    def log(self, task):
        attempt = self.tasks()[task]["try_number"]
        return str(self.api.call(f"{self.path}/taskInstances/{task}/logs/{attempt}")["content"])

    def figure(self, task, key):
        return self.api.call(f"{self.path}/taskInstances/{task}/xcomEntries/{key}")["value"]

    def report_link(self, task):
        return self.api.call(f"{self.path}/taskInstances/{task}/links")["extra_links"]["Report"]

    def clear(self):
        self.api.call(f"{self.path}/clear", "POST", dry_run=False)
        return self


def _has_scheduler(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any("scheduler" in " ".join(child.cmdline()) for child in process.children())
    return False


@contextlib.contextmanager
def live_airflow(home, *flags, env=None):
    """Fails if the scheduler starts before the API server answers, or if Ctrl-C leaves a process behind."""
    home.mkdir(exist_ok=True)
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.getenv("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path} | (env or {})
    output, port = home / "terminal.txt", free_port()
    words = [sys.executable, "-m", "groupcheck", "airflow", "--home", home, "--port", port, *flags]
    with output.open("w") as terminal:
        process = psutil.Popen(list(map(str, words)), env=env, stdout=terminal, stderr=terminal)
    try:
        wait_for(lambda: _has_scheduler(process) or process.poll() is not None, pause=0.2)
        if process.poll() is None:  # a task that is scheduled before this answers loses a try
            assert requests.get(f"http://127.0.0.1:{port}/execution/health", timeout=5).ok
        wait_for(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None)
        printed = re.search(r"at (http://127\.0\.0\.1:\d+)\s+user +admin\s+password +(\S+)", output.read_text())
        assert printed, output.read_text()
        api = Api(*printed.groups())
        api.process, api.home = process, home
        yield api
    finally:
        children = []
        with contextlib.suppress(psutil.NoSuchProcess):
            children = process.children(recursive=True)
            process.send_signal(signal.SIGINT)
        code = process.wait(60)
    assert (code, alive(children)) == (0, [])
