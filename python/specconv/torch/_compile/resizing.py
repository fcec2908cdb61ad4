"""`F.interpolate` as one node of the core, which finds its places with PyTorch's arithmetic."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F

from specconv.torch._compile.writer import Rule, Size, Symbol, Writer, fixed

_KERNELS = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}
MODES = tuple(_KERNELS)


def _resize(
    writer: Writer,
    x: Symbol,
    size: Sequence[Size] | None,
    scales: Sequence[float] | None,
    mode: str,
    aligns: bool | None,
) -> str:
    fixed(scales)
    return writer.add(
        "specconv.Interpolate",
        x,
        None if scales else writer.sizes(*size or ()),
        scales=list(map(float, scales or [])),
        mode=_KERNELS[mode],
        align_corners=bool(aligns),
    )


RULES: dict[Any, Rule] = {F.interpolate: _resize}
