import io
import json
import sys

import numpy as np
import pytest
import safetensors.numpy

from groupcheck import Scorer
from groupcheck.errors import InputError
from groupcheck.models.file import ModelFile
from groupcheck.serving.model_files import load_model
from groupcheck.store import tensorfile
from helpers import ROOT, assert_refused, run_cli
from networks import fitted, two_networks


@pytest.fixture(scope="module", params=["network", "group"])
def file(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    stored = ROOT / "tests/stored/v1/work/model.safetensors"
    model = fitted(two_networks(), folder) if request.param == "network" else load_model(stored)
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    return folder / "model.safetensors"


def test_export_and_import_give_back_the_same_file(file, tmp_path):
    assert run_cli("model", "export", file, tmp_path / "folder").code == 0
    weights = load_model(io.BytesIO(file.read_bytes())).weights
    np.testing.assert_equal({own.stem: np.load(own) for own in (tmp_path / "folder/parameters").iterdir()}, weights)
    assert run_cli("model", "import", tmp_path / "folder", tmp_path / "again").code == 0
    assert (tmp_path / "again").read_bytes() == file.read_bytes()
    assert_refused(run_cli("model", "export", file, tmp_path / "folder"), "in use")
    assert_refused(run_cli("model", "import", tmp_path / "folder", tmp_path / "again"), "exists")

    lost = next((tmp_path / "folder/parameters").iterdir())
    np.save(lost, np.array([print], object))
    assert_refused(run_cli("model", "import", tmp_path / "folder", tmp_path / "other"), "allow_pickle")
    lost.unlink()
    assert_refused(run_cli("model", "import", tmp_path / "folder", tmp_path / "other"), f"lacks {lost.stem}")


def test_show_prints_the_config_and_every_parameter(file):
    shown, model = json.loads(run_cli("model", "show", file).out), load_model(file)
    assert shown["parameters"].keys() == model.weights.keys()
    assert shown.get("config", shown)["training"] == model.training.model_dump()
    assert_refused(run_cli("model", "show", file.parent), "without model.json")
    assert run_cli("model", "shw", file).code == run_cli("model").code == 2


def test_parameters_are_drawn_again_from_a_seed(file, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run_cli("model", "randomize", file, tmp_path / name, "--seed", seed).code == 0
    old, one, same, other = (load_model(path).weights for path in (file, *(tmp_path / name for name in "abc")))
    np.testing.assert_equal(one, same)
    for name in old:
        assert (one[name] == old[name]).all() == (one[name] == other[name]).all() == ("standardize" in name)


def test_a_truncated_foreign_or_newer_file_is_refused(file):
    data, (description, arrays) = file.read_bytes(), tensorfile.unpack(file.read_bytes())
    cases = [(data[:length], "cut short") for length in (0, 5, 100, len(data) - 1)]
    cases += [(b"PK\x03\x04" * 50, "not a safetensors"), (safetensors.numpy.save(arrays), "another program")]
    cases += [(tensorfile.pack(description | {"formatVersion": 99}, arrays), "version 99.*Upgrade groupcheck")]
    cases += [(tensorfile.pack([], arrays), "not a groupcheck model")]
    for content, fragment in cases:
        with pytest.raises(InputError, match=fragment):
            Scorer.load(io.BytesIO(content))


def test_loading_imports_nothing_that_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "named_in_a_model.py").write_text("Layer = None\n")
    monkeypatch.syspath_prepend(tmp_path)
    description, arrays = fitted(two_networks(), tmp_path).parts()
    for name in ("named_in_a_model:Layer", "named_in_a_model.Layer"):
        description["config"]["networks"]["aside"]["layers"][1]["type"] = name
        with pytest.raises(InputError, match="Unknown layer"):
            Scorer.load(io.BytesIO(tensorfile.pack(description, arrays)))
    assert "named_in_a_model" not in sys.modules
    with pytest.raises(InputError, match="is a table or sequence network"):
        ModelFile.from_bytes(tensorfile.pack(description, arrays), "it")

    description, arrays = load_model(ROOT / "tests/stored/v1/work/model.safetensors").parts()
    description["features"]["encoders"] = {"title": str(tmp_path)}
    with pytest.raises(InputError, match="never loads what it names"):
        Scorer.load(io.BytesIO(tensorfile.pack(description, arrays | {"probe.title": np.ones(4)})))


def test_a_model_holds_no_password():
    description, arrays = load_model(ROOT / "tests/stored/v1/work/model.safetensors").parts()
    model = ModelFile.from_parts(description | {"data": {"records": {"path": "s3://me:hunter2@bucket/a"}}}, arrays)
    assert b"s3://me:***@bucket/a" in model.to_bytes() and b"hunter2" not in model.to_bytes()
