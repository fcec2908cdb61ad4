"""Mends three places where Dynamo would keep a network from reaching a back end whole.

The patches are process-wide, so each has to be right under other back ends too.
"""

import functools
import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch._dynamo import utils
from torch._dynamo.variables import TupleVariable, torch_function
from torch.utils._pytree import tree_leaves, tree_map_only

# Training schedules change the rate or momentum of these, which never affects a result's shape.
_TAKE_RATES = (F.batch_norm, F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, "bernoulli_")


def has_changing_rate(target: Any, *arguments: Any) -> bool:
    return target in _TAKE_RATES and any(
        isinstance(leaf, torch.SymFloat) and leaf.node.expr.free_symbols and leaf.node.has_hint()
        for leaf in tree_leaves(arguments)
    )


def at_this_rate(*arguments: Any) -> Any:
    return tree_map_only(
        torch.SymFloat, lambda rate: rate.node.hint if rate.node.has_hint() else rate, arguments
    )


def _watch_calls() -> None:
    run_node = utils.run_node

    def run_call(tracer: Any, node: Any, args: Any, kwargs: Any, nnmodule: Any) -> Any:
        if "monai.data" in sys.modules:  # it may be imported at any time
            _trace_metadata(sys.modules["monai.data"])
        # Dynamo would compile anew for each dropout rate, and give up after eight.
        if has_changing_rate(node.target, args, kwargs):
            args, kwargs = at_this_rate(args, kwargs)
        return run_node(tracer, node, args, kwargs, nnmodule)

    utils.run_node = run_call


def _see_subclasses_in_tuples() -> None:
    """Dynamo finds tensor subclasses only in lists, so `torch.cat((a, b))` would lose the class."""
    flatten = torch_function._flatten_vts

    def flatten_tuples(vts: Any) -> Any:
        return [
            leaf
            for each in flatten(vts)
            for leaf in (
                flatten_tuples(each.items)
                if each.is_realized() and isinstance(each, TupleVariable)
                else [each]
            )
        ]

    torch_function._flatten_vts = flatten_tuples


@functools.cache
def _trace_metadata(monai: Any) -> None:
    """MONAI copies a MetaTensor's `__dict__`, at which Dynamo would end a graph for each layer."""
    objects, tensors = monai.MetaObj, monai.MetaTensor
    fields = tuple(vars(objects()))

    @torch.compiler.substitute_in_graph(tensors.update_meta, skip_signature_check=True)
    def _(results: Any, function: Any, arguments: Any, keywords: Any) -> Any:
        sources = list(objects.flatten_meta_objs(arguments, keywords.values()))
        is_batch = any(source.is_batch for source in sources)
        updated = []
        for index, result in enumerate(results):
            if isinstance(result, tensors) and not monai.get_track_meta():
                result = result.as_tensor()
            elif isinstance(result, tensors):
                for field in fields:
                    value = getattr(sources[0], field)
                    setattr(result, field, value if is_batch else objects.copy_items(value))
                if is_batch:
                    result = tensors._handle_batched(
                        result, index, None, function, arguments, keywords
                    )
            updated.append(result)
        return tuple(updated) if isinstance(results, tuple) else updated


_watch_calls()
_see_subclasses_in_tuples()
