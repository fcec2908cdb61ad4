"""Writes ONNX nodes for the nodes of an ATen graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from specconv._graph import Graph
from specconv.torch._call import DeclinedError
from specconv.torch._compile.facts import facts_of

_SETTLED_BY_THE_RESULT = {"dtype", "memory_format"}


class Symbol(NamedTuple):
    """A tensor, a float or a size in the ONNX graph. A size is a vector of one integer."""

    name: str
    example: Any

    @property
    def rank(self) -> int:
        return int(self.example.ndim)


Operand = Symbol | str | float | None
Size = Symbol | int
Rule = Callable[..., str | Sequence[str]]


class Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.name = ""
        self.result: Any = None  # PyTorch's example of what is being written

    def write(self, rule: Rule, node: fx.Node, value_of: Callable[[fx.Node], Any]) -> Any:
        arguments, keywords = fx.map_arg(node.args, value_of), fx.map_arg(node.kwargs, value_of)
        self.name, self.result = facts_of(node).layer, node.meta["val"]
        if keywords.get("dtype") is not None and node.target is not torch.ops.aten._to_copy.default:
            raise DeclinedError("it converts its input")
        keywords = {key: keywords[key] for key in keywords.keys() - _SETTLED_BY_THE_RESULT}
        names = rule(self, *arguments, **keywords)
        if isinstance(names, str):
            return Symbol(names, self.result)
        return [Symbol(*pair) for pair in zip(names, self.result, strict=False)]

    def add(self, op: str, *operands: Operand, **attributes: Any) -> str:
        fixed(*attributes.values())
        return self.graph.add(op, *map(self._name_of, operands), name=self.name, **attributes)

    def sizes(self, *sizes: Size) -> str:
        """A vector of int64."""
        if not any(isinstance(size, Symbol) for size in sizes):
            return self.graph.constant(sizes, np.int64)
        parts = (size.name if isinstance(size, Symbol) else self.sizes(size) for size in sizes)
        return self.add("Concat", *parts, axis=0)

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, Symbol):
            if isinstance(operand.example, torch.SymInt):  # such as the divisor of a mean
                return self.add("Cast", self.add("Squeeze", operand.name), to=self.graph.real)
            return operand.name
        if operand is None:
            return ""
        return operand if isinstance(operand, str) else self.graph.constant(operand)


def fixed(*values: Any) -> None:
    """Declines the call unless these settings are known as the graph is written."""
    for value in values:
        if isinstance(value, Symbol | torch.SymInt):
            raise DeclinedError("a setting depends on the input's size")
        if isinstance(value, list | tuple):
            fixed(*value)
