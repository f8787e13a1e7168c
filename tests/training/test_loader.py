import random
import threading
import time
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from groupcheck.models.batch import make_batch
from groupcheck.store import schemas
from groupcheck.training import prefetch
from groupcheck.training.groups.shard import GroupShard
from groupcheck.training.loader import Window
from groupcheck.training.prefetch import Prefetcher
from helpers import dataset_of, fit_state

GROUPS = 60  # group n has n + 2 records, so a batch's sizes say which groups it holds


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    pick, folder = random.Random(0), tmp_path_factory.mktemp("dataset")
    records = [
        {"id": f"{n}-{at}", "group": f"g{n:02}", "label": pick.choice("ab"), "x": f"{pick.choice('xyz')}{at}"}
        | {"split": "train" if n % 6 else "test"}
        for n in range(GROUPS)
        for at in range(n + 2)
    ]
    state = fit_state(records, {"x": "category"})
    rows = dataset_of(records, [], state).take(pick.sample(range(GROUPS), GROUPS))
    for name, part in {"a": rows[:7], "b": rows[7:7], "c": rows[7:]}.items():
        pq.write_table(part, folder / f"{name}.parquet", row_group_size=4)
    return folder, state, rows.sort_by(schemas.VALUES_HASH.name).combine_chunks()


def read(dataset, buffer_bytes=2**30, rank=0, ranks=1):
    return GroupShard.read(str(dataset[0]), "train", rank, ranks, dataset[1], buffer_bytes)


def sizes_in(choices):
    return [arrays.batch(chosen).sizes.tolist() for arrays, chosen in choices]


TRAINING = [n + 2 for n in range(GROUPS) if n % 6]


@pytest.mark.parametrize("seed", range(30))
def test_an_epoch_gives_every_group_once_and_resumes_at_any_step(dataset, seed):
    pick, found = random.Random(seed), []
    ranks, steps, balanced = pick.randint(1, 7), pick.choice([1, 2, 7, 20, 70]), pick.random() < 0.5
    for rank in range(ranks):
        shard, skip = read(dataset, pick.choice([1, 500_000, 2**30]), rank, ranks), pick.randrange(steps)
        batches = sizes_in(shard.epoch(steps, np.random.default_rng(seed), 0, balanced))
        assert len(batches) == steps
        assert sizes_in(shard.epoch(steps, np.random.default_rng(seed), skip, balanced)) == batches[skip:]
        own = [size for batch in batches for size in batch]
        assert sorted(own) == sorted(size for batch in shard.in_order(8) for size in batch.sizes.tolist())
        assert len(own) == len(shard)
        found += own
    assert sorted(found) == TRAINING


def test_a_stream_is_shuffled_by_its_seed_and_holds_a_window_at_a_time(dataset, monkeypatch):
    shard, held, read_window = read(dataset, 800_000), [], Window.read
    monkeypatch.setattr(Window, "read", lambda own, *rest: held.append(own) or read_window(own, *rest))
    first, other = (sizes_in(shard.epoch(25, np.random.default_rng(seed))) for seed in (1, 2))
    assert shard.streams and first != other
    assert len(held) > 8 and max(sum(piece.bytes for piece in own) for own in held) <= 200_000


def test_a_gathered_batch_is_that_of_its_rows(dataset):
    _, state, rows = dataset
    (window,), chosen = GroupShard.of(rows, state).windows(), np.array([41, 0, 17, 3])
    batch = window.arrays.batch(chosen)
    torch.testing.assert_close(batch, make_batch(rows.take(chosen).to_batches()[0], state), rtol=0, atol=0)
    for at, row in enumerate(rows.take(chosen).to_pylist()):
        own, first = batch.pair_group == at, int(batch.sizes[:at].sum())
        assert (batch.pairs[:, own] - first).tolist() == [row["pair_a"], row["pair_b"]]
        assert batch.pair_features[own].numpy().tobytes() == row["pair_features"]
        entities = np.array(row["record_entities"])
        assert batch.pair_labels[own].tolist() == (entities[row["pair_a"]] == entities[row["pair_b"]]).tolist()


def loaders():
    return [thread for thread in threading.enumerate() if thread.name == "loader"]


def test_the_queue_keeps_the_order_and_its_bound():
    pick, made = random.Random(0), []

    def make(number):
        time.sleep(pick.random() / 500)
        made.append(number)
        return number

    with Prefetcher((partial(make, number) for number in range(100)), depth=5, threads=4) as queue:
        for expected in range(100):
            assert next(queue) == expected and max(made) <= expected + 5
        assert list(queue) == []
    assert made != sorted(made) and queue.waited_seconds > 0 and not loaders()


def test_a_producers_error_reaches_the_consumer_in_its_turn():
    with Prefetcher((partial(divmod, 6, number) for number in (3, 2, 0, 1)), 5, 2) as queue:
        assert [next(queue), next(queue)] == [(2, 0), (3, 0)]
        with pytest.raises(ZeroDivisionError):
            next(queue)
    assert not loaders()


def test_a_stuck_producer_does_not_hold_up_the_end(monkeypatch):
    monkeypatch.setattr(prefetch, "_JOIN_SECONDS", 0.05)
    stuck, freed = threading.Event(), threading.Event()
    with Prefetcher([int, lambda: (stuck.set(), freed.wait()), int], 2, 1) as queue:
        assert next(queue) == 0 and stuck.wait(10)
    (thread,) = loaders()
    assert thread.daemon
    freed.set()
    thread.join()


def test_leaving_a_stream_early_ends_its_threads(dataset):
    shard, shuffle = read(dataset, 1), np.random.default_rng(0)
    with Prefetcher((partial(arrays.batch, chosen) for arrays, chosen in shard.epoch(25, shuffle)), 5, 1) as queue:
        next(queue)
    assert not loaders()
