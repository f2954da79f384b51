"""Tells a fit that blew up from one that is merely poor."""

import numpy as np

from fastmlp._model.architecture import LayerArrays
from fastmlp._training.evaluation import Evaluator
from fastmlp._training.learner import Learner

GROWTH = 1000  # of the loss, over its value before training
SCREENED_ROWS = 32


class DivergenceError(ValueError):
    """Training blew up."""


def diverged(evidence: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged: {evidence}. Lower learning_rate_init, or scale the inputs and targets"
        " (preprocess='auto' does)."
    )


def require_finite(arrays: LayerArrays) -> LayerArrays:
    if not all(np.isfinite(array).all() for array in arrays):
        raise diverged("some weights became NaN or infinite")
    return arrays


def check_growth(learner: Learner, last_loss: float) -> None:
    """Raises if the loss has grown enormously without yet overflowing."""
    if last_loss < GROWTH:
        return
    architecture, examples = learner.architecture, learner.examples
    initial = architecture.network(architecture.pack(learner.start.predicting))
    screened = np.arange(min(examples.n_rows, SCREENED_ROWS))
    # A few rows clear most fits cheaply. Only all rows can convict, as outliers may lie elsewhere.
    for part in (examples._replace(rows=screened if examples.rows is None else examples.rows[screened]), examples):
        evaluator = Evaluator(part, architecture.head, architecture.row_work)
        before, after = (evaluator.measure(net, learner.governor.threads).loss for net in (initial, learner.network))
        if after <= GROWTH * (abs(before) + 1):
            return
    raise diverged(f"the loss grew from {before:.3g} to {after:.3g}")
