"""Fast, well-regularised multilayer perceptrons on the CPU."""

from importlib.metadata import version as _version

from fastmlp import kernels, plot
from fastmlp._config import show_config
from fastmlp._diagnosis import diagnose
from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._explaining.explanation import Explanation
from fastmlp._many.ensemble import MLPEnsembleClassifier, MLPEnsembleRegressor
from fastmlp._many.search import MLPSearch
from fastmlp._saving.saveable import load
from fastmlp._training.divergence import DivergenceError
from fastmlp._training.monitor import EpochReport

__version__ = _version("fastmlp")
__all__ = [
    "DivergenceError",
    "EpochReport",
    "Explanation",
    "MLPClassifier",
    "MLPEnsembleClassifier",
    "MLPEnsembleRegressor",
    "MLPRegressor",
    "MLPSearch",
    "diagnose",
    "kernels",
    "load",
    "plot",
    "show_config",
]
