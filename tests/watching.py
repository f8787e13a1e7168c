"""What other users of the machine can see of a command while it runs."""

import contextlib
import ipaddress
import os
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil

# tests/conftest.py sets these, and a user does not.
_NOT_SET_BY_USERS = ("SPARK_LOCAL_IP", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


def watched(*words, scratch, env=None, below=None):
    """Run a command with `scratch` as its temporary folder, and note what its process tree, or that `below`, shows.

    `listeners` and `rank_listeners` hold addresses, `words` what was on any command line, and `files` each file in
    `scratch`, with whether others could read it. `block_modes` are those of Spark's folders for rows, during training.
    """
    scratch.mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_SET_BY_USERS}
    environment |= {"TMPDIR": str(scratch), "SPARK_LOCAL_DIRS": str(scratch)} | (env or {})
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    seen = SimpleNamespace(listeners=set(), rank_listeners=set(), ranks=set(), words=set(), files={}, block_modes=set())
    with tempfile.TemporaryFile("w+") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with psutil.Popen(list(map(str, words)), env=environment, cwd=scratch.parent, umask=0o022, **pipes) as main:
            while main.poll() is None:
                with contextlib.suppress(psutil.Error):
                    for process in (main, *(below or main).children(recursive=True)):
                        _note_process(process, seen)
                _note_files(scratch, seen.files, is_open=True)
                if seen.ranks:
                    with contextlib.suppress(FileNotFoundError):
                        seen.block_modes |= {stat.S_IMODE(found.stat().st_mode) for found in scratch.glob("blockmgr-*")}
                time.sleep(0.1)
        output.seek(0)
        seen.output = output.read()
    assert main.returncode == 0, seen.output
    return seen


def beyond_loopback(addresses):
    """A JVM gives an IPv4 address as one mapped into IPv6."""
    return {found for found in addresses if not ipaddress.ip_address(found.ip.removeprefix("::ffff:")).is_loopback}


def _note_process(process, seen):
    with contextlib.suppress(psutil.Error):
        seen.words.update(process.cmdline())
        listeners = {found.laddr for found in process.net_connections() if found.status == psutil.CONN_LISTEN}
        seen.listeners |= listeners
        if "LOCAL_RANK" in (variables := process.environ()):
            seen.ranks.add(int(variables["RANK"]))
            seen.rank_listeners |= listeners


def _note_files(folder, files, is_open):
    with contextlib.suppress(FileNotFoundError):
        for path in folder.iterdir():
            if path.is_dir():
                _note_files(path, files, is_open and bool(path.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)))
            else:
                files[path] = is_open and bool(path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH))
