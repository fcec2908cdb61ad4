"""CUDA tensors: plans that use PyTorch's allocator and stream, and whether to trust one."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from specconv import _core
from specconv._plans import Layouts, Options, Passes
from specconv.torch._call import Call, DeclinedError, span_of

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
# PyTorch's float32 result is the reference. It may come from TF32, and ours is rounded to its type.
TOLERANCES = {torch.float32: 5e-3, torch.float16: 1e-2, torch.bfloat16: 3e-2}

# Takes a Call and, for a backward pass, the output's gradient.
Step = Callable[..., Sequence[Tensor | None]]


def holds(tensor: Tensor) -> bool:
    return tensor.is_cuda


def allows_tf32() -> bool:
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


class Plan:
    def __init__(self, call: Call, layouts: Layouts, passes: Passes, options: Options) -> None:
        # Every method on a GPU is a transform, and none has the guards that the CPU's have.
        if options.algorithm == "auto":
            raise DeclinedError(
                "the GPU's transforms do not keep whole numbers exact, signs, a kernel's zeros or "
                'large values local: ask for "fft" to accept that'
            )
        try:
            from specconv import _cuda
        except ImportError as error:
            raise DeclinedError(f"the CUDA back end is not installed: {error}") from None
        self._device = call.input.device
        options = Options(options.algorithm, options.workspace_cap_bytes, allows_tf32=allows_tf32())
        try:
            with torch.cuda.device(self._device):
                self._plan = _core.Plan(
                    call.problem(), layouts, int(passes), options, _cuda.create_plan
                )
        except RuntimeError as error:
            raise _distrust(call, str(error)) from None
        self.describe = self._plan.describe

    def run(self, prepared: object = None, **addresses: int) -> None:
        with torch.cuda.device(self._device):
            if torch.cuda.is_current_stream_capturing():
                _captured.add(self)
            # Safe to free before the run ends: it is reused only for later work on this stream.
            memory = torch.empty(self._plan.workspace_bytes, dtype=torch.uint8, device=self._device)
            stream = torch.cuda.current_stream().cuda_stream
            self._plan.run(gpu_workspace=memory.data_ptr(), gpu_stream=stream, **addresses)


# A captured CUDA graph reads its plans' cuFFT tables for as long as it lives.
_captured: set[Plan] = set()


def random_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Noise with the same strides, for a check: the call's own values might all be zeros."""
    values = torch.randn(
        span_of(tensor), generator=generator, dtype=tensor.dtype, device=tensor.device
    )
    # Small enough that long sums stay within float16.
    return values.mul_(0.25).as_strided(tensor.shape, tensor.stride())


def check(ours: Step, stock: Step, call: Call, *gradient: Tensor) -> None:
    """Raises DeclinedError if our results for random operands are not PyTorch's."""
    like = partial(random_like, generator=torch.Generator(call.input.device).manual_seed(0))
    operands = _mapped(like, call, *gradient)
    torch.cuda.synchronize(call.input.device)  # so that earlier work's fault is not taken for ours
    try:
        results = ours(*operands)
        torch.cuda.synchronize(call.input.device)  # a kernel's fault shows only now
    except torch.OutOfMemoryError:
        raise  # a RuntimeError too, but it says nothing about this shape
    except RuntimeError as error:
        raise _distrust(call, str(error)) from None
    # Some of PyTorch's 16-bit kernels also sum in 16 bits, and would make a poor reference.
    for got, expected in zip(results, stock(*_mapped(Tensor.float, *operands)), strict=True):
        if got is not None and expected is not None:
            gap = (got.float() - expected.float()).norm().item()
            if not gap <= TOLERANCES[got.dtype] * expected.float().norm().item():
                raise _distrust(call, "its result differs from PyTorch's")


def _mapped(change: Callable[[Tensor], Tensor], call: Call, *gradient: Tensor) -> tuple[Any, ...]:
    changed = Call._make(change(each) if isinstance(each, Tensor) else each for each in call)
    return changed, *map(change, gradient)


def _distrust(call: Call, cause: str) -> DeclinedError:
    message = f"the CUDA back end failed its check: {cause}"
    warnings.warn(f"specconv leaves {call} to PyTorch, since {message}", stacklevel=1)
    return DeclinedError(message)
