"""Runs a table or sequence network on rows of strings, pandas or Arrow, and returns the result in the same form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from groupcheck.errors import InputError
from groupcheck.models.weights import restore
from groupcheck.tables.python_values import read_cells
from groupcheck.tables.wanted_columns import match_column
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.stacks import Stacks, TableBatch
from groupcheck.tabular.transform import TABLE_PARSING, Column, number_type

_ROWS_AT_ONCE = 4096
Encoded = dict[str, np.ndarray]
Wrap = Callable[[pa.Table], Any]  # converts a result to the type of frame that the caller passed


@dataclass(frozen=True, eq=False)
class TablePredictor:
    """The implementation of `Scorer.predict` and `Scorer.bind`. `bound` holds the columns that `bind` encoded."""

    model: TabularModelFile
    network: Stacks
    bound: Encoded = field(default_factory=dict)
    wrap: Wrap | None = None

    @classmethod
    def of(cls, model: TabularModelFile) -> "TablePredictor":
        return cls(model, restore(model))

    def bind(self, frame: Any, names: Sequence[str] | None) -> "TablePredictor":
        encoded, wrap = self._encode(frame, names)
        return replace(self, bound=self.bound | encoded, wrap=wrap)

    def predict(self, frame: Any, names: Sequence[str] | None, decode: bool) -> Any:
        given, wrap = ({}, self.wrap) if frame is None else self._encode(frame, names)
        transform, encoded = self.model.transform, self.bound | given
        if missing := [name for name in transform.inputs if name not in encoded]:
            raise InputError(f"The model needs {', '.join(map(repr, missing))}. Pass them, or use what bind returns.")
        count = len(next(iter(given.values()))) if given else max(map(len, encoded.values()))
        if other := set(map(len, encoded.values())) - {1, count}:
            raise InputError(
                f"{other.pop():,} rows are bound, but the other columns have {count:,}. Bind as many rows, or just one."
            )
        encoded = {name: np.broadcast_to(own, (count, own.shape[1])) for name, own in encoded.items()}
        kept = transform.complete_rows(encoded, training=False)
        outputs = self._outputs(encoded, np.flatnonzero(kept))

        columns: dict[str, pa.Array] = {}
        for network, roles in transform.roles.items():
            targets = [transform.columns[name] for name in roles.targets]
            parts = np.split(outputs[network], np.cumsum([target.width for target in targets])[:-1], axis=1)
            for target, output in zip(targets, parts, strict=True):
                name = f"{network}.{target.name}" if target.name in columns else target.name
                columns |= {name: target.decode(output)} if decode else _undecoded(name, target, output)
        assert wrap
        return wrap(pa.table(columns).take(pa.array(kept.cumsum() - 1, mask=~kept)))

    @torch.inference_mode()
    def _outputs(self, encoded: Encoded, rows: np.ndarray) -> Encoded:
        transform, dtype = self.model.transform, number_type(self.model.config)
        outputs: dict[str, list] = {name: [] for name in transform.roles}
        for chosen in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            chunk = {name: column[chosen] for name, column in encoded.items()}
            inputs = {
                name: torch.from_numpy(transform.expand(chunk, roles.inputs, dtype))
                for name, roles in transform.roles.items()
            }
            for name, output in self.network(TableBatch(inputs, {}, len(chosen))).items():
                outputs[name].append(self.network.activated(name, output).flatten(1).numpy())
        return {name: np.concatenate(parts) for name, parts in outputs.items()}

    def _encode(self, frame: Any, names: Sequence[str] | None) -> tuple[Encoded, Wrap]:
        transform, (cells, wrap) = self.model.transform, self._columns_of(frame, names)
        encoded = {}
        for name in transform.inputs:
            if (found := match_column(name, list(cells), "the frame")) is not None:
                encoded[name] = transform.columns[name].encode(self._read(cells[found], transform.columns[name]))
        if not encoded:
            raise InputError(f"The frame has none of the model's inputs, which are {', '.join(transform.inputs)}.")
        return encoded, wrap

    def _read(self, cells: Any, column: Column) -> pa.Array:
        configured = column.field(self.model.config.data.decimal)
        if not isinstance(cells, list):
            numbers = np.asarray(cells)
            if configured.type == "number" and numbers.dtype.kind in "fiub":
                return pa.array(numbers.astype(np.float64))
            cells = cells.to_pylist() if isinstance(cells, pa.Array | pa.ChunkedArray) else cells.tolist()
        decimals = self.model.transform.decimals
        showed_none = column.name in decimals and decimals[column.name] is None
        trained = None if showed_none else column.field(decimals.get(column.name))
        return read_cells(cells, configured, f'"{column.name}"', trained, TABLE_PARSING)

    def _columns_of(self, frame: Any, names: Sequence[str] | None) -> tuple[dict[str, Any], Wrap]:
        if isinstance(frame, pd.DataFrame):
            index = frame.index
            names = names or (None if isinstance(frame.columns, pd.RangeIndex) else list(map(str, frame.columns)))
            columns = [column for _, column in frame.items()]
            return self._named(columns, names), lambda table: table.to_pandas().set_axis(index)
        if isinstance(frame, pa.Table | pa.RecordBatch):
            wrap = _as_batch if isinstance(frame, pa.RecordBatch) else pa.Table.combine_chunks
            return self._named(frame.columns, names or frame.column_names), wrap
        rows = list(frame)
        if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows):
            raise InputError("A frame is pandas, Arrow, or a list of rows that are lists of one length.")
        width = len(rows[0]) if rows else len(names or self._unbound())
        return self._named([[row[at] for row in rows] for at in range(width)], names), _as_strings

    def _named(self, columns: list, names: Sequence[str] | None) -> dict[str, Any]:
        """Give the columns their names.

        Without `names`, go by their number: try the unbound inputs, then all inputs, then all columns of the training
        table.
        """
        transform = self.model.transform
        for candidate in [names] if names else [self._unbound(), transform.inputs, transform.table_columns]:
            if len(candidate) == len(set(candidate)) == len(columns):
                return dict(zip(candidate, columns, strict=True))
        expected = names or self._unbound() or transform.inputs
        raise InputError(f"The rows have {len(columns)} cells. Give one for each of {', '.join(expected)}.")

    def _unbound(self) -> list[str]:
        return [name for name in self.model.transform.inputs if name not in self.bound]


def _undecoded(name: str, target: Column, output: np.ndarray) -> dict[str, pa.Array]:
    if output.shape[1] == 1 and not target.dummycode:
        return {name: pa.array(output[:, 0])}
    labels = target.categories or range(1, output.shape[1] + 1)
    return {f"{name}={label}": pa.array(own) for label, own in zip(labels, output.T, strict=True)}


def _as_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)


def _as_strings(table: pa.Table) -> list[list[str | None]]:
    """Convert a table to rows of strings. A number gets the fewest digits that parse back to the same value."""
    columns = [
        pc.binary_join(column.cast(pa.list_(pa.string())), " ")
        if pa.types.is_fixed_size_list(column.type)
        else column.cast(pa.string())
        for column in table.columns
    ]
    return list(map(list, zip(*(column.to_pylist() for column in columns), strict=True)))
