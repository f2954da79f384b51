"""How a step is divided among threads: evenly, with nothing done twice, and without changing a bit."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.core.tables import Fit, random_table, settings_of, tuned

LARGE = [((54, 256, 256, 256, 7), 256), ((784, 512, 512, 10), 128), ((784, 1024, 1024, 1024, 10), 512)]


@pytest.fixture(autouse=True)
def usual_cache(isa):
    with tuned("float32", l2_bytes=1 << 20) as found:
        yield found["l2_bytes"]


def fit_of(sizes, batch_size, bfloat16=False, extra_rows=0, **options):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=(batch_size + extra_rows, size)) for size in (sizes[0], sizes[-1]))
    settings = {"hidden_layer_sizes": sizes[1:-1], "batch_size": batch_size, "activation": "relu", "max_iter": 1}
    return Fit(settings_of(**settings | options), None, X, y, "float32", bfloat16)


def coverage(threads, layer, shape):
    counts = np.zeros(shape, int)
    for piece in (piece for pieces in threads for piece in pieces if piece.layer == layer):
        counts[piece.rows.start : piece.rows.stop, piece.columns.start : piece.columns.stop] += 1
    return counts


def grid_of(threads, layer):
    pieces = [piece for pieces in threads for piece in pieces if piece.layer == layer and piece.rows]
    return len({piece.rows for piece in pieces}), len({piece.columns for piece in pieces})


def unevenness(threads, depths):
    work = [sum(len(p.rows) * len(p.columns) * depths.get(p.layer, 0) for p in pieces) for pieces in threads]
    return max(work) / np.mean(work)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("sizes", "batch_size"), LARGE, ids=str)
def test_many_threads_share_each_phase_of_a_large_network_evenly_and_once(sizes, batch_size, bfloat16):
    trainer, layers = fit_of(sizes, batch_size, bfloat16).trainer, range(len(sizes) - 1)
    for n_threads in (8, 16, 64):
        schedule = trainer.describe(n_threads)
        assert not schedule.takes_slices
        for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            assert (coverage(schedule.forward, layer, (batch_size, fan_out)) == 1).all()
            assert (coverage(schedule.update, layer, (fan_in, fan_out)) == 1).all()
            assert unevenness(schedule.forward, {layer: 1}) <= 1.25
            if layer > 0:
                assert (coverage(schedule.backward, layer, (batch_size, fan_in)) == 1).all()
                assert unevenness(schedule.backward, {layer: 1}) <= 1.25
                assert np.isin(coverage(schedule.transposition, layer, (fan_in, fan_out)), (1, 2)).all()
        assert unevenness(schedule.transposition, dict.fromkeys(layers, 1)) <= 1.25
        assert unevenness(schedule.update, dict.fromkeys(layers, 1)) <= 1.25


def test_each_kind_of_network_gets_its_schedule():
    small, wide, tall = fit_of((16, 64, 64, 1), 32), fit_of(*LARGE[1]), fit_of((64, 100, 10), 200)
    assert grid_of(small.trainer.describe(2).forward, 1) == (2, 1)
    assert grid_of(wide.trainer.describe(2).forward, 1) == (1, 2)
    assert min(grid_of(wide.trainer.describe(64).forward, 1)) > 2
    assert tall.trainer.describe(2).takes_slices
    assert not tall.trainer.describe(3).takes_slices


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    ("sizes", "batch_size", "options"),
    [
        (*LARGE[0], {"dropout": 0.2, "l2": 0.1}),
        ((203, 331, 277, 150, 1), 45, {"activation": "silu", "l1": 0.1, "weight_noise": 0.01, "average": 0.9}),
        ((40, 300, 300, 3), 3200, {"l2": 0.1, "group_l1": 1.0, "max_norm": 1.0}),
        ((403, 613, 270, 2), 131, {"activation": "silu", "l2": 0.1}),  # few threads pack its factors, and many do not
        ((403, 613, 270, 2), 131, {"dropout": 0.3}),
    ],
    ids=["large", "ragged", "slices", "packed", "packed squares"],
)
def test_many_threads_and_other_caches_give_the_same_bits(sizes, batch_size, options, bfloat16):
    first = fit_of(sizes, batch_size, bfloat16, extra_rows=5, **options).run()
    for n_threads, l2_bytes in ((1, 1 << 14), (2, 1 << 24), (4, 1 << 20), (8, 1 << 18), (13, 1 << 21), (64, 1 << 20)):
        with tuned("float32", l2_bytes=l2_bytes):
            other = fit_of(sizes, batch_size, bfloat16, extra_rows=5, **options).run(n_threads)
        assert_array_equal(other.weights, first.weights)
        assert other.curve == first.curve


def test_the_threads_may_change_in_mid_epoch(rng):
    encoding, X = random_table(rng, 200, labels=(3, 300))
    settings = settings_of(hidden_layer_sizes=(260, 260), l2=0.1, max_iter=1)
    steady, changing = (Fit(settings, encoding, X, X[:, :1] > 0, "float32") for _ in range(2))
    for n_threads in (1, 16, 2, 64, 5, 5, 1, 9, 3, 16):
        changing.trainer.run(0, settings.learning_rate_init, 0.0, n_threads)
    assert_array_equal(changing.weights, steady.run().weights)
    assert changing.trainer.take_loss() / len(X) == steady.curve[0]


def test_the_cache_is_found(usual_cache):
    assert 1 << 17 <= usual_cache <= 1 << 26
