"""Rules for arguments, with errors that name the argument and what it may be."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or is out of range."""


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description}, or {other.description}", lambda x: self.accepts(x) or other.accepts(x))

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise InvalidParameterError(f"{name} must be {self.description}; got {value!r}.")


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, int | np.integer) and not isinstance(value, bool))


def is_number(value: Any) -> bool:
    return type(value) is float or is_integer(value) or isinstance(value, float | np.floating)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)


def one_of(*options: Any) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda x: (x is None or np.isscalar(x)) and x in options)


def integer_from(low: int) -> Rule:
    return Rule(f"an integer of at least {low}", lambda x: is_integer(x) and x >= low)


def one_or_many(rule: Rule) -> Rule:
    return rule | Rule("a sequence of those", lambda x: is_sequence(x) and all(map(rule.accepts, x)))


def check_all(rules: dict[str, Rule], owner: Any) -> None:
    for name, rule in rules.items():
        rule.check(name, getattr(owner, name))


NONE = one_of(None)
AUTO = one_of("auto")
BOOLEAN = Rule("True or False", lambda x: isinstance(x, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
COUNT = integer_from(1)
POSITIVE = Rule("a finite number above 0", lambda x: is_number(x) and 0 < x < math.inf)
NON_NEGATIVE = Rule("a finite number of at least 0", lambda x: is_number(x) and 0 <= x < math.inf)
RATE = Rule("a number in [0, 1)", lambda x: is_number(x) and 0 <= x < 1)
FRACTION = Rule("a number in (0, 1)", lambda x: is_number(x) and 0 < x < 1)
PROBABILITY = Rule("a number in [0, 1]", lambda x: is_number(x) and 0 <= x <= 1)
THREADS = COUNT | one_of(None, -1)
JOBS = NONE | Rule("an integer other than 0", lambda x: is_integer(x) and x != 0)
VERBOSITY = NONE | BOOLEAN | integer_from(0)
SPLITTER = Rule("a scikit-learn splitter", lambda x: hasattr(x, "split") and hasattr(x, "get_n_splits"))
RANDOM_STATE = Rule(
    "None, an integer in [0, 2**32), a RandomState or a Generator",
    lambda x: (
        x is None or isinstance(x, np.random.RandomState | np.random.Generator) or (is_integer(x) and 0 <= x < 2**32)
    ),
)


def seed_from(random_state: Any) -> int:
    """None takes fresh entropy, and leaves NumPy's global generator alone."""
    RANDOM_STATE.check("random_state", random_state)
    if is_integer(random_state):
        return int(random_state)
    source = np.random.default_rng() if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")
