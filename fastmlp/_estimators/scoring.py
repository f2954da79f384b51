"""Lets early stopping watch any scikit-learn scorer."""

from typing import Any

from sklearn.base import is_classifier
from sklearn.metrics import get_scorer

from fastmlp._core.records import Examples
from fastmlp._estimators.model import NetworkModel
from fastmlp._estimators.preparation import Prepared
from fastmlp._estimators.rows import pick
from fastmlp._training.divergence import require_finite
from fastmlp._training.monitor import Scorer

COMPILED = ("loss", "brier")


def watched(scoring: Any, draft: NetworkModel, data: Prepared) -> str | Scorer:
    if scoring == "brier" and not is_classifier(draft):
        raise ValueError("scoring='brier' is for classifiers.")
    if scoring in COMPILED:
        return str(scoring)
    scorer = get_scorer(scoring)
    arguments: dict[bool, tuple[Any, Any, dict[str, Any]]] = {}

    def score(network: Any, examples: Examples) -> float:
        """The scorer gets an estimator with the present weights, and the rows as the user passed them."""
        is_validation = examples is data.validation
        if is_validation not in arguments:
            source = data.validation_source if is_validation else data.training_source
            X = source.table.take(slice(None) if examples.rows is None else examples.rows)
            weights = {} if source.weights is None else {"sample_weight": pick(source.weights, examples.rows)}
            arguments[is_validation] = X, pick(source.y, examples.rows), weights
        X, y, weights = arguments[is_validation]
        model = draft._copy()
        model._publish(require_finite(network.weights.arrays()))
        return float(scorer(model, X, y, **weights))

    return score
