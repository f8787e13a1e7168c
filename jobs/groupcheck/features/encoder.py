"""Pretrained text encoders, through the optional sentence-transformers package."""

import logging
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.errors import InputError

_PROBE = "Two records describe the same entity."


class Encoder(NamedTuple):
    source: str  # a hub name or a folder
    probe: np.ndarray  # the encoding of a fixed sentence, which identifies the encoder wherever it is stored

    @classmethod
    def at(cls, source: str) -> "Encoder":
        return cls(source, encode(source, pa.array([_PROBE]))[0])

    def is_like(self, other: "Encoder") -> bool:
        return self.probe.shape == other.probe.shape and float(self.probe @ other.probe) > 0.999


def encode(source: str, texts: pa.Array) -> np.ndarray:
    """Return a unit vector for each text, and zeros for a null. Each distinct text is encoded once."""
    model, distinct = _load(source), texts.dictionary_encode()
    vectors = np.zeros((len(distinct.dictionary) + 1, model.get_embedding_dimension()), np.float32)
    if len(distinct.dictionary):
        vectors[:-1] = model.encode(distinct.dictionary.to_pylist(), normalize_embeddings=True, show_progress_bar=False)
    return vectors[distinct.indices.fill_null(-1).to_numpy()]


@lru_cache(maxsize=4)
def _load(source: str) -> Any:
    try:
        import torch
        import transformers
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            "A field with an encoder needs groupcheck's encoder extra, on every machine that does the work. "
            "Install it with pip install '.[encoder]'."
        ) from None
    torch.set_num_threads(1)  # a task already runs on every core
    transformers.logging.disable_progress_bar()
    for library in ("transformers", "sentence_transformers", "huggingface_hub"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        return SentenceTransformer(source, device="cpu", trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the encoder {source}: {str(error).splitlines()[0]} "
            "Give a name on the Hugging Face hub, or a folder that every machine can read."
        ) from None
