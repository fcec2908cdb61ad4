"""A graph of the core as one function of PyTorch's autograd."""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import to_dlpack

from specconv import _core
from specconv._graph import FLOAT32, FLOAT64

REAL_TYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_DTYPES = {number: dtype for dtype, number in REAL_TYPES.items()}


def exported(value: Tensor | int) -> Any:
    """For the core. A tensor must be contiguous."""
    if isinstance(value, Tensor):
        return to_dlpack(value.detach().resolve_neg())
    return np.array([value], np.int64)


def allocate(element_type: int, shape: tuple[int, ...]) -> Tensor:
    return torch.empty(shape, dtype=_DTYPES[element_type], device="cpu")


class GradientMemory:
    """Gives a large gradient the memory of one that the user has dropped.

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
            for unused in list(self._idle.values()):  # or each new size of input would add to them
                unused.clear()
            memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        # This array lives for exactly as long as anything uses the result's storage.
        lent = memory.view(dtype).view(shape).numpy()
        weakref.finalize(lent, idle.append, memory)
        return torch.from_numpy(lent)


class Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        model: _core.Model,
        count_pass: Callable[[], None],
        memory: GradientMemory,
        *inputs: Any,
    ) -> Any:
        ctx.pending = _core.Pending(model, list(map(exported, inputs)), allocate)
        ctx.count_pass, ctx.memory = count_pass, memory
        results, reads = ctx.pending.take_results(), ctx.pending.reads()
        ctx.save_for_backward(
            *(value if is_read else None for value, is_read in zip(inputs, reads, strict=False))
        )
        ctx.reads = reads
        pairs = zip(results, reads[len(inputs) :], strict=True)
        ctx.mark_non_differentiable(*(result for result, is_read in pairs if not is_read))
        return tuple(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *output_grads: Tensor) -> Any:
        _core.set_thread_count(torch.get_num_threads())
        tensors = zip((*ctx.saved_tensors, *output_grads), ctx.reads, strict=True)
        arrays = [exported(tensor.contiguous()) if is_read else None for tensor, is_read in tensors]
        keeps = torch._C._autograd._get_current_graph_task_keep_graph()
        gradients = iter(ctx.pending.backward(arrays, keeps, ctx.memory.allocate))
        ctx.count_pass()
        given = (next(gradients) if wanted else None for wanted in ctx.needs_input_grad)
        return tuple(None if each is None or each.shape == (0,) else each for each in given)
