"""``save``, ``load`` and pickling, for estimators and ensembles."""

import os
from typing import Any, ClassVar

from fastmlp._saving import archive, version_1
from fastmlp._saving.state import FORMAT_VERSION, MODELS, RECORDS, Flattener, NewerFormatError, Rebuilder


class Saveable:
    """Its saved form is its parameters, and one value that holds all that ``fit`` made."""

    _views: ClassVar[tuple[str, ...]] = ("_fitted", "_shown")  # the attributes behind that value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one ``.npz`` file of arrays and JSON to exactly this path. ``fastmlp.load`` reads it."""
        archive.write({"format_version": FORMAT_VERSION, "model": Flattener(portable=True).flatten(self)}, path)

    def _state(self) -> Any:
        raise NotImplementedError

    def _set_state(self, state: Any) -> None:
        """Checks a loaded value, and takes it on."""
        raise NotImplementedError

    def _saved(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._views} | {
            "_state": self._state()
        }

    def _restore(self, attributes: dict[str, Any], version: int) -> None:
        attributes = dict(version_1.migrate(attributes) if version == 1 else attributes)
        state = attributes.pop("_state")
        if hidden := [name for name in attributes if callable(getattr(type(self), name, None)) or name in self._views]:
            raise ValueError(f"{hidden} cannot be parameters")
        vars(self).update(attributes)
        self._set_state(state)

    def __getstate__(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "attributes": Flattener(portable=False).fields(self._saved())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rebuilder = _rebuilder(state["format_version"])
        self._restore(rebuilder.fields(state["attributes"]), rebuilder.version)


def _rebuilder(version: Any) -> Rebuilder:
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"The model has format version {version}, from a newer fastmlp; this one reads up to {FORMAT_VERSION}."
            " Upgrade fastmlp."
        )
    return Rebuilder(version, version_1.RECORDS if version == 1 else RECORDS)


def public(model_class: Any) -> Any:
    """Lets files and pickles name a class as ``fastmlp.<name>``, wherever its code moves."""
    model_class.__module__ = "fastmlp"
    MODELS[model_class.__name__] = model_class
    return model_class


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a model that ``save`` wrote. It runs no code from the file."""
    with open(path, "rb") as file:
        try:
            document = archive.read(file)
            model = _rebuilder(document["format_version"]).rebuild(document["model"])
            if not isinstance(model, Saveable):
                raise ValueError("it holds no model")
        except NewerFormatError:
            raise
        except Exception as error:  # damage can surface anywhere, as nearly anything
            raise ValueError(
                f"{os.fspath(path)} is truncated, corrupt, inconsistent or not a fastmlp model: {error!r}"
            ) from error
    return model
