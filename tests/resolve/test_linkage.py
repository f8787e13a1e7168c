from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from groupcheck.resolve.splitting import ScoredGroup, record_fits, split_group

CUTS = (0.2, 0.5, 0.8)


def complete_group(p_same, size, p_correct=0.0, labels=None):
    a, b = np.triu_indices(size, 1)
    return ScoredGroup(
        p_correct, np.full(size, -1) if labels is None else np.array(labels), a, b, a < 0, np.array(p_same)
    )


def first_of(clusters):
    return [list(clusters).index(cluster) for cluster in clusters]


@pytest.mark.parametrize("seed", range(20))
def test_on_all_pairs_it_is_the_average_linkage_of_scipy(seed):
    generator = np.random.default_rng(seed)
    size = generator.integers(2, 30)
    p_same = generator.random(size * (size - 1) // 2)
    for cut, found in zip(CUTS, split_group(complete_group(p_same, size), CUTS), strict=True):
        assert list(found) == first_of(fcluster(linkage(1 - p_same, "average"), 1 - cut, "distance"))


@pytest.mark.parametrize("seed", range(40))
def test_labels_are_honoured_whatever_the_model_says(seed):
    generator = np.random.default_rng(seed)
    size = generator.integers(2, 15)
    codes = generator.integers(-2, 3, size)
    labels = np.where(codes < 0, -1, first_of(codes))
    group = complete_group(generator.random(size * (size - 1) // 2).round(1), size, generator.random(), labels)
    kept = generator.random(len(group.a)) < 0.6
    for entities in split_group(
        group._replace(a=group.a[kept], b=group.b[kept], linked=(group.a % 2 == 0)[kept], p_same=group.p_same[kept]),
        (0, 1),
    ):
        for one, other in combinations(np.flatnonzero(labels >= 0), 2):
            assert (entities[one] == entities[other]) == (labels[one] == labels[other])


def test_a_group_judged_correct_stays_whole_unless_its_labels_differ():
    assert list(split_group(complete_group([0, 0, 0], 3, 0.5), [0.9])[0]) == [0, 0, 0]
    assert list(split_group(complete_group([0, 0, 0], 3, 0.49), [0.9])[0]) == [0, 1, 2]
    assert list(split_group(complete_group([0.9, 0.8, 0.95], 3, 0.99, [0, 1, -1]), [0.5])[0]) == [0, 1, 1]


def test_a_link_of_the_matchers_counts_threefold():
    chain = complete_group([0.9, 0.1, 0.7], 3)._replace(linked=np.array([True, False, True]))
    assert [list(found) for found in split_group(chain, [0.54, 0.56])] == [[0, 0, 0], [0, 0, 2]]


def test_the_stranger_fits_least():
    assert record_fits(complete_group([0.9, 0.1, 0.3], 3)) == pytest.approx([0.5, 0.6, 0.2])


def test_a_large_group_with_sampled_pairs_falls_into_its_entities():
    generator = np.random.default_rng(0)
    size, truth = 3000, np.arange(3000) % 3
    a, b = np.unique(np.sort(generator.integers(size, size=(2, 15 * size)), axis=0), axis=1)
    a, b = a[a != b], b[a != b]
    p_same = np.where(truth[a] == truth[b], 0.6, 0) + 0.4 * generator.random(len(a))
    assert list(split_group(ScoredGroup(0, np.full(size, -1), a, b, a < 0, p_same), [0.5])[0]) == list(truth)
