"""ONNX files of one operator, in either layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]


@dataclass(frozen=True)
class Fed:
    """An input of the file, with random values from `low` up to `high`."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float32
    low: float = -4
    high: float = 4
    is_image: bool = False  # samples, channels, then the image's axes: so it has two layouts

    def draw(self, random: np.random.Generator) -> Array:
        values = random.random(self.shape, np.float32) * (self.high - self.low) + self.low
        if np.dtype(self.dtype).kind == "f":
            return np.asarray(values, self.dtype)
        if np.dtype(self.dtype).kind == "b":
            return np.asarray(values > (self.low + self.high) / 2)
        return np.asarray(np.minimum(np.floor(values), self.high - 1), self.dtype)


class Writer:
    """Adds nodes. An operand is a value's name, None for one that is left out, or a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def several(self, op: str, count: int, *operands: Any, **attributes: Any) -> list[str]:
        names = [f"n{len(self.nodes)}.{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, [*map(self._name, operands)], names, **attributes))
        return names

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> str:
        return self.several(op, 1, *operands, **attributes)[0]

    def _name(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


class Case:
    """One operator, or a function that writes several. Operands are `Fed`, or as in `Writer`."""

    def __init__(
        self,
        op: str | Callable[..., str],
        *operands: Any,
        outputs: int = 1,
        opset: int = 21,
        **attributes: Any,
    ) -> None:
        self.op, self.operands, self.attributes = op, operands, attributes
        self.outputs, self.opset = outputs, opset
        self.name = op if isinstance(op, str) else op.__name__
        self.inputs = {f"x{i}": each for i, each in enumerate(operands) if isinstance(each, Fed)}

    def __str__(self) -> str:
        words = [_text(operand) for operand in self.operands if operand is not None]
        words += (f"{name}={_text(value)}" for name, value in self.attributes.items())
        return " ".join(words)

    def has_layouts(self) -> bool:
        """With one channel, both are the same."""
        return any(fed.is_image and fed.shape[1] > 1 for fed in self.inputs.values())

    def model(self, results: Sequence[Array] = (), channels_last: bool = False) -> onnx.ModelProto:
        """Without the channels-first `results`, its outputs have no type."""
        add, inputs, operands = Writer(), [], list(self.operands)
        for i, fed in enumerate(self.operands):
            if not isinstance(fed, Fed):
                continue
            turns = channels_last and fed.is_image
            order = _channels_last(len(fed.shape)) if turns else range(len(fed.shape))
            inputs.append(_declared(f"x{i}", fed.dtype, [fed.shape[axis] for axis in order]))
            operands[i] = add("Transpose", f"x{i}", perm=np.argsort(order)) if turns else f"x{i}"
        if isinstance(self.op, str):
            names = add.several(self.op, self.outputs, *operands, **self.attributes)
        else:
            names = [self.op(add, *operands, **self.attributes)]
        outputs = list(map(helper.make_empty_tensor_value_info, names))
        for i, result in enumerate(results):
            if channels_last and result.ndim > 2:
                names[i] = add("Transpose", names[i], perm=_channels_last(result.ndim))
            outputs[i] = _declared(names[i], result.dtype, None)
        graph = helper.make_graph(add.nodes, self.name, inputs, outputs, add.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def to_channels_last(array: Array) -> Array:
    return array.transpose(_channels_last(array.ndim)).copy() if array.ndim > 2 else array


def _channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _declared(name: str, dtype: DTypeLike, shape: Sequence[int] | None) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def _text(value: Any) -> str:
    if isinstance(value, Fed):
        kind = "" if value.dtype == np.float32 else f":{np.dtype(value.dtype)}"
        return "x".join(map(str, value.shape)) + kind
    if isinstance(value, np.ndarray):
        return f"[{'x'.join(map(str, value.shape))}]"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
