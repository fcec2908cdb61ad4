"""Finds in-place operations that can safely be made pure, and inputs that share memory."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx

from specconv.torch._call import span_of
from specconv.torch._compile.facts import Memory, facts_of, memory_of, tensors_in

aten = torch.ops.aten
_address_of = vars(torch._C)["_data_address"]  # `stamp` would take `data_ptr` for a write


def pure_form(target: Any) -> Any:
    """Such as `relu` for `relu_`. A function that is not in place is returned as it is."""
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        return target
    family = getattr(aten, target._opname.removesuffix("_"), None)
    return getattr(family, target._overloadname, target)


def make_out_of_place(graph: fx.Graph, wanted: Collection[Any]) -> None:
    """Makes in-place nodes pure, where `wanted` has the pure form and no alias is read later."""
    positions = {node: position for position, node in enumerate(graph.nodes)}
    last_read: defaultdict[Memory | None, int] = defaultdict(int)
    exposed: set[Memory | None] = set()
    for node, position in positions.items():
        facts = facts_of(node)
        reads = [positions[user] for user in node.users]
        if not facts.is_understood:
            exposed |= {*map(memory_of, tensors_in(node.meta["val"])), *facts.writes}
        elif facts.writes and facts.why_whole is None and pure_form(node.target) in wanted:
            is_seen = facts.memory in exposed or last_read[facts.memory] > position
            # Under `no_grad`, the result would keep the history of what it replaces.
            if not is_seen and (facts.mode.has_grad or not facts.requires_grad):
                _purify(node)
        for tensor in tensors_in(node.meta.get("val")):
            last_read[memory_of(tensor)] = max([last_read[memory_of(tensor)], *reads])


def _purify(node: fx.Node) -> None:
    node.target, facts_of(node).writes = pure_form(node.target), frozenset()
    example, *others = (source.meta["val"] for source in node.all_input_nodes)
    if not others or not isinstance(others[0], Tensor):
        return
    # In place, the result keeps the first operand's type.
    if (promoted := torch.result_type(example, others[0])) != example.dtype:
        with node.graph.inserting_after(node):
            cast = node.graph.call_function(aten._to_copy.default, (), {"dtype": example.dtype})
        node.replace_all_uses_with(cast)
        cast.args, cast.meta = (node,), node.meta | {"facts": replace(facts_of(node))}
        node.meta["val"] = example.to(promoted)


def overlapping(inputs: Sequence[Any], plain: Sequence[int], written: set[int]) -> frozenset[int]:
    """The indices among `plain` of inputs that may overlap, where one of them is written to."""
    spans = []
    for index in plain:
        tensor = inputs[index]
        start = _address_of(tensor) + tensor.storage_offset() * tensor.itemsize
        length = tensor.nbytes if tensor.is_contiguous() else span_of(tensor) * tensor.itemsize
        spans.append((start, start + length, index))
    found: set[int] = set()
    cluster: list[int] = []
    reach = 0
    for start, end, index in sorted(spans):
        if start >= reach:
            cluster = []
        cluster.append(index)
        reach = max(reach, end)
        if len(cluster) > 1 and not written.isdisjoint(cluster):
            found.update(cluster)
    return frozenset(found)
