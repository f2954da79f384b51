import numpy as np
import pytest
from scipy import sparse

from fastmlp import DivergenceError, MLPClassifier, MLPRegressor
from tests.data import classification, regression

X, LABELS = classification(60)
NUMBERS = regression(60)[1]


@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("bad", [object(), -2, float("nan")], ids=["object", "negative", "nan"])
def test_every_parameter_is_checked(estimator, bad):
    for name in estimator().get_params():
        with pytest.raises(ValueError, match=f"^{name} must be"):
            estimator(**{name: bad}).fit(X, LABELS)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"dropout": 1.0}, "dropout must be"),
        ({"dropout": (0.1, 0.2)}, "dropout has 2 values, but the network has 1 hidden"),
        ({"l2": (1.0,)}, "l2 has 1 values"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"solver": "lbfgs", "dropout": 0.1}, "cannot apply dropout"),
        ({"solver": "lbfgs", "l1": 0.1}, "cannot apply l1"),
        ({"scoring": "brier"}, "for classifiers"),
        ({"scoring": "best"}, "not a valid scoring"),
        ({"loss": "poisson"}, "negative"),
        ({"loss": "quantile", "quantile": (0.5, 0.5)}, "each once"),
        ({"categorical_features": [0]}, "preprocess=None"),
        ({"categorical_features": ["age"]}, "'age'"),
    ],
)
def test_impossible_settings_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor.plain(**params).fit(X, NUMBERS)


def with_cell(value):
    spoilt = X.copy()
    spoilt[7, 2] = value
    return spoilt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[0]}, "2D"),
        ({"X": X[:0]}, "0 sample"),
        ({"X": [[1, 2], [3]]}, "one length"),
        ({"X": with_cell(np.nan)}, "NaN in column 2, row 7"),
        ({"X": sparse.csr_array(with_cell(np.inf))}, "infinity in column 2, row 7"),
        ({"X": with_cell(1e300)}, "too large for float32"),
        ({"y": LABELS[1:]}, "X has 60 rows"),
        ({"y": NUMBERS}, "continuous"),
        ({"y": np.zeros(60)}, "one class"),
        ({"y": ["a", "b", np.nan] * 20}, "missing label"),
        ({"y": np.array(["a", 1] * 30, object)}, "mixes"),
        ({"y": np.c_[LABELS, LABELS]}, "only 0 and 1"),
        ({"sample_weight": -np.ones(60)}, "negative"),
        ({"sample_weight": np.zeros(60)}, "zero"),
        ({"sample_weight": np.full(60, 1e307)}, "overflow"),
        ({"X_val": X}, "y_val"),
        ({"y_val": LABELS}, "need X_val"),
        ({"X_val": X[:, :2], "y_val": LABELS}, "2 features"),
        ({"X_val": with_cell(np.inf), "y_val": LABELS}, "X_val contains infinity"),
        ({"groups": np.zeros(60)}, "one group"),
        ({"callback": 3}, "callback"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier.plain(precision="float32", early_stopping=True).fit(**{"X": X, "y": LABELS} | arguments)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("preprocess", [None, "auto"])
def test_prediction_refuses_infinity(convert, preprocess):
    model = MLPRegressor.plain(preprocess=preprocess, n_iter_no_change=None, max_iter=1).fit(convert(X), NUMBERS)
    with pytest.raises(ValueError, match="infinity in column 2, row 7"):
        model.predict(convert(with_cell(-np.inf)))


@pytest.mark.parametrize("params", [{"precision": "float32"}, {"max_iter": 3}, {"early_stopping": True}], ids=str)
def test_a_diverging_fit_says_what_to_change(params):
    with pytest.raises(DivergenceError, match=r"diverged.*learning_rate_init"):
        MLPRegressor.plain(solver="sgd", learning_rate_init=10.0, random_state=0, **params).fit(X * 100, NUMBERS)


def test_a_network_too_large_for_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        MLPRegressor((10**6, 10**6)).fit(X, NUMBERS)


def test_an_input_too_large_for_memory_is_refused_with_its_size():
    huge = np.broadcast_to(np.int64(1), (60, 10**11))
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        MLPRegressor().fit(huge, NUMBERS)


def test_an_epsilon_that_float32_cannot_hold_is_harmless():
    model = MLPRegressor.plain(epsilon=1e-300, precision="float32", max_iter=2, n_iter_no_change=None)
    assert np.isfinite(model.fit(X, NUMBERS).predict(X)).all()
