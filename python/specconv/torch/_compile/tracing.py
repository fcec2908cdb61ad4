"""A training graph's forward pass in ATen's operations, to run under PyTorch's own autograd.

The core adds the backward pass of its own parts, so nothing else needs to be traced.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx

from specconv.torch._call import DeclinedError
from specconv.torch._compile.layers import normalize_batch
from specconv.torch._compile.mutation import aliases_of, mutated_by, out_of_place
from specconv.torch._compile.segment import RULES

aten = torch.ops.aten

# A trace would lose what these tell autograd.
_SPEAKS_TO_AUTOGRAD = ("grad", "hook", "data_attr", "dual", "functorch")


def trace_forward(module: fx.GraphModule, inputs: Sequence[Any]) -> fx.GraphModule:
    for node in module.graph.nodes:
        name = str(getattr(node.target, "__name__", node.target))
        is_special = isinstance(node.target, torch._ops.HigherOrderOperator) or any(
            word in name for word in _SPEAKS_TO_AUTOGRAD
        )
        if is_special and node.op in ("call_function", "call_method"):
            raise DeclinedError(f"the graph uses {name}")
    if any(isinstance(value, Tensor) and not _is_plain(value) for value in inputs):
        raise DeclinedError("an input is not a plain tensor")

    fake_mode = torch._guards.TracingContext.get().fake_mode
    assert fake_mode is not None
    # Or a checkpoint around the call would count what the trace saves.
    unhooked = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: torch.empty(0))
    with enable_python_dispatcher(), fake_mode, unhooked, fx.traceback.preserve_node_meta():
        fakes = list(map(_fake_like, module.graph.find_nodes(op="placeholder"), inputs))
        traced: fx.GraphModule = make_fx(lambda *values: fx.Interpreter(module).run(*values))(
            *fakes
        )
        _simplify(traced.graph)
    traced.recompile()
    return traced


def _is_plain(tensor: Tensor) -> bool:
    is_known = type(tensor) in (Tensor, torch.nn.Parameter, torch._subclasses.FakeTensor)
    return is_known and tensor.layout == torch.strided and not tensor.is_quantized


def _fake_like(node: fx.Node, real: Any) -> Any:
    example = node.meta["example_value"]
    if not isinstance(example, Tensor):
        return example
    fake = torch.empty_strided(
        example.shape, example.stride(), dtype=example.dtype, device=example.device
    )
    fake.requires_grad = real.requires_grad
    return fake if real.is_leaf else fake.clone()  # autograd lets only the latter change in place


def _simplify(graph: fx.Graph) -> None:
    graph.eliminate_dead_code()
    for node in list(graph.nodes):
        if node.target in (aten.alias.default, aten.detach.default):  # a trace confuses the two
            raise DeclinedError("the graph uses detach or alias")
        if node.target is aten.native_dropout.default:
            _split_dropout(node)
        elif node.target in (aten.empty_like.default, aten.new_empty.default):
            _make_without_source(node)
        elif node.target is aten._native_batch_norm_legit.default:
            _put_off_statistics(node)
        elif (pure := out_of_place(node)) in RULES:
            node.target = pure
        elif mutated_by(node) and torch.Tag.inplace_view in node.target.tags:
            raise DeclinedError(f"the graph uses {node.target}")


def _insert(
    before: fx.Node, example: Any, target: Any, *arguments: Any, **keywords: Any
) -> fx.Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments, keywords)
    node.meta = before.meta | {"val": example}
    return node


def _make_without_source(node: fx.Node) -> None:
    """Dropout's noise needs only its input's shape, so it need not wait for that input."""
    example = node.meta["val"]
    if all(isinstance(size, int) for size in (*example.shape, *example.stride())):
        node.target, node.args = aten.empty_strided.default, (example.shape, example.stride())
        node.kwargs = {"dtype": example.dtype, "device": example.device}


def _split_dropout(node: fx.Node) -> None:
    """Into the steps of eager PyTorch on a CPU, which draw the same numbers."""
    x, rate, trains = node.args
    example = node.meta["val"][0]
    if (
        not trains
        or example.device.type != "cpu"
        or not isinstance(rate, float)
        or not 0 < rate < 1
        or any(user.args[1] != 0 for user in node.users)
    ):
        return
    empty = _insert(node, example, aten.empty_like.default, x)
    _make_without_source(empty)
    kept = _insert(node, example, aten.bernoulli_.float, empty, 1 - rate)
    noise = _insert(node, example, aten.div_.Scalar, kept, 1 - rate)
    product = _insert(node, example, aten.mul.Tensor, x, noise)
    for item in list(node.users):
        item.replace_all_uses_with(product)
        node.graph.erase_node(item)
    node.graph.erase_node(node)


def _put_off_statistics(node: fx.Node) -> None:
    """Running statistics that nothing else reads are brought up to date at the graph's end."""
    x, scale, bias, mean, variance, trains, momentum, epsilon = node.args
    readers = {
        user.target
        for kept in node.all_input_nodes
        if kept in (mean, variance)
        for alias in aliases_of(kept)
        for user in alias.users
    }
    if (
        not trains
        or not readers <= {node.target, _update}
        or any(user.args[1] != 0 for user in node.users)
    ):
        return
    examples = node.meta["val"]
    node.target, node.args = normalize_batch, (x, scale, bias, epsilon)
    for index, running in ((1, mean), (2, variance)):
        measured = _insert(node.next, examples[index], operator.getitem, node, index)
        _insert(node.graph.output_node(), None, _update, running, measured, momentum)


def _update(running: Tensor, measured: Tensor, momentum: float) -> None:
    running.data.lerp_(measured.to(running.dtype), momentum)
