"""The choice of questions, and what is learnt and measured from their answers. All the data is simulated."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from groupcheck.curation.questions import COUNT, RANDOM_JOIN, RANDOM_SPLIT, Question, ranked
from groupcheck.curation.spot_checks import share_right, spot_checks
from groupcheck.resolve.correction import correction
from groupcheck.resolve.doubts import Ladder, doubts_in
from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.truth import with_record_truth
from groupcheck.resolve.verdicts import NO_VERDICTS, records_of, settle
from groupcheck.store import schemas


def doubt(source, target, worth, entities=("", "")):
    return Question(source, target, 0.5, "possible join", worth, *entities)


def settled(*rows):
    given = [Verdict(*row) for row in rows]
    return settle(given, records_of(given))


def test_every_fifth_question_is_a_random_split_or_join():
    doubts = [doubt(f"a{number}", f"b{number}", number) for number in range(1000)]
    drawn = [[own._replace(reason=why) for own in doubts[at::10]] for at, why in enumerate((RANDOM_SPLIT, RANDOM_JOIN))]
    found = ranked(doubts, drawn, NO_VERDICTS)
    assert len({own.pair for own in found}) == len(found) == COUNT
    assert [own.reason for own in found[4::5]] == [RANDOM_SPLIT, RANDOM_JOIN] * (COUNT // 10)
    assert [own.worth for own in found[:6]] == [999, 998, 997, 996, 0, 995]


def test_splits_that_the_random_sample_does_not_take_are_still_ranked():
    splits = [doubt(f"a{number}", f"b{number}", number) for number in range(250)]
    found = ranked(splits, [[own._replace(reason=RANDOM_SPLIT) for own in splits]], NO_VERDICTS)
    assert len(found) == 250 and found[0].worth == 249


def test_what_is_answered_or_implied_is_not_asked():
    verdicts = settled(("a", "b", "same"), ("b", "c", "same"), ("c", "d", "different"), ("e", "f", "unsure"))
    pairs = ["ba", "ac", "da", "fe", "ae", "ea"]
    assert [own.pair for own in ranked([doubt(*pair, 1) for pair in pairs], [], verdicts)] == [("a", "e")]


def test_questions_about_one_entity_give_way_to_others():
    alike = [doubt(f"a{number}", f"b{number}", 10, ("large", f"part{number}")) for number in range(5)]
    assert [own.source for own in ranked([*alike, doubt("x", "y", 7)], [], NO_VERDICTS)].index("x") == 2


def test_a_close_call_stands_for_the_two_parts_that_it_would_separate():
    part = np.repeat([0, 1, 2], [4, 3, 1])
    a, b = np.triu_indices(8, 1)
    p_same = np.array([[0.999, 0.6, 0.1], [0.6, 0.999, 0.05], [0.1, 0.05, 1]])[part[a], part[b]]
    row = {"group_id": "g", "size": 8, "record_ids": list("abcdefgh"), "pair_a": a, "pair_b": b, "pair_linked": a < 0}
    rows = with_record_truth(pa.Table.from_pylist([row | {"p_correct": 0.1, "p_same": p_same}], schemas.SCORED))

    def found(verdicts):
        doubts = doubts_in(rows, Ladder.of(rows, 0.45, 0.45, verdicts.votes()), 0.45, verdicts.votes()).to_pylist()
        return [(own["source_size"], own["target_size"], own["margin"] > 0) for own in doubts]

    assert found(NO_VERDICTS) == [(7, 1, False), (4, 3, True)]
    assert found(settled(("b", "f", "same"))) == [(7, 1, False)]


def simulate_spot_checks(chance, share, runs, answers, unsure_if_wrong):
    """A curator answers from the top of each run's questions. The doubtful splits are mostly the wrong ones."""
    right = chance.random(400) < share
    splits = [
        Question(f"a{at}", f"b{at}", 0.5, "doubtful split", chance.random() + (not own)) for at, own in enumerate(right)
    ]
    random_order = [splits[at]._replace(reason=RANDOM_SPLIT) for at in chance.permutation(len(splits))]
    given, drawn, truths = [], {}, []
    for _ in range(runs):
        answered = {own.source for own in given}
        truths.append(np.mean([own for at, own in enumerate(right) if f"a{at}" not in answered]))
        for own in ranked(splits[::4], [random_order], settle(given, records_of(given)))[:answers]:
            is_unsure = chance.random() < unsure_if_wrong
            answer = "different" if right[int(own.source[1:])] else "unsure" if is_unsure else "same"
            given.append(Verdict(own.source, own.target, answer))
            drawn |= {own.pair: own.reason} if own.reason == RANDOM_SPLIT else {}
    low, high = spot_checks(given, drawn)["splits"]["interval"] or (0, 1)
    return low <= np.mean(truths) <= high


@pytest.mark.parametrize(
    ("share", "runs", "answers", "unsure_if_wrong"),
    [(0.5, 1, 200, 0), (0.9, 1, 50, 0), (0.7, 3, 50, 0), (0.6, 1, 200, 0.6)],
)
def test_the_interval_covers_the_true_share_although_most_answers_are_on_hard_cases(
    share, runs, answers, unsure_if_wrong
):
    chance = np.random.default_rng(0)
    assert np.mean([simulate_spot_checks(chance, share, runs, answers, unsure_if_wrong) for _ in range(200)]) >= 0.94


def test_the_interval_holds_its_coverage_at_every_share_and_size():
    chance = np.random.default_rng(0)
    for size in (1, 5, 20, 100):
        low, high = np.array([share_right(right, size - right, 0)["interval"] for right in range(size + 1)]).T
        for share in np.linspace(0.01, 0.99, 50):
            right = chance.binomial(size, share, 20_000)
            assert ((low[right] <= share) & (share <= high[right])).mean() >= 0.945
    assert share_right(15, 5, 0)["interval"] == pytest.approx([0.509, 0.913], abs=1e-3)  # from the published tables


@pytest.mark.parametrize("true_bias", [2.0, 1.0])
def test_answers_on_hard_pairs_leave_the_model_calibrated_on_all(true_bias):
    chance = np.random.default_rng(0)
    inputs = np.c_[np.ones(50_000), chance.normal(1, 2, 50_000)]
    same = chance.random(len(inputs)) < expit(inputs @ [true_bias, 1])
    hardest = np.argsort(np.abs(logits := inputs @ [2, 1]))[:400]
    assert same[hardest].mean() < same.mean() - 0.25
    moved = correction(logits[hardest], inputs[hardest], same[hardest], np.ones(400), np.array([0.7, 0.1]))
    assert expit(logits + inputs @ moved).mean() == pytest.approx(same.mean(), abs=0.025)
