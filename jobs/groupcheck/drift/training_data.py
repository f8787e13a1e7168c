"""Comparing a run's data with the data that its model was trained on."""

from typing import cast

import pyarrow as pa

from groupcheck.drift import Drift
from groupcheck.drift.comparison import against_training, entry, percent, quoted
from groupcheck.drift.data_summary import QUOTED_CHARACTERS, DataSummary, Quotes
from groupcheck.drift.sizes import Sample, share_gap
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import bags, distinct_values, view_names
from groupcheck.models.file import ModelFile
from groupcheck.tables.values import ARROW_TYPES


def drift_from_training(model: ModelFile, now: DataSummary, quotes: Quotes) -> list[Drift]:
    if model.data_summary is None:
        return _against_token_counts(model.features, now, quotes)
    return against_training(cast(DataSummary, model.data_summary), now, quotes)


def _against_token_counts(features: FeatureState, now: DataSummary, quotes: Quotes) -> list[Drift]:
    """Find the value in each field that has spread most, for an older model that has no data summary.

    Such a model still knows how many training records held each token.
    """
    records, found = now["records"], []
    clustering = records["squares"] / max(records["sum"], 1)  # unknown for the training data, so assume the same
    for name, kind in features.fields.items():
        moves = []
        for key, text in quotes.get(name, {}).items() if view_names(kind) else ():
            held = _most_records_holding(features, name, text)
            if held is not None:
                then = Sample(min(held / features.record_count, 1), features.record_count, clustering)
                today = Sample(now["fields"][name]["common"][key] / records["sum"], records["sum"], clustering)
                moves.append((share_gap(then, today, 1) if today.value > then.value else 0.0, today, then, text))
        if moves:
            size, today, then, text = max(moves)
            subject = f"The share of records that hold {quoted(text)} in {quoted(name)}"
            shares = f"at most {percent(then.value)}", percent(today.value)
            found.append(entry(f"values.{name}", "training", size, subject, *shares))
    return found


def _most_records_holding(features: FeatureState, name: str, text: str) -> int | None:
    """Return an upper bound on how many training records held a value: the count of its rarest token.

    Return None if the value's tokens are not known.
    """
    if len(text) > QUOTED_CHARACTERS:  # the quote was truncated
        return None
    kind = features.fields[name]
    column = pa.array([[text] if pa.types.is_list(ARROW_TYPES[kind]) else text], ARROW_TYPES[kind])
    tokens = bags({name: kind}, distinct_values({name: kind}, {name: column}, None), features.version).vocabulary
    return int(features.counts_of(tokens).min()) if len(tokens) else None
