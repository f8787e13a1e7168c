"""An audit against its model's training data."""

from typing import cast

import pyarrow as pa

from groupcheck.drift import Drift
from groupcheck.drift.comparison import against_training, entry, percent, quoted
from groupcheck.drift.data_summary import QUOTED_CHARACTERS, DataSummary, Quotes
from groupcheck.drift.sizes import Sample, share_gap
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import bags, view_names
from groupcheck.inputs.values import ARROW_TYPES
from groupcheck.models.file import ModelFile


def drift_from_training(model: ModelFile, now: DataSummary, quotes: Quotes) -> list[Drift]:
    if model.data_summary is None:
        return _against_token_counts(model.features, now, quotes)
    return against_training(cast(DataSummary, model.data_summary), now, quotes)


def _against_token_counts(features: FeatureState, now: DataSummary, quotes: Quotes) -> list[Drift]:
    """A model with no summary still knows how many records held each token, and so which value has spread most."""
    records, found = now["records"], []
    clustering = records["squares"] / max(records["sum"], 1)  # for the training data too, of which it is not known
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
    """No more records held a value than its rarest token. None where its tokens are not known."""
    if len(text) > QUOTED_CHARACTERS:  # cut short
        return None
    kind = features.fields[name]
    column = pa.array([[text] if pa.types.is_list(ARROW_TYPES[kind]) else text], ARROW_TYPES[kind])
    found = bags({name: kind}, {name: column}, features.version)
    tokens = [token for bag in found for token in bag.tokens.tolist()]
    return int(features.counts_of(tokens).min()) if tokens else None
