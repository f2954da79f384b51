"""From a graph's inputs to the schema's matrix of numbers and label codes."""

import math
from typing import Any

import numpy as np

from fastmlp._exporting.graph import Graph, refusal
from fastmlp._table.columns import IgnoredColumn, describe
from fastmlp._table.dates import DAY, FIRST_MONDAY, WEEK, YEAR, DateColumn
from fastmlp._table.labels import NUMBER, WORDS, CategoryColumn, fold
from fastmlp._table.numbers import PLAIN
from fastmlp._table.schema import Schema

DIGITS = 7  # that ``spell`` keeps of a fraction
MOST_WORDS = 64  # of a text that is matched by them
MARK = "_"  # a first word for every text, so that none has no words
EXPONENTS = 1024  # more than a double has, in tens


def input_names(schema: Schema) -> list[str]:
    return ["X"] if schema.names is None else list(map(str, schema.names))


class Inputs:
    """Declares the inputs that any of the schemas uses. Those are of one table, but may read it differently."""

    def __init__(self, graph: Graph, schemas: list[Schema], outputs: tuple[str, ...]) -> None:
        self.graph, self._matrices = graph, dict[int, str]()
        self._columns: dict[int, str] = {}
        self._texts: set[int] = set()
        first = schemas[0]
        if first.names is None:
            graph.input("X", float, first.n_columns)
            return
        taken = set(outputs)
        for index, name in enumerate(input_names(first)):
            kinds = {"number" if s.columns is None else s.columns[index].kind for s in schemas} - {"ignored"}
            if not kinds:
                continue
            where = describe(first.names, index)
            if not name or name in taken:
                clash = "an output or another column has its name" if name else "an input must have a name"
                raise refusal(f"{where} cannot be an input, since {clash}. Rename it, and fit again.")
            taken.add(name)
            if kinds == {"category"}:
                self._texts.add(index)
            value = graph.input(name, object if index in self._texts else float)
            self._columns[index] = graph.op("Unsqueeze", value, np.array([1], np.int64))
        if not self._columns:
            raise refusal("it ignores every column, so the graph would have no input.")

    def matrix(self, schema: Schema) -> str:
        if id(schema) not in self._matrices:
            is_whole = schema.names is None and schema.columns is None
            columns = () if is_whole else schema.columns or (PLAIN,) * schema.n_columns
            parts = [self._read(column, index, describe(schema.names, index)) for index, column in enumerate(columns)]
            self._matrices[id(schema)] = "X" if is_whole else self.graph.joined(parts)
        return self._matrices[id(schema)]

    def _read(self, column: Any, index: int, where: str) -> str:
        graph = self.graph
        if isinstance(column, IgnoredColumn):
            some = next(iter(self._columns.values())) if self._columns else graph.columns("X", [0])
            return graph.op("Expand", np.array(column.value, float), graph.op("Shape", some))
        value = self._columns[index] if self._columns else graph.columns("X", [index])
        if isinstance(column, CategoryColumn):
            codes = _of_texts if index in self._texts else _of_numbers
            return graph.cast(codes(graph, value, column, where), float)
        return _calendar(graph, value) if isinstance(column, DateColumn) else value


def _calendar(graph: Graph, moment: str) -> str:
    """As ``calendar_features``."""

    def within(value: str, period: float) -> str:
        rest = graph.op("Mod", value, float(period), fmod=1)
        return graph.op("Where", graph.op("Less", rest, 0.0), graph.op("Add", rest, float(period)), rest)

    weekday = graph.op("Floor", graph.op("Div", within(graph.op("Sub", moment, float(FIRST_MONDAY)), WEEK), float(DAY)))
    return graph.joined([moment, within(moment, DAY), weekday, within(moment, YEAR)])


def _of_texts(graph: Graph, value: str, column: CategoryColumn, where: str) -> str:
    """A text is matched as it is, or else by its words."""
    read, folded = column.reader(where), list(map(fold, column.labels))
    known = ["", *column.labels, *dict(column.aliases)]
    spellings = [*known, *(text + end for text in folded if NUMBER.fullmatch(text) for end in ("", ".0"))]
    codes = graph.look_up(value, {text: int(read(text)) for text in spellings}, -1)
    if not column.folds:
        return codes
    by_words = _of_words(graph, value, {text: int(read(text)) for text in (*WORDS, *folded)}, known)
    return graph.op("Where", graph.op("Less", codes, np.int64(0)), by_words, codes)


def _of_words(graph: Graph, value: str, codes: dict[str, int], spellings: list[str]) -> str:
    """Matches folded texts whatever their spaces, with each word in a usual case or as training spelled it.

    ONNX can split a text but not join one, so a text's key is a sum of random numbers for its words and their places.
    """
    codes = {f"{MARK} {text}": code for text, code in codes.items()}
    words = sorted({word for text in codes for word in text.split()})
    random = np.random.default_rng(0)
    unknown, *drawn = (1 + random.choice(2**40, len(words) + 1, replace=False)).tolist()
    numbers, factors = dict(zip(words, drawn, strict=True)), 1 + random.choice(2**16, MOST_WORDS + 1, replace=False)
    keys = {
        sum(numbers[word] * factor for word, factor in zip(text.split(), factors.tolist(), strict=False)): code
        for text, code in codes.items()
        if len(text.split()) <= MOST_WORDS
    }
    cased = [case(word) for word in words for case in (str, str.upper, str.title, str.capitalize)]
    cased += [word for text in spellings for word in text.split()]
    table = {word: numbers[word.casefold()] for word in cased if word.casefold() in numbers} | {"": 0}

    split = graph.op(
        "StringSplit", graph.op("StringConcat", np.array(f"{MARK} ", object), value), n_outputs=2, maxsplit=MOST_WORDS
    )
    used = graph.op("Slice", factors.astype(np.int64), np.zeros(1, np.int64), graph.op("Shape", split, start=-1))
    return graph.look_up(graph.op("MatMul", graph.look_up(split, table, unknown), used), keys, -1)


def _of_numbers(graph: Graph, value: str, column: CategoryColumn, where: str) -> str:
    """Labels in an array of numbers. A whole number is matched as it is, and any other by its first digits."""
    folded = [fold(label) for label in column.labels]
    if text := next((label for label in folded if label and not NUMBER.fullmatch(label)), None):
        raise refusal(
            f"it was fitted on an array, whose one input holds numbers, but {where} has labels such as {text!r}."
            " Fit it on a frame, whose columns each get an input."
        )
    read, numbers = column.reader(where), [float(label) for label in folded if label]
    if any(abs(number) > 2**53 for number in numbers):
        raise refusal(f"{where} has labels too large for a double to tell apart. Fit it on a frame.")
    wholes = {int(number): int(read(number)) for number in [0.0, *numbers] if number % 1 == 0}
    fractions = {0: -1}
    for number in filter(None, numbers):
        nearest = math.floor(math.log10(abs(number)))
        for power in (nearest - 1, nearest, nearest + 1):  # a value next to a power of ten may get any of them
            scaled = number / 10.0 ** (power - DIGITS + 1)
            if abs(scaled - round(scaled)) < 1e-3:
                fractions[round(scaled) * EXPONENTS + power] = int(read(number))

    is_gap = graph.op("IsNaN", graph.cast(value, np.float32))
    value = graph.op("Where", is_gap, 0.0, value)
    is_whole = graph.op("Equal", graph.op("Floor", value), value)
    fraction = graph.op("Where", is_whole, 0.5, value)
    exponent = graph.op("Floor", graph.op("Div", graph.op("Log", graph.op("Abs", fraction)), math.log(10)))
    digits = graph.op(
        "Round", graph.op("Div", fraction, graph.op("Pow", 10.0, graph.op("Sub", exponent, DIGITS - 1.0)))
    )
    key = graph.op("Add", graph.op("Mul", digits, float(EXPONENTS)), exponent)
    found = (graph.look_up(graph.cast(x, np.int64), table, -1) for x, table in ((value, wholes), (key, fractions)))
    return graph.op("Where", is_gap, np.int64(read(None)), graph.op("Where", is_whole, *found))
