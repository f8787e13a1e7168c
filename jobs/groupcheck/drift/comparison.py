"""Comparing two data summaries, with one `Drift` entry per measure. docs/drift.md lists the measures."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from groupcheck.drift import Drift
from groupcheck.drift.data_summary import (
    COMMON_VALUES,
    SCORE_THRESHOLDS,
    DataSummary,
    FieldSummary,
    Quotes,
    Total,
    estimate_turnover,
)
from groupcheck.drift.sizes import Sample, angle_gap, net_share, ratio_gap, share_gap

Against = Literal["training", "previous"]
_WHERE = {"training": "in the model's training data", "previous": "in the previous run"}
# A change in a share is divided by the larger share, but by at least this, so that losing a tiny share counts little.
_SMALL_SHARE = 0.05


class Overlap(NamedTuple):
    """How the records of two runs, and their entities or groups, correspond."""

    shared: int  # the number of records that are in both runs
    moved: int  # how many of those changed entity or group
    moved_squares: int  # the sum of the squared sizes of the sets of records that moved together
    unit: Literal["entity", "group"]


def against_training(training: DataSummary, now: DataSummary, quotes: Quotes) -> list[Drift]:
    """Compare a run with the training data. Only rates are compared, since the two may differ in size."""
    comparison = _Comparison("training", training, now, estimate_turnover(training, now))
    return [*comparison.links_a_record(), *comparison.shares(quotes)]


def against_previous(previous: DataSummary, now: DataSummary, quotes: Quotes, overlap: Overlap) -> list[Drift]:
    """Compare a run with the previous one, by counts as well as rates."""
    turnover = 1 - 2 * overlap.shared / max(previous["records"]["sum"] + now["records"]["sum"], 1)
    comparison = _Comparison("previous", previous, now, turnover)
    return [comparison.records(overlap), *comparison.links(), *comparison.shares(quotes), *comparison.moves(overlap)]


def entry(measure: str, against: Against, size: float, subject: str, then: str, now: str) -> Drift:
    """Build a `Drift` entry, whose message says what `subject` was then and is now."""
    message = f"{subject} was {then} {_WHERE[against]}, and is {now} now."
    return {"measure": measure, "against": against, "size": round(min(size, 1.0), 4), "message": message}


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # escapes line breaks, so a message stays on one line


class _Comparison(NamedTuple):
    against: Against
    then: DataSummary
    now: DataSummary
    turnover: float  # the share of the two sets' records that are not in both

    def records(self, overlap: Overlap) -> Drift:
        before, after = self.then["records"]["sum"], self.now["records"]["sum"]
        gone, new = before - overlap.shared, after - overlap.shared
        # Allow a variance of one record as noise, which matters only on very small data.
        size = max(net_share(gone, 1, before), net_share(new, 1, after))
        found = entry("records", self.against, size, "The number of records", f"{before:,}", f"{after:,}")
        found["message"] = f"{found['message'][:-1]}, with {gone:,} gone and {new:,} new."
        return found

    def links(self) -> Iterator[Drift]:
        if (before := self.then["links"]) and (after := self.now["links"]):
            then, now = (Sample(own["sum"], own["sum"], _mean_cluster(own)) for own in (before, after))
            size = ratio_gap(then, now, self.turnover)
            yield entry("links", self.against, size, "The number of links", f"{before['sum']:,}", f"{after['sum']:,}")

    def links_a_record(self) -> Iterator[Drift]:
        if (before := self.then["links"]) and (after := self.now["links"]):
            then, now = _rate(before, self.then["records"]), _rate(after, self.now["records"])
            # Links grow with the square of a group's size, so a set that has no large group understates their spread.
            then = then._replace(design_effect=max(then.design_effect, now.design_effect))
            if not now.value:  # with no links now, the sample size is the number that these records should have had
                expected = then.value * self.now["records"]["sum"]
                then = then._replace(size=min(then.size, expected))
            size = ratio_gap(then, now, self.turnover)
            subject = "The number of links for each record"
            yield entry("links", self.against, size, subject, f"{then.value:.2f}", f"{now.value:.2f}")

    def shares(self, quotes: Quotes) -> Iterator[Drift]:
        subject = "The share of records in a group of two or more"
        yield self._share_of_records("groupedRecords", subject, self.then["groupedRecords"], self.now["groupedRecords"])
        for name, after in self.now["fields"].items():
            before = self.then["fields"].get(name)
            if before and before["type"] == after["type"]:
                subject = f"The share of records with a value in {quoted(name)}"
                yield self._share_of_records(f"fill.{name}", subject, before["filled"], after["filled"])
                yield from self._common_values(name, before, after, quotes.get(name, {}))
        yield from self._link_scores()
        yield from self._group_scores()

    def moves(self, overlap: Overlap) -> Iterator[Drift]:
        if overlap.shared:
            # A few large entities that split or merge are a few events, however many records they hold.
            size = net_share(overlap.moved, overlap.moved_squares, overlap.shared)
            message = (
                f"Of the {overlap.shared:,} records that were also in the previous run, {overlap.moved:,} "
                f"({percent(overlap.moved / overlap.shared)}) changed {overlap.unit}."
            )
            yield {"measure": "changedEntity", "against": self.against, "size": round(size, 4), "message": message}

    def _share_of_records(self, measure: str, subject: str, before: Total, after: Total) -> Drift:
        then, now = _share(before, self.then["records"]), _share(after, self.now["records"])
        size = share_gap(then, now, self.turnover) / max(then.value, now.value, _SMALL_SHARE)
        return entry(measure, self.against, size, subject, percent(then.value), percent(now.value))

    def _common_values(
        self, name: str, before: FieldSummary, after: FieldSummary, quotes: dict[str, str]
    ) -> Iterator[Drift]:
        """Report the common value whose share changed most, among the records that have the field."""
        keys = sorted(before["common"].keys() | after["common"].keys())
        if not (keys and before["filled"]["sum"] and after["filled"]["sum"]):
            return
        moves = []
        for key in keys:
            then, now = _holding(key, before, after), _holding(key, after, before)
            moves.append((share_gap(then, now, self.turnover), abs(now.value - then.value), key, then, now))
        size, _, key, then, now = max(moves)
        value = quoted(quotes[key]) if key in quotes else "a value that was common"
        subject = f"Among the records with a value in {quoted(name)}, the share that hold {value}"
        shares = (_holding_in_words(key, field) for field in (before, after))
        yield entry(f"values.{name}", self.against, size, subject, *shares)

    def _link_scores(self) -> Iterator[Drift]:
        """Report the Kolmogorov distance: the largest gap between the shares of links that score below a threshold."""
        before, after = self.then["links"], self.now["links"]
        if not (before and after and self.then["linkScores"] and self.now["linkScores"]):
            return
        histograms = self.then["linkScores"], self.now["linkScores"]
        edges = sorted({edge for histogram in histograms for edge, _ in histogram})
        shares = {edge: [_share_below(edge, histogram) for histogram in histograms] for edge in edges}
        edge = max(edges, key=lambda own: (abs(shares[own][0] - shares[own][1]), -abs(own - 0.5)))
        then, now = (
            Sample(share, links["sum"], _mean_cluster(links))
            for share, links in zip(shares[edge], (before, after), strict=True)
        )
        size, subject = share_gap(then, now, self.turnover), f"The share of links that score under {edge:.3g}"
        yield entry("linkScores", self.against, size, subject, percent(then.value), percent(now.value))

    def _group_scores(self) -> Iterator[Drift]:
        before, after = self.then.get("groupScores"), self.now.get("groupScores")
        if not (before and after and before["groups"] and after["groups"]):
            return
        # Training scores only a sample of its groups, so treat the sets as independent even if they share records.
        turnover = 1 if self.against == "training" else self.turnover
        moves = []
        for place, threshold in enumerate(SCORE_THRESHOLDS):
            then, now = (Sample(own["below"][place] / own["groups"], own["groups"]) for own in (before, after))
            moves.append((angle_gap(then, now, turnover), -abs(threshold - 0.5), threshold, then, now))
        size, _, threshold, then, now = max(moves)
        subject = f"The share of groups with a p_correct under {threshold}"
        yield entry("groupScores", self.against, size, subject, percent(then.value), percent(now.value))


def _mean_cluster(total: Total) -> float:
    """Return the worst-case design effect, which applies when all of a group's records or links are alike."""
    return total["squares"] / total["sum"] if total["sum"] else 1


def _spread(total: Total, records: Total) -> float:
    """Sum, over the groups, the squared difference between a group's count and the count that its size predicts."""
    rate = total["sum"] / max(records["sum"], 1)
    return total["squares"] - 2 * rate * total["timesSize"] + rate**2 * records["squares"]


def _rate(total: Total, records: Total) -> Sample:
    effect = _spread(total, records) / max(total["sum"], 1)
    return Sample(total["sum"] / max(records["sum"], 1), total["sum"], max(effect, 1))


def _share(total: Total, records: Total) -> Sample:
    share = total["sum"] / max(records["sum"], 1)
    # A share near 0 or 1 does not show how a change would cluster in groups, so assume the worst case.
    if min(total["sum"], records["sum"] - total["sum"]) < _mean_cluster(records):
        return Sample(share, records["sum"], _mean_cluster(records))
    return Sample(share, records["sum"], max(_spread(total, records) / (total["sum"] * (1 - share)), 1))


def _unlisted(field: FieldSummary) -> int:
    """Return the most records that can hold a value which is not among the field's listed common values."""
    return min(field["common"].values()) if len(field["common"]) == COMMON_VALUES else 1


def _holding(key: str, field: FieldSummary, other: FieldSummary) -> Sample:
    """Return the share of records that hold a value, among those that have the field.

    If `field` does not list the value, assume the possible share that is closest to its share in `other`.
    """
    filled = field["filled"]["sum"]
    if key in field["common"]:
        share = field["common"][key] / filled
    else:
        share = min(_unlisted(field) / filled, other["common"][key] / other["filled"]["sum"])
    return Sample(share, filled, _mean_cluster(field["filled"]))


def _holding_in_words(key: str, field: FieldSummary) -> str:
    share = percent(field["common"].get(key, _unlisted(field)) / field["filled"]["sum"])
    return share if key in field["common"] else f"at most {share}"


def _share_below(edge: float, histogram: list[list[float]]) -> float:
    return sum(count for lower_edge, count in histogram if lower_edge < edge) / sum(count for _, count in histogram)
