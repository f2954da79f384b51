"""A model's state as plain data: lists, dicts, numbers, text and arrays, with no reference to our modules.

Anything that JSON lacks becomes ``{"kind": ..., "value": ...}``. Loading builds only the types named here.
"""

import datetime as dt
import inspect
import math
from dataclasses import fields, is_dataclass
from decimal import Decimal
from importlib import import_module
from typing import Any, get_args

import numpy as np
from sklearn import model_selection

from fastmlp._core.records import Encoding, Head
from fastmlp._model.architecture import Architecture
from fastmlp._model.coding import Codes, Coding
from fastmlp._model.marginals import Marginals
from fastmlp._model.mixture import Mixture, Spread
from fastmlp._model.model import Calibration, Model, Target
from fastmlp._table.columns import Column
from fastmlp._table.schema import Schema
from fastmlp._training.progress import Checkpoint, Fitted, History, Pilot, Progress, Seen, Summary

# Raise it when a released record changes, and migrate the older state as version_1.py does.
FORMAT_VERSION = 2

_OF_MODELS = Architecture, Calibration, Codes, Coding, Encoding, Head, Marginals, Mixture, Model, Spread, Target
_OF_TABLES = Schema, *get_args(Column)
_OF_TRAINING = Checkpoint, Fitted, History, Pilot, Progress, Seen, Summary
RECORDS: dict[str, Any] = {record.__name__: record for record in (*_OF_MODELS, *_OF_TABLES, *_OF_TRAINING)}
MODELS: dict[str, Any] = {}  # filled by Saveable's public subclasses


class NewerFormatError(ValueError):
    pass


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {"kind": kind, "value": value}


class Flattener:
    """Without ``portable``, objects of other types stay as they are, for pickle to handle."""

    def __init__(self, portable: bool) -> None:
        self.portable = portable
        self._schemas: dict[int, int] = {}  # models that share one must share it again, to convert a table once

    def fields(self, values: dict[str, Any]) -> dict[str, Any]:
        flat = {}
        for name, value in values.items():
            try:
                flat[name] = self.flatten(value)
            except TypeError as error:
                raise TypeError(f"Cannot save {name}: {error}") from None
        return flat

    def flatten(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else _tagged("float", str(value))
        if kind is list:
            return [self.flatten(item) for item in value]
        if kind is tuple:
            return _tagged("tuple", self.flatten(list(value)))
        if kind is dict:
            return _tagged("dict", [self.flatten([key, item]) for key, item in value.items()])
        if RECORDS.get(kind.__name__) is kind:
            return self._record(value.joined() if kind is History else value)
        if MODELS.get(kind.__name__) is kind:
            attributes = value._saved()
            if self.portable:  # how a pipeline routes arguments is the pipeline's business
                attributes.pop("_metadata_request", None)
            return _tagged("model", [kind.__name__, self.fields(attributes)])
        return self._foreign(value) if self.portable else _tagged("object", value)

    def _record(self, record: Any) -> Any:
        if isinstance(record, Schema):
            if id(record) in self._schemas:
                return _tagged("same schema", self._schemas[id(record)])
            self._schemas[id(record)] = len(self._schemas)
        names = [field.name for field in fields(record)] if is_dataclass(record) else record._fields
        return _tagged(type(record).__name__, self.fields({name: getattr(record, name) for name in names}))

    def _foreign(self, value: Any) -> Any:
        name = type(value).__name__
        if isinstance(value, np.generic):
            return _tagged("scalar", np.asarray(value))
        if isinstance(value, range) or hasattr(value, "__array__"):
            array = np.asarray(value)
            is_boxed = array.dtype.kind in "OT"
            return _tagged("objects", self.flatten(array.tolist())) if is_boxed else _tagged("array", array)
        if type(value) in (dt.date, dt.datetime, dt.time):
            return _tagged(name, value.isoformat())
        if type(value) in (Decimal, bytes):
            return _tagged(name, value.hex() if isinstance(value, bytes) else str(value))
        if type(value).__module__.startswith("pandas") and name in _PANDAS_LABELS:
            return _tagged("pandas", [name, self.flatten(_PANDAS_LABELS[name](value))])
        if isinstance(value, np.random.RandomState):
            return _tagged("RandomState", self.flatten(value.get_state(legacy=False)))
        if isinstance(value, np.random.Generator):
            return _tagged("Generator", self.flatten(value.bit_generator.state))
        if _splitter_class(name) is type(value):
            settings = {**vars(value), **getattr(value, "cvargs", {})}
            arguments = {name: settings[name] for name in inspect.signature(type(value)).parameters}
            return _tagged("splitter", [name, self.fields(arguments)])
        raise TypeError(f"a file holds only data, not a {name}. Replace it through set_params, or use pickle.")


# The arguments that make each again.
_PANDAS_LABELS: dict[str, Any] = {
    "Interval": lambda label: [label.left, label.right, label.closed],
    "Period": lambda label: [str(label.start_time), label.freqstr],
    "Timestamp": lambda label: [label.isoformat()],
    "Timedelta": lambda label: [label.isoformat()],
}


def _splitter_class(name: str) -> Any:
    found = getattr(model_selection, name, None) if name.endswith(("Fold", "Split", "Out")) else None
    return found if hasattr(found, "get_n_splits") else None


class Rebuilder:
    def __init__(self, version: int, records: dict[str, Any]) -> None:
        self.version, self.records = version, records
        self._schemas: list[Schema] = []

    def fields(self, flat: dict[str, Any]) -> dict[str, Any]:
        return {name: self.rebuild(value) for name, value in flat.items()}

    def rebuild(self, flat: Any) -> Any:
        if isinstance(flat, list):
            return [self.rebuild(item) for item in flat]
        if not isinstance(flat, dict):
            return flat
        kind, value = flat["kind"], flat["value"]
        match kind:
            case "object" | "array":
                return value
            case "scalar":
                return value[()]
            case "float":
                return float(value)
            case "Decimal":
                return Decimal(value)
            case "bytes":
                return bytes.fromhex(value)
            case "tuple":
                return tuple(self.rebuild(value))
            case "dict":
                return dict(self.rebuild(value))
            case "objects":
                return np.array(self.rebuild(value), object)
            case "date" | "datetime" | "time":
                return getattr(dt, kind).fromisoformat(value)
            case "pandas" if value[0] in _PANDAS_LABELS:
                return getattr(import_module("pandas"), value[0])(*self.rebuild(value[1]))
            case "RandomState" | "Generator":
                state = self.rebuild(value)
                bits = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}[state["bit_generator"]]()
                bits.state = state
                return getattr(np.random, kind)(bits)
            case "splitter":
                return _splitter_class(value[0])(**self.fields(value[1]))
            case "model":
                model = object.__new__(MODELS[value[0]])
                model._restore(self.fields(value[1]), self.version)
                return model
            case "same schema":
                return self._schemas[value]
        record = self.records[kind](**self.fields(value))
        if isinstance(record, Schema):
            self._schemas.append(record)
        return record
