"""`F.interpolate` in ONNX's terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from specconv._graph import FLOAT32, INT64
from specconv.torch._call import DeclinedError
from specconv.torch._compile.writer import Rule, Size, Symbol, Writer, fixed

_KERNELS = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
MODES = ("nearest", *_KERNELS)


def interpolate(
    x: Tensor,
    size: Sequence[int] | None,
    scales: Sequence[float] | None,
    mode: str,
    aligns: bool | None,
) -> Tensor:
    return F.interpolate(x, size, scales, mode, aligns)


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


RULES: dict[Any, Rule] = {interpolate: _resize}
