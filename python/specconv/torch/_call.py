"""One of ATen's convolution calls, in the engine's terms."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from specconv._arguments import per_axis
from specconv._plans import Problem, Sizes
from specconv._report import shape_text
from specconv.torch._precision import allows_bfloat16

# These settings choose PyTorch's back end, and so a result's layout. Older versions lack some.
_BACKEND_SETTINGS = [
    getattr(torch._C, name)
    for name in (
        "_get_mkldnn_enabled",
        "_get_nnpack_enabled",
        "_get_cudnn_enabled",
        "_get_cudnn_depthwise_kernel",
    )
    if hasattr(torch._C, name)
]
_PLAIN_TYPES = (Tensor, nn.Parameter)


class DeclinedError(Exception):
    """Leaves a call to PyTorch. The message is the reason that `report` shows."""


class Call(NamedTuple):
    """The arguments of `aten::convolution`."""

    input: Tensor
    weight: Tensor
    bias: Tensor | None
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    def signature(self) -> tuple[object, ...]:
        """All that decides how the call runs: its arguments, and PyTorch's settings."""
        x, w, bias, stride, padding, dilation, transposed, output_padding, groups = self
        # Written out, since this runs on every call.
        return (
            (x.shape, x.stride(), x.dtype, x.device, w.shape, w.stride(), w.dtype, w.device),
            bias is not None and tensor_signature(bias),
            (tuple(stride), tuple(padding), tuple(dilation), tuple(output_padding)),
            transposed,
            groups,
            allows_bfloat16(),
            *[read() for read in _BACKEND_SETTINGS],
        )

    def __str__(self) -> str:
        words = [f"{shape_text(self.input.shape)} * {shape_text(self.weight.shape)}"]
        if self.transposed:
            words.append("transposed")
        for name, usual in (("stride", 1), ("padding", 0), ("dilation", 1), ("output_padding", 0)):
            values = getattr(self, name)
            if any(value != usual for value in values):
                words.append(f"{name} {shape_text(values if len(set(values)) > 1 else values[:1])}")
        if self.groups != 1:
            words.append(f"groups {self.groups}")
        if self.input.dtype != torch.float32:
            words.append(str(self.input.dtype).removeprefix("torch."))
        if not self.input.is_cpu:
            words.append(str(self.input.device))
        return ", ".join(words)

    def check_tensors(self, dtypes: Collection[torch.dtype], *others: Tensor | None) -> None:
        tensors = [t for t in (self.input, self.weight, self.bias, *others) if t is not None]
        for tensor in tensors:
            if tensor.device != self.input.device:
                raise DeclinedError("the tensors' devices differ")
            if tensor.dtype not in dtypes:
                raise DeclinedError(f"{tensor.dtype} is not supported")
            if tensor.dtype != self.input.dtype:
                raise DeclinedError("the tensors' types differ")
            if tensor.numel() == 0:
                raise DeclinedError("an empty tensor leaves nothing to compute")
        if self.input.ndim != self.weight.ndim or not 3 <= self.input.ndim <= 5:
            raise DeclinedError("input and weight need the same number of axes, 3 to 5")

    def wants_channels_last(self) -> bool:
        """The layout of PyTorch's own results, on which `view` and compiled graphs rely.

        Asking for it also puts the call through PyTorch's checks.
        """
        x, w = self.input, self.weight
        if self.groups < 1:  # PyTorch 2.9's checks would divide by it, and end the process
            raise DeclinedError("groups must be positive")
        try:
            backend = torch._C._select_conv_backend(*self)
        except RuntimeError as error:
            raise DeclinedError(str(error).partition("\n")[0]) from None
        if x.ndim == 3:
            x, w = x.contiguous().unsqueeze(2), w.unsqueeze(2)
        layout = torch._C._conv_determine_backend_memory_format(x, w, backend)
        return layout != torch.contiguous_format

    def runs_on_onednn(self) -> bool:
        """If not, PyTorch unfolds the image and calls a matrix product."""
        return "Mkldnn" in str(torch._C._select_conv_backend(*self))

    def problem(self) -> Problem:
        """For a transposed call, the convolution whose input gradient it is."""
        rank = self.input.ndim - 2
        stride, padding, dilation, extra = (
            per_axis(getattr(self, name), rank, name)
            for name in ("stride", "padding", "dilation", "output_padding")
        )
        shape, weight_shape, after = tuple(self.input.shape), tuple(self.weight.shape), padding
        if self.transposed:
            axes = list(zip(stride, padding, dilation, extra, strict=True))
            if any(not 0 <= e < max(s, d) for s, _, d, e in axes):
                raise DeclinedError("output_padding must be under the stride or the dilation")
            image = [
                (size - 1) * s - 2 * p + d * (taps - 1) + e + 1
                for size, taps, (s, p, d, e) in zip(shape[2:], weight_shape[2:], axes, strict=True)
            ]
            shape = (shape[0], weight_shape[1] * self.groups, *image)
            # A whole stride of output padding would make room for one more window.
            after = tuple(p - max(0, e - s + 1) for s, p, _, e in axes)
            if min(after) < 0 <= min(padding):
                raise DeclinedError("output_padding reaches a stride or more past the padding")
        sizes = (shape, weight_shape, stride, dilation, padding, after)
        is_float16 = self.input.dtype == torch.float16
        return Problem(self.input.element_size(), *sizes, self.groups, is_float16)


def tensor_signature(tensor: Tensor) -> tuple[torch.Size, Sizes, torch.dtype, torch.device]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


def span_of(tensor: Tensor) -> int:
    """How many elements of memory lie from the tensor's first to its last, gaps included."""
    return 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def is_plain_inference(*tensors: Tensor | None) -> bool:
    """Whether nothing in PyTorch's dispatcher, which frozen layers skip, has to see the call."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    records = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES
            or tensor.layout is not torch.strided
            or tensor.is_nested
            or tensor.is_neg()
            or (records and tensor.requires_grad)
        ):
            return False
    return not (
        torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    )
