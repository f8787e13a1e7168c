"""How paths are spelled, how an outage is told from bad input, and how S3 publishes. tests/cluster has HDFS itself."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from groupcheck.compute.spark import shipping
from groupcheck.config.verdicts import VerdictSource
from groupcheck.curation.verdict_sources import read_verdicts
from groupcheck.errors import GroupcheckError, InputError, StoreUnavailable, disk_full_as_message
from groupcheck.production.home import Home
from groupcheck.production.ledger import Ledger, Overtaken
from groupcheck.store import hdfs, storage
from groupcheck.store.outputs import GROUPS, MODEL
from groupcheck.store.workdir import WorkDir
from hadoop_cluster import write_site
from helpers import assert_refused, run_cli
from live_airflow import free_port


@pytest.fixture
def root(bucket, monkeypatch):
    monkeypatch.setattr("groupcheck.store.lock.RENEW_SECONDS", 0.1)
    return f"{bucket}/{uuid.uuid4().hex}"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *((spelling, "/data/a") for spelling in ("file:/data/a", "file:///data/a/", "FILE://localhost/data/a")),
        *((spelling, "hdfs://main/a") for spelling in ("hdfs:/a", "hdfs:///a/", "HDFS://main//b/../a")),
        ("../a b", "hdfs://other:8020/a b"),
        ("s3a://bucket/", "s3a://bucket"),
        ("day:/a", "hdfs://other:8020/in/day:/a"),
    ],
)
def test_each_spelling_of_a_path(given, meant, tmp_path, monkeypatch):
    write_site(tmp_path / "core-site.xml", {"fs.defaultFS": "hdfs://main/"})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert storage.absolute(given, "hdfs://other:8020/in") == meant


def test_a_path_that_names_no_store_is_refused_and_makes_no_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert_refused(run_cli("demo", "--workingPath", "hdfs:/out"), "HADOOP_CONF_DIR")
    assert_refused(run_cli("demo", "--workingPath", "s3a:/out"), "names no bucket")
    assert not list(tmp_path.iterdir())
    assert storage.is_same("s3a://bucket/a", "s3://bucket/a")


@pytest.mark.parametrize(("setting", "mask"), [("027", 0o027), ("u=rwx,g=rx,o=", 0o027), ("a=rwx", 0)])
def test_hadoops_umask_is_read_in_both_its_forms(setting, mask):
    assert hdfs._umask(setting) == mask


@pytest.mark.parametrize("store", ["hdfs://127.0.0.1:{port}", "s3://down-{port}"])
def test_a_store_that_does_not_answer_is_not_bad_input(store, bucket, monkeypatch):
    port = free_port()
    monkeypatch.setenv(hdfs.WAIT_VARIABLE, "0")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
    failed = run_cli("check", "--config", f"{store.format(port=port)}/config.json")
    assert failed.code == 1 and f"{store.format(port=port)} is unavailable" in failed.err


def test_an_outage_is_found_behind_an_executors_error_and_a_readers():
    relayed = f"Traceback\n  groupcheck.errors.StoreUnavailable: {StoreUnavailable('hdfs://main', 'refused')}\n  at"
    for text, shown in ((relayed, "^hdfs://main is unavailable: refused. Nothing"), ("BlockMissingException: x", "x")):
        with pytest.raises(StoreUnavailable, match=shown), disk_full_as_message():
            try:
                raise OSError(text)
            except OSError:
                raise InputError("Cannot read a.parquet. Check that it is complete.") from None


def write_part(work, scratch):
    storage.write(part := f"{work.staged(scratch, GROUPS)}/part-00000-{uuid.uuid4()}-c000", b"rows")
    return part


def test_a_new_output_on_s3_is_published_by_its_manifest_alone(root, monkeypatch):
    work = WorkDir(root)
    with work.claimed(), work.scratch() as scratch, monkeypatch.context() as patch:
        first = write_part(work, scratch)
        with pytest.raises(InputError, match="has no groups/"):
            work.verify(GROUPS)
        patch.setattr(storage, "copy", lambda *paths: pytest.fail(f"copied {paths}"))
        work.publish(scratch, {GROUPS: {}})
    assert [f"{work.path(GROUPS)}/{name}" for name in work.verify(GROUPS)["files"]] == [first]
    with (
        (work := WorkDir(root)).claimed(),
        work.scratch() as scratch,
    ):  # until the next is whole, this one is left alone
        second = write_part(work, scratch)
        assert storage.data_files(work.path(GROUPS)) == [first]
        work.publish(scratch, {GROUPS: {}})
    assert list(work.verify(GROUPS)["files"]) == [second.rpartition("/")[2]]


def test_what_a_failed_or_killed_step_wrote_in_place_is_deleted(root):
    work = WorkDir(root)
    with pytest.raises(GroupcheckError, match="Another run is still writing"), work.scratch() as scratch:
        write_part(work, scratch), write_part(work, scratch)
        work.publish(scratch, {GROUPS: {}})
    assert storage.names_in(root) == []
    write_part(work, f"{root}/_scratch-killed")
    with work.claimed():
        assert storage.names_in(root) == ["_lock"]


def test_of_two_promotions_at_once_on_s3_one_wins_with_its_own_files(root, tmp_path, monkeypatch):
    together, create, one_request = threading.Barrier(2), storage.create, threading.Lock()

    def create_together(*arguments):
        together.wait(30)  # both have now seen the same history
        with one_request:  # the test's server does not make a request atomic, as S3 does
            return create(*arguments)

    def promote(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / MODEL).write_text(name)
        try:
            return Ledger(root).append(None, {"run": name}, [str(tmp_path / name / MODEL)]).details["run"]
        except Overtaken:
            return None

    monkeypatch.setattr(storage, "create", create_together)
    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(promote, "ab"))
    assert storage.read(f"{root}/000001/{MODEL}").decode() == winner == Ledger(root).head().details["run"]
    assert storage.names_in(root) == ["000001"]


def test_a_promotion_that_was_killed_after_its_claim_is_finished_by_the_next(root, tmp_path, monkeypatch):
    home, _ = Home(root), (tmp_path / MODEL).write_text("weights")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "_finish", lambda *_: 1 / 0)
        home.models.append(None, {"run": "a"}, [str(tmp_path / MODEL)])
    assert home.current_model() is None
    with home.locked("train"):
        assert storage.read(home.current_model()) == b"weights"


def test_verdicts_in_an_sqlite_file_on_a_remote_store_are_not_passed_over(root):
    storage.write(f"{root}/review.sqlite", b"decisions")
    with pytest.raises(InputError, match="Move it to a local disk"):
        read_verdicts(None, root)
    with pytest.raises(InputError, match="Name a local file or a server"):
        read_verdicts(VerdictSource(database="sqlite:///review.sqlite").located(root))


def test_an_archive_is_shipped_beside_the_users_own_and_never_to_a_local_spark(tmp_path):
    (archive := tmp_path / "env 1.tar").touch()
    entry = f"file://{tmp_path}/env%201.tar#groupcheck-env"
    own = {"spark.archives": "a.zip"}
    assert shipping.archive_conf(str(archive), "spark://a:1", "client", own) == {"spark.archives": f"a.zip,{entry}"}
    assert shipping.is_shipped(shipping.archive_conf(str(archive), "yarn", "cluster", own))
    assert shipping.archive_conf(str(archive), "local[2]", None, own) == {}
    assert_refused(run_cli("pack", archive), "exists")
    assert_refused(run_cli("pack", tmp_path / "env.zip"), ".tar.gz")
