"""Making an audit's folder the latest output, and exporting it if asked, or holding it back."""

from groupcheck.config.flags import Arguments
from groupcheck.drift.holding import review
from groupcheck.errors import InputError
from groupcheck.production.promotion import Decision
from groupcheck.production.resumption import how_to_resume
from groupcheck.production.run import Run
from groupcheck.production.settings import EXPORT_FIELDS, EXPORT_TO
from groupcheck.store.outputs import ENTITIES, GROUPS


def publish(run: Run, values: Arguments) -> Decision:
    with run.home.locked("audit"):
        decision = _publish(run, values)
    if not (decision.accepted and values.get(EXPORT_TO)):
        return decision
    from groupcheck.production.exports import export_published  # keeps the readers out of DAG parsing

    outcome, rows = export_published(run, values)
    return Decision(True, f"{decision.message}\n{outcome}", decision.figures | {"exportedRows": rows})


def _publish(run: Run, values: Arguments) -> Decision:
    home = run.home
    entry = run.entry()
    if entry is None:
        head = home.published.head()
        run.check_finished(run.steps)
        seen = run.start()["inputSeen"]
        if head and head.details["inputSeen"] > seen:
            return Decision(False, f"Not published: {home.latest_output()} comes from newer input.", {})
        if (run.note("repair") or {})["previous"] != run.flags("repair", values)["previous"]:
            raise InputError(
                "Not published: this run's entity ids were not carried over from what is now the latest output. "
                f"Clear repair and the tasks after it, or {how_to_resume(run, 'repair')}"
            )
        # Identify the model by its content, because a rollback gives the same model another path.
        model = run.start().get("modelDigest") or run.start()["model"]
        entities, groups = run.work.manifest(ENTITIES), run.work.manifest(GROUPS)
        # Without its shares: the limits on those are the site's settings, and hold for every audit.
        earlier = {name: head.details.get(name) for name in ("groups", "model", "trainingDrift")} if head else {}
        reasons, limits, details = review(entities, groups, model, values, earlier)
        if reasons:
            to_enter = {name: f"{limit:.15g}" for name, limit in limits.items()}
            for name in (EXPORT_TO, *EXPORT_FIELDS.values()) if values.get(EXPORT_TO) else ():
                to_enter |= {} if values.get(name) is None else {name: values[name]}
            advice = (
                f"Look at this run's report. To publish it all the same, {how_to_resume(run, 'publish', **to_enter)}"
            )
            raise InputError("\n".join(["Held back:", *(f"* {reason}" for reason in reasons), advice]))
        entry = home.published.append(head, {"run": run.name, "inputSeen": seen} | details)
    home.point_at_latest_output()
    figures: dict[str, float] = {
        name: entry.details[name] for name in ("splitShare", "joinShare") if name in entry.details
    }
    figures["output"] = entry.number
    if entry != home.published.head():
        return Decision(False, f"This run was published as number {entry.number}, and since replaced.", figures)
    return Decision(True, f"Published: {home.root}/latest is now {run.work.root}", figures)
