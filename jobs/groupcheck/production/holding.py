"""Deciding whether to hold an audit back, and working out the limits that would let it through."""

import math
from typing import Any, NamedTuple

from groupcheck.config.flags import Arguments
from groupcheck.drift import MAX_DRIFT, Drift, drifted
from groupcheck.production.ledger import Entry
from groupcheck.production.run import Run
from groupcheck.store.outputs import ENTITIES, GROUPS

MAX_JOIN_SHARE = 0.3  # as in params/publish_parameters.json, for a form that has no such field


class Review(NamedTuple):
    reasons: list[str]  # one sentence for each reason to hold the run back
    limits: dict[str, float]  # the values to enter in the form to release the run
    details: dict[str, Any]  # what the ledger records if the run is published


def review(run: Run, values: Arguments, head: Entry | None) -> Review:
    """Compare a run with the limits in the form's `values`, and with `head`, the last published audit."""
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
    joined, max_joined = entities.get("recordsJoined", 0), values.get("maxJoinShare")
    max_joined = MAX_JOIN_SHARE if max_joined is None else max_joined
    join_share = joined / max(records, 1)
    if entities.get("merge"):
        limits["maxJoinShare"] = max_joined
    if join_share > max_joined:
        reasons.append(
            f"{joined:,} of {records:,} records were joined to another group's, a share of {join_share:.4f}, "
            f"and maxJoinShare is {max_joined:g}."
        )
        limits["maxJoinShare"] = _rounded_up(join_share, 4)
    if not groups["groups"] and head and head.details.get("groups") != 0 and max_drift < 1:
        reasons.append("This run has no group of two or more, so every entity would dissolve. Check the links.")
        limits["maxDrift"] = 1

    # Identify the model by its content, because a rollback gives the same model another path.
    model = run.start().get("modelDigest") or run.start()["model"]
    known = head.details["trainingDrift"] if head and head.details.get("model") == model else {}
    reasons += [move["message"] for move in _unreleased(entities, known, max_drift)]
    enough = limits["maxDrift"]
    while moves := _unreleased(entities, known, enough):
        limits["maxDrift"] = enough = _rounded_up(moves[0]["size"], 2)

    # Keep comparing with the size that was released. Otherwise a measure could creep further a little each day.
    training_drift = {
        move["measure"]: known[move["measure"]]
        if move["size"] > max_drift and move["measure"] in known
        else move["size"]
        for move in entities.get("drift", ())
        if move["against"] == "training"
    }
    details = {"splitShare": share, "groups": groups["groups"], "model": model, "trainingDrift": training_drift}
    return Review(reasons, limits, details | ({"joinShare": join_share} if entities.get("merge") else {}))


def _unreleased(manifest: dict[str, Any], known: dict[str, float], limit: float) -> list[Drift]:
    """Return the drifts that exceed the limit, largest first, except those that someone has released for this model.

    The training data never changes, so a lasting change in the input would be held back every day. `known` says how
    far each measure was from the training data in the published output. If that exceeds the limit, it was released.
    """
    moves = drifted(manifest, limit)
    moved_again = {move["measure"] for move in moves if move["against"] == "previous"}

    def is_released(move: Drift) -> bool:
        size = known.get(move["measure"], 0)
        return move["measure"] not in moved_again and size > limit and move["size"] <= size + limit

    return [move for move in moves if not is_released(move)]


def _rounded_up(value: float, digits: int) -> float:
    """Round up to `digits` decimals. The result is never below `value`, even after floating-point rounding."""
    steps = math.floor(value * 10**digits)
    return next(near for more in range(3) if (near := (steps + more) / 10**digits) >= value)
