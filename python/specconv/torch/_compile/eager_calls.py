"""Eager PyTorch's calls, in place of those that Dynamo writes for PyTorch's own compiler."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._functorch.autograd_function import autograd_function_apply
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from specconv.torch._compile.backward import keep, kept_by


def restore_eager_calls(module: fx.GraphModule) -> None:
    for each in module.modules():
        if not isinstance(each, fx.GraphModule):
            continue
        for node in each.graph.nodes:
            if node.target is autograd_function_apply:
                for body in node.args[:2]:
                    _follow_callers_mode(getattr(each, body.target))
            if str(getattr(node.target, "__module__", "")).startswith("torch."):
                node.target = _EAGER_CALLS.get(getattr(node.target, "__name__", ""), node.target)
        each.recompile()


def _follow_callers_mode(body: fx.GraphModule) -> None:
    """Dynamo puts both passes of a Function under `no_grad`, which cuts a double backward off."""
    switches = body.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    for switch in switches[:1] + switches[1:][-1:]:
        body.graph.erase_node(switch)


def _checkpoint(body: fx.GraphModule, *arguments: Any, **options: Any) -> Any:
    """Dynamo's form of `checkpoint` would draw other random numbers when it recomputes."""
    if "_checkpoint_context_fn" in body.meta:
        options["context_fn"] = body.meta["_checkpoint_context_fn"]
    # Dynamo passes the module's own tensors too. `checkpoint` would forbid updating such a buffer.
    is_own = [hasattr(each, "_dynamo_static_input_type") for each in arguments]
    own = [each if flag else None for each, flag in zip(arguments, is_own, strict=True)]

    def with_own(*given: Any) -> Any:
        return body(
            *(each if each is not None else other for each, other in zip(own, given, strict=True))
        )

    others = (None if flag else each for each, flag in zip(arguments, is_own, strict=True))
    return checkpoint(with_own, *others, **options)


def _autograd_function(forward: Any, backward: Any, *arguments: Any, **options: Any) -> Any:
    """Dynamo's form of `Function.apply` would hold saved tensors until a garbage collection."""
    if "args_tensor_mask" in options:  # in PyTorch 2.9, the bodies take a context
        forward, backward = partial(forward, None), partial(backward, None)
    return _TracedFunction.apply((forward, backward, options), *arguments)


class _TracedFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, traced: tuple[Any, Any, dict[str, Any]], *arguments: Any) -> Any:
        forward, ctx.body, options = traced
        results, kept = forward(*arguments)
        keep(ctx, kept, options.get("saved_for_backward_idx"))
        listed = results if isinstance(results, Sequence) else [results]
        ctx.mark_dirty(*(listed[index] for index in options.get("dirty_idx", ())))
        ctx.mark_non_differentiable(*(listed[index] for index in options["non_differentiable_idx"]))
        return results

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Any) -> Any:
        found = ctx.body(*gradients, *kept_by(ctx))
        found = [None, *(found if isinstance(found, Sequence) else [found])]
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))


# By name, since they move from module to module between PyTorch's versions.
_EAGER_CALLS = {
    "autograd_function_apply": _autograd_function,
    "tag_activation_checkpoint": _checkpoint,
    # Dynamo's forms of these two would hide forward-mode differentiation from `is_transformed`.
    "_enter_dual_level": forward_ad.enter_dual_level,
    "_exit_dual_level": lambda level: forward_ad.exit_dual_level(level=level),
}
