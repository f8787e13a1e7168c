"""Reading a stored model from a file, a stream or an exported folder, and writing such a folder. No torch needed."""

import io
import json
import os
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote, unquote

import numpy as np

from groupcheck.errors import InputError
from groupcheck.models.file import WEIGHTS, StoredModel, checked, read_model_bytes, refusing, weights_in
from groupcheck.store import storage, tensorfile
from groupcheck.store.formats import to_json
from groupcheck.store.outputs import MODEL

ModelSource = str | os.PathLike | BinaryIO
Built = TypeVar("Built")
DESCRIPTION, PARAMETERS, STATE = "model.json", "parameters", "state"


def read_model(source: ModelSource, build: Callable[[dict[str, Any], tensorfile.Arrays], Built]) -> Built:
    """Read a model's description and arrays, check them, and hand them to `build`."""

    def checked_build(description: dict[str, Any], arrays: tensorfile.Arrays, origin: str) -> Built:
        return build(checked(description, arrays, origin), arrays)

    if not isinstance(source, str | os.PathLike):
        with refusing("The stream"):
            return checked_build(*tensorfile.unpack(source.read()), "The stream")
    path = storage.absolute(os.fspath(source))
    if storage.is_file(path) or not storage.exists(path):
        with refusing(path):
            return checked_build(*tensorfile.unpack(read_model_bytes(path)), path)
    if not storage.is_file(f"{path}/{DESCRIPTION}"):
        raise InputError(f"{path} is a folder without {DESCRIPTION}. Give a {MODEL}, or the folder of an export.")
    with refusing(path):
        weights = {WEIGHTS + name: array for name, array in _read_arrays(f"{path}/{PARAMETERS}").items()}
        description = json.loads(storage.read(f"{path}/{DESCRIPTION}"))
        return checked_build(description, _read_arrays(f"{path}/{STATE}") | weights, path)


def feature_version_of(path: str | None) -> int | None:
    """That of the model that training starts from, whose weights fit no other. Bare parameters do not say."""
    if not (path and (storage.is_file(path) or storage.is_file(f"{path}/{DESCRIPTION}"))):
        return None
    return read_model(path, lambda description, _: description.get("features", {}).get("version", 1))


def load_weights(path: str) -> tensorfile.Arrays:
    """Load the weights of a model file, of an exported folder, or of a folder that holds only .npy parameters."""
    if not storage.exists(path) or storage.is_file(path) or storage.is_file(f"{path}/{DESCRIPTION}"):
        weights = read_model(path, lambda _, arrays: weights_in(arrays))
    else:
        with refusing(path):
            weights = _read_arrays(f"{path}/{PARAMETERS}") or _read_arrays(path)
    if not weights:
        raise InputError(f"{path} holds no parameters. Give a {MODEL}, or a folder with a .npy file for each.")
    return weights


def export_model(model: StoredModel, folder: str) -> None:
    if storage.is_file(folder) or storage.names_in(folder):
        raise InputError(f"{folder} is in use: it is a file or is not empty. Export to a new or empty folder.")
    description, arrays = model.parts()
    for name, array in arrays.items():
        subfolder, data = f"{folder}/{PARAMETERS if name.startswith(WEIGHTS) else STATE}", io.BytesIO()
        np.save(data, array, allow_pickle=False)
        storage.make_folder(subfolder)
        storage.write(f"{subfolder}/{quote(name.removeprefix(WEIGHTS), safe='')}.npy", data.getvalue())
    storage.write(f"{folder}/{DESCRIPTION}", to_json(description))  # written last, to mark the export as complete


def _read_arrays(folder: str) -> tensorfile.Arrays:
    return {
        unquote(name.removesuffix(".npy")): np.load(io.BytesIO(storage.read(f"{folder}/{name}")), allow_pickle=False)
        for name in storage.names_in(folder)
        if name.endswith(".npy") and not name.startswith(".")
    }
