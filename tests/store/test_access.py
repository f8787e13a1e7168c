"""What is made from the input is open to nobody who cannot read the input."""

import os
import random
import shutil
import stat
import struct
from pathlib import Path

import pytest

from groupcheck.store import hdfs, storage
from groupcheck.store.access import Access
from groupcheck.store.publishing import copy_outputs
from groupcheck.store.workdir import WorkDir
from hadoop_cluster import write_site
from helpers import ROOT, assert_refused, run_cli, run_step

OTHER_GROUP = 4242
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="gives files to other groups")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def table(folder, file_mode, folder_mode=0o755):
    folder.mkdir()
    (folder / "records.csv").write_text("id\n1\n")
    (folder / "records.csv").chmod(file_mode)
    folder.chmod(folder_mode)
    return str(folder / "records.csv")


def can_read(groups, file, top):
    """As the kernel decides it, for a user of these groups who owns nothing and has got as far as `top`."""

    def allows(path, bit):
        found = os.stat(path)
        return bool(found.st_mode & (bit << 3 if found.st_gid in groups else bit))

    return allows(file, 4) and all(allows(folder, 1) for folder in Path(file).parents if top in folder.parents)


def open_entries(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if mode(path) & 0o077)


@needs_root
def test_whoever_can_read_an_output_can_read_every_input(tmp_path):
    rng, groups = random.Random(0), (os.getegid(), OTHER_GROUP, OTHER_GROUP + 1)
    readable = 0
    for case in range(150):
        (top := tmp_path / str(case)).mkdir()
        inputs = []
        for name in "ab"[: rng.randint(1, 2)]:
            modes = rng.choice([0o644, 0o644, 0o640, 0o600, 0o604]), rng.choice([0o755, 0o755, 0o750, 0o711, 0o700])
            inputs.append(table(top / name, *modes))
            for path in (inputs[-1], top / name):
                os.chown(path, -1, rng.choice(groups))
        access = Access.of(inputs)
        access.create(str(top / "created"))
        storage.replace(str(top / "replaced"), b"x", access)
        access.make_folder(str(top / "folder"))
        (top / "folder/written").write_text("x")
        for user in ((), *((group,) for group in groups), groups[1:]):
            for output in ("created", "replaced", "folder/written"):
                if can_read(user, top / output, top):
                    readable += 1
                    assert all(can_read(user, file, top) for file in inputs), (case, user, output)
    assert readable > 100


@needs_root
def test_the_group_that_may_read_the_input_may_read_the_output(tmp_path):
    os.chown(source := table(tmp_path / "in", 0o640), -1, OTHER_GROUP)
    Access.of([source]).create(created := str(tmp_path / "created"))
    storage.copy_whole(source, copied := str(tmp_path / "copied"), Access.of([source]))
    assert {(mode(file), os.stat(file).st_gid) for file in (created, copied)} == {(0o640, OTHER_GROUP)}


def test_open_input_leaves_the_umask_to_decide_even_below_a_closed_home(tmp_path):
    tmp_path.chmod(0o700)
    Access.of([table(tmp_path / "in", 0o644)]).create(str(tmp_path / "out"))
    assert mode(tmp_path / "out") == 0o644


def test_a_file_that_a_list_opens_to_one_user_is_not_open_to_its_group(tmp_path):
    source = table(tmp_path / "in", 0o600)
    entries = [(1, 6, -1), (2, 4, 4242), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # as setfacl -m u:4242:r makes them
    try:
        listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        os.setxattr(source, "system.posix_acl_access", listed)
    except (OSError, AttributeError):
        pytest.skip("needs access control lists")
    Access.of([source]).create(str(tmp_path / "out"))
    assert (mode(source), mode(tmp_path / "out")) == (0o640, 0o600)


def test_a_link_is_as_open_as_what_it_leads_to(tmp_path):
    (tmp_path / "link.csv").symlink_to(table(tmp_path / "in", 0o644, 0o700))
    Access.of([str(tmp_path / "*.csv")]).create(str(tmp_path / "out"))
    assert mode(tmp_path / "out") == 0o600


def test_a_run_on_private_input_is_private_from_its_first_byte(trained, sample, tmp_path, monkeypatch):
    shutil.copytree(sample.parent, tmp_path / "in")
    (tmp_path / "in/records.jsonl").chmod(0o600)
    work, publish, seen = tmp_path / "out", WorkDir.publish, []

    def watched(self, scratch, *arguments, **named):
        seen.append(mode(scratch))
        publish(self, scratch, *arguments, **named)

    monkeypatch.setattr(WorkDir, "publish", watched)
    flags = "--workingPath", work, "--model", trained.work / "model.safetensors"
    assert run_cli("run", "--config", tmp_path / "in/config.json", *flags).code == 0
    assert run_step("report", work).code == 0  # which never sees the input
    assert seen == [0o700] * 6 and open_entries(work) == ["_manifests"]

    copy_outputs(str(work), str(tmp_path / "resumed"), ["checkedInput", "report.html"])
    assert open_entries(tmp_path / "resumed") == ["_manifests"]
    assert mode(trained.work / "report.html") & 0o044 == mode(sample) & 0o044


def test_the_export_of_a_private_model_is_private(tmp_path):
    model = Path(shutil.copy(ROOT / "tests/stored/v1/gcn.safetensors", tmp_path))
    model.chmod(0o600)
    assert run_cli("model", "export", model, tmp_path / "exported").code == 0
    assert run_cli("model", "import", tmp_path / "exported", tmp_path / "imported.safetensors").code == 0
    assert open_entries(tmp_path) == []


@pytest.mark.parametrize("site", ["core", "hdfs"])
def test_hadoops_umask_is_found_in_either_site_file(site, tmp_path, monkeypatch):
    write_site(tmp_path / f"{site}-site.xml", {"fs.permissions.umask-mode": "077"})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert hdfs.Hdfs("hdfs://127.0.0.1:1")._umask == 0o077


def test_a_path_with_a_key_in_it_is_refused_and_not_quoted():
    refused = run_cli("check", "--config", "s3://me:hunter2@bucket/config.json")
    assert_refused(refused, "holds a key")
    assert "hunter2" not in refused.err + refused.out
