"""Building a world: its input, and then what groupcheck's own steps make of it."""

import json
import logging
import random
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from groupcheck.compute.arrow import as_lists, codes_of, components, flattened, with_columns
from groupcheck.compute.embedded import Embedded
from groupcheck.compute.hashing import mix, ragged
from groupcheck.compute.session import Session
from groupcheck.compute.stage import View
from groupcheck.console import log
from groupcheck.features.state import FILE_NAME, FeatureState
from groupcheck.grouping.by_group import ByGroup
from groupcheck.resolve.repairing import Repairer
from groupcheck.resolve.verdicts import NO_VERDICTS
from groupcheck.steps.runner import run_steps
from groupcheck.store import schemas
from groupcheck.store.outputs import DATASET
from groupcheck.store.workdir import WorkDir
from pretraining.damage import generated_records
from pretraining.entities import log_uniform
from pretraining.labelled import part_of, read_labelled, varied
from pretraining.matchers import Links, blocked, faultless, flawed, matched, threshold
from pretraining.recoding import recoded

GENERATED = "generated"
# Kinds of generated worlds that would be too rare by chance: right groups, near relatives, and fields without words.
RIGHT, TWINS, WORDLESS = "right", "twins", "wordless"
SUITORS, CLUSTERS = "suitors", "clusters"
_FEWEST_LINKS = 3


def entities_of(ids: pa.Array) -> np.ndarray:
    """A record's id starts with its entity. No feature reads an id."""
    return np.array([int(each.partition("-")[0]) for each in ids.to_pylist()], np.int64)


def build_world(folder: Path, source: Path | None) -> None:
    """The folder's name is the seed. Without a `source` of labelled data, the records are generated."""
    log.setLevel(logging.ERROR)
    chance, staged = random.Random(folder.name), folder.with_suffix(".staged")
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    while not _write_input(chance, staged, source):
        pass
    arguments = {"workingPath": str(staged / "work"), "config": str(staged / "config.json"), "numPartitions": 1}
    run_steps(["build_groups", "build_dataset"], arguments, shows_detail=True, conclude=lambda *_: None)
    with closing(Embedded()) as backend:
        _write_suitors(chance, Session(backend, arguments, WorkDir(str(staged / "work"))), staged)
    staged.rename(folder)


def _write_input(chance: random.Random, folder: Path, source: Path | None) -> bool:
    """Returns whether the draw gave something to repair."""
    count, links = round(log_uniform(chance, *((30, 400) if chance.random() < 0.1 else (600, 2500)))), None
    if source:
        fields, records, links = varied(chance, part_of(chance, read_labelled(source), count))
    else:
        fields, rows = generated_records(chance, count, folder.name.startswith(TWINS))
        records = pd.DataFrame(rows, columns=[*fields, "entity", "block", "source"])
    fields = {name: kind for name, kind in fields.items() if records[name].notna().any()}
    truth, blocks = pd.factorize(records.entity)[0], records.block.to_numpy()
    if not fields:
        return False
    if links is None or chance.random() < 0.35:
        links = matched(chance, records[list(fields)], truth)
        links = links.take(blocks[links.a] == blocks[links.b])
        links = links if source else flawed(chance, links, truth, folder.name.startswith(TWINS))
    if chance.random() < 0.4:
        links = blocked(chance, links, records[list(fields)], truth)
    sources = records.source.to_numpy()
    if has_rule := records.source.notna().all() and chance.random() < 0.6:
        links = links.take((sources[links.a] != sources[links.b]) | (chance.random() < 0.3))
    if is_right := folder.name.startswith(RIGHT):
        links = faultless(chance, links, truth)
    if (truth[links.a] == truth[links.b]).sum() < _FEWEST_LINKS:
        return False
    if folder.name.startswith(WORDLESS):
        fields, records = recoded(chance, fields, records)
    ids = np.array([f"{entity}-{row}" for row, entity in enumerate(truth)])
    records[list(fields)].assign(id=ids, block=blocks, source=sources).to_parquet(folder / "records.parquet")
    config: dict = {"records": {"path": "records.parquet", "id": "id"}, "fields": fields}
    config |= {"merge": {"within": ["block"]} if len(set(blocks)) > 1 else {}}
    config |= {"rules": {"duplicateFree": {"source": True}}} if has_rule else {}
    config |= _write_links(chance, folder, ids, links, 0 if is_right else threshold(chance, links, truth))
    (folder / "config.json").write_text(json.dumps(config))
    return True


def _write_links(chance: random.Random, folder: Path, ids: np.ndarray, links: Links, least: float) -> dict:
    """Hand the links over in one of the forms that matchers do. Returns their section of the config."""
    form = chance.choices(("with weak", "strong", "unscored", "tree", "groups"), (9, 4, 2, 1.5, 1.5))[0]
    strong = links.take(links.scores >= least)
    if form == "groups":
        pd.DataFrame({"id": ids, "group": components(strong.a, strong.b, len(ids))}).to_parquet(
            folder / "given.parquet"
        )
        return {"groups": {"path": "given.parquet", "id": "id", "group": "group"}}
    if form == "tree":
        # By the scores, or towards each group's first records, which makes stars.
        costs = 1 + (strong.scores.max() - strong.scores if chance.random() < 0.5 else np.minimum(strong.a, strong.b))
        tree = minimum_spanning_tree(coo_array((costs, strong[:2]), (len(ids), len(ids)))).tocoo()
        strong = strong.take(np.isin(strong.a * len(ids) + strong.b, tree.row.astype(int) * len(ids) + tree.col))
    links = (
        links.take(links.scores >= least * chance.uniform(0.1, 0.7)) if form == "with weak" and least > 0 else strong
    )
    scale = chance.choice((1, 1, 1, 1, 100))
    scores = np.ones(len(links.a)) if form == "unscored" else links.scores * scale
    pd.DataFrame({"a": ids[links.a], "b": ids[links.b], "score": scores}).to_parquet(folder / "given.parquet")
    section: dict = {"path": "given.parquet", "source": "a", "target": "b"}
    if form != "unscored" or chance.random() < 0.5:
        section |= {"score": "score"} | ({"minScore": least * scale} if form == "with weak" else {})
    return {"links": section}


def _write_suitors(chance: random.Random, session: Session, folder: Path) -> None:
    """Split the groups by the truth, with some mistakes as a model would make, and find the clusters' suitors."""
    generator, work = np.random.default_rng(chance.randrange(2**32)), session.work
    features = FeatureState.from_bytes(Path(work.path(DATASET), FILE_NAME).read_bytes())
    overlooked, strays = chance.uniform(0, 0.4), chance.uniform(0, 0.02)

    def scored(rows: pa.Table) -> pa.Table:
        (ids, starts), (a, offsets) = flattened(rows["record_ids"]), flattened(rows["pair_a"])
        ends = np.array([a, flattened(rows["pair_b"])[0]]) + starts[:-1].repeat(np.diff(offsets))
        parts = codes_of(entities_of(ids) << 20 | ragged(np.diff(starts))[0])
        linked = parts[ends[:, flattened(rows["pair_linked"])[0].to_numpy(zero_copy_only=False)]]
        welded = linked[:, mix(mix(linked[0]) + mix(linked[1])) / 2**64 < overlooked]
        parts = components(welded[0], welded[1], len(ids))[parts]
        parts = np.where(generator.random(len(ids)) < strays, -1 - np.arange(len(ids)), parts)
        p_same = np.where(parts[ends[0]] == parts[ends[1]], 0.9, 0.1).astype(np.float32)
        return with_columns(rows, {"p_correct": np.zeros(len(rows)), "p_same": as_lists(offsets, p_same)})

    with work.scratch() as scratch, ByGroup.open(session, scratch) as groups:
        repairer = Repairer(groups, uses_labels=False)
        rows = repairer.with_labels(View(scored, groups.table(DATASET, schemas.DATASET)))
        clustered = repairer.split(rows, (0.5, 0.5), NO_VERDICTS.votes()).clustered
        members = repairer.members(clustered, features, NO_VERDICTS)
        suitors = repairer.suitors(members, features, lambda clusters: np.ones(len(clusters), bool))
        groups.job.write(suitors, str(folder / SUITORS), schemas.SUITORS)
        groups.job.write(clustered, str(folder / CLUSTERS), schemas.ENTITIES)
