"""A part of an ATen graph that runs as one graph of the core."""

import time
import weakref
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx
from torch.utils.dlpack import to_dlpack

from specconv import _core
from specconv._graph import DTYPES, INT64, Declaration, Graph, Precision
from specconv._plans import Options
from specconv.torch import _ledger
from specconv.torch._compile import layers, resizing, views
from specconv.torch._compile.backward import REAL_TYPES, Results, ReusedMemory, keep, kept_by
from specconv.torch._compile.facts import facts_of, is_plain, is_transformed
from specconv.torch._compile.in_pytorch import below_autocast, watched
from specconv.torch._compile.precision import Rounding
from specconv.torch._compile.writer import Symbol, Writer
from specconv.torch._precision import HALF_TYPES

RULES = layers.RULES | resizing.RULES | views.RULES
# Each model is kept with weak references to its frozen weights.
Models = dict[tuple[int, ...], tuple[_core.Model, object]]
Flags = Sequence[bool]  # which arguments required a gradient in the forward pass
Order = list[int] | None  # see memory_order


class Settings(NamedTuple):
    options: Options  # the hook takes them too, for the convolutions that stay with PyTorch
    prepared_cap_bytes: int
    freezes: bool


class Part(NamedTuple):
    module: fx.GraphModule
    dtype: torch.dtype  # what the core computes in
    fixed: int  # how many of the first inputs are frozen weights
    trains: bool  # then only the first output has a gradient
    copied: list[bool]  # the inputs that may change before the backward pass
    input_orders: list[Order]
    output_orders: list[Order]


class Segment:
    """Takes and returns what the part's module does."""

    def __init__(self, part: Part, settings: Settings) -> None:
        self.__name__ = "specconv_segment"  # fx names its call after this
        self._part, self._settings = part, settings
        graph = part.module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._outputs = graph.output_node().all_input_nodes
        self._input_orders = part.input_orders[part.fixed :]
        self._convolutions = len(graph.find_nodes(op="call_function", target=layers.CONVOLUTION))
        self._rounding = Rounding(graph)
        # PyTorch runs one compiled graph for every model of a class, so weights tell them apart.
        self._models: Models = {}
        self._memory = ReusedMemory()
        weakref.finalize(self, _forget_all, self._models)

    def __call__(self, *arguments: Any) -> Any:
        why = "torch.func or forward-mode differentiation is active"
        if not is_transformed():
            try:
                return self._run(arguments)
            except (ValueError, MemoryError) as error:  # PyTorch runs it, or says why not
                why = str(error)
        return self._left_to_pytorch(self._in_pytorch, "forward", why)(*arguments)

    def _run(self, arguments: Sequence[Any]) -> Any:
        start, fixed = time.perf_counter(), self._part.fixed
        _core.set_thread_count(torch.get_num_threads())
        if self._part.trains and any(map(_requires_grad, arguments)):
            pairs = zip(arguments, self._part.copied, strict=True)
            results = _Differentiated.apply(
                self, *(self._memory.copy(x) if flag else x for x, flag in pairs)
            )
        else:
            model = self._model_for(arguments[:fixed], [])
            arrays = list(map(self._exported, arguments[fixed:], self._input_orders))
            model.run(arrays, made := Results())
            results = self._imported(made.tensors)
        _ledger.count_part(self._convolutions, time.perf_counter() - start)
        return results

    def start(self, arguments: Sequence[Any]) -> tuple[_core.Pending, list[Tensor]]:
        model = self._model_for((), list(map(_requires_grad, arguments)))
        arrays = list(map(self._exported, arguments, self._input_orders))
        pending = _core.Pending(model, arrays, made := Results())
        return pending, self._imported(made.tensors)

    def finish(
        self, pending: _core.Pending, arguments: Sequence[Any], wanted: Flags, gradient: Tensor
    ) -> list[Tensor]:
        start = time.perf_counter()
        _core.set_thread_count(torch.get_num_threads())
        given = zip(
            (*arguments, gradient), (*self._input_orders, self._part.output_orders[0]), strict=True
        )
        arrays = [
            self._exported(*pair) if is_read else None
            for pair, is_read in zip(given, pending.reads(), strict=False)
        ]
        retains = torch._C._autograd._get_current_graph_task_keep_graph()
        pending.backward(arrays, retains, made := Results(self._memory.allocate))
        found = iter(made.tensors)
        gradients = [
            _restored(each, order) if (each := next(found)).numel() else torch.zeros_like(argument)
            for argument, order in compress(zip(arguments, self._input_orders, strict=True), wanted)
        ]
        _ledger.count_part(self._convolutions, time.perf_counter() - start)
        return gradients

    def replay(self, arguments: Sequence[Any], wanted: Flags, gradient: Tensor) -> Any:
        """The same gradients, from both passes in PyTorch."""

        def both_passes(makes_graph: bool) -> Any:
            with torch.enable_grad():
                own = list(map(_own_alias, arguments, wanted))
                result = self._in_pytorch(*own)[0]
            return torch.autograd.grad(
                result, list(compress(own, wanted)), gradient, create_graph=makes_graph
            )

        why = "its gradient is batched or differentiated"
        return self._left_to_pytorch(both_passes, "backward", why)(torch.is_grad_enabled())

    def _in_pytorch(self, *arguments: Any) -> Any:
        return below_autocast(_InAnyLayout(self._part.module).run)(*arguments)

    def _left_to_pytorch(self, function: Any, passes: str, why: str) -> Any:
        facts = facts_of(self._outputs[0])
        entry = _ledger.Entry(f"the part up to {facts.layer}", passes, False, why, facts.place)
        return watched(function, entry, self._settings.options)

    def _exported(self, value: Tensor | float, order: Order) -> Any:
        if isinstance(value, Tensor):
            value = value.detach().permute(order) if order else value.detach()
            return to_dlpack(_widened(value).contiguous().resolve_neg())
        if isinstance(value, float):
            return np.array(value, DTYPES[REAL_TYPES[self._part.dtype]])
        return np.array([value], np.int64)

    def _imported(self, results: list[Tensor]) -> list[Tensor]:
        triples = zip(results, self._outputs, self._part.output_orders, strict=True)
        return [_restored(y.to(node.meta["val"].dtype), order) for y, node, order in triples]

    def _model_for(self, weights: Sequence[Tensor], wants_gradient: list[bool]) -> _core.Model:
        precision = self._rounding.precision(self._settings.options.allows_int16)
        key = (precision, *map(id, weights), *wants_gradient)
        if key not in self._models:
            graph, (options, cap, _) = self._write(weights, precision), self._settings
            model = _core.Model(graph, 0, options.algorithm, cap, wants_gradient)
            watchers = [
                weakref.ref(weight, partial(_forget, self._models, key)) for weight in weights
            ]
            self._models.setdefault(key, (model, watchers))  # another thread may have been first
            _ledger.watch(model)
        return self._models[key][0]

    def _write(self, weights: Sequence[Tensor], precision: Precision) -> Graph:
        graph = Graph(real=REAL_TYPES[self._part.dtype], precision=precision)
        writer = Writer(graph)
        values: dict[fx.Node, Any] = {}
        for node, weight in zip(self._inputs, weights, strict=False):
            numbers = _widened(weight.detach()).numpy().copy()
            values[node] = Symbol(graph.constant(numbers), node.meta["val"])
        for node, order in zip(self._inputs[len(weights) :], self._input_orders, strict=True):
            example, name = node.meta["val"], node.name
            is_size = isinstance(example, torch.SymInt)
            graph.inputs.append(Declaration(name, INT64 if is_size else graph.real, None))
            if order:
                name = graph.add("Transpose", name, perm=_inverse(order))
            values[node] = Symbol(name, example)
        for node in self._part.module.graph.nodes:
            if node.op == "call_function":
                values[node] = writer.write(RULES[node.target], node, values.__getitem__)
        for node, order in zip(self._outputs, self._part.output_orders, strict=True):
            name = values[node].name
            graph.outputs.append(graph.add("Transpose", name, perm=order) if order else name)
        return graph


class _Differentiated(torch.autograd.Function):
    """A segment that trains. Only its first result has a gradient."""

    @staticmethod
    def forward(ctx: Any, segment: Segment, *arguments: Any) -> Any:
        ctx.pending, results = segment.start(arguments)
        ctx.segment = segment
        keep(ctx, arguments)
        ctx.mark_non_differentiable(*results[1:])
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]  # compiled code may call it
    def backward(ctx: Any, gradient: Tensor | None, *_: None) -> Any:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        arguments, wanted = kept_by(ctx), ctx.needs_input_grad[1:]
        # The core's backward pass can be neither differentiated again nor batched by vmap.
        if torch.is_grad_enabled() or is_transformed() or not is_plain(gradient):
            gradients = iter(ctx.segment.replay(arguments, wanted, gradient))
        else:
            gradients = iter(ctx.segment.finish(ctx.pending, arguments, wanted, gradient))
        return None, *(next(gradients) if flag else None for flag in wanted)


def _forget(models: Models, key: tuple[int, ...], _: object = None) -> None:
    if kept := models.pop(key, None):
        _ledger.retire(kept[0])


def _forget_all(models: Models) -> None:
    for key in list(models):
        _forget(models, key)


def memory_order(example: Any) -> Order:
    """A tensor's axes from the slowest to the fastest, or None if that is their own order."""
    if not isinstance(example, Tensor):
        return None
    hints = [s.node.hint if isinstance(s, torch.SymInt) else s for s in example.stride()]
    order = sorted(range(example.ndim), key=lambda axis: -hints[axis])
    return order if order != sorted(order) else None


class _InAnyLayout(fx.Interpreter):
    """The trace's views rely on eager PyTorch's strides, which a part's inputs may not have."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target in (layers.aten.view.default, layers.aten._unsafe_view.default):
            return args[0].reshape(args[1])
        return args[0] if target is layers.aten.as_strided.default else target(*args, **kwargs)


def _own_alias(value: Any, is_wanted: bool) -> Any:
    """One argument may come from another, and autograd must not follow that in a replay."""
    if not isinstance(value, Tensor):
        return value
    is_attached = is_wanted and value.requires_grad
    return value.view_as(value) if is_attached else value.detach().requires_grad_(is_wanted)


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _restored(result: Tensor, order: Order) -> Tensor:
    return result.permute(_inverse(order)).detach() if order else result  # autograd limits views


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _widened(value: Tensor) -> Tensor:
    return value.float() if value.dtype in HALF_TYPES else value
