"""A graph of the core as one function of PyTorch's autograd."""

import math
import weakref
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from specconv import _core
from specconv._graph import FLOAT32, FLOAT64
from specconv.torch._compile.facts import is_plain, is_transformed

REAL_TYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
Flags = Sequence[bool]  # which arguments required a gradient in the forward pass
_DTYPES = {number: dtype for dtype, number in REAL_TYPES.items()}


def allocate(element_type: int, shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=_DTYPES[element_type], device="cpu")


class ReusedMemory:
    """Gives a large gradient or copy the memory of one that has been dropped.

    The C library would return that to the system, which takes as long to clear it again as a
    linear layer takes to fill it.
    """

    LEAST_BYTES = 8 << 20

    def __init__(self) -> None:
        self._idle: defaultdict[int, list[Tensor]] = defaultdict(list)

    def allocate(self, element_type: int, shape: tuple[int, ...]) -> Tensor:
        dtype = _DTYPES[element_type]
        size = math.prod(shape) * dtype.itemsize
        if size < self.LEAST_BYTES:
            return allocate(element_type, shape)
        idle = self._idle[size]
        try:
            memory = idle.pop()
        except IndexError:
            for unused in list(self._idle.values()):  # blocks of other sizes must not pile up
                unused.clear()
            memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        # This array lives for exactly as long as anything uses the result's storage.
        lent = memory.view(dtype).view(shape).numpy()
        weakref.finalize(lent, idle.append, memory)
        return torch.from_numpy(lent)

    def copy(self, tensor: Tensor) -> Tensor:
        is_large = tensor.nbytes >= self.LEAST_BYTES
        if not (is_large and tensor.is_contiguous() and tensor.dtype in REAL_TYPES):
            return tensor.clone()
        return self.allocate(REAL_TYPES[tensor.dtype], tensor.shape).copy_(tensor)


def keep(ctx: Any, values: Sequence[Any], saved: Collection[int] | None = None) -> None:
    """Autograd saves the tensors at the indices `saved`, or else all. `ctx` holds the rest."""
    is_saved = [
        isinstance(value, Tensor) and (saved is None or index in saved)
        for index, value in enumerate(values)
    ]
    ctx.save_for_backward(
        *(value if flag else None for value, flag in zip(values, is_saved, strict=True))
    )
    ctx.held = [None if flag else value for value, flag in zip(values, is_saved, strict=True)]


def kept_by(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.held, strict=True)
    return [held if saved is None else saved for saved, held in pairs]


class Differentiable(Protocol):
    """A part that trains, as Segment does. Only its first result has a gradient."""

    def start(self, arguments: Sequence[Any]) -> tuple[_core.Pending, list[Tensor]]: ...
    def finish(
        self, pending: _core.Pending, arguments: Sequence[Any], wanted: Flags, gradient: Tensor
    ) -> list[Tensor]: ...
    def replay(
        self, arguments: Sequence[Any], wanted: Flags, gradient: Tensor
    ) -> Sequence[Tensor]: ...


class Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Differentiable, *arguments: Any) -> Any:
        ctx.pending, results = part.start(arguments)
        ctx.part = part
        keep(ctx, arguments)
        ctx.mark_non_differentiable(*results[1:])
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]  # compiled code may call it
    def backward(ctx: Any, gradient: Tensor | None, *_: None) -> Any:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        arguments, wanted = kept_by(ctx), ctx.needs_input_grad[1:]
        # The core's backward pass can be neither differentiated again nor batched by vmap.
        if torch.is_grad_enabled() or is_transformed() or not is_plain(gradient):
            gradients = iter(ctx.part.replay(arguments, wanted, gradient))
        else:
            gradients = iter(ctx.part.finish(ctx.pending, arguments, wanted, gradient))
        return None, *(next(gradients) if flag else None for flag in wanted)
