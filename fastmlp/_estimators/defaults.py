"""What "auto" means. It depends on the data's size and kind alone; docs/defaults.md gives the reasons."""

import math
from typing import Any, NamedTuple

from fastmlp._estimators.parameters import Parameters

# L-BFGS needs a smooth objective that is the same at every call.
NEED_MINIBATCHES = (
    "l1",
    "weight_decay",
    "max_norm",
    "dropout",
    "input_dropout",
    "input_noise",
    "weight_noise",
    "target_noise",
    "average",
)
CONTINUED_SHARE = 0.25


class Problem(NamedTuple):
    n_rows: int  # of training
    n_inputs: int
    is_classification: bool
    is_calibrated: bool


def holds_out(parameters: Parameters) -> bool:
    return bool(parameters.early_stopping or getattr(parameters, "calibrate", False))


def validation_fraction(parameters: Parameters, n_rows: int) -> float:
    if parameters.validation_fraction != "auto":
        return float(parameters.validation_fraction)
    return min(0.1, 100_000 / n_rows)


def batch_size(setting: Any, n_rows: int) -> int:
    if setting == "scaled":
        setting = min(max(n_rows // 16, 32), 256)
    return int(min(200 if setting == "auto" else setting, n_rows))


def choose(parameters: Parameters, problem: Problem) -> dict[str, Any]:
    """A value for each parameter that can be "auto"."""
    steps_per_epoch = math.ceil(problem.n_rows / batch_size(parameters.batch_size, problem.n_rows))

    def epochs(usual: int, fewest_steps: int, most_steps: int) -> int:
        steps = min(max(usual * steps_per_epoch, fewest_steps), most_steps)
        return max(math.ceil(steps / steps_per_epoch), 2)

    choices = {
        "hidden_layer_sizes": (128, 128, 128),
        "learning_rate_init": 0.006,
        "max_iter": epochs(200, 6000, 400_000),
        "n_iter_no_change": epochs(16, 300, 20_000),
        "weight_decay": 0.1,
        "dropout": 0.1,
        "average": 0.995,
        "label_smoothing": 0.1 if problem.is_calibrated else 0.0,
        "scoring": "brier" if problem.is_classification else "loss",
    }
    if parameters.solver == "lbfgs":
        choices |= {name: 0.0 for name in NEED_MINIBATCHES if name in choices}
        choices |= {"max_iter": 200, "n_iter_no_change": 20}
    return choices
