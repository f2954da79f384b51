import math
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._explaining import explanation, sampling, shapley, swaps
from fastmlp._model import prediction
from tests.data import regression
from tests.explaining.models import NAMES, QUICK, fitted, predictions


def brute_force(model, X, background):
    """By the definition, through the public predictions alone."""
    X, background = (part.toarray() if sparse.issparse(part) else part for part in (X, background))
    is_frame, (n_rows, count), n_behind = isinstance(X, pd.DataFrame), X.shape, len(background)
    sets = list(product([False, True], repeat=count))
    which, rows, behind = np.indices((len(sets), n_rows, n_behind)).reshape(3, -1)
    sources = np.where(np.array(sets)[which].T, rows, n_rows + behind)
    both = pd.concat([pd.DataFrame(X), pd.DataFrame(background)], ignore_index=True)
    mixes = pd.DataFrame({name: both[name].array[source] for name, source in zip(both, sources, strict=True)})
    outputs = predictions(model, mixes if is_frame else mixes.to_numpy()).astype(float)
    worth = dict(zip(sets, outputs.reshape(len(sets), n_rows, n_behind, *outputs.shape[1:]).mean(axis=2), strict=True))
    values = np.zeros((n_rows, count, *outputs.shape[1:]))
    for present, column in product(sets, range(count)):
        if not present[column]:
            gain = worth[(*present[:column], True, *present[column + 1 :])] - worth[present]
            values[:, column] += gain / (count * math.comb(count - 1, sum(present)))
    return values


@pytest.fixture
def by_orders(monkeypatch):
    monkeypatch.setattr(sampling, "is_cheap_to_enumerate", lambda *_: False)


def assert_adds_up(model, X, background, result):
    wanted = predictions(model, X)
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_values, wanted, atol=1e-9 * np.abs(wanted).max())
    np.testing.assert_allclose(result.base_values[0], predictions(model, background).mean(axis=0, dtype=float))


@pytest.mark.parametrize("name", NAMES)
def test_few_columns_get_exact_values(name):
    model, X = fitted(name)
    result, wanted = model.explain(X[:3], X[10:15]), brute_force(model, X[:3], X[10:15])
    np.testing.assert_allclose(result.values, wanted, atol=2e-5 * np.abs(wanted).max())
    assert_adds_up(model, X[:3], X[10:15], result)


@pytest.mark.parametrize("name", NAMES)
def test_random_orders_come_close_to_them(name, by_orders):
    model, X = fitted(name)
    result = model.explain(X[:3], X[10:15], n_permutations=400, random_state=0)
    wanted = brute_force(model, X[:3], X[10:15])
    assert np.abs(result.values - wanted).mean() < 0.01 * np.abs(wanted).mean()
    assert_adds_up(model, X[:3], X[10:15], result)


@pytest.mark.parametrize("names", ["ac", "ab", "cx", "bz", "xz"])
def test_one_order_is_exact_where_two_columns_differ(names, by_orders):
    model, X = fitted("every encoding")
    rows = X[:20].assign(**{name: X[name][0] for name in X if name not in names})
    values = model.explain(rows, X[:1], n_permutations=1).values
    np.testing.assert_allclose(values, brute_force(model, rows, X[:1]), atol=2e-5 * np.abs(values).max())


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_the_default_is_within_five_percent_on_ten_columns(kind, rng):
    """A classifier that is sure of itself is the hard case: 100 orders are far too few for it."""
    X = rng.normal(size=(1000, 10))
    y = np.sin(X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3] + X[:, 4:].sum(axis=1) / 2
    y = y if kind is MLPRegressor else np.digitize(y, [-0.7, 0.7])
    model = kind.plain((32, 32), **QUICK | {"max_iter": 40}).fit(X, y)
    values, wanted = model.explain(X[:6], X[100:200], random_state=0).values, brute_force(model, X[:6], X[100:200])
    assert 0 < np.abs(values - wanted).mean() < 0.05 * np.abs(wanted).mean()


@pytest.mark.parametrize("name", ["frame", "sparse", "ensemble of classifiers", "every encoding"])
@pytest.mark.parametrize("n_permutations", [2, 100, "auto"])
def test_a_row_gets_the_same_values_in_any_batch_and_any_blocks(name, n_permutations, monkeypatch):
    model, X = fitted(name)
    options = {"background": X[:130], "n_permutations": n_permutations, "random_state": 3}
    together = model.explain(X[:5], **options).values
    for module, limit, value in [
        (swaps, "MOST_BLOCK_ROWS", 50),
        (shapley, "WALKS_AT_ONCE", 77),
        (shapley, "MIXED_CELLS", 2**14),
        (prediction, "CONVERTED_CELLS", 1),
    ]:
        monkeypatch.setattr(module, limit, value)
    np.testing.assert_allclose(model.explain(X[3:5], **options).values, together[3:], atol=1e-5)


def test_sparse_and_dense_rows_get_the_same_values(by_orders):
    model, X = fitted("plain sparse")
    values = [model.explain(rows[:4], rows[:30], random_state=0).values for rows in (X, X.toarray())]
    np.testing.assert_allclose(*values, atol=1e-6)


def test_columns_without_effect_get_exactly_zero(by_orders):
    model, frame = fitted("frame")
    assert not model.explain(frame[:4], frame[9:30]).values[:, list(frame).index("id")].any()
    X, y = regression()
    model = MLPRegressor((8,), **QUICK).fit(np.column_stack([X, np.ones(len(X))]), y)
    model.coefs_[0] = model.coefs_[0] * (model.input_columns_ != 2)[:, None]
    values = model.explain(np.eye(7), -np.ones((3, 7))).values
    assert values.any(axis=0).tolist() == [True, True, False, True, True, True, False]


def test_the_result_is_in_the_order_of_training_and_can_be_shown():
    model, frame = fitted("words")
    result = model.explain(frame[:2].drop(columns="id").iloc[:, ::-1], frame[:9])
    assert (result.feature_names, result.output_names) == (list(frame), ["high", "low", "middle"])
    cells = dict(zip(frame, result.data[0], strict=True))
    assert (cells["size"], np.datetime64(cells["day"])) == (frame["size"][0], frame["day"][0])
    assert (cells["id"], model.explain(frame[:1], frame[:9]).data[0, 2]) == ("", "row 0")
    assert result.data[:, 4].tolist() == frame["colour"][:2].fillna("").tolist()
    np.testing.assert_array_equal(model.explain(frame.iloc[0].to_dict(), frame[:9]).values, result.values[:1])


def test_a_wide_sparse_table_is_never_made_dense(rng):
    n_rows, n_columns = 2000, 50_000
    cells = np.arange(n_rows).repeat(5), rng.integers(n_columns, size=5 * n_rows)
    X = sparse.csr_array((np.ones(5 * n_rows), cells), shape=(n_rows, n_columns))
    model = MLPRegressor((4,), **QUICK | {"max_iter": 1}).fit(X, rng.normal(size=n_rows))
    tracemalloc.start()
    result, importances = model.explain(X[:2], X), model.feature_importances_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_rows * n_columns / 20
    assert sparse.issparse(result.data) and importances.sum() == pytest.approx(1)
    assert_adds_up(model, X[:2], X, result)


def test_only_a_long_run_shows_progress(capsys, monkeypatch):
    model, X = fitted("huber")
    monkeypatch.setattr(explanation, "QUIET_SECONDS", 1e6)
    model.explain(X[:2], X[:5])
    assert not capsys.readouterr().err
    monkeypatch.setattr(explanation, "QUIET_SECONDS", 0)
    model.explain(X[:2], X[:150])
    assert "100%" in capsys.readouterr().err


def test_bad_arguments_are_named():
    model, frame = fitted("frame")
    for wrong in (None, 100, frame[:0], frame.drop(columns="size"), frame.assign(size=np.inf)):
        with pytest.raises(ValueError, match="^background"):
            model.explain(frame[:2], wrong)
    with pytest.raises(ValueError, match="^X lacks"):
        model.explain(frame.drop(columns="size"), frame)
    for name, wrong in [("n_permutations", 0), ("n_permutations", 1.5), ("random_state", "one")]:
        with pytest.raises(ValueError, match=name):
            model.explain(frame[:2], frame, **{name: wrong})
    with pytest.raises(NotFittedError):
        MLPRegressor().explain(frame, frame)
