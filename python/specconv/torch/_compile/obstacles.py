"""Which nodes of a traced graph stay with PyTorch, and why."""

import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from specconv._graph import Graph
from specconv.torch import _precision
from specconv.torch._call import DeclinedError
from specconv.torch._compile import layers, views
from specconv.torch._compile.backward import REAL_TYPES
from specconv.torch._compile.facts import facts_of
from specconv.torch._compile.memory import pure_form
from specconv.torch._compile.precision import product_type_of, types_of
from specconv.torch._compile.segment import RULES
from specconv.torch._compile.substitutes import MAKERS, update_statistic
from specconv.torch._compile.writer import Symbol, Writer

_MAX_RANK = 8
NO_WORK = ""  # the reason of a node that costs next to nothing, and has no row in the report


def find_obstacles(graph: fx.Graph, is_automatic: bool) -> dict[fx.Node, str]:
    obstacles: dict[fx.Node, str] = {}
    dtypes = types_of(graph)
    written = {memory for node in graph.nodes for memory in facts_of(node).writes}
    for node in graph.nodes:
        try:
            _check_kind(node, obstacles)
            if is_view(node) and facts_of(node).memory in written:
                raise DeclinedError(NO_WORK)
            if facts_of(node).saves_result and facts_of(node).memory in written:
                raise DeclinedError("its backward pass reads its result, which is changed")
            if is_automatic:
                _check_peer(node)
            if node.target is not operator.getitem:
                _try_writing(node, dtypes)
        except DeclinedError as reason:
            obstacles[node] = str(reason)
    for node in reversed(graph.nodes):
        if is_view(node) and node not in obstacles and _matters_to_autograd(node, obstacles):
            obstacles[node] = NO_WORK
    return obstacles


def is_view(node: fx.Node) -> bool:
    """A view that the core can also take, or an item of a list of views."""
    if node.target is operator.getitem:
        return facts_of(node).why_whole is None and is_view(node.all_input_nodes[0])
    return node.target in views.RULES and facts_of(node).why_whole is None


def _matters_to_autograd(view: fx.Node, obstacles: dict[fx.Node, str]) -> bool:
    """Whether the view cuts gradients off, or the user may see its own, so PyTorch must make it."""
    facts = facts_of(view)
    if not facts.mode.has_grad:
        return facts_of(view.all_input_nodes[0]).requires_grad and any(
            facts_of(user).mode.has_grad or user in obstacles or is_view(user)
            for user in view.users
        )
    return facts.requires_grad and any(
        user.op == "output" or not facts_of(user).is_understood for user in view.users
    )


def _check_kind(node: fx.Node, obstacles: dict[fx.Node, str]) -> None:
    facts = facts_of(node)
    if facts.why_whole is not None:
        raise DeclinedError(facts.why_whole)
    if node.target is update_statistic:
        raise DeclinedError(NO_WORK)
    if node.target in MAKERS or node.target is layers.aten.bernoulli_.float:
        raise DeclinedError("it makes a new tensor, such as dropout's noise")
    if facts.writes and pure_form(node.target) in RULES:
        raise DeclinedError("it changes a tensor that others can see")
    if node.op != "call_function" or node.target not in RULES:
        raise DeclinedError(NO_WORK)
    if node.target is operator.getitem and node.all_input_nodes[0] in obstacles:
        raise DeclinedError(NO_WORK)
    if _only_rounds(node):
        raise DeclinedError("it rounds to 16 bits")
    if facts.requires_grad and node.target in layers.ONLY_FORWARD:
        raise DeclinedError("specconv lacks its gradient")


def _only_rounds(node: fx.Node) -> bool:
    """As in `x.half().float()`. Other casts to 16 bits are the core's to make or leave out."""
    cast = layers.aten._to_copy.default
    is_narrowing = node.target is cast and node.meta["val"].dtype in _precision.HALF_TYPES
    return is_narrowing and any(user.target is cast for user in node.users)


def _check_peer(node: fx.Node) -> None:
    """Leaves products to PyTorch where it has AMX. The hook may still take a depthwise layer."""
    if (dtype := product_type_of(node)) and (objection := _precision.objection_to_dense(dtype)):
        raise DeclinedError(objection)


def _try_writing(node: fx.Node, dtypes: list[torch.dtype]) -> None:
    def symbol(source: fx.Node) -> Symbol:
        example = source.meta.get("val")
        if not isinstance(example, torch.SymFloat):
            _check(example, dtypes)
        elif node.target not in layers.ARITHMETIC:
            raise DeclinedError("a setting changes from call to call")
        return Symbol(source.name, example)

    result = node.meta["val"]
    _check(result[0] if isinstance(result, list | tuple) else result, dtypes)
    results = Writer(Graph()).write(RULES[node.target], node, symbol)
    if isinstance(results, list) and any(user.args[1] >= len(results) for user in node.users):  # type: ignore[operator]
        raise DeclinedError("its further results are read")


def _check(example: Any, dtypes: list[torch.dtype]) -> None:
    if not isinstance(example, Tensor | torch.SymInt):
        raise DeclinedError("an operand is neither a tensor nor a number")
    if free_unbacked_symbols(example):
        raise DeclinedError("a size depends on the data")
    if isinstance(example, torch.SymInt):
        return
    if example.dtype not in dtypes:
        beside = f" beside {dtypes[0]}" if example.dtype in REAL_TYPES else ""
        raise DeclinedError(f"{example.dtype} is not supported{beside}".replace("torch.", ""))
    if example.device.type != "cpu" or example.ndim > _MAX_RANK:
        raise DeclinedError(f"only tensors of up to {_MAX_RANK} axes on the CPU are supported")
