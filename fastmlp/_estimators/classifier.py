"""``MLPClassifier``."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fastmlp._checks import AUTO, BOOLEAN, PROBABILITY, RATE, Rule, one_of
from fastmlp._core.records import LOSSES, Array, Examples, Head, Output
from fastmlp._estimators import calibration, labels
from fastmlp._estimators.base import BaseMLP, takes_minibatches
from fastmlp._estimators.parameters import PLAIN, RULES, Parameters
from fastmlp._saving.saveable import public
from fastmlp._training.architecture import LayerArrays

_RAW, _PREDICTION, _CLASS_INDEX = Output.RAW, Output.PREDICTION, Output.CLASS_INDEX


@public
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    __doc__ = f"""A multilayer perceptron for binary, multiclass and multilabel classification.

    The constructor's defaults take a raw table. ``MLPClassifier.plain()`` has scikit-learn's instead.

    {Parameters.__doc__}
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
        draft = self._draft(resumes=True)
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance classes that it has not seen. Give class_weight as a dict.")
        if self._network is None:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            draft.classes_ = labels.classes_of(labels.as_array(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        return self._fit(draft, (X, y, sample_weight), is_partial=True, n_total=n_total)

    def predict(self, X: Any) -> Array:
        """The likeliest class, or a 0/1 matrix of labels."""
        return self._outputs(X, _RAW if self._is_multilabel else _CLASS_INDEX, self._labels)

    def predict_proba(self, X: Any) -> Array:
        """Shape (rows, classes), in the order of ``classes_``."""
        return self._outputs(X, _PREDICTION)

    def predict_log_proba(self, X: Any) -> Array:
        return self._outputs(X, _RAW, self._log_probabilities)

    def decision_function(self, X: Any) -> Array:
        """The logits. With two classes, one for each row: that of ``classes_[1]``."""
        logits = self._outputs(X, _RAW)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    _is_multilabel = False

    def _labels(self, values: Array) -> Array:
        return (values > 0).astype(int) if self._is_multilabel else self.classes_[values]

    def _log_probabilities(self, logits: Array) -> Array:
        if logits.shape[1] == 1:
            return log_expit(np.hstack([-logits, logits]))
        return log_expit(logits) if self._is_multilabel else log_softmax(logits, axis=1)

    def _y_array(self, y: Any) -> Array:
        return labels.as_array(y)

    def _y_numbers(self, y: Array, is_new: bool) -> Array:
        if is_new:
            self._is_multilabel = y.ndim == 2
            if self._is_multilabel:
                self.classes_ = np.arange(y.shape[1])
            elif not hasattr(self, "classes_"):
                self.classes_ = labels.classes_of(y)
        return labels.encode(y, self.classes_, self._is_multilabel)

    def _head(self, numbers: Array, weights: Array | None, previous: Head | None) -> Head:
        n_classes = len(self.classes_)
        if self._is_multilabel:
            return Head(LOSSES.index("multilabel"), n_classes, n_classes)
        return Head(LOSSES.index("binary"), 1, 1) if n_classes == 2 else Head(LOSSES.index("softmax"), 1, n_classes)

    def _class_weights(self, numbers: Array, weights: Array | None) -> Callable[[Array], Array] | None:
        if self.class_weight is None:
            return None
        return labels.class_factors(self.class_weight, self.classes_, numbers, weights)

    def _calibrated(self, arrays: LayerArrays, validation: Examples | None, is_refit: bool) -> LayerArrays:
        if validation is None or not self.calibrate:
            self.temperature_ = 1.0
            return arrays
        network = self._architecture.network(self._architecture.pack(arrays))
        if is_refit:
            found = calibration.from_teacher(network, validation, self._network)
        else:
            smoothing = self.resolved_params_["label_smoothing"]
            found = calibration.from_labels(network, validation, smoothing, self.early_stopping)
        self.temperature_ = found.temperature
        return found.apply(arrays)

    def _restore(self) -> None:
        super()._restore()
        if self._network is not None and self._head(np.empty(0), None, None)[:3] != self._architecture.head[:3]:
            raise ValueError("its classes do not fit its last layer")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
