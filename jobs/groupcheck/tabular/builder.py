"""Builds a table or sequence network's config in Python. Options are the config's keys, in snake case."""

from typing import Any, Self

from pydantic.alias_generators import to_camel

from groupcheck.config.sections import parse_section
from groupcheck.store import storage
from groupcheck.store.formats import to_json
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.transform_spec import ColumnName


class NetworkBuilder:
    def __init__(self, **options: Any) -> None:
        self._values: dict[str, Any] = _keys(options)
        self._network: dict[str, Any] = {}

    def data(self, path: str | None = None, **options: Any) -> Self:
        self._values["data"] = _keys({"path": path, **options})
        return self

    def network(self, name: str) -> Self:
        """Start one of several named networks. The calls that follow describe it."""
        self._network = self._values.setdefault("networks", {}).setdefault(name, {})
        return self

    def input(self, columns: list[ColumnName] | None = None, steps: int = 1, **options: Any) -> Self:
        self._current().update(input=_keys({"columns": columns, **options}), steps=steps)
        return self

    def layer(self, type: str, size: int | None = None, activation: str | None = None, **options: Any) -> Self:
        layer = {"type": type, "size": size, "activation": activation, **options}
        self._current().setdefault("layers", []).append(_keys(layer))
        return self

    def output(self, target: ColumnName | list[ColumnName], **options: Any) -> Self:
        """Set the target column or columns. The options are `loss`, `loss_weight` and `output_steps`."""
        self._current().update(_keys({"target": target, **options}))
        return self

    def training(self, **options: Any) -> Self:
        self._values["training"] = _keys(options)
        return self

    def build(self) -> TabularConfig:
        return parse_section(TabularConfig, self._values, "the builder")

    def save(self, path: str) -> None:
        storage.replace(storage.absolute(path), to_json(self.build().model_dump(exclude_unset=True)))

    def _current(self) -> dict[str, Any]:
        return self._network if "networks" in self._values else self._values.setdefault("network", self._network)


def _keys(options: dict[str, Any]) -> dict[str, Any]:
    return {to_camel(name): value for name, value in options.items()}
