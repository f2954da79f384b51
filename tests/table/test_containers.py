"""A row is read the same whatever holds it, and whatever rows lie beside it."""

import datetime as dt
import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastmlp._saving.state import FORMAT_VERSION, RECORDS, Flattener, Rebuilder
from fastmlp._table.frames import FEW_ROWS, Table
from tests.table.reading import column, learn, read

pa = pytest.importorskip("pyarrow", exc_type=ImportError)  # its recent releases refuse NumPy 1

CODES = ["big", "level", "term", "month"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:X does not have valid feature names")


def random_frame(rng, n=120):
    times = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(10**8, size=n), unit="s")
    frame = pd.DataFrame(
        {
            "number": rng.integers(-9999, 9999, n) / 16,
            "count": pd.array(rng.integers(9, size=n), "Int64"),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "price": [f"${x:,.2f}" for x in rng.uniform(0, 5000, n)],
            "colour": rng.choice(["red", "dark green", "blå"], n),
            "zip": rng.choice(["00501", "02134", "90210"], n),
            "big": pd.array(2**60 + rng.integers(3, size=n), "Int64"),
            "level": rng.choice([0.1, 0.25, 3], n),
            "term": pd.to_timedelta(rng.choice([1, 7, 30], n), unit="D"),
            "month": pd.to_datetime(rng.choice(["2024-01-01", "2024-02-01"], n)),
            "naive": times,
            "zoned": times.tz_localize("UTC").tz_convert(str(rng.choice(["Europe/London", "America/St_Johns"]))),
            "written": times.strftime("%d/%m/%Y %H:%M"),
            "wait": pd.to_timedelta(rng.integers(10**6, size=n), unit="s"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def in_unit(frame, unit):
    times = frame.select_dtypes(["datetime", "datetimetz", "timedelta"])
    return frame.assign(**{name: times[name].dt.as_unit(unit) for name in times})


def in_chunks(table):
    return pa.concat_tables([table[:1], table[1:]])


def dictionary_encoded(frame):
    halves = [as_arrow(frame)[:1], as_arrow(frame)[1:]]
    return pa.table(
        {name: pa.chunked_array([h[name].combine_chunks().dictionary_encode() for h in halves]) for name in frame}
    )


CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "Arrow dtypes": lambda frame: as_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "nanoseconds": lambda frame: in_unit(frame, "ns"),
    "seconds": lambda frame: in_unit(frame, "s"),
    "float32": lambda frame: frame.astype({"number": "float32", "level": "float32"}),
    "Polars": pl.from_pandas,
    "Polars in nanoseconds": lambda frame: pl.from_pandas(in_unit(frame, "ns")),
    "Arrow": lambda frame: in_chunks(as_arrow(frame)),
    "Arrow batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "NumPy": lambda frame: frame.to_numpy(object),
    "pandas' dicts": lambda frame: frame.to_dict("records"),
    "Python's dicts": lambda frame: pl.from_pandas(frame).to_dicts(),
}
# These change what a fit would make of a column, but not how a fitted schema reads it.
LATER_CONTAINERS = {
    "categories": lambda frame: frame.astype("category"),
    "Polars categories": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical, "price": pl.Categorical}),
    "Arrow dictionaries": dictionary_encoded,
    "reordered": lambda frame: frame.assign(extra=1).iloc[:, ::-1],
    "JSON": lambda frame: json.loads(json.dumps(pl.from_pandas(frame).to_dicts(), default=str)),
    "CSV by pandas": lambda frame: pd.read_csv(io.StringIO(frame.to_csv()), dtype={"big": "Int64"}),
    "CSV by Polars": lambda frame: pl.read_csv(io.StringIO(frame.to_csv(index=False))),
    "CSV as text": lambda frame: pl.read_csv(io.StringIO(frame.to_csv(index=False)), infer_schema=False),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("container", CONTAINERS | LATER_CONTAINERS)
def test_a_row_is_read_alike_in_any_container_and_batch(container, seed):
    rng = np.random.default_rng(seed)
    frame, convert = random_frame(rng), (CONTAINERS | LATER_CONTAINERS)[container]
    schema = learn(frame, CODES)
    expected = read(schema, frame)
    assert (expected[:, schema.roles == "category"] >= 0).all()
    for size in (1, 1, 2, FEW_ROWS, FEW_ROWS + 1, 120, 2100):
        rows = rng.choice(len(frame), size)
        assert_array_equal(read(schema, convert(frame.iloc[rows])), expected[rows])
    if container in CONTAINERS:
        other = learn(convert(frame), frame.columns.isin(CODES))
        assert_array_equal(read(other, frame), expected)


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32", "category", "datetime64[s]"])
def test_one_row_of_pandas_keeps_each_columns_own_type(dtype, has_text):
    values = pd.Series(np.arange(60) % 3).astype(dtype)
    frame = pd.DataFrame({"big": 2**60 + np.arange(60) % 3, "label": values, "value": values, "x": np.arange(60) / 7})
    frame = frame.assign(text=["a", "b"] * 30) if has_text else frame
    schema = learn(frame, ["big", "label"])
    assert_array_equal([read(schema, frame[row : row + 1])[0] for row in range(3)], read(schema, frame)[:3])


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_table_can_be_cut_and_pickled(container):
    frame = random_frame(np.random.default_rng(0))
    schema, table = learn(frame, CODES), pickle.loads(pickle.dumps(Table(CONTAINERS[container](frame))))
    expected, rows = read(schema, frame), np.array([5, 99, 5])
    assert_array_equal(schema.to_matrix(table.part(90, 200), None, False, False), expected[90:])
    assert_array_equal(read(schema, table.take(rows)), expected[rows])


@pytest.mark.parametrize("convert", [pd.DataFrame, as_arrow])
def test_intervals_and_periods(convert):
    frame = pd.DataFrame(
        {"band": pd.cut([5, 40, 99] * 9, [0, 30, 60]), "month": pd.period_range("2024-01", periods=27)}
    )
    schema = learn(frame[frame["band"].notna()])
    assert_array_equal(read(schema, convert(frame))[:, 0], [0, 1, -1] * 9)
    assert_array_equal(read(schema, convert(frame))[:, 1], 1704067200 + 86_400 * np.arange(27))


def test_a_schema_is_plain_data():
    frame = random_frame(np.random.default_rng(0))
    schema = learn(frame, CODES)
    expected = read(schema, frame)
    for again in (
        Rebuilder(FORMAT_VERSION, RECORDS).rebuild(
            json.loads(json.dumps(Flattener(True).flatten(schema), allow_nan=False))
        ),
        pickle.loads(pickle.dumps(schema)),
    ):
        again.check(expected.shape[1])
        assert_array_equal(read(again, frame), expected)


@pytest.mark.parametrize(
    ("name", "change"),
    [("price", {"decimal": ";"}), ("colour", {"labels": ("a", "a")}), ("colour", {"aliases": (("a", 9),)})]
    + [("zoned", {"zone": "Nowhere/Town"}), ("written", {"order": "any"}), ("written", {"first_year": -5})],
)
def test_an_inconsistent_schema_is_refused(name, change):
    schema = learn(random_frame(np.random.default_rng(0))[[name]])
    with pytest.raises(ValueError, match="inconsistent|not known"):
        schema._replace(columns=(schema.columns[0]._replace(**change),)).check(len(schema.origins))


def test_rows_that_do_not_count_may_hold_anything():
    clean = pd.DataFrame({"price": ["1,5", "2,5"], "day": ["13/01/2024", "01/02/2024"], "colour": "red"})
    junk = pd.DataFrame({"price": ["0.5", "lots"], "day": ["01/13/2024", [1]], "colour": [{}, "blue"]})
    table, rows = Table(pd.concat([junk, clean])), np.array([2, 3])
    schema = learn(table.take(slice(None)), rows=rows)
    assert schema == learn(clean)
    assert_array_equal(schema.to_matrix(table, None, False, True, rows)[rows], read(schema, clean))


def test_a_record_must_have_the_keys_that_are_used():
    schema = learn([{"a": 1.0, "b": 2.0, "empty": None}] * 2)
    assert_array_equal(read(schema, {"extra": [], "b": None, "a": 3}), [[3, np.nan, np.nan]])
    with pytest.raises(ValueError, match=r"lacks 1 column.*'b'"):
        read(schema, {"a": 1})
    with pytest.raises(ValueError, match="Record 1 lacks the key 'b'"):
        read(schema, [{"a": 1, "b": 2}, {"a": 1}])
    with pytest.raises(TypeError, match="'a'.*a dict is one row"):
        read(schema, {"a": [1, 2], "b": [3, 4]})
    with pytest.raises(ValueError, match="keys must be positions"):
        read(learn(np.eye(2)), {"a": 1, "b": 2})


def test_only_the_names_that_are_used_must_be_unique():
    schema = learn(column([1.0, 2.0]))
    assert_array_equal(read(schema, pd.DataFrame([[7, 8, 9]], columns=["id", "x", "id"])), [[8]])
    for call in (learn, lambda X: read(schema, X)):
        with pytest.raises(ValueError, match=r"more than one column.*'x'"):
            call(pd.DataFrame([[7, 8]], columns=["x", "x"]))


def test_integers_in_categorical_features():
    frame = pd.DataFrame(np.ones((4, 3)), columns=[1, 2, 3])
    assert list(learn(frame, [1, 3]).roles) == ["category", "number", "category"]
    with pytest.warns(UserWarning, match="categorical_features holds 1.*position"):
        assert list(learn(frame, [1]).roles) == ["number", "category", "number"]


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table, pd.DataFrame])
@pytest.mark.parametrize("cell", [[1.0, 2.0], {"a": 1}, np.ones(2)], ids=repr)
def test_nested_cells_are_refused_by_name(convert, cell):
    with pytest.raises(TypeError, match="column 'nested'"):
        learn(convert({"nested": [cell] * 3}))


def test_a_frame_of_sparse_columns_is_a_sparse_matrix():
    dense = pd.DataFrame(np.eye(30, 3) * [1, 2, 3], columns=list("abc"))
    frame = dense.astype(pd.SparseDtype(float, 0))
    assert sparse.issparse(Table(frame).csr)
    assert_array_equal(read(learn(frame), frame[list("cab")]), dense)
    with_gaps = dense.replace(0, np.nan)
    assert_array_equal(read(learn(frame), with_gaps.astype(pd.SparseDtype(float))), with_gaps)


def test_the_report():
    frame = pd.DataFrame({"<b>": ["1,5 kg", "2 kg"], "day": dt.date(2024, 1, 1), "colour": "red", 7: None})
    report = learn(frame).report()
    assert str(report).splitlines() == [
        "column  kind      note",
        "<b>     number    text with a decimal comma; in kg",
        "day     date      no time zone",
        "colour  category  1 label",
        "7       ignored   empty in training",
    ]
    assert "<td>&lt;b&gt;</td>" in report._repr_html_()
    assert learn(np.eye(2)).report()[1].kind == "number"
