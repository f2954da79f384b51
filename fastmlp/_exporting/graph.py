"""Collects the nodes of an ONNX graph, and names what flows between them."""

from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 2}
IR_VERSION = 9
MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less some room for the nodes


def refusal(reason: str) -> ValueError:
    return ValueError(f"This model cannot be exported to ONNX: {reason}")


def tensor_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """A value is its name. Anything else that is given to an operator becomes a constant."""

    def __init__(self, reserved: set[str]) -> None:
        self._names = (name for index in count() if (name := f"v{index}") not in reserved)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._n_bytes = 0

    def input(self, name: str, dtype: Any, *shape: int) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", *shape]))
        return name

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", *shape]))

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._count(array.nbytes)
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def op(self, kind: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Returns the first output."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [next(self._names) for _ in range(n_outputs)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=tensor_type(dtype))

    def columns(self, matrix: str, positions: Any) -> str:
        return self.op("Gather", matrix, np.asarray(positions, np.int64), axis=1)

    def joined(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.op("Concat", *matrices, axis=1)

    def look_up(self, value: str, table: dict[Any, int], default: int) -> str:
        """``table`` is not empty, and its keys are all text or all integers."""
        is_text = isinstance(next(iter(table)), str)
        self._count(20 * len(table) + (sum(len(key.encode()) for key in table) if is_text else 0))
        keys: Any = {"keys_strings" if is_text else "keys_int64s": list(table)}
        options: Any = {"values_int64s": list(table.values()), "default_int64": default, "domain": "ai.onnx.ml"}
        return self.op("LabelEncoder", value, **keys, **options)

    def _count(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > MOST_BYTES:
            raise refusal("it is larger than the 2 GB that one ONNX file can hold.")

    def model(self, name: str, **about: str) -> Any:
        domains = {node.domain for node in self._nodes}
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items() if domain in domains]
        graph = helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, **about)
