"""The parameters that both estimators share, and what each may be."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

from fastmlp._checks import (
    AUTO,
    BOOLEAN,
    CALLABLE,
    COUNT,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    PROBABILITY,
    RANDOM_STATE,
    RATE,
    SPLITTER,
    THREADS,
    Rule,
    integer_from,
    is_sequence,
    one_of,
    one_or_many,
)
from fastmlp._core.records import ACTIVATIONS, SOLVERS


def nested_doc(owner: type) -> str:
    """A class's docstring, indented to go inside another's. Only some Pythons keep its own indentation."""
    return inspect.cleandoc(owner.__doc__ or "").replace("\n", "\n    ")


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """A parameter left at "auto" is chosen from the data; ``resolved_params_`` shows the choice.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto"
        ``()`` is a linear model.
    activation : {"relu", "leaky_relu", "silu", "gelu", "tanh", "logistic", "identity"}
        The function of the hidden units.
    solver : {"adam", "sgd", "lbfgs"}
        The first two take minibatches, and the last takes all rows at once.
    batch_size : int, "auto" or "scaled"
        "auto" is scikit-learn's 200 rows. "scaled" follows the number of rows.
    learning_rate : {"constant", "cosine", "adaptive", "invscaling"}
        As in scikit-learn, the last two apply to "sgd" alone.
    warmup_steps : int
        Steps over which the rate rises from zero.
    l1, l2 : float, or one for each weight matrix
        The objective gains ``l1/n * sum|W|`` and ``l2/(2n) * sum(W**2)``, for n training rows.
    l1_method : {"proximal", "sign"}
        A soft threshold, which gives exact zeros, or a term in the gradient.
    group_l1 : float
        The objective gains ``group_l1/n`` times the norm of each column's first-layer weights, which removes columns.
    weight_decay : float or "auto"
        Decoupled decay, as in AdamW.
    max_norm : float or None
        A cap on the norm of each unit's incoming weights.
    dropout : float, one for each hidden layer, or "auto"
        The share of the hidden units that each row goes without in training.
    input_dropout, input_noise, weight_noise : float
        A rate, and two standard deviations of Gaussian noise.
    target_noise : float
        A standard deviation (regressor), or the chance of a random class (classifier).
    average : float or "auto"
        The decay of the moving average of the weights, which validates and predicts. 0 is off.
    early_stopping : bool
        Stop when the validation rows stop improving, and restore the best epoch's weights.
    n_iter_no_change : int, None or "auto"
        None never stops early.
    scoring : "auto", "loss", "brier", or a scikit-learn scorer
        What early stopping watches.
    validation_split : scikit-learn splitter or None
        Its last split replaces the stratified random one.
    refit : bool, "continue" or "auto"
        After early stopping, train on training and validation rows together: from the start for the best number of
        epochs, or on from the best epoch for a few. "auto" continues unless you chose the validation rows.
    preprocess : {"auto", "scale", None}
        Scale, fill and encode the columns and scale the targets. "auto" also embeds the numbers.
    categorical_features : "from_dtype", None, names, positions or a mask
        Text that is not numbers or dates is always categorical.
    precision : {"auto", "float32", "float64", "bfloat16", None}
        "auto" trains with bfloat16 products where the processor and a layer gain from them, and else in float32.
        None follows X.
    n_threads : int or None
        An upper limit. It never changes the result.
    max_time : float or None
        Seconds.
    verbose : bool
        Show a progress bar.
    learning_rate_init : float or "auto"
        The size of the first steps.
    max_iter : int or "auto"
        The most epochs, or iterations of L-BFGS.
    validation_fraction : float or "auto"
        The share of the rows that is held out.
    random_state : int, RandomState, Generator or None
        An integer gives the same model every time.
    warm_start : bool
        Make ``fit`` go on from the last fit.
    alpha, tol, shuffle, power_t, max_fun
        As in scikit-learn.
    momentum, nesterovs_momentum, beta_1, beta_2, epsilon
        The solvers' settings, as in scikit-learn.
    """

    hidden_layer_sizes: Any = "auto"
    activation: str = "silu"

    solver: str = "adam"
    batch_size: Any = "scaled"
    learning_rate: str = "constant"
    learning_rate_init: Any = "auto"
    warmup_steps: int = 50
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.95
    epsilon: Any = "auto"
    max_iter: Any = "auto"
    max_fun: int = 15000
    shuffle: bool = True

    alpha: float = 0.0
    l1: Any = 0.0
    l2: Any = 0.0
    l1_method: str = "proximal"
    group_l1: float = 0.0
    weight_decay: Any = "auto"
    max_norm: float | None = None
    dropout: Any = "auto"
    input_dropout: float = 0.0
    input_noise: float = 0.0
    weight_noise: float = 0.0
    target_noise: float = 0.0
    average: Any = "auto"

    early_stopping: bool = True
    validation_fraction: Any = "auto"
    validation_split: Any = None
    n_iter_no_change: Any = "auto"
    tol: float = 0.0
    scoring: Any = "auto"
    refit: Any = "auto"

    preprocess: str | None = "auto"
    categorical_features: Any = "from_dtype"
    precision: str | None = "auto"
    n_threads: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    random_state: Any = None
    verbose: Any = False


@dataclass(eq=False, repr=False, kw_only=True)
class Settings(Parameters):
    """All that ``train`` is told: either estimator's parameters, and what its call adds."""

    label_smoothing: Any = 0.0
    class_weight: Any = None
    calibrate: bool = False
    loss: str | None = None  # None for a classifier
    huber_delta: float = 1.0
    quantile: Any = 0.5

    seed: int = 0
    is_partial: bool = False
    is_hurried: bool = False  # for one of many members, which need less patience
    n_total: float | None = None
    initial_weights: Any = None  # a user's coefs_ and intercepts_, assigned before the first fit

    @property
    def is_classification(self) -> bool:
        return self.loss is None


# scikit-learn's defaults, with every extra off.
PLAIN: dict[str, Any] = {
    "hidden_layer_sizes": (100,),
    "activation": "relu",
    "batch_size": "auto",
    "learning_rate_init": 0.001,
    "warmup_steps": 0,
    "beta_2": 0.999,
    "epsilon": 1e-8,
    "max_iter": 200,
    "alpha": 0.0001,
    "weight_decay": 0.0,
    "dropout": 0.0,
    "average": 0.0,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "n_iter_no_change": 10,
    "tol": 1e-4,
    "scoring": "loss",
    "refit": False,
    "preprocess": None,
    "precision": None,
}

RULES: dict[str, Rule] = {
    "hidden_layer_sizes": AUTO | one_or_many(COUNT),
    "activation": one_of(*ACTIVATIONS),
    "solver": one_of(*SOLVERS),
    "batch_size": one_of("scaled", "auto") | COUNT,
    "learning_rate": one_of("constant", "cosine", "adaptive", "invscaling"),
    "learning_rate_init": AUTO | POSITIVE,
    "warmup_steps": integer_from(0),
    "power_t": NON_NEGATIVE,
    "momentum": PROBABILITY,
    "nesterovs_momentum": BOOLEAN,
    "beta_1": RATE,
    "beta_2": RATE,
    "epsilon": AUTO | POSITIVE,
    "max_iter": AUTO | COUNT,
    "max_fun": COUNT,
    "shuffle": BOOLEAN,
    "alpha": NON_NEGATIVE,
    "l1": one_or_many(NON_NEGATIVE),
    "l2": one_or_many(NON_NEGATIVE),
    "l1_method": one_of("proximal", "sign"),
    "group_l1": NON_NEGATIVE,
    "weight_decay": AUTO | NON_NEGATIVE,
    "max_norm": NONE | POSITIVE,
    "dropout": AUTO | one_or_many(RATE),
    "input_dropout": RATE,
    "input_noise": NON_NEGATIVE,
    "weight_noise": NON_NEGATIVE,
    "target_noise": NON_NEGATIVE,
    "average": AUTO | RATE,
    "early_stopping": BOOLEAN,
    "validation_fraction": AUTO | RATE,
    "validation_split": NONE | SPLITTER,
    "n_iter_no_change": COUNT | one_of("auto", None, math.inf),
    "tol": NON_NEGATIVE,
    "scoring": Rule("'auto', 'loss', 'brier', a scorer's name", lambda x: isinstance(x, str)) | CALLABLE,
    "refit": BOOLEAN | one_of("auto", "continue"),
    "preprocess": one_of("auto", "smooth", "scale", None),
    "categorical_features": one_of("from_dtype", None)
    | Rule("column names, positions or a mask", lambda x: is_sequence(x) or getattr(x, "ndim", 0) == 1),
    "precision": one_of("auto", "float32", "float64", "bfloat16", None),
    "n_threads": THREADS,
    "max_time": NONE | POSITIVE,
    "warm_start": BOOLEAN,
    "random_state": RANDOM_STATE,
    "verbose": BOOLEAN | integer_from(0),
}
