"""Handing out questions. A browser tab claims the one that it shows, so that two curators get different ones."""

from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sql

from groupcheck.curation.decision_log import DecisionLog, now
from groupcheck.curation.questions import COUNT, Question, settled_by_rules
from groupcheck.curation.review.background import in_another_process
from groupcheck.curation.review.learning import learn
from groupcheck.curation.review.workspace import Workspace
from groupcheck.curation.spot_checks import spot_checks
from groupcheck.curation.tables import CLAIMS, ROUNDS
from groupcheck.store.formats import digest

CLAIM_LASTS = timedelta(minutes=10)
_claim_key = lru_cache(maxsize=2 * COUNT)(digest)  # every request needs that of each question


def current_round(workspace: Workspace) -> tuple[list[Question], int]:
    """The questions, and the last decision that they were chosen after."""
    latest = sql.select(ROUNDS.c.questions, ROUNDS.c.last_decision).where(ROUNDS.c.run == workspace.index.run)
    for questions, last_decision in workspace.log.rows(latest.order_by(ROUNDS.c.id.desc()).limit(1)):
        return [Question(*own) for own in questions], last_decision
    return [Question(**own) for own in workspace.index.facts["questions"]], 0


def next_question(workspace: Workspace, tab: str | None, again: tuple[str, str] | None) -> Question | None:
    """Claim a question for the tab: `again` after an undo, else the one that it holds, else the best that is free.

    Someone who may only read has no tab, and claims nothing.
    """
    for question in _free(workspace, tab, again):
        # Someone may have claimed, answered and left it meanwhile.
        if tab is None or (_claim(workspace.log, question, tab) and workspace.standing().is_open(*question.pair)):
            return question
    return None


def progress(workspace: Workspace) -> dict[str, Any]:
    standing, (questions, last_decision) = workspace.standing(), current_round(workspace)
    drawn = {(source, target): reason for source, target, reason in workspace.index.facts["drawn"]}
    on_drawn = [own for own, _ in reversed(standing.about(source for source, _ in drawn))]
    return {
        "questions": len(questions),
        "open": len(_open(workspace, questions)),
        "unlearnt": sum(own > last_decision for own in standing.unused_decisions),
        "verdicts": len(standing.settled.standing),
        "waiting": standing.waiting,
        "conflicts": len(standing.settled.conflicts),
        "spotChecks": spot_checks(on_drawn, drawn),
    }


def learn_now(workspace: Workspace) -> dict[str, int]:
    standing, before = workspace.standing(), {own.pair for own in current_round(workspace)[0]}
    questions, taught = in_another_process(learn, workspace.index.path, [*workspace.index.stand_ins, *standing.given])
    last_decision = max((own.decision or 0 for own in standing.entries), default=0)
    row = {"run": workspace.index.run, "last_decision": last_decision, "questions": [own[:4] for own in questions]}
    with workspace.log.transaction() as connection:
        connection.execute(ROUNDS.delete().where(ROUNDS.c.run == workspace.index.run))
        connection.execute(ROUNDS.insert().values(row))
    return {"taught": taught, "questions": len(questions), "new": sum(own.pair not in before for own in questions)}


def _open(workspace: Workspace, questions: list[Question]) -> list[Question]:
    """With rules, one `same` may answer several questions."""
    index, standing = workspace.index, workspace.standing()
    ruled_out = settled_by_rules(questions, standing.settled, index.ruled) if index.rules else ()
    return [question for question in questions if standing.is_open(*question.pair) and question.pair not in ruled_out]


def _free(workspace: Workspace, tab: str | None, again: tuple[str, str] | None) -> Iterator[Question]:
    holders = dict(
        map(tuple, workspace.log.rows(sql.select(CLAIMS.c.pair, CLAIMS.c.tab).where(CLAIMS.c.until > now())))
    )
    questions = current_round(workspace)[0]
    wanted = again and (min(again), max(again))
    if wanted and all(own.pair != wanted for own in questions) and len(workspace.index.records(wanted)) == 2:
        questions.append(Question(*wanted, 0.5, "asked again"))
    keyed = [(holders.get(_claim_key(own.pair)), own) for own in _open(workspace, questions)]
    keyed.sort(key=lambda entry: (entry[1].pair != wanted, entry[0] is None))
    return (own for holder, own in keyed if holder in (None, tab))


def _claim(log: DecisionLog, question: Question, tab: str) -> bool:
    try:
        with log.transaction() as connection:
            connection.execute(CLAIMS.delete().where((CLAIMS.c.tab == tab) | (CLAIMS.c.until <= now())))
            claim = {"pair": _claim_key(question.pair), "tab": tab, "until": now() + CLAIM_LASTS}
            connection.execute(CLAIMS.insert(), claim)
    except sql.exc.IntegrityError:
        return False
    return True
