"""Learn now: correct the run's probabilities with the verdicts, and choose questions by the corrected ones.

It fits resolve.correction on top of whichever model scored the run, so it needs neither Spark nor the model. It works
on a bounded pool of the most doubtful groups and joins. It changes only the questions: entities change with a run.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from groupcheck.compute.arrow import tuples_in
from groupcheck.curation import questions
from groupcheck.curation.questions import RANDOM_JOIN, RANDOM_SPLIT, Question
from groupcheck.curation.review.index.lookups import AMONG, Index, Record
from groupcheck.features.compare import compare
from groupcheck.features.field import prepare_fields
from groupcheck.features.pairs import Pairs
from groupcheck.resolve.binding import votes_between
from groupcheck.resolve.correction import correction
from groupcheck.resolve.doubts import Ladder, doubts_in, log_odds
from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.splitting import CERTAIN, JUDGED_CORRECT, ScoredGroup
from groupcheck.resolve.verdicts import Settled, records_of, settle
from groupcheck.store.schemas import field_column

POOL_PAIRS, POOL_GROUPS, POOL_JOINS = 150_000, 2000, 4000
_PAIRS_AT_ONCE = 20_000
# How far answers may move the bias, the model's logit, the weight of a link, and the sum of the fields' terms.
_PAIR_SPREADS, _JOIN_SPREADS = (0.7, 0.15, 0.3, 1.0), (1.5, 0.2, 0.0, 1.5)


class Scored(NamedTuple):
    """Some pairs of records, with the run's logits."""

    sources: list[str]
    targets: list[str]
    logits: np.ndarray
    linked: np.ndarray


class Member(NamedTuple):
    """A record without its values, which would take too much memory for all that verdicts name."""

    group: str
    entity: str


def learn(index_path: str, given: Sequence[Verdict]) -> tuple[list[Question], int]:
    """Return the new questions, and how many of the verdicts taught something."""
    with closing(Index(index_path)) as index:
        query = f"SELECT record_id, group_id, entity_id FROM members WHERE record_id {AMONG}"
        named = {own: Member(*place) for own, *place in index.rows(query, records_of(given))}
        verdicts = settle(given, named)
        groups = {own: index.scored(own) for own in _pool(index, verdicts, named)}
        splits, taught_splits = _of_splits(index, groups, verdicts)
        joins, taught_joins = _of_joins(index, verdicts, named)
        asked = [Question(**own) for own in index.facts["questions"]]
        drawn = [[own for own in asked if own.reason == reason] for reason in (RANDOM_SPLIT, RANDOM_JOIN)]
        doubts = [*splits, *joins, *_beyond_the_pool(index, asked, groups)]
        return questions.ranked(doubts, drawn, verdicts, index.ruled), taught_splits + taught_joins


def _pool(index: Index, verdicts: Settled, named: dict[str, Member]) -> list[str]:
    """The groups of the latest verdicts, in up to half of the room, and then the most doubtful."""
    ends = ({named[end].group for end in own.pair} for own in verdicts.decisive)
    answered = list(dict.fromkeys(own.pop() for own in ends if len(own) == 1))
    sizes = dict(map(tuple, index.rows(f"SELECT group_id, pairs FROM scores WHERE group_id {AMONG}", answered)))
    query = (
        "SELECT id, pairs FROM scores JOIN groups ON id = group_id WHERE NOT is_labelled ORDER BY doubt DESC LIMIT ?"
    )
    pool: dict[str, int] = {}
    for share, offered in (0.5, [(own, sizes.get(own)) for own in answered]), (1, index.rows(query, POOL_GROUPS)):
        room = share * POOL_PAIRS - sum(pool.values())
        for group, pairs in offered:
            if pairs and pairs <= room and group not in pool and len(pool) < share * POOL_GROUPS:
                pool[group], room = pairs, room - pairs
    return list(pool)


def _of_splits(
    index: Index, groups: dict[str, tuple[list[str], ScoredGroup]], verdicts: Settled
) -> tuple[list[Question], int]:
    if not groups:
        return [], 0
    ids, scored = zip(*groups.values(), strict=True)
    sources = [own[at] for own, group in groups.values() for at in group.a.tolist()]
    targets = [own[at] for own, group in groups.values() for at in group.b.tolist()]
    p_same, linked = (np.concatenate([getattr(group, name) for group in scored]) for name in ("p_same", "linked"))
    records = index.records(record for own in ids for record in own)
    pairs = Scored(sources, targets, log_odds(p_same), linked)
    logits, taught = _corrected(index, records, pairs, verdicts, _PAIR_SPREADS)
    p_same = np.where(p_same >= CERTAIN, CERTAIN, expit(logits.clip(max=15)))

    columns = {"record_ids": ids, "p_same": np.split(p_same, np.cumsum([len(group.a) for group in scored])[:-1])}
    names = {"p_correct": "p_correct", "record_entities": "labels", "pair_a": "a", "pair_b": "b"}
    columns |= {name: [getattr(group, own) for group in scored] for name, own in names.items()}
    rows = pa.table(columns | {"pair_linked": [group.linked for group in scored]})
    cut, found = index.repair["cut"], []
    votes, ruled = verdicts.votes(), index.ruled(records)
    ladder = Ladder.of(rows, cut, index.repair.get("splitCut", cut), votes, ruled)
    for source, target, p, margin, *sizes in tuples_in(doubts_in(rows, ladder, cut, votes, ruled)):
        one, other = records[source], records[target]
        together = one.entity == other.entity
        lead = margin if together and groups[one.group][1].p_correct >= JUDGED_CORRECT else abs(margin)
        worth = float(questions.worth(sizes[0], sizes[1], questions.chance_wrong(lead, False, len(verdicts.decisive))))
        found.append(Question(source, target, p, questions.REASONS[together], worth, one.entity, other.entity))
    return found, taught


def _of_joins(index: Index, verdicts: Settled, named: dict[str, Member]) -> tuple[list[Question], int]:
    closest = index.rows("SELECT * FROM choices ORDER BY abs(margin) LIMIT ?", POOL_JOINS)
    answered = index.rows(f"SELECT * FROM choices WHERE source {AMONG} AND target {AMONG}", named, named)
    if not (choices := list(dict.fromkeys(map(tuple, [*closest, *answered])))):
        return [], 0
    sources, targets, p_same, margins, *sizes = map(list, zip(*choices, strict=True))
    records = index.records([*sources, *targets])
    pairs = Scored(sources, targets, np.array(margins), np.zeros(len(choices)))
    corrected, taught = _corrected(index, records, pairs, verdicts, _JOIN_SPREADS)
    chances_wrong = questions.chance_wrong(abs(corrected), True, len(verdicts.decisive))
    worths = questions.worth(np.array(sizes[0]), np.array(sizes[1]), chances_wrong)
    p_corrected = expit(log_odds(np.array(p_same)) + corrected - margins)

    members = named | {own.id: Member(own.group, own.entity) for own in records.values()}
    by_entity = {record: own.entity for record, own in members.items()}
    by_part = {record: f"{own.entity}\0{own.group}" for record, own in members.items()}
    settled = votes_between(verdicts.standing, by_entity).keys() | votes_between(verdicts.standing, by_part).keys()
    found = []
    for source, target, margin, p, worth in zip(sources, targets, margins, p_corrected, worths, strict=True):
        is_joined = by_entity[source] == by_entity[target]
        sides = sorted((by_part if is_joined else by_entity)[end] for end in (source, target))
        # Two clusters that only other joins brought together are no question.
        if tuple(sides) not in settled and (margin >= 0 or not is_joined):
            reason = questions.REASONS[2 + is_joined]
            found.append(Question(source, target, float(p), reason, worth, by_entity[source], by_entity[target]))
    return found, taught


def _beyond_the_pool(index: Index, asked: list[Question], pool: dict) -> Iterator[Question]:
    """The run's own questions, where nothing here can choose others."""
    records = index.records(end for own in asked for end in own.pair)
    for own in asked:
        one, other = records[own.source], records[own.target]
        is_covered = one.group in pool if one.group == other.group else index.repair.get("joinChoices")
        if own.reason == "other pair":
            yield own
        elif own.reason == "second opinion" or not is_covered:
            sizes = [index.summary("entity", record.entity)["size"] for record in (one, other)]
            worth = questions.worth(sizes[0], sizes[1], min(own.p_same, 1 - own.p_same))
            yield own._replace(worth=worth, source_entity=one.entity, target_entity=other.entity)


def _corrected(
    index: Index, records: dict[str, Record], pairs: Scored, verdicts: Settled, spreads: tuple[float, ...]
) -> tuple[np.ndarray, int]:
    """Return the corrected logits, and the number of the pairs that have a verdict."""
    vote_on = {ends: own.vote for own in verdicts.decisive for ends in (own.pair, own.pair[::-1])}
    votes = np.array([vote_on.get(ends, 0) for ends in zip(pairs.sources, pairs.targets, strict=True)])
    if not (known := votes != 0).any():
        return pairs.logits, 0
    fields = _compared(index, records, pairs)
    fields -= fields.mean(axis=0)
    fields /= np.maximum(fields.std(axis=0), 0.05)
    inputs = np.column_stack([np.ones(len(votes)), pairs.logits, 2 * pairs.linked - 1, fields])
    priors = np.r_[spreads[:-1], np.full(fields.shape[1], spreads[-1] / max(fields.shape[1], 1) ** 0.5)]
    weights = correction(pairs.logits[known], inputs[known], votes[known] > 0, np.ones(known.sum()), priors)
    return pairs.logits + inputs @ weights, int(known.sum())


def _compared(index: Index, records: dict[str, Record], pairs: Scored) -> np.ndarray:
    table, places = index.columns(list(records.values())), {own: at for at, own in enumerate(records)}
    columns = {
        name: table[field_column(name)].combine_chunks() for name in index.fields if name in index.features.fields
    }
    if not columns:
        return np.empty((len(pairs.logits), 0))
    fields = prepare_fields(columns, index.features, {})
    a, b = (np.array([places[own] for own in end]) for end in (pairs.sources, pairs.targets))
    chunks = (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(a), _PAIRS_AT_ONCE))
    return np.concatenate([compare(fields, Pairs(a[own], b[own])).T for own in chunks])
