"""What "auto" means. It depends on the data's size and kind, and on a pilot fit; docs/defaults.md gives the reasons."""

import math
from typing import Any, NamedTuple

from fastmlp._core.records import Array
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import Pilot

# L-BFGS needs a smooth objective that is the same at every call.
NEED_MINIBATCHES = (
    "l1",
    "group_l1",
    "weight_decay",
    "max_norm",
    "dropout",
    "input_dropout",
    "input_noise",
    "weight_noise",
    "target_noise",
    "average",
)
SMALL_TABLE = 2500  # rows
WIDE_TABLE = 256  # columns
LATE_PILOT = 12  # epochs
FEW_EPOCHS = 8
TINY_TABLE = 300  # rows
FEW_MISTAKES = 30
HURRY = 3  # epochs
# Of the default ensemble. Each suits other tables, and makes other mistakes.
MEMBER_KINDS: list[dict[str, Any]] = [
    {},
    {"preprocess": "smooth", "dropout": 0.15},
    {"hidden_layer_sizes": (128, 128), "l1": 0.3},
    {"hidden_layer_sizes": (256, 128), "activation": "relu", "dropout": 0.2, "epsilon": 1e-8},
]


class Problem(NamedTuple):
    n_rows: int  # of training
    n_columns: int
    is_classification: bool
    class_shares: Array | None  # of a classifier that will be stopped early and calibrated
    pilot: Pilot | None


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def holds_out(parameters: Settings) -> bool:
    return bool(parameters.early_stopping or parameters.calibrate)


def validation_fraction(parameters: Settings, n_rows: int) -> float:
    if parameters.validation_fraction != "auto":
        return float(parameters.validation_fraction)
    wanted = 2000 if parameters.is_classification else 500  # a label tells less than a number
    return min(_clip(wanted / n_rows, 0.1, 0.2), 100_000 / n_rows)


def batch_size(setting: Any, n_rows: int) -> int:
    if setting == "scaled":
        setting = _clip(n_rows // 40, 32, 256)
    return int(min(200 if setting == "auto" else setting, n_rows))


def continued_epochs(best_epochs: int, validation_share: float) -> int:
    """The more rows were held out, the more there is left to learn."""
    return math.ceil(best_epochs * min(4 * validation_share, 1))


def race_size(n_rows: int) -> tuple[int, int]:
    """The default ensemble's splits, and the most kinds that run on all. On a small table one split says little."""
    return (5, 4) if n_rows < SMALL_TABLE else (4, 2)


def _smoothing(problem: Problem) -> float:
    """Validation rows with hardly a mistake cannot curb overconfidence, so smoothing must.

    Elsewhere it only blurs the ranking of the surest rows, which matters most with two classes or a rare one.
    """
    shares, pilot = problem.class_shares, problem.pilot
    if shares is None:
        return 0.0
    is_separable = len(shares) > 2 and pilot is not None and pilot.mistakes < FEW_MISTAKES
    return 0.03 * min(2 * float(shares.min()) * len(shares), 1) if is_separable or problem.n_rows < TINY_TABLE else 0.0


def choose(parameters: Settings, problem: Problem) -> dict[str, Any]:
    """A value for each parameter that can be "auto"."""
    n_rows = problem.n_rows
    steps_per_epoch = math.ceil(n_rows / batch_size(parameters.batch_size, n_rows))

    def epochs(usual: int, fewest_steps: int, most_steps: int) -> int:
        return max(math.ceil(_clip(usual * steps_per_epoch, fewest_steps, most_steps) / steps_per_epoch), 2)

    is_small, is_wide = n_rows < SMALL_TABLE, problem.n_columns > WIDE_TABLE
    # A table that the pilot soon overfitted is noisy: it wants a shallower network, and more restraint.
    pilot = None if problem.pilot is None else problem.pilot.epochs
    is_shallow = is_small or (pilot is not None and pilot < LATE_PILOT)
    patience = 20 if pilot is None else int(_clip(pilot + 6, 8, 20)) - HURRY * parameters.is_hurried
    dropout = 0.15 if is_wide or (is_small and problem.is_classification) else 0.07
    choices = {
        "hidden_layer_sizes": (256, 128) if is_wide and not is_small else (128,) * (2 if is_shallow else 3),
        "learning_rate_init": 0.002 if is_wide else _clip(1e-4 * math.sqrt(n_rows), 0.002, 0.006),
        "max_iter": epochs(200, 6000, 400_000) if parameters.early_stopping else epochs(30, 400, 100_000),
        "n_iter_no_change": epochs(patience, 400, 20_000),
        "epsilon": 1e-8 if pilot is None else 0.004 / pilot**2,
        "weight_decay": 0.1,
        "dropout": dropout if pilot is None else round(_clip(0.8 / pilot, dropout, 0.25), 3),
        "average": 0.995,
        "label_smoothing": _smoothing(problem),
        "scoring": "loss",
    }
    if parameters.solver == "lbfgs":
        choices |= {name: 0.0 for name in NEED_MINIBATCHES if name in choices}
        choices |= {"max_iter": 200, "n_iter_no_change": 20}
    return choices
