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

NARROWEST_BFLOAT16 = 32  # a narrower layer loses more in conversion than it gains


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
        units: Any = self.output_scales, self.output_offsets
        if not (
            name is not None
            and n_outputs == self.n_outputs == self.n_targets * per_target
            and (name == "quantile" or not self.quantiles)
            and (self.output_scales is None or all(np.shape(part) == (n_outputs,) for part in units))
            and (name != "binary" or (n_outputs == 1 and self.output_scales is None))
        ):
            raise ValueError(f"The loss does not fit a last layer of {n_outputs} outputs.")


class Encoding(NamedTuple):
    """How a row of numbers and category codes becomes the network's inputs. These are, in order:

    1. For each of ``number_columns``, ``z / sqrt(1 + (z / limit)**2)`` with ``z = (x - center) * scale``.
    2. For each ``embedded`` number (an index into part 1), its ramps ``clip(z * slope + offset, 0, height) + floor``.
       They rise one after another. Where z lies an ``excess`` beyond the first or the last edge, each of them goes
       on by ``height * clip(excess / (last edge - first edge), -reach, reach)``.
    3. For each of ``categorical_columns``, a one-hot code. A code out of range gives all zeros.
    4. For each of ``flag_columns``, whether it is missing. A missing number is zero in parts 1, 2 and 5.
    5. For each ``curved`` number (an index into part 1), a row of ``curve_values``: it is interpolated linearly
       between the rows of the number's knots, and constant beyond them.

    Every input is then multiplied by the gain of its column.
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
    gains: Array | None = None  # for each column; None for ones
    ramp_reaches: Array | None = None  # for each embedded number; None for zeros
    curved: Array = np.zeros(0, np.int64)
    curve_starts: Array = np.zeros(1, np.int64)
    curve_knots: Array = np.zeros(0)  # values of z: at least two for each number, strictly ascending
    curve_values: Array = np.zeros((0, 0))  # a row for each knot, and a column for each curve

    @property
    def keeps_zeros(self) -> bool:
        """Whether it only scales the columns, and so can be applied to sparse rows."""
        is_plain = self.limit == np.inf and self.gains is None
        return is_plain and len(self.number_columns) == self.n_columns == self.n_inputs

    @property
    def n_inputs(self) -> int:
        counts = len(self.number_columns) + len(self.flag_columns) + len(self.curved) * self.curve_values.shape[1]
        return counts + int(self.ramp_starts[-1]) + int(self.category_starts[-1])

    @property
    def n_used_inputs(self) -> int:
        """How many rows of weights one row of the table needs: its ramps and labels are looked up."""
        looked_up = int(self.ramp_starts[-1]) + int(self.category_starts[-1])
        return self.n_inputs - looked_up + 2 * len(self.embedded) + len(self.categorical_columns)

    @property
    def ramp_edges(self) -> tuple[Array, Array]:
        """The z at which each ramp starts to rise, and that at which it is full."""
        return -self.ramp_offsets / self.ramp_slopes, (self.ramp_height - self.ramp_offsets) / self.ramp_slopes

    @property
    def input_columns(self) -> Array:
        """The source column of each input."""
        ramps = np.repeat(self.number_columns[self.embedded], np.diff(self.ramp_starts))
        categories = np.repeat(self.categorical_columns, np.diff(self.category_starts))
        curves = np.repeat(self.number_columns[self.curved], self.curve_values.shape[1])
        return np.concatenate([self.number_columns, ramps, categories, self.flag_columns, curves])

    def check(self, n_inputs: int) -> None:
        """Raises unless every index is in range and every order holds: the kernels trust them."""
        if not (self._has_its_shapes() and self.n_inputs == n_inputs < 2**31 and self._has_usable_values()):
            raise ValueError(f"The encoding does not fit a network of {n_inputs} inputs.")

    def _has_its_shapes(self) -> bool:
        n_numbers, n_ramps = len(self.number_columns), len(self.ramp_slopes)
        return (
            n_numbers <= self.n_columns
            and _are_indices(self.n_columns, self.number_columns, self.categorical_columns, self.flag_columns)
            and _are_indices(n_numbers, self.embedded, self.curved)
            and _are_starts(self.ramp_starts, len(self.embedded), fewest=1)
            and _are_starts(self.category_starts, len(self.categorical_columns), fewest=0)
            and _are_starts(self.curve_starts, len(self.curved), fewest=2)
            and self.centers.shape == self.scales.shape == (n_numbers,)
            and self.ramp_slopes.shape == self.ramp_offsets.shape == self.ramp_floors.shape == (self.ramp_starts[-1],)
            and self.curve_values.ndim == 2
            and self.curve_knots.shape == self.curve_values.shape[:1] == (self.curve_starts[-1],)
            and (self.gains is None or self.gains.shape == (self.n_columns,))
            and (self.ramp_reaches is None or self.ramp_reaches.shape == self.embedded.shape)
            and (n_ramps == 0 or 0 < self.ramp_height < np.inf)
        )

    def _has_usable_values(self) -> bool:
        factors = [part for part in (self.gains, self.ramp_reaches) if part is not None]
        ramps = self.ramp_slopes, self.ramp_offsets, self.ramp_floors
        values = np.concatenate([self.centers, self.scales, *ramps, self.curve_knots, self.curve_values.ravel()])
        if not (self.limit > 0 and np.isfinite(values).all() and (self.ramp_slopes > 0).all()):
            return False
        starts, ends = self.ramp_edges
        rounding = 1e-6 * (np.abs(starts) + np.abs(ends))
        return (
            bool(((starts < ends) & (rounding < np.inf)).all())
            and all(((part >= 0) & (part < np.inf)).all() for part in factors)
            and _holds_within(starts[1:] >= (ends - rounding)[:-1], self.ramp_starts)
            and _holds_within(self.curve_knots[1:] > self.curve_knots[:-1], self.curve_starts)
        )


def _are_indices(count: int, *parts: Array) -> bool:
    indices = np.concatenate(parts)
    return indices.dtype == np.int64 and indices.ndim == 1 and bool(((indices >= 0) & (indices < count)).all())


def _are_starts(starts: Array, n_runs: int, fewest: int) -> bool:
    if starts.dtype != np.int64 or starts.shape != (n_runs + 1,):
        return False
    return bool(starts[0] == starts.min() == 0 and (starts[1:] - starts[:-1] >= fewest).all())


def _holds_within(for_neighbours: Array, starts: Array) -> bool:
    """Whether something holds for all neighbours that are in the same run."""
    for_neighbours[starts[1:-1] - 1] = True
    return bool(for_neighbours.all())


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
    group_l1: float = 0.0  # over n, on the norm of each group of the first layer's rows
    groups: Array | None = None  # an integer for each input; None for a group of its own

    def group_runs(self, n_inputs: int) -> tuple[Array, Array]:
        """The index of each group's first run and one more, and each run of consecutive inputs as (first, end)."""
        groups = np.arange(n_inputs) if self.groups is None else self.groups
        if groups.shape != (n_inputs,):
            raise ValueError(f"The penalty has groups for {groups.size} inputs, but the network has {n_inputs}.")
        edges = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1], True])
        order = np.argsort(groups[edges[:-1]], kind="stable")
        _, first_runs = np.unique(groups[edges[order]], return_index=True)
        return np.append(first_runs, len(order)), np.column_stack([edges[order], edges[order + 1]])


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


def bfloat16_layers(sizes: tuple[int, ...], encoding: Encoding | None, X: Source) -> list[int]:
    """Those whose products a recipe's ``bfloat16`` applies to.

    A table's first layer stays in float32: its inputs need their digits, and much of it is looked up.
    """
    first = encoding is not None or isinstance(X, SparseRows)
    return [layer for layer in range(first, len(sizes) - 1) if min(sizes[layer : layer + 2]) >= NARROWEST_BFLOAT16]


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


class Piece(NamedTuple):
    """What a thread does of one layer. Its rows are the batch's in a pass, and else those of the weights."""

    layer: int
    rows: range
    columns: range


class Schedule(NamedTuple):
    """How a step is divided. Each phase lists, for each thread, its pieces."""

    n_slices: int
    takes_slices: bool
    forward: list[list[Piece]]
    transposition: list[list[Piece]]
    backward: list[list[Piece]]
    update: list[list[Piece]]
