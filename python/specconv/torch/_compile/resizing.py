"""`F.interpolate` as one operation. PyTorch would hand it over as dozens, on indices."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from specconv._graph import FLOAT32, INT64
from specconv.torch._call import DeclinedError
from specconv.torch._compile.writer import Rule, Size, Symbol, Writer, fixed

_KERNELS = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _interpolate(
    x: Tensor,
    size: Sequence[int] | None,
    scales: Sequence[float] | None,
    mode: str,
    aligns: bool | None,
) -> Tensor:
    return F.interpolate(x, size, scales, mode, aligns)


def _save_settings(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shape, ctx.settings = inputs[0].shape, inputs[1:]


def _backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
    with torch.enable_grad():
        x = output_grad.new_zeros(ctx.shape).requires_grad_()  # any will do, as it is linear
        return (
            *torch.autograd.grad(_interpolate(x, *ctx.settings), x, output_grad),
            None,
            None,
            None,
            None,
        )


_operation = torch.library.custom_op("specconv::interpolate", _interpolate, mutates_args=())
_operation.register_fake(_interpolate)
_operation.register_autograd(_backward, setup_context=_save_settings)


def keep_whole(module: fx.GraphModule) -> None:
    """For Dynamo's graph."""
    for node in module.graph.find_nodes(op="call_function", target=F.interpolate):
        call = inspect.signature(F.interpolate).bind(*node.args, **node.kwargs)
        call.apply_defaults()
        x, size, scale, mode, aligns, *unusual = call.args
        example = node.meta["example_value"]
        size, scale = (
            each if each is None or isinstance(each, list | tuple) else [each] * (example.ndim - 2)
            for each in (size, scale)
        )
        examples = fx.map_arg(size or [], lambda source: source.meta["example_value"])
        is_plain = all(isinstance(each, int | torch.SymInt) for each in examples) and all(
            isinstance(each, int | float) for each in scale or []
        )
        if is_plain and mode in ("nearest", *_KERNELS) and not any(unusual):
            node.target = torch.ops.specconv.interpolate.default
            node.args, node.kwargs = (x, size, scale and list(map(float, scale)), mode, aligns), {}
    module.recompile()


def _resize(
    writer: Writer,
    x: Symbol,
    size: Sequence[Size] | None,
    scales: Sequence[float] | None,
    mode: str,
    aligns: bool | None,
) -> str:
    fixed(scales)
    pairs = list(zip(x.example.shape[2:], writer.result.shape[2:], strict=True))
    for scale, (old, new) in zip(scales or [], pairs, strict=False):
        if 1 < scale < 2 and not statically_known_true(old != new):
            raise DeclinedError("its scale may be too small to change the size")
    axes = list(range(2, x.rank))
    goal = (
        (writer.graph.constant(scales, np.float64),)
        if scales
        else (None, writer.sizes(*size or ()))
    )
    if mode != "nearest":
        grid = "align_corners" if aligns else "half_pixel"
        return writer.add(
            "Resize",
            x,
            None,
            *goal,
            axes=axes,
            mode=_KERNELS[mode],
            coordinate_transformation_mode=grid,
        )
    resized = writer.add(
        "Resize",
        x,
        None,
        *goal,
        axes=axes,
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )
    doubles = all(
        any(statically_known_true(new == old * 2**n) for n in range(6)) for old, new in pairs
    )
    is_exact = doubles and all(scale.is_integer() for scale in scales or [])
    return resized if is_exact else _pick(writer, x, resized, scales)


def _pick(writer: Writer, x: Symbol, like: str, scales: Sequence[float] | None) -> str:
    """The nearest pixels as PyTorch finds them, with the roundings of float32."""
    add, picked = writer.add, x.name
    number = partial(writer.graph.constant, dtype=np.float32)
    for axis in range(2, x.rank):
        old, new = (
            add("Cast", add("Shape", each, start=axis, end=axis + 1), to=FLOAT32)
            for each in (x, like)
        )
        step = number(1 / scales[axis - 2]) if scales else add("Div", old, new)
        places = add("Mul", add("Range", number(0), new, number(1)), step)
        places = add("Min", places, add("Sub", old, number(1)))
        picked = add("Gather", picked, add("Cast", places, to=INT64), axis=axis)
    return picked


RULES: dict[Any, Rule] = {torch.ops.specconv.interpolate.default: _resize}
