"""The Scorer: prepared once, it answers many calls, from any number of threads."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from groupcheck.config import load_config
from groupcheck.errors import InputError
from groupcheck.models.export import ModelSource
from groupcheck.serving.groups import GroupPredictor, GroupScore, Link, Record
from groupcheck.serving.model_files import Model, load_model
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.predictor import TablePredictor


class Scorer:
    def __init__(self, model: Model, prepared: GroupPredictor | TablePredictor) -> None:
        self.model = model
        self._prepared: GroupPredictor | TablePredictor | None = prepared

    @classmethod
    def load(cls, source: ModelSource, config: str | os.PathLike | None = None) -> "Scorer":
        """`source` is a path, a URI or a binary stream.

        For a group model, `config` names other columns than those of its training, and its encoders.
        """
        model = load_model(source)
        if isinstance(model, TabularModelFile):
            return cls(model, TablePredictor.of(model))
        return cls(model, GroupPredictor(model, load_config(os.fspath(config)) if config else None))

    def score_group(self, records: Iterable[Record], links: Iterable[Link] | None = None) -> GroupScore:
        """A link is a dict with the link table's columns, or a tuple of two ids and, if any, the score."""
        prepared = self._open()
        if not isinstance(prepared, GroupPredictor):
            raise InputError("This model is a table or sequence network. Call predict.")
        return prepared.score(list(records), None if links is None else list(links))

    def predict(self, frame: Any = None, columns: Sequence[str] | None = None, decode: bool = True) -> Any:
        """Rows of strings, pandas or Arrow, to the targets as the same kind.

        `columns` names the cells of such rows. Without `decode`, the outputs stay numbers, such as probabilities.
        """
        return self._predictor().predict(frame, columns, decode)

    def bind(self, frame: Any, columns: Sequence[str] | None = None) -> "Scorer":
        """A scorer that keeps these columns, encoded once, for all its calls. One row stands for every row."""
        return Scorer(self.model, self._predictor().bind(frame, columns))

    def close(self) -> None:
        self._prepared = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _predictor(self) -> TablePredictor:
        prepared = self._open()
        if not isinstance(prepared, TablePredictor):
            raise InputError("This model scores groups. Call score_group.")
        return prepared

    def _open(self) -> GroupPredictor | TablePredictor:
        if (prepared := self._prepared) is None:
            raise InputError("This scorer is closed. Load another.")
        return prepared
