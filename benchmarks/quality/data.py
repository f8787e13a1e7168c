"""Reading a folder of labelled data with pandas, so that the truth does not depend on groupcheck's own readers."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pandas as pd

from benchmarks.quality import folds
from benchmarks.quality.graphs import components
from groupcheck.config import Config, Groups, Links, load_config, parse_config
from groupcheck.errors import InputError


class LabelledData(NamedTuple):
    config: Config
    records: pd.DataFrame  # the columns of the records' file, without `fold`
    truth: pd.DataFrame  # `id`, `label`, `group` and `fold`, with a row for each row of `records`
    links: pd.DataFrame | None  # `a` and `b`, which are row numbers, and `score`; None if the config gives groups


def load(folder: Path, changes: dict[str, Any]) -> LabelledData:
    """Read the data that the folder's config.json names, after merging `changes` into that config."""
    config = _read_config(folder / "config.json", changes)
    source = config.record_source
    records = read_table(source.path, [source.id, source.label])
    if unlabelled := records[source.label].isna().sum():
        raise InputError(f"{unlabelled:,} records in {source.path} have no label. Label them or remove them.")
    truth = pd.DataFrame({"id": records[source.id].astype(str), "label": records[source.label].astype(str)})

    if config.groups:
        links, truth["group"] = None, _read_groups(config.groups, truth.id)
    else:
        assert config.links
        links = _read_links(config.links, truth.id)
        truth["group"] = components(len(truth), links.a, links.b)

    if folds.COLUMN in records:
        truth["fold"] = records.pop(folds.COLUMN)
        folds.check(truth)
    else:
        truth["fold"] = folds.assign(truth, records[source.split_by] if source.split_by else None)
    return LabelledData(config, records, truth, links)


def merged(values: Any, changes: Any) -> Any:
    """Merge two JSON objects key by key, at any depth. Any other value in `changes` replaces the old one."""
    if not (isinstance(values, dict) and isinstance(changes, dict)):
        return changes
    return values | {key: merged(values.get(key), change) for key, change in changes.items()}


def _read_config(path: Path, changes: dict[str, Any]) -> Config:
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the folder that holds config.json.")
    values = merged(load_config(str(path)).model_dump(exclude_unset=True), changes)
    config = parse_config(values, f"{path} with --set and --model")
    if not config.records or not config.records.label or config.records.dataset:
        raise InputError(f"{path} must have records with a label, and without a dataset column.")
    return config


def read_table(path: str, text_columns: list[str | None]) -> pd.DataFrame:
    suffixes = Path(path).suffixes
    if ".jsonl" in suffixes:
        with fsspec.open(path, compression="infer") as lines:  # pandas's reader would guess at dates
            return pd.DataFrame(json.loads(line) for line in lines if line.strip())
    if ".csv" in suffixes:
        return pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""])
    return pd.read_parquet(path).reset_index(drop=True)


def _read_links(source: Links, ids: pd.Series) -> pd.DataFrame:
    table = read_table(source.path, [source.source, source.target])
    row = pd.Series(np.arange(len(ids)), index=ids)
    a, b = (row[table[end].astype(str)].to_numpy() for end in (source.source, source.target))
    links = pd.DataFrame({"a": a, "b": b, "score": table[source.score] if source.score else 1.0})
    if source.min_score is not None:
        links = links[links.score >= source.min_score]
    return links[links.a != links.b].reset_index(drop=True)


def _read_groups(source: Groups, ids: pd.Series) -> np.ndarray:
    """Number the groups. A record that the table puts in no group gets a group of its own."""
    table = read_table(source.path, [source.id, source.group])
    group = pd.factorize(ids.map(table[source.group].set_axis(table[source.id].astype(str))))[0]
    return np.where(group < 0, len(ids) + np.arange(len(ids)), group)
