"""Each case holds a column's record in format version 1, and the values that release 0.1.0 read with it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastmlp._saving.old_schema import schema_from_version_1
from tests.table.reading import column, read

DAY = pd.Series(pd.to_datetime(["2024-01-01"]))
CASES = {
    "numbers": ("number", (), ["01", " 2", "true", "1.234", "", "0.5"], [1, 2, 1, 1.234, np.nan, 0.5]),
    "durations": ("number", (), pd.to_timedelta([2], unit="min"), [120]),
    "times in UTC": ("date", (), ["1970-01-02", "1970-01-02T02:00+02:00"], [86_400, 86_400]),
    "zoned times": ("date", (), DAY.dt.tz_localize("Asia/Tokyo"), [1704034800]),
    "empty": ("empty", (), ["text", 3], [np.nan, np.nan]),
    "identifier": ("category", (), ["text"], [-1]),
    "exact text": (
        "category",
        ("a", "A", "", "no"),
        ["A", "a", "a ", "NO", " ", None, "N/A"],
        [1, 0, -1, -1, 2, 2, -1],
    ),
    "not text": ("category", ("True", "1", "0.1"), [True, 1.0, np.float32(0.1), "01"], [0, 1, 2, -1]),
    "booleans": ("category", ("", "False", "True"), pd.array([True, False, None], "boolean"), [2, 1, 0]),
    "periods": ("category", ("2024-01",), DAY.dt.to_period("M"), [0]),
    "nanoseconds": ("category", ("1704067200000000000",), DAY.dt.as_unit("ns"), [0]),
    "zoned labels": ("category", ("2024-01-01 00:00:00+09:00",), pd.Categorical(DAY.dt.tz_localize("Asia/Tokyo")), [0]),
    "intervals": ("category", ("(0.0, 30.0]", ""), pd.cut([5, 99], [0, 30]), [0, 1]),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("repeats", [1, 17])
def test_a_version_1_column_reads_as_it_did(case, repeats):
    kind, categories, cells, expected = CASES[case]
    schema = schema_from_version_1(1, ("x",), [(kind, categories)])
    schema.check(4 if kind == "date" else 1)
    assert_array_equal(read(schema, pd.concat([column(cells)] * repeats))[:, 0], expected * repeats)
    assert schema.category_counts[0] == (len(categories) if kind == "category" else -1)
