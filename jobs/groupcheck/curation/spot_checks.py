"""Measuring repair from the answers to the questions that were drawn at random.

Each was drawn before its answer was known, from what the model had split or joined by itself. So the answers are a fair
test, even though later runs obey them and learn from them. Other verdicts were chosen for being hard, and do not count.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from scipy.special import betaincinv

from groupcheck.console import log
from groupcheck.curation.questions import RANDOM_JOIN, RANDOM_SPLIT
from groupcheck.errors import InputError
from groupcheck.resolve.entries import Verdict
from groupcheck.store import manifests, schemas
from groupcheck.store.outputs import QUESTIONS, USED_VERDICTS
from groupcheck.store.parquet import read_whole

LATEST = 200  # of each kind, so that the figures follow the model as it changes
_TAIL = 0.025  # of a 95% interval
_RIGHT_VOTES = {"splits": (RANDOM_SPLIT, -1), "joins": (RANDOM_JOIN, 1)}
_ASKED = ((USED_VERDICTS, schemas.USED_VERDICTS, "asked_as"), (QUESTIONS, schemas.QUESTIONS, "reason"))

Drawn = Mapping[tuple[str, str], str]  # the reason of each pair that was asked at random


def spot_checks(given: Iterable[Verdict], drawn: Drawn) -> dict[str, dict[str, Any]]:
    """Count the right, wrong and unsure among the splits and the joins. A pair's last verdict counts."""
    answers, checks = {own.pair: own.vote for own in given}, {}
    for kind, (reason, right) in _RIGHT_VOTES.items():
        votes = Counter([vote for pair, vote in answers.items() if drawn.get(pair) == reason][-LATEST:])
        checks[kind] = share_right(votes[right], votes[-right], votes[0])
    return checks


def share_right(right: int, wrong: int, unsure: int) -> dict[str, Any]:
    """Give the share with Clopper and Pearson's interval, which keeps its coverage however few the answers are.

    Curators are unsure of the hard cases, so leaving those out would flatter repair. They count as wrong for the lower
    bound, and as right for the upper.
    """
    counts = {"right": right, "wrong": wrong, "unsure": unsure}
    if not right + wrong:
        return counts | {"share": None, "interval": None}
    low = betaincinv(right, wrong + unsure + 1, _TAIL) if right else 0
    high = betaincinv(right + unsure + 1, wrong, 1 - _TAIL) if wrong else 1
    return counts | {"share": right / (right + wrong), "interval": [float(low), float(high)]}


def drawn_in(earlier_runs: Sequence[str]) -> Drawn:
    """The pairs that these working paths ask at random, and those that were answered in runs before them."""
    drawn = {}
    for root in dict.fromkeys(earlier_runs):
        for output, schema, column in _ASKED:
            try:
                if not (manifests.find(root, output.name) and manifests.verify(root, output)):
                    continue
                rows = read_whole(f"{root}/{output.name}", schema).select(["source", "target", column]).to_pydict()
            except InputError as error:
                log.warning(f"warning: answers to earlier random questions may not be counted. {error}")
                continue
            for source, target, reason in zip(*rows.values(), strict=True):
                if reason in (RANDOM_SPLIT, RANDOM_JOIN):
                    drawn[min(source, target), max(source, target)] = reason
    return drawn
