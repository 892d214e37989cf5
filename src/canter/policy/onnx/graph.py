"""An ONNX graph in the making.

It is built from a program for one row. Each value gains a first axis of any length, the batch.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from canter.policy.onnx.result import Port

OPSET, IR_VERSION = 17, 8  # of 2022, which most runtimes have
BATCH, CENTRED = "batch", "centred/"


class Value(NamedTuple):
    """This is what depends on an input.

    All else is a constant: a plain array, without a batch axis.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


def carrier(dtype: Any) -> np.dtype:
    """The graph computes in three types, as runtimes lack many operations for the others."""
    kind = np.dtype(dtype).kind
    return np.dtype({"b": bool, "i": np.int32, "u": np.int32}.get(kind, np.float32))


class Graph:
    def __init__(self, inputs: dict[str, Port], origins: dict[str, np.ndarray]):
        """An input with an origin is also offered less that origin, under `CENTRED` + its name."""
        self._ports, self._nodes = inputs, list[onnx.NodeProto]()
        self._constants: dict[str, onnx.TensorProto] = {}
        self._reshaped: dict[str, Value] = {}  # what each result of a reshape was made from
        given = {name: Value(name, p.shape, np.dtype(p.dtype)) for name, p in inputs.items()}
        self.inputs = {name: self.cast(x, carrier(x.dtype)) for name, x in given.items()}
        self.inputs |= {CENTRED + name: self._less(given[name], x) for name, x in origins.items()}

    def _less(self, x: Value, origin: np.ndarray) -> Value:
        """The difference is taken before any digits of `x` are lost."""
        x = self.cast(x, np.promote_types(x.dtype, np.float32))
        offset = self.node("Cast", origin, to=helper.np_dtype_to_tensor_dtype(x.dtype))
        return self.cast(x._replace(name=self.node("Sub", x, offset)), np.float32)

    def node(self, operation: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        """Return the name of its first result. Any others add "/1" and so on to it.

        An operand is a `Value`, a constant, the name of a result, or a list of sizes or axes.
        """
        name, names = f"{operation}/{len(self._nodes)}", [*map(self._name, operands)]
        outputs = [name, *(f"{name}/{index}" for index in range(1, results))]
        self._nodes.append(helper.make_node(operation, names, outputs, **attributes))
        return name

    def cast(self, x: Any, dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        if not isinstance(x, Value):
            return np.asarray(x).astype(dtype)
        if x.dtype == dtype:
            return x
        return Value(
            self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype)), x.shape, dtype
        )

    def reshape(self, x: Any, shape: tuple[int, ...]) -> Any:
        if not isinstance(x, Value):
            return np.reshape(x, shape)
        if x.shape == shape:
            return x
        x = self._reshaped.get(x.name, x)
        if x.shape == shape:
            return x
        name = self.node("Reshape", x, [0, *shape])
        self._reshaped[name] = x
        return Value(name, shape, x.dtype)

    def transpose(self, x: Any, order: Any) -> Any:
        if not isinstance(x, Value):
            return np.transpose(x, order)
        shape, moved = tuple(x.shape[axis] for axis in order), [a for a in order if x.shape[a] > 1]
        if moved == sorted(moved):
            return self.reshape(x, shape)
        return Value(self.node("Transpose", x, perm=[0, *(a + 1 for a in order)]), shape, x.dtype)

    def batched(self, x: Any) -> Value:
        """A constant is repeated for each row."""
        if isinstance(x, Value):
            return x
        x = np.asarray(x)
        rows = self.node("Shape", next(iter(self._ports)), end=1)
        sizes = self.node("Concat", rows, list(x.shape), axis=0) if x.shape else rows
        return Value(self.node("Expand", x[None], sizes), x.shape, carrier(x.dtype))

    def behind(self, names: list[str]) -> set[str]:
        """These results, and all that they are computed from."""
        needed = set(names)
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
        return needed

    def operations(self, needed: set[str]) -> list[onnx.NodeProto]:
        return [node for node in self._nodes if needed.intersection(node.output)]

    def model(
        self, results: dict[str, Any], outputs: dict[str, Port], optional: set[str]
    ) -> onnx.ModelProto:
        """The `optional` inputs are left out if no output needs them."""
        for name, port in outputs.items():
            result = self.cast(self.batched(results[name]), port.dtype)
            self._nodes.append(helper.make_node("Identity", [result.name], [name]))
        needed = self.behind(list(outputs))
        inputs = {n: p for n, p in self._ports.items() if n in needed or n not in optional}
        constants = [tensor for name, tensor in self._constants.items() if name in needed]
        graph = helper.make_graph(
            self.operations(needed), "policy", _declared(inputs), _declared(outputs), constants
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value | str):
            return operand if isinstance(operand, str) else operand.name
        array = np.asarray(operand, np.int64 if isinstance(operand, list) else None)
        array = array if isinstance(operand, list) else array.astype(carrier(array.dtype))
        content = repr((array.shape, array.dtype)).encode() + array.tobytes()
        name = f"constant/{hashlib.sha256(content).hexdigest()[:16]}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name


def _declared(ports: dict[str, Port]) -> list[onnx.ValueInfoProto]:
    types = (helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype)) for port in ports.values())
    return [
        helper.make_tensor_value_info(name, kind, [BATCH, *port.shape])
        for (name, port), kind in zip(ports.items(), types, strict=True)
    ]
