"""What estimators and ensembles offer once they are fitted: importances, explanations, export and a notebook view."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sklearn import get_config

from fastmlp._checks import AUTO, COUNT, NONE, Rule, seed_from
from fastmlp._core.records import Array
from fastmlp._estimators.notebook import as_html
from fastmlp._explaining.explanation import Explanation, explain
from fastmlp._explaining.importances import importances
from fastmlp._model.mixture import Mixture
from fastmlp._model.model import Model

PATH = Rule("a file's path", lambda x: isinstance(x, str | os.PathLike))


class Explainable:
    def _mixed(self) -> tuple[list[Any], Mixture]:
        """The fitted estimators whose mean this is: for an estimator, itself."""
        raise NotImplementedError

    def _models(self) -> tuple[list[Model], Mixture, int | None]:
        members, mixture = self._mixed()
        return [member._current().model for member in members], mixture, members[0].n_threads

    @property
    def feature_importances_(self) -> Array:
        """How much the predictions depend on each column of X, as shares that sum to one.

        A column's share is the mean squared change of the prediction when that column alone is drawn again. It is
        worked out when it is first asked for. A column that has no effect gets zero.
        """
        models, mixture, n_threads = self._models()
        return importances(models, mixture.weights, n_threads)

    def explain(
        self, X: Any, background: Any, *, n_permutations: int | str = "auto", random_state: Any = None
    ) -> Explanation:
        """Splits each row's prediction into a Shapley value for each column.

        It explains ``predict`` for a regressor and ``predict_proba`` for a classifier. A run that takes more than a
        few seconds shows a progress bar.

        Parameters
        ----------
        X : table
            The rows to explain, in any form that ``predict`` takes.
        background : table
            The rows to compare them with, from which an absent column is drawn. About 100 training rows serve well.
            All of them are used, so the time grows with their number.
        n_permutations : int or "auto"
            The random orders of the columns for each row of the background. Each is taken forwards and backwards.
            "auto" starts with 100 in all, and gives a row up to 32 times as many to bring its error under about 4%.
            Where trying every set of columns is as cheap, the values are exact.
        random_state : int, RandomState, Generator or None
            Decides the orders. With an integer, a row gets the same values whatever rows are beside it.

        Returns
        -------
        Explanation
            Its ``values.sum(axis=1) + base_values`` is the prediction.
        """
        models, mixture, n_threads = self._models()
        (AUTO | COUNT).check("n_permutations", n_permutations)
        count = None if isinstance(n_permutations, str) else int(n_permutations)
        return explain(models, mixture, X, background, count, seed_from(random_state), type(self).__name__, n_threads)

    def to_onnx(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The whole model, with its encoding, as an ONNX graph. It needs the ``onnx`` extra.

        A model fitted on an array has one input, ``X``, of doubles. One fitted on a frame has an input of shape
        (rows,) for each column that it uses, named as the column: a string for a label, with "" for a gap, and else a
        double, with NaN for a gap. A date is in seconds since 1970 on the column's own wall clock. The outputs are
        ``prediction``, or ``label`` and ``probabilities``.

        Parameters
        ----------
        path : path or None
            A file to write the graph to.

        Returns
        -------
        onnx.ModelProto
        """
        models, mixture, _ = self._models()
        (NONE | PATH).check("path", path)
        if find_spec("onnx") is None:
            raise ImportError("to_onnx needs the onnx package. Install it, or fastmlp's onnx extra.")
        from fastmlp._exporting.export import to_onnx

        return to_onnx(models, mixture, type(self).__name__, path)

    def _shows_its_fit(self: Any) -> bool:
        return self.__sklearn_is_fitted__() and get_config()["display"] == "diagram"

    @property
    def _repr_html_(self) -> Callable[[], str]:
        if self._shows_its_fit():
            return lambda: as_html(self, *self._mixed())
        return super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self._shows_its_fit():
            return {"text/plain": repr(self), "text/html": self._repr_html_()}
        return super()._repr_mimebundle_(**options)  # type: ignore[misc]
