"""Rewrites Dynamo's graph, call by call, in the operations that specconv knows.

To open a call is to replace it by the ATen operations that it runs. That is done only to PyTorch's
own functions, and only if every operation has a rule. Any other call stays as the user wrote it.
"""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, rebind_unbacked
from torch.utils._pytree import tree_leaves, tree_map_only

from specconv.torch._compile import layers
from specconv.torch._compile.dynamo import at_this_rate, has_changing_rate
from specconv.torch._compile.eager_calls import restore_eager_calls
from specconv.torch._compile.facts import (
    UNKNOWN,
    Facts,
    Memory,
    Mode,
    facts_of,
    is_plain,
    is_transformed,
    memory_of,
    tensors_in,
)
from specconv.torch._compile.labels import layer_of, name_of, place_of
from specconv.torch._compile.memory import make_out_of_place, pure_form
from specconv.torch._compile.recording import Recorder, Step, snapshot
from specconv.torch._compile.scalars import SYMBOLIC, Scalars
from specconv.torch._compile.segment import RULES
from specconv.torch._compile.substitutes import MAKERS, SUBSTITUTES, update_statistic

aten = torch.ops.aten

# The functions of these modules do nothing but run ATen operations.
_PLAIN_MODULES = {
    *("_operator", "builtins", "einops.einops"),
    *("torch", "torch._ops.aten", "torch._tensor", "torch.functional", "torch.nn.functional"),
    *("torch._C._fft", "torch._C._linalg", "torch._C._nn", "torch._C._special"),
}
# PyTorch runs these steps of a call that is opened, such as the noise of a dropout.
_SIDE_STEPS = {*MAKERS, aten.bernoulli_.float, update_statistic}


class Trace(NamedTuple):
    module: fx.GraphModule
    saved: set[Memory]  # what eager PyTorch keeps for its backward pass


def trace(module: fx.GraphModule, inputs: Sequence[Any]) -> Trace:
    fake_mode = torch._guards.TracingContext.get().fake_mode
    assert fake_mode is not None
    restore_eager_calls(module)
    with (
        enable_python_dispatcher(),
        fake_mode,
        mock.patch.object(fake_mode, "allow_non_fake_inputs", True),
        torch.set_grad_enabled(torch.is_grad_enabled()),  # the graph may end in another mode
    ):
        tracer = _Tracer(module)
        tracer.run(*inputs)
        _drop_unread(tracer.traced)
        make_out_of_place(tracer.traced, RULES)
        _drop_unread(tracer.traced)
    return Trace(fx.GraphModule(module, tracer.traced), tracer.saved)


def _drop_unread(graph: fx.Graph) -> None:
    for node in reversed(graph.nodes):
        facts = facts_of(node)
        is_pure = node.op == "call_function" and facts.why_whole is None and not facts.writes
        if is_pure and not node.users and node.target not in _SIDE_STEPS:
            graph.erase_node(node)


class _Tracer(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.traced = fx.Graph()
        self.saved: set[Memory] = set()
        self._tensors: dict[int, tuple[Tensor, fx.Node]] = {}  # by id; held, so no id is reused
        self._calls: dict[fx.Node, fx.Node] = {}  # Dynamo's nodes that stay as they are
        self._scalars = Scalars(self._add_helper)
        self._facts = Facts(Mode.current())  # of the call at hand

    def run_node(self, node: fx.Node) -> Any:
        self._facts = Facts(Mode.current(), layer_of(node), place_of(node))
        if node.op == "output":
            self.traced.output(self._operands(node.args[0])).meta["facts"] = self._facts
            return None
        if node.op in ("placeholder", "get_attr"):
            return self._add_input(node, super().run_node(node))
        example = node.meta.get("example_value")
        is_scalar = isinstance(example, SYMBOLIC | torch.Size | int | float)
        if is_scalar and not free_unbacked_symbols(example) and self._is_understood(node):
            scalars = example if isinstance(example, torch.Size) else [example]
            reads_tensor = tensors_in(self.fetch_args_kwargs_from_env(node))
            if not reads_tensor or not all(map(self._scalars.knows, scalars)):
                self._add_whole(node, self._operands((node.args, node.kwargs)), example, "", [])
            return example
        return self._add_call(node)

    def _add_input(self, node: fx.Node, real: Any) -> Any:
        value = _fake_like(node.meta.get("example_value", real), real)
        self._facts.is_understood = False
        added = self._calls[node] = self.traced.node_copy(node)
        added.type, added.meta = None, {"is_weight": _is_weight(node, real)}
        self._describe(added, value, snapshot(value))
        for axis, size in enumerate(value.shape if isinstance(value, Tensor) else ()):
            if not self._scalars.knows(size):
                self._scalars.bind(size, self._add_helper(Tensor.size, [added, axis], size))
        return value

    def _is_understood(self, node: fx.Node) -> bool:
        if node.op == "call_method":
            return isinstance(self.env.get(node.args[0]), Tensor | SYMBOLIC)  # type: ignore[arg-type]
        module = getattr(node.target, "__module__", None)
        return node.op == "call_function" and module in _PLAIN_MODULES

    def _add_call(self, node: fx.Node) -> Any:
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        given, was_transformed = tensors_in(arguments, keywords), is_transformed()
        if node.target is operator.getitem and isinstance(arguments[0], list | tuple):
            result = super().run_node(node)
            if node.args[0] in self._calls:
                return self._add_whole(node, self._operands((node.args, {})), result, "", [])
            return result
        operands = self._operands((node.args, node.kwargs))  # before the call changes any
        is_understood = self._is_understood(node) and not was_transformed
        can_open = is_understood and all(
            is_plain(tensor) and not free_unbacked_symbols(tensor) for tensor in given
        )
        recorder = Recorder()
        result, can_open = self._run_call(node, recorder, can_open)
        steps = recorder.steps_behind(result)
        name = name_of(node.target)
        self._facts.convolves = any(step.target is layers.CONVOLUTION for step in recorder.steps)

        # A call may have no steps and do nothing (`contiguous`), or do something (`retain_grad`).
        is_idle = isinstance(result, Tensor) and not name.endswith("_")
        is_understood = is_understood and bool(steps or is_idle)
        if can_open and is_understood and self._can_follow(steps, result):
            for step in steps:
                self._add_step(step)
            return result
        written = [each for step in steps for each in step.written] if is_understood else given
        self._facts.is_understood = is_understood
        if is_transformed() and not was_transformed:
            self._facts.writes = frozenset([UNKNOWN])  # ends all parts before the transform
        why = f"specconv lacks {name}" if given or tensors_in(result) else ""
        if any(map(free_unbacked_symbols, given)):
            why = "a size depends on the data"
        return self._add_whole(node, operands, result, why, written)

    def _run_call(self, node: fx.Node, recorder: Recorder, can_open: bool) -> tuple[Any, bool]:
        """The result, and whether the call can still be opened."""

        def note_saved(tensor: Tensor) -> Tensor:
            self.saved.add(memory_of(tensor))
            return tensor

        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        is_watched = bool(tensors_in(arguments, keywords)) and not is_transformed()
        # The hooks also hide this trace from an activation checkpoint around the compiled code.
        hooks = torch.autograd.graph.saved_tensors_hooks(note_saved, lambda tensor: tensor)
        result = NotImplemented
        with self._recordable_mode(node), hooks if is_watched else nullcontext():
            if can_open and node.target in SUBSTITUTES:
                result = SUBSTITUTES[node.target](recorder, *arguments, **keywords)
            if result is NotImplemented:
                if has_changing_rate(node.target, arguments, keywords):
                    arguments, keywords = at_this_rate(arguments, keywords)
                    can_open = False
                with recorder if is_watched else nullcontext():
                    result = getattr(self, node.op)(node.target, arguments, keywords)
        rebind_unbacked(torch._guards.TracingContext.get().fake_mode.shape_env, node, result)  # type: ignore[union-attr]
        torch.clear_autocast_cache()  # or the next call would read a cast that this one made
        return result, can_open

    def _recordable_mode(self, node: fx.Node) -> AbstractContextManager[None]:
        """Under `inference_mode`, a recorder would see the call and not its ATen operations."""
        mode = self._facts.mode
        examples = [each.meta.get("example_value") for each in (node, *node.all_input_nodes)]
        if mode.is_inference and tensors_in(examples):
            return mode._replace(is_inference=False).entered()
        return nullcontext()

    def _can_follow(self, steps: list[Step], result: Any) -> bool:
        """Whether the steps are known, and make the result from values that the graph has."""
        made: set[int] = set()

        def is_known(value: Any) -> bool:
            return id(value) in made or id(value) in self._tensors

        for step in steps:
            leaves = tree_leaves((step.arguments, step.keywords))
            if not (
                (pure_form(step.target) in RULES or step.target in _SIDE_STEPS)
                and all(map(is_known, tensors_in(leaves)))
                and all(map(self._scalars.knows, leaves))
            ):
                return False
            made.update(map(id, tensors_in(step.result)))
        results = result if isinstance(result, list | tuple) else [result]
        return all(map(is_known, results))

    def _add_step(self, step: Step) -> None:
        arguments = step.arguments
        # Under `dynamic=True` every float is a symbol, though few will ever change.
        is_free = step.target in _SIDE_STEPS or pure_form(step.target) in layers.ARITHMETIC
        if not is_free and not torch._dynamo.config.assume_static_by_default:
            arguments = tree_map_only(torch.SymFloat, float, arguments)
        operands, keywords = self._operands((arguments, step.keywords))
        if step.target in MAKERS:
            operands = (self._stand_in(arguments[0]) or operands[0], *operands[1:])
        node = self.traced.call_function(step.target, operands, keywords)
        self._describe(node, step.result, step.example)
        facts_of(node).writes = frozenset(map(memory_of, step.written))
        facts_of(node).saves_result = facts_of(node).memory in self.saved
        facts_of(node).convolves = step.target is layers.CONVOLUTION
        if isinstance(step.result, list | tuple):
            for index, pair in enumerate(zip(step.result, step.example, strict=True)):
                self._describe(self.traced.call_function(operator.getitem, (node, index)), *pair)

    def _stand_in(self, tensor: Tensor) -> fx.Node | None:
        """A tensor of that layout and type, if its sizes are known without it."""
        layout = list(tensor.shape), list(tensor.stride())
        if not all(map(self._scalars.knows, tree_leaves(layout))):
            return None
        dtype, device = tensor.dtype, tensor.device

        def untouched(*shape_and_strides: Any) -> Tensor:
            return torch.empty_strided(*shape_and_strides, dtype=dtype, device=device)

        return self._add_helper(untouched, self._operands(layout), None)

    def _add_whole(
        self, node: fx.Node, operands: Any, result: Any, why: str, written: list[Tensor]
    ) -> Any:
        added = self._calls[node] = self.traced.call_function(self._function_of(node), *operands)
        self._facts.why_whole = why
        self._facts.writes |= frozenset(map(memory_of, written))
        # That a call gave back its argument here is no proof that it will each time.
        if isinstance(result, Tensor) and id(result) in self._tensors and is_plain(result):
            is_changed = any(result is each for each in written)
            result = result if is_changed and self._facts.is_understood else aten.alias(result)
        self._describe(added, result, snapshot(result))
        for tensor in written:
            if tensor is not result and id(tensor) in self._tensors:
                self._describe_again(tensor)
        return result

    def _function_of(self, node: fx.Node) -> Callable[..., Any]:
        target: Any = node.target
        if node.op == "call_module":
            return _named(target, self.fetch_attr(target).__call__)
        if node.op == "call_method":
            return _named(target, lambda owner, *a, **k: getattr(owner, target)(*a, **k))
        return target  # type: ignore[no-any-return]

    def _add_helper(self, function: Any, arguments: Sequence[Any], example: Any) -> fx.Node:
        node = self.traced.call_function(function, tuple(arguments))
        node.meta = {"val": example, "facts": Facts(self._facts.mode)}
        return node

    def _describe(self, node: fx.Node, value: Any, example: Any) -> None:
        facts = replace(self._facts, requires_grad=any(t.requires_grad for t in tensors_in(value)))
        node.meta |= {"val": example, "facts": facts}
        self._scalars.bind(value, node)
        if isinstance(value, Tensor):
            facts.memory = memory_of(value)
            self._tensors[id(value)] = value, node

    def _describe_again(self, tensor: Tensor) -> None:
        """Gives a tensor a new node, after its shape or its `requires_grad` has changed."""
        node = self._add_helper(_unchanged, [self._tensors[id(tensor)][1]], snapshot(tensor))
        facts_of(node).memory = memory_of(tensor)
        facts_of(node).requires_grad = tensor.requires_grad
        self._tensors[id(tensor)] = tensor, node

    def _operands(self, values: Any) -> Any:
        """Replaces Dynamo's nodes, and the values that they gave, by nodes of the new graph."""

        def operand(value: Any) -> Any:
            if isinstance(value, fx.Node):
                is_tensor = isinstance(self.env[value], Tensor)
                kept = None if is_tensor else self._calls.get(value)
                return kept or self._operands(self.env[value])
            if isinstance(value, Tensor):
                if value.requires_grad != facts_of(self._tensors[id(value)][1]).requires_grad:
                    self._describe_again(value)  # as after a write through another view
                return self._tensors[id(value)][1]
            return self._scalars.operand(value) if isinstance(value, SYMBOLIC) else value

        if isinstance(values, torch.Size):
            return tuple(map(operand, values))
        return fx.node.map_aggregate(values, operand)


def _unchanged(tensor: Tensor) -> Tensor:
    return tensor


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    call.__name__ = re.sub(r"\W", "_", name)
    return call


def _fake_like(example: Any, real: Any) -> Any:
    if not isinstance(example, Tensor):
        return example
    if not is_plain(real):
        return torch._guards.TracingContext.get().fake_mode.from_tensor(real)  # type: ignore[union-attr]
    fake = torch.empty_strided(
        example.shape, example.stride(), dtype=example.dtype, device=example.device
    )
    fake.requires_grad = real.requires_grad
    with torch.enable_grad():
        return fake if real.is_leaf else fake.clone()  # a leaf could not be changed in place


def _is_weight(node: fx.Node, real: Any) -> bool:
    """A parameter or a buffer. To Dynamo, any other tensor of a module is static too."""
    is_static = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return bool(is_static) and (isinstance(real, torch.nn.Parameter) or "_buffers_" in node.name)
