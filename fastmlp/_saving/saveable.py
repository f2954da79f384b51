"""``save``, ``load`` and pickling, for estimators and ensembles."""

import os
from typing import Any

from fastmlp._saving import archive
from fastmlp._saving.state import (
    FORMAT_VERSION,
    MODELS,
    NewerFormatError,
    flatten,
    flatten_fields,
    rebuild,
    rebuild_fields,
    upgrade,
)


class Saveable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one ``.npz`` file of arrays and JSON to exactly this path. ``fastmlp.load`` reads it."""
        archive.write({"format_version": FORMAT_VERSION, "model": flatten(self, portable=True)}, path)

    def _saved_attributes(self) -> dict[str, Any]:
        return vars(self)

    def _restore(self) -> None:
        """Checks loaded attributes against each other, and rebuilds whatever was not saved."""

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "attributes": flatten_fields(self._saved_attributes(), False)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(rebuild_fields(upgrade(state)["attributes"]))
        self._restore()


def public(model_class: Any) -> Any:
    """Lets files and pickles name a class as ``fastmlp.<name>``, wherever its code moves."""
    model_class.__module__ = "fastmlp"
    MODELS[model_class.__name__] = model_class
    return model_class


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a model that ``save`` wrote. It runs no code from the file."""
    with open(path, "rb") as file:
        try:
            model = rebuild(upgrade(archive.read(file))["model"])
            if not isinstance(model, Saveable):
                raise ValueError("it holds no model")
        except NewerFormatError:
            raise
        except Exception as error:  # damage can surface anywhere, as nearly anything
            raise ValueError(
                f"{os.fspath(path)} is truncated, corrupt, inconsistent or not a fastmlp model: {error!r}"
            ) from error
    return model
