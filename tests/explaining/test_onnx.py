import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastmlp import MLPClassifier, MLPRegressor
from tests.data import classification
from tests.explaining.models import NAMES, QUICK, fitted, predictions

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(X, pd.DataFrame):
        feed = {each.name: as_input(X.rename(columns=str)[each.name], each.type) for each in session.get_inputs()}
    else:
        feed = {"X": X.toarray() if sparse.issparse(X) else X}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))


def as_input(column, kind):
    if kind == "tensor(string)":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in column], object)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0)
    return (column.dt.total_seconds() if column.dtype.kind == "m" else column).to_numpy(float)


def assert_agrees(model, X):
    outputs, wanted = run(model.to_onnx(), X), predictions(model, X)
    values = outputs["probabilities" if "label" in outputs else "prediction"]
    assert values.shape == wanted.shape
    assert (np.abs(values - wanted).max(axis=0) <= 1e-4 * wanted.std(axis=0) + 1e-6).all()
    if "label" in outputs:
        assert outputs["label"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", NAMES)
def test_the_runtime_agrees_with_predict(name):
    assert_agrees(*fitted(name))


@pytest.mark.parametrize("name", ["frame", "ensemble of classifiers", "every encoding", "old classifier"])
def test_it_agrees_on_gaps_new_labels_and_far_values(name, rng):
    model, X = fitted(name)
    X = X.copy()
    for column, report in model.columns_.items():
        is_odd = rng.random(len(X)) < 0.2
        if report.kind == "category":
            X[column] = X[column].mask(is_odd, "never seen")
        elif X[column].dtype == float:
            X[column] = X[column].mask(is_odd, rng.choice([-1e300, -50, 30, 1e9], len(X)))
        if X[column].dtype != bool:
            X[column] = X[column].mask(rng.random(len(X)) < 0.1)
    assert_agrees(model, X)


def test_labels_in_an_array_are_matched_as_predict_matches_them():
    model, X = fitted("labels in an array")
    X = X[:24].copy()
    X[:8, 3] = [1e6 + 1, 1e6 + 0.01, 0.5, -1e6, np.nan, 1e300, 999_999.99999, 0]
    X[8:16, 4] = [np.float32(0.1), 0.3 - 0.2, 0.1000002, 0.33333334, 0.3333, -0.1, 0, 7]
    assert_agrees(model, X)


def test_names_and_labels_stay_data(tmp_path, rng):
    labels = ["a\nb", '"); drop', "é😀", "Red", "v0"]
    frame = pd.DataFrame({name: rng.choice(labels, 100) for name in ("v0", "v1", "X", "a b/c:0", "价格")})
    frame["code"], frame["id"] = pd.Categorical(rng.choice([1, 20, np.nan], 100)), [f"r{n}" for n in range(100)]
    model = MLPRegressor((8,), **QUICK).fit(frame, rng.normal(size=100))
    graph = model.to_onnx(tmp_path / "model.onnx")
    assert onnx.load(tmp_path / "model.onnx") == graph
    assert [each.name for each in graph.graph.input] == list(frame)[:-1]
    assert {node.domain for node in graph.graph.node} == {"", "ai.onnx.ml"}
    assert_agrees(model, frame.replace("Red", "RED"))


def test_case_and_spaces_are_folded_as_predict_folds_them(rng):
    labels = ["sales manager", "manager sales", "McKay team", "Émile", "yes", None, "word " * 80]
    model = MLPRegressor((8,), **QUICK).fit(pd.DataFrame({"job": labels * 20}), rng.normal(size=140))
    respelled = [" Sales  MANAGER ", "Manager sales", "McKay Team ", "ÉMILE", "True", "N/A", "  ", "sales", "_"]
    others = ["sales manager too", "_ sales manager", "word " * 80, "word " * 81]
    assert_agrees(model, pd.DataFrame({"job": respelled + others}))
    assert_agrees(model, pd.DataFrame({"job": [""]}))


@pytest.mark.parametrize("classes", [[False, True], [3, -7], [1.0, 2.0], ["é", "b"], np.array([4, 5], np.uint8)])
def test_classes_keep_their_values(classes):
    X, y = classification(n_classes=2)
    assert_agrees(MLPClassifier((4,), **QUICK).fit(X, np.asarray(classes)[y]), X)


@pytest.mark.parametrize(
    ("X", "reason"),
    [
        (pd.DataFrame({"prediction": [0.0, 1.0] * 20}), "'prediction'.*has its name"),
        (pd.DataFrame({"": [0.0, 1.0] * 20}), "must have a name"),
        (pd.DataFrame({"a": [np.nan] * 40}), "ignores every column"),
        (pd.DataFrame({"a": pd.Series(["\ud800", "b"] * 20, dtype=object)}), "Unicode"),
        (np.array([["red"], ["blue"]] * 20), "column 0 has labels such as"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(X, reason, tmp_path):
    model = MLPRegressor((4,), **QUICK).fit(X, np.arange(40.0))
    with pytest.raises(ValueError, match=f"cannot be exported.*{reason}"):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_bad_path_and_an_oversized_model_are_refused(monkeypatch):
    model = fitted("frame")[0]
    with pytest.raises(ValueError, match="path must be"):
        model.to_onnx(3)
    monkeypatch.setattr("fastmlp._exporting.graph.MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than"):
        model.to_onnx()
