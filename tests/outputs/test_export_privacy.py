"""An export is no more open than its input, and leaves no records behind when it is killed."""

import os
import signal
import subprocess
import sys
import time

import pytest

from export_site import export, finished_run
from groupcheck.outputs.export import scratch
from groupcheck.store import storage

# Runs the command, and stops for good once the draft is copied, or while DuckDB's folder holds a file.
HALTING = """
import sys, time
from pathlib import Path
from groupcheck.cli import main
from groupcheck.outputs.export import exporting, scratch, writers

def halting(function):
    def wrapped(*arguments):
        function(*arguments)
        for folder in Path(scratch.tempfile.gettempdir()).iterdir():
            (folder / "spilled").write_text("ids")
        print("halted", flush=True)
        time.sleep(60)
    return wrapped

moment, has_nameless_files = sys.argv.pop(1), sys.argv.pop(1) == "True"
if moment == "writing":
    writers.write_csv = halting(writers.write_csv)
else:
    scratch.storage.copy = halting(scratch.storage.copy)
if not has_nameless_files:
    scratch._nameless_file_beside = lambda _: None
main()
"""


@pytest.fixture
def work(tmp_path):
    (tmp_path / "in.csv").write_text("id,name\n1,Ann Lee\n")
    (tmp_path / "out").mkdir()
    return finished_run(tmp_path, tmp_path / "in.csv")


@pytest.mark.parametrize("has_nameless_files", [True, False])
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_the_file_is_as_closed_as_the_input_from_its_first_byte(work, tmp_path, monkeypatch, mode, has_nameless_files):
    def watched_copy(source, target):
        copy(source, target)
        assert not any(entry.stat().st_mode & 0o044 & ~mode for entry in folder.iterdir() if entry != file)

    copy, folder, file = storage.copy, tmp_path / "out", tmp_path / "out/all.csv"
    monkeypatch.setattr(storage, "copy", watched_copy)
    if not has_nameless_files:
        monkeypatch.setattr(scratch, "_nameless_file_beside", lambda _: None)
    (tmp_path / "in.csv").chmod(mode)
    for _ in ("new", "over a file that is open to all"):
        assert export(work, file).code == 0
        assert not file.stat().st_mode & 0o777 & ~mode and list(folder.iterdir()) == [file]
        assert "Ann Lee" in file.read_text()
        file.chmod(0o644)


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_what_the_earlier_files_group_had_goes_to_no_other_group(work, tmp_path, monkeypatch, has_nameless_files):
    def not_a_member(*_):
        raise PermissionError

    (file := tmp_path / "out/all.csv").write_text("earlier")
    file.chmod(0o640)
    monkeypatch.setattr(os, "chown", not_a_member)
    if not has_nameless_files:
        monkeypatch.setattr(scratch, "_nameless_file_beside", lambda _: None)
    assert export(work, file).code == 0 and file.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="needs Linux")
@pytest.mark.parametrize(
    ("stop", "moment", "has_nameless_files"),
    [(signal.SIGKILL, "writing", True), (signal.SIGKILL, "copying", True), (signal.SIGTERM, "copying", False)],
)
def test_a_terminated_export_leaves_nothing(work, tmp_path, stop, moment, has_nameless_files):
    (temporary := tmp_path / "tmp").mkdir()
    (file := tmp_path / "out/all.csv").write_text("earlier")
    command = [sys.executable, "-c", HALTING, moment, str(has_nameless_files), "export", "--workingPath", work, file]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, process_group=0) as process:
        assert "halted\n" in process.stdout
        assert [entry.stat().st_mode & 0o777 for entry in temporary.iterdir()] == [0o700] * (moment == "writing")
        os.killpg(process.pid, stop)
    assert process.returncode == -stop
    deadline = time.monotonic() + 30
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [*temporary.iterdir(), *file.parent.iterdir()] == [file] and file.read_text() == "earlier"
