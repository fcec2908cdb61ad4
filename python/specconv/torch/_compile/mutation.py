"""Which nodes of an ATen graph share memory, and which change it."""

import operator
from typing import Any

import torch
from torch import fx


def _arguments(node: fx.Node) -> list[tuple[Any, fx.Node]]:
    """What the schema says of each tensor that the node may share or change."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return []
    found: list[tuple[Any, fx.Node]] = []
    for index, formal in enumerate(node.target._schema.arguments):
        given = node.args[index] if index < len(node.args) else node.kwargs.get(formal.name)
        tensors = given if isinstance(given, list | tuple) else [given]
        if formal.alias_info is not None:
            found += [(formal.alias_info, each) for each in tensors if isinstance(each, fx.Node)]
    return found


def mutated_by(node: fx.Node) -> list[fx.Node]:
    return [source for info, source in _arguments(node) if info.is_write]


def _shared_with(node: fx.Node) -> list[fx.Node]:
    if node.target is torch.ops.aten._unsafe_view.default:  # its schema hides that it is a view
        return node.all_input_nodes[:1]
    if node.target is operator.getitem:
        return [source for source in node.all_input_nodes if _shared_with(source)]
    returns = node.target._schema.returns if isinstance(node.target, torch._ops.OpOverload) else []
    return (
        [source for _, source in _arguments(node)]
        if any(each.alias_info for each in returns)
        else []
    )


def aliases_of(node: fx.Node) -> set[fx.Node]:
    """The node, and all whose results may lie in the same memory."""
    found, waiting = {node}, [node]
    while waiting:
        latest = waiting.pop()
        users = [user for user in latest.users if latest in _shared_with(user)]
        waiting += (new := {*_shared_with(latest), *users} - found)
        found |= new
    return found


def out_of_place(node: fx.Node) -> Any:
    """The pure form of an in-place operation, if nothing else would see the change. Else None."""
    changed = mutated_by(node)
    if len(changed) != 1 or not isinstance(node.target, torch._ops.OpOverload):
        return None
    # A trace gives later readers this node, so only other views and the caller could see it.
    target = changed[0]
    while len(target.users) == 1 and len(_shared_with(target)) == 1 and not mutated_by(target):
        (target,) = _shared_with(target)
        if len(target.users) > 1:
            return None
    has_views = any(target in _shared_with(user) for user in target.users if user is not node)
    if target.op != "call_function" or _shared_with(target) or (target is changed[0] and has_views):
        return None
    family = getattr(torch.ops.aten, node.target._opname.removesuffix("_"), None)
    return getattr(family, node.target._overloadname, None)
