"""A part of an ATen graph that runs as one graph of the core."""

import threading
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx

from specconv import _core
from specconv._graph import INT64, Declaration, Graph, Precision
from specconv.torch import _ledger
from specconv.torch._compile import layers, resizing, views
from specconv.torch._compile.backward import (
    REAL_TYPES,
    Differentiated,
    GradientMemory,
    allocate,
    exported,
)
from specconv.torch._compile.precision import Rounding, types_of
from specconv.torch._compile.writer import Symbol, Writer
from specconv.torch._precision import HALF_TYPES

RULES = layers.RULES | resizing.RULES | views.RULES
Models = dict[tuple[int, ...], tuple[_core.Model, object]]  # with what watches their weights


class Settings(NamedTuple):
    algorithm: int
    prepared_cap_bytes: int
    trains: bool = False


class Segment:
    """Takes and returns what `module` does. The first `fixed` arguments are weights."""

    def __init__(self, module: fx.GraphModule, fixed: int, settings: Settings) -> None:
        self.__name__ = "specconv_segment"  # fx names its call after this
        self._module, self._fixed, self._settings = module, fixed, settings
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._outputs = module.graph.output_node().all_input_nodes
        self._input_orders = [memory_order(node.meta["val"]) for node in self._inputs[fixed:]]
        self._output_orders = [memory_order(node.meta["val"]) for node in self._outputs]
        self._restorers = [order and np.argsort(order).tolist() for order in self._output_orders]
        self._convolutions = len(
            module.graph.find_nodes(op="call_function", target=layers.aten.convolution.default)
        )
        self._dtype = types_of(module.graph)[0]
        self._output_types = [node.meta["val"].dtype for node in self._outputs]
        self._rounding = Rounding(module.graph)
        # PyTorch runs one compiled graph for every model of a class, so weights tell them apart.
        self._models: Models = {}
        self._gradients = GradientMemory()
        self._lock = threading.Lock()
        weakref.finalize(self, _forget_all, self._models)

    def __call__(self, *arguments: Any) -> Sequence[Tensor]:
        _core.set_thread_count(torch.get_num_threads())
        inputs = list(map(_as_input, arguments[self._fixed :], self._input_orders))
        wanted = [getattr(value, "requires_grad", False) for value in inputs]
        try:
            if self._settings.trains and torch.is_grad_enabled() and any(wanted):
                model = self._model_for((), wanted)
                results = Differentiated.apply(model, self._count_pass, self._gradients, *inputs)
            else:
                model = self._model_for(arguments[: self._fixed], [])
                results = model.run(list(map(exported, inputs)), allocate)
        except (ValueError, MemoryError) as error:  # past a limit, or PyTorch has a better message
            entry = _ledger.Entry("a part of a compiled graph", "forward", False, str(error))
            return _ledger.timed(entry, self._module.forward)(*arguments)  # type: ignore[no-any-return]
        self._count_pass()
        pairs = zip(map(_in_type, results, self._output_types), self._restorers, strict=True)
        return [result.permute(order) if order else result for result, order in pairs]

    def _count_pass(self) -> None:
        _ledger.count_compiled(self._convolutions)

    def _model_for(self, weights: Sequence[Tensor], wants_gradient: list[int]) -> _core.Model:
        precision = self._rounding.precision()
        key = (precision, *map(id, weights), *wants_gradient)
        with self._lock:
            if key not in self._models:
                algorithm, cap, _ = self._settings
                model = _core.Model(
                    self._write(weights, precision),
                    0,
                    algorithm,
                    cap,
                    list(map(int, wants_gradient)),
                )
                watchers = [
                    weakref.ref(weight, partial(_forget, self._models, key)) for weight in weights
                ]
                self._models[key] = model, watchers
                _ledger.watch(model)
            return self._models[key][0]

    def _write(self, weights: Sequence[Tensor], precision: Precision) -> Graph:
        graph = Graph(real=REAL_TYPES[self._dtype], precision=precision)
        writer = Writer(graph)
        values: dict[fx.Node, Any] = {}
        for node, weight in zip(self._inputs, weights, strict=False):
            numbers = _widened(weight.detach()).numpy().copy()
            values[node] = Symbol(graph.constant(numbers), node.meta["val"])
        for node, order in zip(self._inputs[self._fixed :], self._input_orders, strict=True):
            example, name = node.meta["val"], node.name
            is_size = not isinstance(example, Tensor)
            graph.inputs.append(Declaration(name, INT64 if is_size else graph.real, None))
            if order:
                name = graph.add("Transpose", name, perm=np.argsort(order).tolist())
            values[node] = Symbol(name, example)
        for node in self._module.graph.nodes:
            if node.op == "call_function":
                values[node] = writer.write(RULES[node.target], node, values.__getitem__)
        for node, order in zip(self._outputs, self._output_orders, strict=True):
            name = values[node].name
            graph.outputs.append(graph.add("Transpose", name, perm=order) if order else name)
        return graph


def _forget(models: Models, key: tuple[int, ...], _: object = None) -> None:
    if kept := models.pop(key, None):
        _ledger.retire(kept[0])


def _forget_all(models: Models) -> None:
    for key in list(models):
        _forget(models, key)


def memory_order(example: Any) -> list[int] | None:
    """A tensor's axes from the slowest to the fastest, or None if that is their own order."""
    if not isinstance(example, Tensor):
        return None
    hints = [
        stride.node.hint if isinstance(stride, torch.SymInt) else stride
        for stride in example.stride()
    ]
    order = sorted(range(example.ndim), key=lambda axis: -hints[axis])
    return order if order != sorted(order) else None


def _in_type(result: Tensor, dtype: torch.dtype) -> Tensor:
    return result if result.dtype == dtype else result.to(dtype)


def _widened(value: Tensor) -> Tensor:
    return value.float() if value.dtype in HALF_TYPES else value


def _as_input(value: Tensor | int, order: list[int] | None) -> Tensor | int:
    if not isinstance(value, Tensor):
        return value
    return _widened(value.permute(order) if order else value).contiguous()
