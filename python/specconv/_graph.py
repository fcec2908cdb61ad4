"""A network as specconv/graph.h describes one. `_core.Model` runs it."""

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FLOAT32, INT64, FLOAT64, BFLOAT16 = 1, 7, 11, 16
DTYPES: dict[int, type[np.generic]] = {
    FLOAT32: np.float32,
    2: np.uint8,
    3: np.int8,
    6: np.int32,
    INT64: np.int64,
    9: np.bool_,
    10: np.float16,
    FLOAT64: np.float64,
    BFLOAT16: np.uint16,  # its bits, since NumPy lacks it
}
FREE = -1  # a size that each call may choose


class Precision(enum.IntEnum):
    FULL = 0
    BFLOAT16_PRODUCTS = 1
    BFLOAT16 = 2
    INT16 = 3


class Declaration(NamedTuple):
    name: str
    type: int  # ONNX's number
    shape: tuple[int, ...] | None  # None leaves the rank free


# A constant whose type is not in DTYPES is only declared, and the core refuses it by name.
Constant = NDArray[Any] | Declaration
Attribute = list[int] | list[float] | str | Constant


class Node(NamedTuple):
    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Attribute]


class Notes(NamedTuple):
    """What a model's file says beside its graph."""

    metadata: dict[str, str]
    origin: dict[str, str]
    declarations: dict[str, tuple[Declaration, list[str]]]  # with a name or "" for each size
    classes: list[str]


@dataclass
class Graph:
    opset: int = 21
    inputs: list[Declaration] = field(default_factory=list)
    constants: dict[str, Constant] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    real: int = FLOAT32  # the type of activations and weights
    precision: Precision = Precision.FULL

    def add(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        """Adds a node with one output, and returns that output's name."""
        output = f"#{len(self.nodes)}"
        listed = {key: _listed(value) for key, value in attributes.items()}
        self.nodes.append(Node(op, name, list(inputs), [output], listed))
        return output

    def constant(self, values: Any, dtype: type[np.generic] | None = None) -> str:
        name = f"#constant{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype or DTYPES[self.real], order="C")
        return name


def _listed(value: Any) -> Attribute:
    if isinstance(value, str | np.ndarray):
        return value
    numbers = value if isinstance(value, list | tuple) else [value]
    return [number if isinstance(number, float) else int(number) for number in numbers]
