"""A model's state as plain data: lists, dicts, numbers, text and arrays, with no reference to our modules.

Anything that JSON lacks becomes ``{"kind": ..., "value": ...}``. Loading builds only the types named here.
"""

import datetime as dt
import inspect
from dataclasses import is_dataclass
from typing import Any, get_args

import numpy as np
from sklearn import model_selection

from fastmlp._core.records import Encoding, Head
from fastmlp._saving.old_schema import schema_from_version_1
from fastmlp._table.columns import Column
from fastmlp._table.schema import Schema
from fastmlp._training.architecture import Architecture, Checkpoint
from fastmlp._training.monitor import History

# Raise it whenever a fitted attribute or a record changes, and convert older states in `upgrade`.
FORMAT_VERSION = 1

RECORDS: dict[str, Any] = {
    record.__name__: record for record in (Architecture, Checkpoint, Encoding, Head, History, Schema, *get_args(Column))
}
MODELS: dict[str, Any] = {}  # filled by Saveable's public subclasses


def upgrade(state: Any) -> Any:
    """The state of any released format, in today's."""
    version = state["format_version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"The model has format version {version}, from a newer fastmlp; this one reads up to {FORMAT_VERSION}."
            " Upgrade fastmlp."
        )
    return state


class NewerFormatError(ValueError):
    pass


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {"kind": kind, "value": value}


def flatten(value: Any, portable: bool) -> Any:
    """Without ``portable``, objects of other types stay as they are, for pickle to handle."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    name = type(value).__name__
    if RECORDS.get(name) is type(value):
        return _tagged(name, flatten_fields(vars(value) if is_dataclass(value) else value._asdict(), portable))
    if type(value) is list:
        return [flatten(item, portable) for item in value]
    if type(value) is tuple:
        return _tagged("tuple", flatten(list(value), portable))
    if type(value) is dict:
        return _tagged("dict", [flatten([key, item], portable) for key, item in value.items()])
    return _flatten_foreign(value) if portable else _tagged("object", value)


def flatten_fields(fields: dict[str, Any], portable: bool) -> dict[str, Any]:
    flat = {}
    for name, value in fields.items():
        try:
            flat[name] = flatten(value, portable)
        except TypeError as error:
            raise TypeError(f"Cannot save {name}: {error}") from None
    return flat


def _flatten_foreign(value: Any) -> Any:
    name = type(value).__name__
    if MODELS.get(name) is type(value):
        attributes = dict(value._saved_attributes())
        attributes.pop("_metadata_request", None)  # how a pipeline routes arguments is the pipeline's business
        return _tagged("model", [name, flatten_fields(attributes, True)])
    if isinstance(value, np.generic):
        return _tagged("scalar", np.asarray(value))
    if isinstance(value, range) or hasattr(value, "__array__"):
        array = np.asarray(value)
        return _tagged("objects", flatten(array.tolist(), True)) if array.dtype == object else _tagged("array", array)
    if type(value) in (dt.date, dt.datetime):
        return _tagged(name, value.isoformat())
    if isinstance(value, np.random.RandomState):
        return _tagged("RandomState", flatten(value.get_state(legacy=False), True))
    if isinstance(value, np.random.Generator):
        return _tagged("Generator", flatten(value.bit_generator.state, True))
    if _splitter_class(name) is type(value):
        settings = {**vars(value), **getattr(value, "cvargs", {})}
        fields = {name: settings[name] for name in inspect.signature(type(value)).parameters}
        return _tagged("splitter", [name, flatten_fields(fields, True)])
    raise TypeError(f"a file holds only data, not a {name}. Replace it through set_params, or use pickle.")


def _splitter_class(name: str) -> Any:
    found = getattr(model_selection, name, None) if name.endswith(("Fold", "Split", "Out")) else None
    return found if hasattr(found, "get_n_splits") else None


def rebuild(flat: Any) -> Any:
    if isinstance(flat, list):
        return [rebuild(item) for item in flat]
    if not isinstance(flat, dict):
        return flat
    kind, value = flat["kind"], flat["value"]
    match kind:
        case "object" | "array":
            return value
        case "scalar":
            return value[()]
        case "tuple":
            return tuple(rebuild(value))
        case "dict":
            return dict(rebuild(value))
        case "objects":
            return np.array(rebuild(value), object)
        case "date" | "datetime":
            return getattr(dt, kind).fromisoformat(value)
        case "RandomState" | "Generator":
            state = rebuild(value)
            bits = {cls.__name__: cls for cls in np.random.BitGenerator.__subclasses__()}[state["bit_generator"]]()
            bits.state = state
            return getattr(np.random, kind)(bits)
        case "Column":
            return value["kind"], rebuild(value["categories"])
        case "Schema" if value["columns"] and value["columns"]["value"][0]["kind"] == "Column":
            return schema_from_version_1(**rebuild_fields(value))
        case "splitter":
            return _splitter_class(value[0])(**rebuild_fields(value[1]))
        case "model":
            model = object.__new__(MODELS[value[0]])
            model.__setstate__({"format_version": FORMAT_VERSION, "attributes": value[1]})
            return model
    return RECORDS[kind](**rebuild_fields(value))


def rebuild_fields(flat: dict[str, Any]) -> dict[str, Any]:
    return {name: rebuild(value) for name, value in flat.items()}
