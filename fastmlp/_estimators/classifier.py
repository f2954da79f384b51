"""``MLPClassifier``."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from fastmlp._checks import AUTO, BOOLEAN, PROBABILITY, RATE, Rule, one_of
from fastmlp._core.records import Array, Output
from fastmlp._estimators.attributes import view
from fastmlp._estimators.base import BaseMLP, takes_minibatches
from fastmlp._model.model import Model
from fastmlp._saving.saveable import public
from fastmlp._training import labels
from fastmlp._training.dataset import check_order
from fastmlp._training.parameters import PLAIN, RULES, Parameters, nested_doc

_RAW, _PREDICTION, _CLASS_INDEX = Output.RAW, Output.PREDICTION, Output.CLASS_INDEX


class Classifies(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        check_order(X, y=y, sample_weight=sample_weight)
        truth, guesses = labels.unboxed(labels.as_array(y)), self.predict(X)
        if truth.dtype == object and truth.shape == guesses.shape:  # which scikit-learn takes only as text
            return float(np.average(truth == guesses, weights=sample_weight))
        return float(accuracy_score(truth, guesses, sample_weight=sample_weight))


@public
@dataclass(eq=False, repr=False)
class MLPClassifier(Classifies, BaseMLP):
    __doc__ = f"""A multilayer perceptron for binary, multiclass and multilabel classification.

    The constructor's defaults take a raw table. ``MLPClassifier.plain()`` has scikit-learn's instead.

    {nested_doc(Parameters)}
    label_smoothing : float or "auto"
        The share of each label that is spread evenly over all classes.
    class_weight : dict, "balanced" or None
        As in scikit-learn.
    calibrate : bool
        Fit a temperature and class biases on the validation rows, which are held out even without early stopping.
    """

    hidden_layer_sizes: Any = field(default="auto")
    _: KW_ONLY
    label_smoothing: Any = "auto"
    class_weight: Any = None
    calibrate: bool = True

    _plain: ClassVar = PLAIN | {"label_smoothing": 0.0, "calibrate": False}
    _rules: ClassVar = RULES | {
        "target_noise": PROBABILITY,
        "label_smoothing": AUTO | RATE,
        "class_weight": one_of(None, "balanced")
        | Rule("a dict, or a list of them", lambda x: isinstance(x, dict | list)),
        "calibrate": BOOLEAN,
    }

    @available_if(takes_minibatches)
    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None, *, n_total: float | None = None
    ) -> Self:
        """One pass over these rows. The first call needs ``classes``; ``l1`` and ``l2`` need ``n_total``."""
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance classes that it has not seen. Give class_weight as a dict.")
        if self._fitted is None:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            classes = labels.classes_of(labels.as_array(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        return self._partial_fit(X, y, sample_weight, n_total, classes)

    def predict(self, X: Any) -> Array:
        """The likeliest class, or a 0/1 matrix of labels."""
        return self._outputs(X, _RAW if self._current().model.target.is_multilabel else _CLASS_INDEX, _labels)

    def predict_proba(self, X: Any) -> Array:
        """The probabilities, of shape (rows, classes), in the order of ``classes_``."""
        return self._outputs(X, _PREDICTION)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, which stay finite where those round to zero."""
        return self._outputs(X, _RAW, _log_probabilities)

    def decision_function(self, X: Any) -> Array:
        """The logits. With two classes, one for each row: that of ``classes_[1]``."""
        logits = self._outputs(X, _RAW)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    classes_ = view("model.target.classes")

    @property
    def temperature_(self) -> float:
        calibration = self._current().model.calibration
        return 1.0 if calibration is None else calibration.temperature

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _labels(model: Model, values: Array) -> Array:
    classes: Any = model.target.classes
    return (values > 0).astype(int) if model.target.is_multilabel else classes[values]


def _log_probabilities(model: Model, logits: Array) -> Array:
    if logits.shape[1] == 1:
        logs = log_expit(np.hstack([-logits, logits]))
    else:
        logs = log_expit(logits) if model.target.is_multilabel else log_softmax(logits, axis=1)
    return np.where(logs > -np.finfo(logs.dtype).eps, 0, logs)  # as predict_proba rounds to one there
