import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastmlp._table import labels
from fastmlp._table.frames import Table
from tests.table.reading import column, kind_of, learn, read, values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    ("label", "respelled"),
    [("New York", " NEW\N{NO-BREAK SPACE} york "), ("é", "e\N{COMBINING ACUTE ACCENT}"), ("007", 7), ("007", 7.0)]
    + [("7", "7.0"), ("1.50", 1.5), ("true", True), ("FALSE", 0), ("None", np.nan), (None, "N/A"), ("red", b"red")]
    + [("(0, 30]", pd.Interval(0.0, 30.0)), ("2024-01-31", pd.Timestamp("2024-01-31")), ("7 days", pd.Timedelta("7D"))],
    ids=repr,
)
def test_a_respelled_label_is_recognised(label, respelled):
    training = pd.Categorical(["other"] * 3 + [label] * 2)
    assert_array_equal(values([respelled, "new", "other"], fitted_on=training), [1, -1, 0])


def test_spellings_of_one_label_are_pooled_in_training():
    assert_array_equal(values(["North", "north ", "NORTH", "south", "South", "null", None]), [0, 0, 0, 2, 2, 1, 1])


@pytest.mark.parametrize(
    "pair", [("AA", "Aa"), ("xKcd", "xkCd"), ("01", "1"), ("1.1", "1.10"), ("NA", None), ("-", "?")]
)
def test_codes_that_training_tells_apart_stay_apart(pair):
    assert_array_equal(values(pd.Categorical([pair[0]] * 3 + [pair[1]] * 2)), [0, 0, 0, 1, 1])


def test_codes_survive_a_file_that_drops_their_zeros():
    frame = pd.DataFrame({"x": ["00501", "02134", "90210", None] * 10, "other": 1})
    again = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    assert again["x"].dtype == float
    assert_array_equal(read(learn(frame), again), read(learn(frame), frame))


def test_a_label_needs_two_rows_unless_more_are_to_come():
    frame = column(["a", "a", "b"])
    assert_array_equal(read(learn(frame), frame)[:, 0], [0, 0, -1])
    assert_array_equal(read(learn(frame, more_to_come=True), frame)[:, 0], [0, 0, 1])


def test_labels_are_not_rationed(monkeypatch):
    frame = column([f"shop {n}" for n in range(5000)] * 2)
    assert len(np.unique(read(learn(frame), frame))) == 5000
    monkeypatch.setattr(labels, "MOST_LABELS", 4999)
    with pytest.raises(ValueError, match="5,000 labels in column 'x'"):
        learn(frame)


def test_one_warning_names_the_identifiers():
    names = [f"person {n}" for n in range(300)]
    frame = pd.DataFrame({"id": names, "size": 1.0, "name": names[:-2] + names[:2]})
    with pytest.warns(UserWarning, match=r"\['id', 'name'\] are ignored") as caught:
        schema = learn(frame)
    assert len(caught) == 1
    assert_array_equal(read(schema, frame[["size"]]), read(schema, frame))
    assert kind_of(names + ["anonymous"] * 11) == "category"


def test_a_large_batch_of_new_labels_gets_a_warning():
    frame = pd.DataFrame({"colour": ["red", "blue"] * 50, "note": ["none"] * 20 + [f"note {n}" for n in range(80)]})
    schema = learn(frame)
    with pytest.warns(UserWarning, match=r"\['colour'\] were never seen"):
        schema.warn_of_new_labels(read(schema, frame.assign(colour="rot", note="new")))
    for quiet in (frame.assign(colour="rot")[:5], frame.assign(colour=["red", "rot"] * 50)):
        schema.warn_of_new_labels(read(schema, quiet))


def test_new_labels_are_listed():
    schema = learn(column(["a", "b"] * 2))
    later = Table(column(["A", "c", "d", "d", "junk"]))
    assert schema.new_labels(later, np.arange(4)) == {"x": ["d", "c"]}
    with_rare = column(["a", "a", "b"])
    assert learn(with_rare).new_labels(Table(with_rare), None) == {}
