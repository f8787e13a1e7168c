"""Making an audit's folder the latest output, or holding it back."""

from groupcheck.errors import InputError
from groupcheck.params import Arguments
from groupcheck.production.promotion import Verdict
from groupcheck.production.run import Run
from groupcheck.workdir import ENTITIES, GROUPS


def publish(run: Run, values: Arguments) -> Verdict:
    home = run.home
    entry = run.entry()
    if entry is None:
        head = home.published.head()
        run.check_finished(run.steps)
        seen = run.start()["inputSeen"]
        if head and head.details["inputSeen"] > seen:
            return Verdict(False, f"Not published: {home.latest_output()} comes from newer input.", {})
        if not values.get("previous") and (run.note("repair") or {})["previous"] != home.latest_output():
            raise InputError(
                "Not published: this run's entity ids were not carried over from what is now the latest output. "
                "Clear repair and the tasks after it, or resume from repair."
            )
        share, groups = _split_share(run, values["maxSplitShare"]), run.work.manifest(GROUPS)["groups"]
        if not groups and head and head.details.get("groups") != 0 and values["maxSplitShare"] < 1:
            raise InputError(
                "Held back: this run has no group of two or more, so every entity would dissolve. Check the links. "
                "To publish it all the same, trigger with resumeFrom set to publish and maxSplitShare set to 1."
            )
        entry = home.published.append(head, {"run": run.name, "inputSeen": seen, "splitShare": share, "groups": groups})
    home.point_at_latest_output()
    figures = {"splitShare": entry.details["splitShare"], "output": entry.number}
    if entry != home.published.head():
        return Verdict(False, f"This run was published as number {entry.number}, and since replaced.", figures)
    return Verdict(True, f"Published: {home.root}/latest is now {run.work.root}", figures)


def _split_share(run: Run, limit: float) -> float:
    split_off, records = run.work.manifest(ENTITIES)["recordsSplitOff"], run.work.manifest(GROUPS)["records"]
    share = split_off / max(records, 1)
    if share > limit:
        raise InputError(
            f"Held back: {split_off:,} of {records:,} records were split off, a share of {share:.4f}, and "
            f"maxSplitShare is {limit:g}. Look at this run's report. To publish it all the same, trigger with "
            "resumeFrom set to publish and a higher maxSplitShare."
        )
    return share
