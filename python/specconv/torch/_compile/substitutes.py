"""Functions that the trace writes in steps of its own choosing, since ATen's would not fuse.

Each takes a recorder and then the function's arguments. It may return NotImplemented.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from specconv.torch._compile.layers import normalize_batch
from specconv.torch._compile.noise import dropout_noise
from specconv.torch._compile.recording import Recorder
from specconv.torch._compile.resizing import MODES

aten = torch.ops.aten


def update_statistic(running: Tensor, measured: Tensor, momentum: float) -> None:
    running.data.lerp_(measured.to(running.dtype), momentum)


def _dropout(
    recorder: Recorder, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    if not training or statically_known_true(p == 0):
        return input
    if input.device.type != "cpu" or not input.is_floating_point():
        return NotImplemented
    noise = recorder.add(dropout_noise, input, p, result=torch.empty_like(input))
    with recorder:
        return input.mul_(noise) if inplace else input * noise


def _batch_norm(
    recorder: Recorder,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Updating the running statistics is a separate step, so that it need not end a part."""
    if input.device.type != "cpu" or statically_known_true(input.numel() == 0):
        return NotImplemented
    if not training:
        with recorder:
            return F.batch_norm(input, running_mean, running_var, weight, bias, False, 0, eps)
    wide = torch.promote_types(input.dtype, torch.float32)
    y = F.batch_norm(input, running_mean, running_var, weight, bias, True, 0, eps)
    moments = [input.new_empty(input.shape[1], dtype=wide) for _ in range(2)]
    recorder.add(normalize_batch, input, weight, bias, float(eps), result=(y, *moments))
    for running, measured in zip((running_mean, running_var), moments, strict=True):
        if running is not None:
            recorder.add(update_statistic, running, measured, momentum, changes=True)
    return y


def _interpolate(
    recorder: Recorder,
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """As one step, where ATen has dozens that compute indices."""
    sizes, scales = (
        each if each is None or isinstance(each, Sequence) else [each] * (input.ndim - 2)
        for each in (size, scale_factor)
    )
    has_tensors = any(isinstance(each, Tensor) for each in sizes or scales or ())
    if has_tensors or mode not in MODES or recompute_scale_factor or antialias:
        return NotImplemented
    settings = sizes and list(sizes), scales and list(map(float, scales)), mode, align_corners
    return recorder.add(F.interpolate, input, *settings, result=F.interpolate(input, *settings))


SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    F.batch_norm: _batch_norm,
    F.dropout: _dropout,
    F.interpolate: _interpolate,
}

# These read only the shape and the type of their first argument, so they need not wait for it.
MAKERS = {
    dropout_noise,
    *(getattr(aten, f"{kind}_like").default for kind in ("empty", "full", "ones", "zeros")),
    *(getattr(aten, f"new_{kind}").default for kind in ("empty", "full", "ones", "zeros")),
    aten.rand_like.default,
    aten.randn_like.default,
}
