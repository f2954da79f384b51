"""The typed records in which settings and data travel to the compiled core."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The core knows each of these by its position.
ACTIVATIONS = ("relu", "leaky_relu", "silu", "gelu", "tanh", "logistic", "identity")
SOLVERS = ("adam", "sgd", "lbfgs")
CLASSIFICATION_LOSSES = ("softmax", "binary", "multilabel")
REGRESSION_LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gaussian")
LOSSES = CLASSIFICATION_LOSSES + REGRESSION_LOSSES


class Output(IntEnum):
    RAW = 0  # the last layer's values
    PREDICTION = 1  # probabilities, or values in the user's units
    CLASS_INDEX = 2
    MEASURES = 3  # each row's loss, its Brier score, and prediction_errors of loss.pxd
    ACTIVATIONS = 4  # of a hidden layer


class SparseRows(NamedTuple):
    """A CSR matrix whose indices are known to be in range."""

    values: Array  # float32 or float64
    columns: Array  # int32
    row_starts: Array  # int64
    shape: tuple[int, int]


Source = Array | SparseRows


class Head(NamedTuple):
    """What the last layer's outputs mean."""

    loss: int
    n_targets: int
    n_outputs: int
    huber_delta: float = 1.0
    quantiles: tuple[float, ...] = ()
    output_scales: Array | None = None
    output_offsets: Array | None = None

    def check(self, n_outputs: int) -> None:
        """Raises unless the loss fits a last layer of this size: the kernels trust it."""
        name = dict(enumerate(LOSSES)).get(self.loss)
        per_target = {"softmax": n_outputs, "quantile": len(self.quantiles), "gaussian": 2}.get(name or "", 1)
        if not (
            name is not None
            and n_outputs == self.n_outputs == self.n_targets * per_target
            and (name == "quantile" or not self.quantiles)
            and (name != "binary" or (n_outputs == 1 and self.output_scales is None))
        ):
            raise ValueError(f"The loss does not fit a last layer of {n_outputs} outputs.")


class Encoding(NamedTuple):
    """How a row of numbers and category codes becomes the network's inputs. These are, in order:

    1. For each of ``number_columns``, ``z / sqrt(1 + (z / limit)**2)`` with ``z = (x - center) * scale``.
    2. For each ``embedded`` number (an index into part 1), its ramps ``clip(z * slope + offset, 0, height) + floor``.
    3. For each of ``categorical_columns``, a one-hot code. A code out of range gives all zeros.
    4. For each of ``flag_columns``, whether it is missing. A missing number is zero in parts 1 and 2.
    """

    n_columns: int
    number_columns: Array
    centers: Array
    scales: Array
    limit: float
    embedded: Array
    ramp_starts: Array
    ramp_slopes: Array
    ramp_offsets: Array
    ramp_floors: Array
    ramp_height: float
    categorical_columns: Array
    category_starts: Array
    flag_columns: Array

    @property
    def keeps_zeros(self) -> bool:
        """Whether it only scales the columns, and so can be applied to sparse rows."""
        return self.limit == np.inf and len(self.number_columns) == self.n_columns == len(self.input_columns)

    @property
    def input_columns(self) -> Array:
        """The source column of each input."""
        ramps = np.repeat(self.number_columns[self.embedded], np.diff(self.ramp_starts))
        categories = np.repeat(self.categorical_columns, np.diff(self.category_starts))
        return np.concatenate([self.number_columns, ramps, categories, self.flag_columns])

    def check(self, n_inputs: int) -> None:
        """Raises unless every index is in range: the kernels trust them."""
        columns = np.concatenate([self.number_columns, self.categorical_columns, self.flag_columns])
        starts = (self.ramp_starts, self.category_starts)
        ramps = (self.ramp_slopes, self.ramp_offsets, self.ramp_floors)
        if not (
            columns.dtype == self.embedded.dtype == self.ramp_starts.dtype == self.category_starts.dtype == np.int64
            and len(self.number_columns) <= self.n_columns
            and ((columns >= 0) & (columns < self.n_columns)).all()
            and ((self.embedded >= 0) & (self.embedded < len(self.number_columns))).all()
            and [len(part) - 1 for part in starts] == [len(self.embedded), len(self.categorical_columns)]
            and all(part[0] == 0 and (part[1:] >= part[:-1]).all() and part[-1] <= n_inputs for part in starts)
            and len(self.input_columns) == n_inputs
            and self.limit > 0
            and all(np.isfinite(part).all() for part in (self.centers, self.scales, *ramps))
        ):
            raise ValueError(f"The encoding does not fit a network of {n_inputs} inputs.")


class Examples(NamedTuple):
    """Some rows of a table. ``targets`` and ``relative_weights`` have an entry for every row of X."""

    X: Source
    targets: Array
    rows: Array | None = None  # int64; None for all
    relative_weights: Array | None = None  # over mean_weight; None for ones
    mean_weight: float = 1.0

    @property
    def n_rows(self) -> int:
        return self.X.shape[0] if self.rows is None else len(self.rows)

    def select(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]


class Batches(NamedTuple):
    size: int
    shuffle: bool = True
    block_rows: int = 0  # see shuffle.pxd; zero for one window of all rows
    window_rows: int = 0


class Optimiser(NamedTuple):
    solver: int
    momentum: float = 0.0
    nesterov: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    warmup_steps: int = 0
    average: float = 0.0


class Penalties(NamedTuple):
    l1: tuple[float, ...]  # for each layer, over the objective's n
    l2: tuple[float, ...]
    alpha: float = 0.0
    weight_decay: float = 0.0
    max_norm: float = 0.0  # zero for none
    proximal: bool = True


class Noise(NamedTuple):
    seed: int
    dropout: tuple[float, ...]
    input_dropout: float = 0.0
    input_noise: float = 0.0
    weight_noise: float = 0.0
    target_noise: float = 0.0
    label_smoothing: float = 0.0


class Recipe(NamedTuple):
    batches: Batches
    optimiser: Optimiser
    penalties: Penalties
    noise: Noise
    bfloat16: bool = False


class OptimiserState(NamedTuple):
    """Each part is a ``Weights``, or None where it is not in use."""

    steps: int
    first_moment: Any
    second_moment: Any
    average: Any


class Sampling(NamedTuple):
    """Dropout during prediction."""

    rates: Array  # float64: the input's, then each hidden layer's
    seed: int
    first_row: int = 0
