"""Loading a model of either kind: a group model, or a table or sequence network."""

from typing import Any

from groupcheck.models.export import ModelSource, read_model
from groupcheck.models.file import TABULAR_KIND, ModelFile
from groupcheck.store import tensorfile
from groupcheck.tabular.model_file import TabularModelFile

Model = ModelFile | TabularModelFile


def load_model(source: ModelSource) -> Model:
    return read_model(source, _from_parts)


def _from_parts(description: dict[str, Any], arrays: tensorfile.Arrays) -> Model:
    return (TabularModelFile if description.get("kind") == TABULAR_KIND else ModelFile).from_parts(description, arrays)
