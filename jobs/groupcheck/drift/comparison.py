"""Two data summaries to the entries of `drift`. docs/drift.md lists the measures."""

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
# A share is judged by how much of it was lost or gained. One that is below this hardly matters, even if all goes.
_SMALL_SHARE = 0.05


class Overlap(NamedTuple):
    """How the records of two runs, and their entities or groups, correspond."""

    shared: int  # records in both
    moved: int  # of those, the ones that are now mostly with other records
    moved_squares: int  # the sum of the squared sizes of the sets in which they moved
    unit: Literal["entity", "group"]


def against_training(training: DataSummary, now: DataSummary, quotes: Quotes) -> list[Drift]:
    """By rates, as an audit may be of any size."""
    comparison = _Comparison("training", training, now, estimate_turnover(training, now))
    return [*comparison.links_a_record(), *comparison.shares(quotes)]


def against_previous(previous: DataSummary, now: DataSummary, quotes: Quotes, overlap: Overlap) -> list[Drift]:
    turnover = 1 - 2 * overlap.shared / max(previous["records"]["sum"] + now["records"]["sum"], 1)
    comparison = _Comparison("previous", previous, now, turnover)
    return [comparison.records(overlap), *comparison.links(), *comparison.shares(quotes), *comparison.moves(overlap)]


def entry(measure: str, against: Against, size: float, subject: str, then: str, now: str) -> Drift:
    message = f"{subject} was {then} {_WHERE[against]}, and is {now} now."
    return {"measure": measure, "against": against, "size": round(min(size, 1.0), 4), "message": message}


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # which keeps a message on one line


class _Comparison(NamedTuple):
    against: Against
    then: DataSummary
    now: DataSummary
    turnover: float

    def records(self, overlap: Overlap) -> Drift:
        before, after = self.then["records"]["sum"], self.now["records"]["sum"]
        gone, new = before - overlap.shared, after - overlap.shared
        # With the noise of one record, which matters only on the smallest data.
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
            if not now.value:  # the evidence is then the number of links that these records should have had
                expected = then.value * self.now["records"]["sum"]
                size = ratio_gap(then._replace(size=min(then.size, expected)), now, self.turnover)
            else:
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
        """The value that moved most, as a share of the records that have the field."""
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
        """Kolmogorov's distance: the largest gap between the shares of links that score below some threshold."""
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
        # Training scores only a sample of its groups, which varies by chance whatever records the two sets share.
        turnover = 1 if self.against == "training" else self.turnover
        moves = []
        for place, threshold in enumerate(SCORE_THRESHOLDS):
            then, now = (Sample(own["below"][place] / own["groups"], own["groups"]) for own in (before, after))
            moves.append((angle_gap(then, now, turnover), -abs(threshold - 0.5), threshold, then, now))
        size, _, threshold, then, now = max(moves)
        subject = f"The share of groups with a p_correct under {threshold}"
        yield entry("groupScores", self.against, size, subject, percent(then.value), percent(now.value))


def _mean_cluster(total: Total) -> float:
    """The design effect where all of a group's records or links are alike, which is the worst case."""
    return total["squares"] / total["sum"] if total["sum"] else 1


def _spread(total: Total, records: Total) -> float:
    """The sum over the groups of the squared difference between each one's number and what its size predicts."""
    rate = total["sum"] / max(records["sum"], 1)
    return total["squares"] - 2 * rate * total["timesSize"] + rate**2 * records["squares"]


def _rate(total: Total, records: Total) -> Sample:
    effect = _spread(total, records) / max(total["sum"], 1)
    return Sample(total["sum"] / max(records["sum"], 1), total["sum"], max(effect, 1))


def _share(total: Total, records: Total) -> Sample:
    share = total["sum"] / max(records["sum"], 1)
    # Where nearly all records are alike, they do not show how a change would fall among the groups.
    if min(total["sum"], records["sum"] - total["sum"]) < _mean_cluster(records):
        return Sample(share, records["sum"], _mean_cluster(records))
    return Sample(share, records["sum"], max(_spread(total, records) / (total["sum"] * (1 - share)), 1))


def _unlisted(field: FieldSummary) -> int:
    """The most records that can hold a value that is not listed."""
    return min(field["common"].values()) if len(field["common"]) == COMMON_VALUES else 1


def _holding(key: str, field: FieldSummary, other: FieldSummary) -> Sample:
    """A value that `field` does not list is taken to be as near to its share in `other` as it can be."""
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
    return sum(count for own, count in histogram if own < edge) / sum(count for _, count in histogram)
