import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import PredefinedSplit

from fastmlp import MLPEnsembleRegressor, MLPRegressor
from tests.data import assert_same_weights, mixed_frame

FRAME, Y = mixed_frame()


def fit(X, y=Y, **params):
    return MLPRegressor((16,), max_iter=3, n_iter_no_change=None, random_state=0, **params).fit(X, y)


def as_polars(frame):
    return pl.DataFrame({name: [None if pd.isna(cell) else cell for cell in frame[name].tolist()] for name in frame})


def spelled(column, gap):
    return FRAME.assign(**{column: pd.Series([gap if pd.isna(cell) else cell for cell in FRAME[column]], dtype=object)})


SPELLINGS = {
    "nullable": lambda: FRAME.convert_dtypes(),
    "objects": lambda: FRAME.astype(object),
    "categorical": lambda: FRAME.astype({"colour": "category"}),
    "polars": lambda: as_polars(FRAME),
    "polars categorical": lambda: as_polars(FRAME).cast({"colour": pl.Categorical}),
    "numbers as text": lambda: FRAME.assign(size=FRAME["size"].map(repr), count=FRAME["count"].map(" {} ".format)),
    "booleans as text": lambda: FRAME.astype({"flag": str}),
    "decimals": lambda: FRAME.assign(size=FRAME["size"].map(Decimal)),
    "dates as text": lambda: FRAME.assign(day=FRAME["day"].dt.strftime("%Y-%m-%d")),
    "date objects": lambda: FRAME.assign(day=FRAME["day"].dt.date),
    "nanoseconds": lambda: FRAME.astype({"day": "datetime64[ns]", "wait": "timedelta64[ns]"}),
    "time zone": lambda: FRAME.assign(day=FRAME["day"].dt.tz_localize(dt.timezone.max)),
    "another index": lambda: FRAME.set_axis(FRAME.index[::-1] * 2),
    **{
        f"{name} gap {gap!r}": (lambda name=name, gap=gap: spelled(name, gap))
        for name in ("gappy", "colour")
        for gap in (None, pd.NA, pd.NaT, np.nan, "")
    },
}


@pytest.mark.filterwarnings("ignore:In training, column 'day' had no time zone")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_model_and_predictions(spelling):
    clean, other = fit(FRAME), SPELLINGS[spelling]()
    assert_same_weights(fit(other), clean)
    assert_array_equal(clean.predict(other), clean.predict(FRAME))
    assert_array_equal(clean.predict(other.head(9)), clean.predict(FRAME)[:9])


def test_an_array_of_objects_is_read_like_a_frame():
    assert_same_weights(fit(FRAME.to_numpy(object)), fit(FRAME))


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars])
def test_gaps_in_every_kind_of_column(convert):
    frame = FRAME.convert_dtypes().mask(np.random.default_rng(0).random(FRAME.shape) < 0.1)
    model = fit(convert(frame))
    assert_same_weights(model, fit(frame.astype(object)))
    assert_array_equal(model.predict(convert(frame)[:16]), model.predict(convert(frame))[:16])


def test_records_are_rows():
    model, records = fit(FRAME), FRAME.to_dict("records")
    assert_same_weights(fit(records), model)
    assert_array_equal(model.predict(records), model.predict(FRAME))
    assert_array_equal(model.predict(records[7]), model.predict(FRAME)[7:8])


@pytest.mark.parametrize("is_ensemble", [False, True])
def test_a_model_says_once_what_it_ignores_and_what_is_new(is_ensemble):
    model = MLPRegressor((8,), max_iter=2, n_iter_no_change=None)
    model = MLPEnsembleRegressor(model, n_estimators=3, n_jobs=1) if is_ensemble else model
    with pytest.warns(UserWarning, match=r"\['id'\] are ignored") as at_fit:
        model.fit(FRAME.assign(id=[f"row-{i}" for i in range(len(Y))]), Y)
    with pytest.warns(UserWarning, match=r"\['colour'\] were never seen") as at_prediction:
        model.predict(FRAME.assign(colour="mauve"))
    assert len(at_fit) == len(at_prediction) == 1
    kinds = [model.columns_[name].kind for name in ("size", "colour", "day", "id")]
    assert kinds == ["number", "category", "date", "ignored"]


def test_columns_are_matched_by_name():
    model = fit(FRAME)
    assert_array_equal(model.predict(FRAME.assign(extra="x").iloc[:, ::-1]), model.predict(FRAME))
    with pytest.raises(ValueError, match=r"lacks 1 column.*'flag'"):
        model.predict(FRAME.drop(columns="flag"))
    with pytest.warns(UserWarning, match="taken in order"):
        assert_array_equal(model.predict(FRAME.to_numpy(object)), model.predict(FRAME))


def test_a_damaged_column_of_numbers_is_named_with_its_cell():
    damaged = FRAME.assign(size=FRAME["size"].map(str))
    damaged.loc[41, "size"] = "12..5"
    with pytest.raises(ValueError, match=r"column 'size' is numbers, but row 41 holds '12..5'"):
        fit(damaged)
    with pytest.raises(ValueError, match=r"column 'size', the cell '12..5'"):
        fit(FRAME).predict(damaged)
    with pytest.warns(UserWarning, match="identifiers"):
        assert "size" not in fit(damaged, categorical_features=["size"]).input_columns_


@pytest.fixture(scope="module")
def trained():
    frame, y = mixed_frame(1500)
    useless = {"constant": 4.0, "empty": None, "id": [f"row-{i}" for i in range(1500)]}
    frame = frame.assign(size=frame["size"] + 1e12, **useless)
    with pytest.warns(UserWarning, match="identifiers"):
        return MLPRegressor(random_state=0).fit(frame[:1200], y[:1200]), frame[1200:], y[1200:]


def test_defaults_learn_from_a_raw_frame(trained):
    model, frame, y = trained
    assert model.score(frame, y) > 0.97
    assert "id" not in model.input_columns_


@pytest.mark.parametrize(
    "change", [{"colour": "mauve"}, {"size": np.nan}, {"size": 1e300}, {"count": -1e30}, {"day": pd.NaT}], ids=str
)
def test_surprises_at_prediction_give_sensible_answers(trained, change):
    model, frame, y = trained
    predictions = model.predict(frame.assign(**change))
    assert (np.abs(predictions - y.mean()) < 2 * np.ptp(y)).all()


def test_columns_that_were_constant_have_no_effect(trained):
    model, frame, _ = trained
    assert_array_equal(model.predict(frame.assign(constant=-9.0, empty=3.0, id="new")), model.predict(frame))


def test_a_column_that_was_empty_may_hold_anything_later(trained):
    model, frame, _ = trained
    assert_array_equal(model.predict(frame.assign(empty="text")), model.predict(frame))


def test_the_encoding_never_sees_validation_rows():
    split = PredefinedSplit(np.repeat([-1, 0], [250, 50]))
    changed = pd.concat([FRAME[:250], FRAME[250:].assign(size=1e6, colour="mauve", count=np.nan)])
    settings = {"validation_split": split, "early_stopping": False}
    assert_same_weights(fit(changed, np.r_[Y[:250], Y[250:] * 1e3], **settings), fit(FRAME, **settings))


@pytest.mark.parametrize("choice", [[1], [False, True], ["code"]])
def test_categorical_features_can_be_chosen(choice):
    frame = pd.DataFrame({"size": FRAME["size"], "code": FRAME["count"]})
    model = fit(frame, categorical_features=choice)
    assert_same_weights(model, fit(frame.astype({"code": "category"})))
    for dtype in (float, str):
        assert_array_equal(model.predict(frame.astype({"code": dtype})), model.predict(frame))


@pytest.mark.filterwarnings("ignore:.*ignored as identifiers")
def test_a_table_with_nothing_to_learn_from_predicts_the_mean():
    model = MLPRegressor(random_state=0).fit(pd.DataFrame({"id": [f"row-{i}" for i in range(len(Y))]}), Y)
    assert model.predict(pd.DataFrame({"id": ["other"]})) == pytest.approx(Y.mean(), abs=0.2)
