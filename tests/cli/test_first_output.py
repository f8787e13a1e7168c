"""What the terminal shows of installing and training, and what goes to a log."""

import os
import shutil

import pytest

from groupcheck import console
from groupcheck.compute.supervise import DETAIL_MARK, MARK, RankOutput
from groupcheck.console import log
from groupcheck.store import storage, training_log
from groupcheck.store.training_log import detail_in_log
from groupcheck.store.workdir import WorkDir
from helpers import ROOT, captured, run_program

PIP = """#!/bin/sh
echo "$*" >> calls
seq -f 'Collecting package%g' 200
echo 'WARNING: a slow mirror' >&2
[ -z "$BROKEN" ] || { echo 'ERROR: No matching distribution' >&2; exit 1; }
echo 'Installing collected packages: a, b, c'
"""


@pytest.fixture
def checkout(tmp_path):
    """The install files, with an environment whose pip only talks."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/pyvenv.cfg").touch()
    (tmp_path / "env/bin/python").write_text(PIP)
    (tmp_path / "env/bin/python").chmod(0o755)
    return tmp_path


def install(checkout, *variables):
    outer_make = {"MAKEFLAGS": "", "MAKELEVEL": "", "DEVICE": ""}
    return run_program("make", "env/.installed", "VENV=env", *variables, cwd=checkout, env=outer_make)


def test_make_shows_a_few_lines_of_an_install_and_logs_the_rest(checkout):
    done = install(checkout)
    assert done.returncode == 0 and len(done.stdout.splitlines()) <= 5
    assert "env/installed.log" in done.stdout and "a slow mirror" in done.stdout
    assert (checkout / "env/installed.log").read_text().count("Collecting") == 200


def test_only_the_install_for_developers_asks_for_java(checkout):
    for target, asks in {"install": False, "demo": False, "install-dev": True}.items():
        assert ("java" in run_program("make", "--dry-run", target, "VENV=env", cwd=checkout).stdout) == asks


def test_a_failed_install_shows_its_end_and_is_tried_again(checkout):
    done = install(checkout, "BROKEN=1")
    assert done.returncode and "No matching distribution" in done.stderr
    assert not (checkout / "env/.installed").exists()


def test_the_cpu_build_is_installed_first_and_again_when_the_versions_change(checkout):
    install(checkout, "DEVICE=cpu")
    for stamp in (checkout / "env").glob(".installed*"):
        os.utime(stamp, (1, 1))
    install(checkout)
    assert ["whl/cpu torch" in call for call in (checkout / "calls").read_text().splitlines()] == [True, False] * 2


def logged(folder, *lines_of_ranks):
    def run():
        with console.command(), detail_in_log(WorkDir(str(folder))):
            log.warning("warning: few labels")
            RankOutput().write("\n".join(lines_of_ranks))

    return captured(run).out


LINES = (f"{DETAIL_MARK}step 10", f"{MARK}epoch 1", f"{DETAIL_MARK}step 20")


@pytest.mark.parametrize("is_local", [True, False], ids=["local", "remote"])
def test_the_log_has_every_line_and_the_terminal_no_detail(tmp_path, monkeypatch, is_local):
    file = tmp_path / "training.log"
    file.write_text("an earlier run\n")
    monkeypatch.setattr(training_log.storage, "is_local", lambda _: is_local)
    assert logged(tmp_path, *LINES).splitlines() == ["warning: few labels", f"the details are in {file}", "epoch 1"]
    lines = [line.split(" ", 2)[2] for line in storage.read(str(file)).decode().splitlines()]
    assert lines == ["warning: few labels", "step 10", "epoch 1", "step 20"]


def test_a_run_without_detail_leaves_no_log(tmp_path):
    assert "details" not in logged(tmp_path, f"{MARK}scored") and not list(tmp_path.iterdir())


def test_detail_that_cannot_be_logged_is_shown(tmp_path):
    (tmp_path / "training.log").mkdir()
    shown = logged(tmp_path, *LINES)
    assert "cannot write" in shown and "step 10" in shown and "step 20" in shown
