"""Seeded simulations: draw many held-out samples from one population, and count the intervals that hold its figure."""

import numpy as np
import pytest
from scipy.stats import binomtest

from groupcheck.models.figures import Estimate, intervals_from_counts, too_few, wilson
from groupcheck.training.groups import intervals, metrics

SAMPLES = 200
LEAST_COVERAGE = 0.9  # 95%, less three standard errors of so many samples


def draw_groups(generator, wrong, correct, gap, hidden):
    """`hidden` is the share of wrong groups that look just like correct ones."""
    centres = np.r_[np.where(generator.random(wrong) < hidden, gap, -gap), np.full(correct, gap)] / 2
    return metrics.histogram(generator.normal(centres), np.repeat([0, 1], [wrong, correct]))


def ranking_coverage(wrong, correct, gap, hidden, samples=SAMPLES):
    generator = np.random.default_rng(0)
    truth = metrics.ranking_figures(draw_groups(generator, 2000 * wrong, 2000 * correct, gap, hidden))
    held = []
    for _ in range(samples):
        counts = draw_groups(generator, wrong, correct, gap, hidden)
        found = intervals.ranking_intervals(counts, metrics.ranking_figures(counts))
        held.append([low <= truth[name] <= high for name, (low, high) in found.items()])
    return dict(zip(found, np.mean(held, axis=0), strict=True))


def draw_tallies(generator, count, tail, welded):
    """A welded group holds two entities, and a fifth of the entities have records elsewhere."""
    found = []
    for size in np.minimum(2 + generator.pareto(tail, count) * 4, 300).astype(int):
        labels = np.zeros(size, int)
        if generator.random() < welded:
            labels[generator.integers(1, size) :] = 1
        elsewhere = generator.integers(1, size + 1, 2) * (generator.random(2) < 0.2)
        entity_sizes = (np.bincount(labels, minlength=2) + elsewhere)[labels]
        found.append(intervals.with_products(metrics.cluster_tally(np.zeros(size, int), labels, entity_sizes)))
    return np.array(found)


def f1_coverage(groups, tail, welded, samples=SAMPLES):
    generator = np.random.default_rng(0)
    population = draw_tallies(generator, 5000, tail, welded)
    truth, held = metrics.cluster_figures(population.sum(axis=0)), []
    for _ in range(samples):
        found = intervals.f1_intervals(generator.choice(population, groups).sum(axis=0))
        held.append([low <= truth[measure]["f1"] <= high for measure, (low, high) in found.items()])
    return dict(zip(found, np.mean(held, axis=0), strict=True))


@pytest.mark.parametrize("case", [(5, 15, 4, 0.1), (100, 400, 5, 0.1)])
def test_intervals_of_the_ranking_figures_cover(case):
    assert min(ranking_coverage(*case).values()) >= LEAST_COVERAGE


@pytest.mark.parametrize("case", [(20, 3, 0.03), (100, 1.2, 0.2), (1000, 3, 0.2)])
def test_intervals_of_f1_cover_with_groups_of_very_unequal_size(case):
    assert f1_coverage(*case)["bCubed"] >= LEAST_COVERAGE


def test_intervals_are_no_wider_than_the_spread_of_large_samples():
    generator = np.random.default_rng(0)
    population = draw_tallies(generator, 5000, 3, 0.2)
    moments = [generator.choice(population, 2000).sum(axis=0) for _ in range(200)]
    spread = np.std([metrics.cluster_figures(own)["bCubed"]["f1"] for own in moments])
    widths = [np.ptp(intervals.f1_intervals(own)["bCubed"]) for own in moments]
    assert np.mean(widths) == pytest.approx(2 * 1.96 * spread, rel=0.2)

    counts = [draw_groups(generator, 300, 900, 2, 0.1) for _ in range(100)]
    spread = np.std([metrics.ranking_figures(own)["auc"] for own in counts])
    assert np.mean([np.ptp(intervals.auc_interval(own)) for own in counts]) == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_a_perfect_sample_leaves_doubt_and_more_records_a_group_do_not_lessen_it():
    counts = metrics.histogram(np.repeat([-9.0, 9.0], [5, 15]), np.repeat([0, 1], [5, 15]))
    figures = metrics.ranking_figures(counts)
    for found in (intervals.ranking_intervals(counts, figures), intervals_from_counts(figures)):
        assert all(high - low > 0.15 for low, high in found.values())

    def perfect(size):
        tally = metrics.cluster_tally(np.zeros(size, int), np.zeros(size, int), np.full(size, size))
        return intervals.f1_intervals(20 * intervals.with_products(tally))["bCubed"]

    for size in (2, 200):
        assert perfect(size) == pytest.approx(wilson(1, 20))


def test_wilsons_interval_matches_scipy():
    for hits, count in ((0, 7), (3, 10), (40, 40)):
        assert wilson(hits / count, count) == pytest.approx(binomtest(hits, count).proportion_ci(method="wilson"))


def test_an_interval_is_rounded_outwards():
    assert str(Estimate(1.0, (0.99996, 1.0))) == "1.000 (0.999 to 1.000)"


@pytest.mark.parametrize(
    ("groups", "wrong", "expected"), [(0, 0, True), (19, 9, True), (900, 4, True), (30, 26, True), (20, 5, False)]
)
def test_too_few_counts_both_classes(groups, wrong, expected):
    assert too_few({"groups": groups, "wrong": wrong}) is expected
