"""The interface of "Phasor-Driven Acceleration for FFT-based CNNs" (Reis et al., 2024)."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from specconv._arguments import PerAxis, read_geometry
from specconv._plans import Options
from specconv.torch import _hook


class Conv2dRFFTFunction(torch.autograd.Function):
    """A convolution whose output and gradients are computed by `fft`."""

    _options: ClassVar[Options] = Options("fft")
    generate_vmap_rule = True

    @classmethod
    def conv2d(
        cls,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        """Takes the arguments of `torch.nn.functional.conv2d`."""
        arguments: Any = (stride, padding, dilation, groups)
        try:
            geometry = read_geometry(weight.shape, *arguments)
        except (TypeError, ValueError):
            geometry = None
        if (
            geometry is None
            or weight.ndim != 4
            or input.ndim not in (3, 4)
            or not input.is_floating_point()
            or torch.is_autocast_enabled(input.device.type)
        ):
            with _hook.pinned(cls._options):  # PyTorch checks and casts, and the hook then runs
                return torch.conv2d(input, weight, bias, *arguments)
        before, after = geometry.padding_before, geometry.padding_after
        x = input if input.ndim == 4 else input.unsqueeze(0)
        if before != after:
            x = F.pad(x, (0, after[1] - before[1], 0, after[0] - before[0]))
        settings = geometry.stride, before, geometry.dilation, False, (0, 0), groups
        output: Tensor = cls.apply(x, weight, bias, _Layer(cls._options, settings))
        return output if input.ndim == 4 else output.squeeze(0)

    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None, layer: "_Layer") -> Tensor:
        return layer.convolve(x, weight, bias)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, ctx.layer = inputs
        ctx.save_for_backward(x, weight)
        ctx.save_for_forward(x, weight)

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        return *ctx.layer.gradients(output_grad, x, weight, ctx.needs_input_grad[:3]), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        (x, weight), (dx, dw, db, _) = ctx.saved_tensors, tangents
        return ctx.layer.convolve(dx, weight, db) + ctx.layer.convolve(x, dw, None)


class Conv2dRFFTPhasorFunction(Conv2dRFFTFunction):
    """A convolution whose output and gradients are computed by `phasor`."""

    _options = Options("phasor")


@dataclass
class _Layer:
    """A convolution's geometry, with the algorithm that runs it whatever `accelerate` says."""

    options: Options
    geometry: tuple[Any, ...]  # the arguments of `torch.convolution` after the bias

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        with _hook.pinned(self.options):
            return torch.convolution(x, weight, bias, *self.geometry)

    def gradients(self, dy: Tensor, x: Tensor, weight: Tensor, wanted: Sequence[bool]) -> Any:
        with _hook.pinned(self.options):
            return torch.ops.aten.convolution_backward(
                dy, x, weight, weight.shape[:1], *self.geometry, wanted
            )


class _Inside(threading.local):
    replacement = False


_inside = _Inside()
# F.conv2d as it was found, then that of each open block.
_functions: list[Callable[..., Tensor]] = []


class OverrideConv2d:
    """Replaces `torch.nn.functional.conv2d`, and so `nn.Conv2d`'s, with `new_function.conv2d`.

    Args:
        new_function: An `autograd.Function` with a `conv2d` method, or None for PyTorch's own.
            Inside that method, `F.conv2d` is PyTorch's own.
    """

    def __init__(self, new_function: type[torch.autograd.Function] | None) -> None:
        if new_function is not None and not callable(getattr(new_function, "conv2d", None)):
            raise TypeError(
                f"OverrideConv2d needs a Function with a conv2d method, not {new_function!r}"
            )
        self._function: Any = new_function
        self._blocks: list[ExitStack] = []

    def __enter__(self) -> None:
        def conv2d(*arguments: Any, **keywords: Any) -> Any:
            if self._function is None or _inside.replacement:
                return stock(*arguments, **keywords)
            _inside.replacement = True
            try:
                return self._function.conv2d(*arguments, **keywords)
            finally:
                _inside.replacement = False

        with ExitStack() as block, _hook.lock:
            if isinstance(self._function, type) and issubclass(self._function, Conv2dRFFTFunction):
                block.enter_context(_hook.requested(None))  # or each call would install the hook
            _functions[:] = [*(_functions or [F.conv2d]), conv2d]
            stock = _functions[0]
            vars(F)["conv2d"] = conv2d
            block.callback(_restore, conv2d)
            self._blocks.append(block.pop_all())

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().close()


def _restore(conv2d: Callable[..., Tensor]) -> None:
    with _hook.lock:
        _functions.remove(conv2d)
        vars(F)["conv2d"] = _functions[-1] if len(_functions) > 1 else _functions.pop()
