"""The compiled encoding, against the naive one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmlp._core.records import Output
from tests import reference
from tests.core.tables import network_of, random_table

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("n_curves", [0, 1, 8, 17])
@pytest.mark.parametrize("left_out", [{}, {"gains": None, "ramp_reaches": None}])
def test_inputs_follow_the_record(rng, dtype, n_curves, left_out):
    encoding, matrix = random_table(rng, 200, n_curves=n_curves)
    encoding = encoding._replace(**left_out)
    identity = network_of([np.eye(encoding.n_inputs), np.zeros(encoding.n_inputs)], encoding, dtype)
    expected = reference.encode(encoding, matrix)
    assert_allclose(identity.predict(matrix, Output.RAW, 1), expected, atol=1e3 * np.finfo(dtype).eps)


def test_each_input_follows_the_column_that_it_names(rng):
    encoding, matrix = random_table(rng)
    for column in range(encoding.n_columns):
        alone = encoding._replace(gains=np.eye(encoding.n_columns)[column])
        inputs = reference.encode(alone, matrix)
        assert not inputs[:, encoding.input_columns != column].any()
        assert_array_equal(inputs.any(), column in encoding.input_columns)


@pytest.mark.parametrize(
    ("field", "spoil"),
    [
        ("gains", lambda values: values[1:]),
        ("gains", np.negative),
        ("ramp_reaches", lambda values: values[1:]),
        ("ramp_reaches", lambda values: values + np.nan),
        ("ramp_slopes", np.negative),
        ("ramp_offsets", np.flip),
        ("ramp_floors", lambda values: values[1:]),
        ("category_starts", np.flip),
        ("curved", lambda values: values + 9),
        ("curve_starts", lambda values: np.array([0, 1, 11])),
        ("curve_knots", np.flip),
        ("curve_values", lambda values: values[1:]),
        ("curve_values", lambda values: values[:, 1:]),
        ("curve_values", np.ravel),
    ],
)
def test_an_inconsistent_encoding_is_refused(rng, field, spoil):
    encoding, _ = random_table(rng)
    encoding.check(encoding.n_inputs)
    with pytest.raises(ValueError, match="encoding does not fit"):
        encoding._replace(**{field: spoil(getattr(encoding, field))}).check(encoding.n_inputs)
