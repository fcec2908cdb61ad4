"""Sizes and floats that change from call to call, as formulas of the graph's inputs.

Reading a tensor's size then does not force the part that computes the tensor to end.
"""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
_PYTHON_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class Scalars:
    def __init__(self, add_node: Callable[..., fx.Node]) -> None:
        """`add_node` takes a function, its arguments and an example."""
        self._add_node = add_node
        self._nodes: dict[sympy.Basic, fx.Node] = {}

    def bind(self, value: Any, node: fx.Node) -> None:
        if isinstance(value, SYMBOLIC):
            self._nodes.setdefault(value.node.expr, node)

    def knows(self, value: Any) -> bool:
        if not isinstance(value, SYMBOLIC):
            return True
        return value.node.expr in self._nodes or value.node.expr.free_symbols <= self._nodes.keys()

    def operand(self, value: Any) -> Any:
        formula, kind = value.node.expr, _PYTHON_TYPES[type(value)]
        symbols = list(formula.free_symbols)
        if not symbols:
            return kind(formula)

        def evaluate(*numbers: Any) -> Any:
            given = dict(zip(symbols, numbers, strict=True))
            return kind(sympy_interp(PythonReferenceAnalysis, given, formula))

        if formula not in self._nodes:
            self._nodes[formula] = self._add_node(
                evaluate, [self._nodes[s] for s in symbols], value
            )
        return self._nodes[formula]
