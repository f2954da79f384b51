import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit, RepeatedKFold

import fastmlp
from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._saving.archive import DOCUMENT
from fastmlp._saving.state import FORMAT_VERSION
from tests.data import assert_same_weights
from tests.saved.models import FOLDER, FRAME, LABELS, MODELS, SMALL, X, Y, outputs

CLASSIFIER = FOLDER / f"format_{FORMAT_VERSION}" / "classifier.npz"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_every_released_format_opens_on_every_instruction_set(isa, version, name):
    template, table, y = MODELS[name]
    folder = FOLDER / f"format_{version}"
    models = [fastmlp.load(folder / f"{name}.npz")]
    models += [pickle.loads(path.read_bytes()) for path in folder.glob(f"{name}.pickle")]
    for model in models:
        assert type(model) is type(template)
        assert_allclose(outputs(model, table)[:10], np.loadtxt(folder / f"{name}.txt"), atol=1e-5)
        if hasattr(model, "warm_start"):
            assert len(model.set_params(warm_start=True).fit(table, y).loss_curve_) == 8


@pytest.mark.parametrize("name", MODELS)
def test_a_file_holds_the_whole_model(tmp_path, name):
    template, table, y = MODELS[name]
    model = clone(template).fit(table, y)
    model.save(tmp_path / "model")
    loaded = fastmlp.load(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert repr(loaded) == repr(model) and vars(loaded).keys() == vars(model).keys()
    assert_array_equal(outputs(loaded, table), outputs(model, table))
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        assert all(archive[member].dtype != object for member in archive)
    if hasattr(model, "warm_start"):
        assert_same_weights(*(each.set_params(warm_start=True).fit(table, y) for each in (model, loaded)))


@pytest.mark.parametrize(
    "params",
    [
        {"random_state": np.random.RandomState(1), "l2": np.array([0.1, 0.2]), "tol": np.float32(0.5)},
        {"random_state": np.random.default_rng(1), "n_iter_no_change": np.inf},
        {"validation_split": PredefinedSplit(np.arange(240) % 2)},
        {"validation_split": RepeatedKFold(n_splits=3, random_state=0)},
    ],
)
def test_parameters_of_many_types_survive(tmp_path, params):
    model = MLPRegressor(**SMALL | params)
    model.save(tmp_path / "unfitted.npz")
    assert_same_weights(fastmlp.load(tmp_path / "unfitted.npz").fit(X, Y), model.fit(X, Y))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = MLPClassifier(**SMALL).fit(FRAME, LABELS), tmp_path / "model.npz"
    model.save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="Cannot save scoring"):
        clone(model).set_params(scoring=lambda *_: 0).save(path)

    def fill_the_disk(file, **_):
        file.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["model.npz"]


@given(data=st.data())
def test_a_truncated_or_corrupt_file_is_refused_or_unharmed(tmp_path, data):
    whole, path = bytearray(CLASSIFIER.read_bytes()), tmp_path / "damaged.npz"
    position = data.draw(st.integers(0, len(whole) - 1))
    path.write_bytes(whole[:position])
    with pytest.raises(ValueError, match="truncated"):
        fastmlp.load(path)
    whole[position] ^= 0x41
    path.write_bytes(whole)
    try:
        model = fastmlp.load(path)
    except ValueError as error:
        assert "corrupt" in str(error)
    else:  # the byte was a time stamp or the like
        assert_array_equal(model.predict_proba(FRAME), fastmlp.load(CLASSIFIER).predict_proba(FRAME))


def rewritten(tmp_path, change):
    with np.load(CLASSIFIER) as archive:
        arrays = dict(archive)
    document = json.loads(arrays[DOCUMENT].tobytes())
    change(document, arrays)
    np.savez(tmp_path / "changed.npz", **arrays | {DOCUMENT: np.frombuffer(json.dumps(document).encode(), np.uint8)})
    return tmp_path / "changed.npz"


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="newer fastmlp"):
        fastmlp.load(rewritten(tmp_path, lambda document, _: document.update(format_version=FORMAT_VERSION + 1)))
    with pytest.raises(ValueError, match="newer fastmlp"):
        MLPRegressor().__setstate__(MLPRegressor().__getstate__() | {"format_version": FORMAT_VERSION + 1})


def test_any_array_of_the_wrong_shape_is_refused(tmp_path):
    with np.load(CLASSIFIER) as archive:
        names = [name for name in archive if name != DOCUMENT and archive[name].ndim and len(archive[name])]
        names = [name for name in names if archive[name].dtype != np.uint32]  # any number of rows may have been seen
    for name in names:
        with pytest.raises(ValueError, match="inconsistent"):
            fastmlp.load(rewritten(tmp_path, lambda _, arrays, name=name: arrays.update({name: arrays[name][:-1]})))


@pytest.mark.parametrize(
    ("record", "field", "value"),
    [("head", "loss", 99), ("head", "loss", 6), ("head", "n_targets", 9), ("encoding", "n_columns", 1)]
    + [("encoding", field, -7) for field in ("number_columns", "embedded", "ramp_starts", "category_starts")]
    + [("encoding", field, 10**6) for field in ("flag_columns", "categorical_columns", "ramp_starts")]
    + [("encoding", "scales", np.nan)],
)
def test_an_impossible_record_never_reaches_the_kernels(tmp_path, record, field, value):
    def change(document, arrays):
        fields = document["model"]["value"][1]["_state"]["value"]["model"]["value"]["architecture"]["value"]
        fields = fields[record]["value"]
        if isinstance(fields[field], dict):
            arrays[fields[field]["value"]["array"]][-1] = value
        else:
            fields[field] = value

    with pytest.raises(ValueError, match="inconsistent"):
        fastmlp.load(rewritten(tmp_path, change))


def test_a_pickle_names_only_public_classes():
    assert b"fastmlp._" not in pickle.dumps(MODELS["regressor_ensemble"][0].fit(X, Y))
