"""The parts of joining: which records become candidates, which suitor wins, and how far a false join can reach."""

import random
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from built_groups import LINKS, built_groups, spread
from groupcheck.compute.arrow import tuples_in
from groupcheck.compute.stage import View
from groupcheck.features.candidates import BY_KEYS, BY_LINKS, FROM_ONE_CLUSTER, best_candidates
from groupcheck.resolve.entities import CLUSTERED, clustered
from groupcheck.resolve.joining import NO_JOINS, Suitors, reaches
from groupcheck.resolve.repairing import Repairer
from groupcheck.resolve.splitting import NO_SPLITS
from groupcheck.resolve.suitors import MOST_SUITORS
from groupcheck.resolve.trees import CHOICES, without_chains
from groupcheck.resolve.verdicts import NO_VERDICTS
from groupcheck.store import schemas
from groupcheck.training.groups.tuning import CUTS, choose_cut
from groupcheck.training.joins.held_out import JOIN_CUTS, choose_join_cut
from helpers import fit_state


@pytest.mark.parametrize("seed", range(5))
def test_best_candidates_agree_with_a_plain_ranking(seed):
    pick = random.Random(seed)
    shared = [(pick.randrange(20), pick.randrange(40), pick.randint(1, 4)) for _ in range(600)]
    totals = defaultdict(Counter)
    for record, other, weight in shared:
        totals[record][other] += weight
    expected = set()
    for record, shares in totals.items():
        taken = []
        for other in sorted(shares, key=lambda other: (-shares[other], other)):
            if other % 4 != record % 4 and sum(each % 4 == other % 4 for each in taken) < FROM_ONE_CLUSTER:
                taken.append(other)
        expected |= {(record, other) for other in taken[:BY_KEYS]}
    records, others, weights = np.array(shared).T.copy()
    best = best_candidates(csr_array((weights.astype(float), (records, others))), np.arange(20) % 4, np.arange(40) % 4)
    assert sorted(zip(best.a.tolist(), best.b.tolist(), strict=True)) == sorted(expected)


def test_candidates_come_from_tokens_links_and_vectors_and_stay_bounded(tmp_path):
    draw, fields = np.random.default_rng(0), {"title": "text", "embedding": "vector"}
    records = [{"id": f"crowd{n}", "title": f"the same words {n}"} for n in range(500)]
    records += [{"id": f"token{n}", "title": "the zebrafish"} for n in range(2)]
    records += [{"id": "hub", "title": "unlike"}]
    vectors = draw.normal(size=(200, 16))
    for side in "ab":
        near = vectors + draw.normal(size=vectors.shape) * 0.1
        records += [{"id": f"vector{n}{side}", "embedding": own.tolist()} for n, own in enumerate(near)]
    links = [(f"crowd{n}", "hub", n / 1000) for n in range(300)]
    groups = built_groups(tmp_path, records, links, fields=fields, links=LINKS | {"minScore": 0.5}, merge={})
    state, repairer = fit_state(records, fields), Repairer(groups)
    members = repairer.members(
        View(lambda rows: clustered(rows, CLUSTERED.empty_table()), groups.records([])), state, NO_VERDICTS
    )

    rows = groups.job.collect(repairer.suitors(members, state, lambda clusters: np.ones(len(clusters), bool)))
    suitors = {row["own"]["id"]: [suitor["other"]["id"] for suitor in row["suitors"]] for row in rows.to_pylist()}
    assert suitors["token0"] == ["token1"]
    assert suitors["crowd7"] == ["hub"] and "crowd400" not in suitors and len(suitors["hub"]) == MOST_SUITORS
    assert sum(f"vector{n}b" in suitors.get(f"vector{n}a", ()) for n in range(200)) >= 195
    assert sum(map(len, suitors.values())) <= 2 * (BY_KEYS + BY_LINKS) * len(records)


def random_suitors(pick, count):
    """Clusters of which some have a label, each the suitor of a few others."""
    clusters = [
        {"id": f"c{n:03}", "size": pick.choice([1, 1, 2, 9]), "whole_id": f"c{n}", "labelled": int(pick.random() < 0.2)}
        | {"order": n}
        for n in range(count)
    ]
    rows = [
        {"own": own, "suitors": [{"other": other} for other in pick.sample(clusters, 5) if other is not own]}
        for own in clusters
    ]
    return Suitors(pa.RecordBatch.from_pylist(rows, schemas.SUITORS)), clusters


def test_whatever_the_network_says_no_tree_is_deep_or_holds_two_labels(job):
    pick = random.Random(0)
    suitors, clusters = random_suitors(pick, 400)
    best = suitors.best(np.array([pick.random() for _ in suitors.owner]), suitors.may_join(use_labels=True))
    edges = list(zip(*(side.field("id").take(best).to_pylist() for side in (suitors.own, suitors.other)), strict=True))
    assert len(dict(edges)) == len(edges)
    assert not {own["id"] for own in clusters if own["labelled"]} & dict(edges).keys()

    def depth(cluster, parents):
        return 1 + depth(parents[cluster], parents) if cluster in parents else 0

    choices = pa.Table.from_pylist([{"child": a, "parent": b, "is_made": True} for a, b in edges], CHOICES)
    kept = dict(tuples_in(job.collect(without_chains(job, spread(job, choices))), ["child", "parent"]))
    assert kept == {child: parent for child, parent in edges if depth(child, dict(edges)) <= 2}
    assert len(kept) < len(edges)


def test_a_record_like_two_entities_goes_to_one_of_them():
    def cluster(name, size):
        return {"id": name, "size": size, "whole_id": name, "labelled": 0, "order": ord(name)}

    one, bridge, other = cluster("a", 5), cluster("b", 1), cluster("c", 5)
    views = [(one, [bridge]), (bridge, [one, other]), (other, [bridge])]
    rows = [{"own": own, "suitors": [{"other": each} for each in others]} for own, others in views]
    suitors = Suitors(pa.RecordBatch.from_pylist(rows, schemas.SUITORS))
    confidence = suitors.confidence(np.array([40.0, 8.0, 9.0, 40.0]))
    assert suitors.best(confidence, suitors.may_join(use_labels=True)).tolist() == [2]
    assert not reaches(confidence, NO_JOINS).any()


def test_held_out_harm_turns_joining_and_splitting_off_but_noise_does_not():
    def gains(at_usual):
        return {cut: at_usual * (1 - cut) for cut in JOIN_CUTS}

    assert choose_join_cut(gains(-0.03), clusters=400) == NO_JOINS
    assert choose_join_cut(gains(-0.003), clusters=10) == 0.4
    assert choose_join_cut({cut: -((cut - 0.8) ** 2) + 0.04 for cut in JOIN_CUTS}, clusters=10_000) == 0.8
    assert choose_cut({cut: 0.95 - 0.05 * cut for cut in CUTS}, groups=400) == NO_SPLITS
    assert choose_cut({cut: 0.95 - 0.005 * cut for cut in CUTS}, groups=10) == 0.45
