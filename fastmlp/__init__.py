"""Fast, well-regularised multilayer perceptrons on the CPU."""

from importlib.metadata import version as _version

from fastmlp import kernels
from fastmlp._config import show_config
from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._saving.saveable import load
from fastmlp._training.divergence import DivergenceError
from fastmlp._training.monitor import EpochReport

__version__ = _version("fastmlp")
__all__ = ["DivergenceError", "EpochReport", "MLPClassifier", "MLPRegressor", "kernels", "load", "show_config"]
