"""The Scorer: prepared once, it answers many calls, from any number of threads."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from groupcheck.config import load_config
from groupcheck.errors import InputError
from groupcheck.models.export import ModelSource
from groupcheck.serving.groups import GroupPredictor, GroupScore, Link, Record
from groupcheck.serving.joins import JoinScore
from groupcheck.serving.model_files import Model, load_model
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.predictor import TablePredictor


class Scorer:
    """A trained model, ready to use. A group model has `score_group` and `score_join`, and any other `predict`."""

    def __init__(self, model: Model, prepared: GroupPredictor | TablePredictor) -> None:
        self.model = model
        self._prepared: GroupPredictor | TablePredictor | None = prepared

    @classmethod
    def load(cls, source: ModelSource, config: str | os.PathLike | None = None) -> "Scorer":
        """Load a model from a path, a URI or a binary stream.

        For a group model, `config` is the path of a config whose column names, field options, rules and encoders
        replace the ones used in training.
        """
        model = load_model(source)
        if isinstance(model, TabularModelFile):
            return cls(model, TablePredictor.of(model))
        return cls(model, GroupPredictor(model, load_config(os.fspath(config)) if config else None))

    def score_group(self, records: Iterable[Record], links: Iterable[Link] | None = None) -> GroupScore:
        """Score one group of records, and split it into entities.

        A link is a dict with the link table's columns, or a tuple of two record ids and an optional score.
        """
        return self._of_groups().score(list(records), None if links is None else list(links))

    def score_join(
        self, one: Iterable[Record], other: Iterable[Record], links: Iterable[Link] | None = None
    ) -> JoinScore:
        """Judge whether two entities, each a list of records, are one. The model must have been trained with `merge`.

        `links` are the matcher's links between the two, such as those below minScore.
        """
        return self._of_groups().score_join(list(one), list(other), None if links is None else list(links))

    def predict(self, frame: Any = None, columns: Sequence[str] | None = None, decode: bool = True) -> Any:
        """Predict the targets for rows of strings, a pandas frame or an Arrow table, and return them in the same form.

        `columns` names the columns of `frame`. With `decode=False`, the outputs stay numbers, such as probabilities.
        """
        return self._predictor().predict(frame, columns, decode)

    def bind(self, frame: Any, columns: Sequence[str] | None = None) -> "Scorer":
        """Return a scorer that encodes these input columns once, and reuses them in every call to `predict`.

        A single bound row is repeated for every row of the call.
        """
        return Scorer(self.model, self._predictor().bind(frame, columns))

    def close(self) -> None:
        self._prepared = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _of_groups(self) -> GroupPredictor:
        prepared = self._open()
        if not isinstance(prepared, GroupPredictor):
            raise InputError("This model is a table or sequence network. Call predict.")
        return prepared

    def _predictor(self) -> TablePredictor:
        prepared = self._open()
        if not isinstance(prepared, TablePredictor):
            raise InputError("This model scores groups. Call score_group.")
        return prepared

    def _open(self) -> GroupPredictor | TablePredictor:
        if (prepared := self._prepared) is None:
            raise InputError("This scorer is closed. Load another.")
        return prepared
