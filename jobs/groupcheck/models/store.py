"""A model of either kind, from a file, a stream, or a folder with one file a parameter. It needs no torch."""

import io
import json
import os
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import numpy as np

from groupcheck import storage, tensorfile
from groupcheck.errors import InputError
from groupcheck.models.file import NETWORK_KIND, WEIGHTS, ModelFile, checked, read_model_bytes, refusing
from groupcheck.models.network_file import NetworkFile
from groupcheck.workdir import MODEL, to_json

Model = ModelFile | NetworkFile
Source = str | os.PathLike | BinaryIO
DESCRIPTION, PARAMETERS, STATE = "model.json", "parameters", "state"


def load_model(source: Source) -> Model:
    if not isinstance(source, str | os.PathLike):
        with refusing("The stream"):
            return _from_parts(*tensorfile.unpack(source.read()), "The stream")
    path = storage.absolute(os.fspath(source))
    if storage.is_file(path) or not storage.exists(path):
        with refusing(path):
            return _from_parts(*tensorfile.unpack(read_model_bytes(path)), path)
    if not storage.is_file(f"{path}/{DESCRIPTION}"):
        raise InputError(f"{path} is a folder without {DESCRIPTION}. Give a {MODEL}, or the folder of an export.")
    with refusing(path):
        weights = {WEIGHTS + name: array for name, array in _read_arrays(f"{path}/{PARAMETERS}").items()}
        description = json.loads(storage.read(f"{path}/{DESCRIPTION}"))
        return _from_parts(description, _read_arrays(f"{path}/{STATE}") | weights, path)


def load_weights(path: str) -> tensorfile.Arrays:
    """Of a model, or of a folder that holds only parameters."""
    if not storage.exists(path) or storage.is_file(path) or storage.is_file(f"{path}/{DESCRIPTION}"):
        return load_model(path).weights
    with refusing(path):
        found = _read_arrays(f"{path}/{PARAMETERS}") or _read_arrays(path)
    if not found:
        raise InputError(f"{path} holds no parameters. Give a {MODEL}, or a folder with a .npy file for each.")
    return found


def export_model(model: Model, folder: str) -> None:
    if storage.is_file(folder) or storage.names_in(folder):
        raise InputError(f"{folder} is in use. Export to a new or empty folder.")
    description, arrays = model.parts()
    for name, array in arrays.items():
        own, data = f"{folder}/{PARAMETERS if name.startswith(WEIGHTS) else STATE}", io.BytesIO()
        np.save(data, array, allow_pickle=False)
        storage.make_folder(own)
        storage.write(f"{own}/{quote(name.removeprefix(WEIGHTS), safe='')}.npy", data.getvalue())
    storage.write(f"{folder}/{DESCRIPTION}", to_json(description))  # last, so that a folder that has it is whole


def _from_parts(description: dict[str, Any], arrays: tensorfile.Arrays, origin: str) -> Model:
    description = checked(description, arrays, origin)
    return (NetworkFile if description.get("kind") == NETWORK_KIND else ModelFile).from_parts(description, arrays)


def _read_arrays(folder: str) -> tensorfile.Arrays:
    return {
        unquote(name.removesuffix(".npy")): np.load(io.BytesIO(storage.read(f"{folder}/{name}")), allow_pickle=False)
        for name in storage.names_in(folder)
        if name.endswith(".npy") and not name.startswith(".")
    }
