"""Memory for the core's results, and what an autograd function keeps for its backward pass."""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from specconv._graph import FLOAT32, FLOAT64

REAL_TYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_DTYPES = {number: dtype for dtype, number in REAL_TYPES.items()}


def allocate(element_type: int, shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=_DTYPES[element_type], device="cpu")


class Results:
    """Allocates a call's results. The core gets capsules, which it opens faster than tensors."""

    def __init__(self, make: Callable[[int, tuple[int, ...]], Tensor] = allocate) -> None:
        self.tensors: list[Tensor] = []
        self._make = make

    def __call__(self, element_type: int, shape: tuple[int, ...]) -> Any:
        self.tensors.append(self._make(element_type, shape))
        return to_dlpack(self.tensors[-1])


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
