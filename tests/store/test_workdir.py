"""The lock and the publishing of outputs, on a local disk and on S3."""

import subprocess
import sys
import uuid
from itertools import count

import pytest

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.production.ledger import Ledger
from groupcheck.store import lock, storage
from groupcheck.store.outputs import GROUPS, INPUTS, MANIFEST, MODEL
from groupcheck.store.workdir import WorkDir
from helpers import assert_refused, run_step

HOLDER = """
import sys
from groupcheck.store import lock, workdir

lock.RENEW_SECONDS = 0.1
work = workdir.WorkDir(sys.argv[1])
with work.claimed(), work.scratch():
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path, monkeypatch):
    for name, seconds in {"PATIENCE": 0.1, "RENEW": 0.1, "LAPSE": 1.5}.items():
        monkeypatch.setattr(lock, f"{name}_SECONDS", seconds)
    return f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/{uuid.uuid4().hex} ü"


def test_a_second_run_is_refused_until_the_first_is_killed(root):
    with subprocess.Popen([sys.executable, "-c", HOLDER, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        assert_refused(run_step("score", root), "Another run", root)
        assert any(name.startswith("_scratch") for name in storage.names_in(root))
        first.kill()
    with WorkDir(root).claimed():
        assert storage.names_in(root) == ["_lock"]


def test_a_mistyped_path_leaves_nothing(tmp_path):
    assert_refused(run_step("score", tmp_path / "typo"), "has no groupDataset")
    assert not list(tmp_path.iterdir())


def test_a_run_that_lost_its_lease_publishes_nothing(bucket, monkeypatch):
    monkeypatch.setattr(lock.Lease, "_keep_renewing", lambda _: None)
    work = WorkDir(f"{bucket}/lost")
    with work.claimed():
        storage.write(work.path("_lock"), b"another")
        with pytest.raises(GroupcheckError, match="took over"):
            publish(work, "new")
    assert storage.names_in(work.root) == ["_lock"]


class Killed(BaseException):
    pass


def publish(work, version):
    with work.scratch() as folder:
        for output in (INPUTS, GROUPS):
            storage.make_folder(f"{folder}/{output.name}")
            for part in "ab":
                storage.write(f"{folder}/{output.name}/{version}-{part}", b"rows")
        storage.write(f"{folder}/{MODEL}", version.encode())
        work.publish(folder, {INPUTS: {"build": version}, GROUPS: {"build": version}}, [MODEL])


def version_of(work, output):
    """None where it has no manifest. One that has a manifest must be whole."""
    try:
        version = work.manifest(output)["build"]
    except InputError:
        return None
    assert storage.names_in(work.path(output)) == [MANIFEST, f"{version}-a", f"{version}-b"]
    return version


@pytest.mark.parametrize("root", ["local", pytest.param("s3", marks=pytest.mark.slow)], indirect=True)
def test_a_kill_at_any_moment_leaves_all_the_old_outputs_or_all_the_new(root):
    outcomes = []
    # S3 takes more operations, and each more slowly.
    for allowed in count(0, 1 if storage.is_local(root) else 4):
        work, calls = WorkDir(f"{root}/{allowed}"), count()
        with work.claimed():
            publish(work, "old")

            def until_killed(change, calls=calls, allowed=allowed):
                def changed(path, *arguments):
                    if "_lock" not in path and next(calls) >= allowed:
                        raise Killed
                    change(path, *arguments)

                return changed

            with pytest.MonkeyPatch.context() as patch:
                for name in ("write", "move", "copy", "delete"):
                    patch.setattr(storage, name, until_killed(getattr(storage, name)))
                try:
                    publish(work, "new")
                    break
                except Killed:
                    pass
        assert {version_of(work, INPUTS), version_of(work, GROUPS)} <= {"old", "new", None}
        with (later := WorkDir(work.root)).claimed():
            (outcome,) = {
                version_of(later, INPUTS),
                version_of(later, GROUPS),
                storage.read(later.path(MODEL)).decode(),
            }
            assert storage.names_in(later.root) == ["_lock", INPUTS.name, GROUPS.name, MODEL]
        outcomes.append(outcome)
    assert outcomes == sorted(outcomes, reverse=True) and set(outcomes) == {"old", "new"}


def test_a_ledger_on_s3_passes_over_an_entry_that_was_cut_short(bucket):
    ledger = Ledger(f"{bucket}/models")
    first = ledger.append(None, {"run": "a"})
    storage.write(f"{ledger.folder}/000002/{MODEL}", b"without its manifest")
    assert ledger.head() == first
    assert ledger.append(first, {"run": "b"}) == ledger.head()
