"""Why an audit is held back, and the limits that would let it through."""

import math
from typing import Any, NamedTuple

from groupcheck.config.flags import Arguments
from groupcheck.drift import MAX_DRIFT, Drift, drifted
from groupcheck.production.ledger import Entry
from groupcheck.production.run import Run
from groupcheck.store.outputs import ENTITIES, GROUPS


class Review(NamedTuple):
    reasons: list[str]  # to hold the run back, a sentence each
    limits: dict[str, float]  # the form's values with which there would be none
    details: dict[str, Any]  # for the ledger


def review(run: Run, values: Arguments, head: Entry | None) -> Review:
    """`head` is the last published audit."""
    entities, groups = run.work.manifest(ENTITIES), run.work.manifest(GROUPS)
    max_share = values["maxSplitShare"]
    max_drift = MAX_DRIFT if values.get("maxDrift") is None else values["maxDrift"]
    reasons, limits = [], {"maxSplitShare": max_share, "maxDrift": max_drift}

    split_off, records = entities["recordsSplitOff"], groups["records"]
    share = split_off / max(records, 1)
    if share > max_share:
        reasons.append(
            f"{split_off:,} of {records:,} records were split off, a share of {share:.4f}, "
            f"and maxSplitShare is {max_share:g}."
        )
        limits["maxSplitShare"] = _rounded_up(share, 4)
    if not groups["groups"] and head and head.details.get("groups") != 0 and max_share < 1:
        reasons.append("This run has no group of two or more, so every entity would dissolve. Check the links.")
        limits["maxSplitShare"] = 1

    if max_share == 1:  # which has always meant "publish whatever it is"
        max_drift = 1
    # By content: a rollback gives the same model another path.
    model = run.start().get("modelDigest") or run.start()["model"]
    known = head.details["trainingDrift"] if head and head.details.get("model") == model else {}
    reasons += [move["message"] for move in _unreleased(entities, known, max_drift)]
    enough = max_drift
    while moves := _unreleased(entities, known, enough):
        limits["maxDrift"] = enough = _rounded_up(moves[0]["size"], 2)

    # A released size stays the yardstick, so that a measure cannot creep on from it a little each day.
    training_drift = {
        move["measure"]: known[move["measure"]]
        if move["size"] > max_drift and move["measure"] in known
        else move["size"]
        for move in entities.get("drift", ())
        if move["against"] == "training"
    }
    details = {"splitShare": share, "groups": groups["groups"], "model": model, "trainingDrift": training_drift}
    return Review(reasons, limits, details)


def _unreleased(manifest: dict[str, Any], known: dict[str, float], limit: float) -> list[Drift]:
    """The moves past the limit, largest first, without those that someone has released for this model.

    The training data stays as it was, so a lasting change differs from it every day. `known` holds how far each
    measure lay from it in the published output. A size past the limit can only have got there by a release.
    """
    moves = drifted(manifest, limit)
    moved_again = {move["measure"] for move in moves if move["against"] == "previous"}

    def is_released(move: Drift) -> bool:
        size = known.get(move["measure"], 0)
        return move["measure"] not in moved_again and size > limit and move["size"] <= size + limit

    return [move for move in moves if not is_released(move)]


def _rounded_up(value: float, digits: int) -> float:
    """A short number that is no less than `value`, even in its last bit."""
    steps = math.floor(value * 10**digits)
    return next(near for more in range(3) if (near := (steps + more) / 10**digits) >= value)
