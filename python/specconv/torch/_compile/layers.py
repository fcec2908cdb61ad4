"""Rules that write ATen's operations as ONNX nodes. Most give only an operation's first result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from specconv.torch._call import DeclinedError
from specconv.torch._compile.views import same
from specconv.torch._compile.writer import Operand, Rule, Size, Symbol, Writer, fixed

aten = torch.ops.aten
CONVOLUTION = aten.convolution.default
Sizes = Sequence[int]


def _plain(op: str, **attributes: Any) -> Rule:
    return lambda writer, *operands: writer.add(op, *operands, **attributes)


def _per_axis(values: Sizes, x: Symbol) -> list[int]:
    return list(values) * ((x.rank - 2) // len(values))


def _convolution(
    writer: Writer,
    x: Symbol,
    weight: Symbol,
    bias: Symbol | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> str:
    window = {
        "strides": _per_axis(stride, x),
        "dilations": _per_axis(dilation, x),
        "pads": 2 * _per_axis(padding, x),
    }
    if transposed:
        window["output_padding"] = _per_axis(output_padding, x)
    op = "ConvTranspose" if transposed else "Conv"
    return writer.add(op, x, weight, bias, group=groups, **window)


def _add_product(
    writer: Writer, c: Symbol, a: Symbol, b: Symbol, beta: float = 1, alpha: float = 1
) -> str:
    return writer.add("Gemm", a, b, c, alpha=alpha, beta=beta)


def _sum_of_two(op: str, writer: Writer, a: Operand, b: Operand, alpha: float = 1) -> str:
    return writer.add(op, a, b if alpha == 1 else writer.add("Mul", b, alpha))


def _add_scaled_product(writer: Writer, x: Symbol, a: Symbol, b: Symbol, value: float = 1) -> str:
    return _sum_of_two("Add", writer, x, writer.add("Mul", a, b), value)


def _clamp(writer: Writer, x: Symbol, low: Operand = None, high: Operand = None) -> str:
    return writer.add("Clip", x, low, high)


def _elu(
    writer: Writer, x: Symbol, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> str:
    if input_scale != 1:
        raise DeclinedError("it scales its input")
    if scale == 1:
        return writer.add("Elu", x, alpha=alpha)
    return writer.add("Selu", x, alpha=alpha, gamma=scale)


def _filled(writer: Writer, vector: Symbol | None, value: float, x: Symbol) -> Operand:
    """`vector` or, if that is None, `value` for each of x's channels."""
    return vector or writer.add("Expand", value, writer.add("Shape", x, start=1, end=2))


def _batch_norm(
    writer: Writer,
    x: Symbol,
    scale: Symbol | None,
    bias: Symbol | None,
    mean: Symbol,
    variance: Symbol,
    momentum: float,
    epsilon: float,
) -> list[str]:
    affine = _filled(writer, scale, 1, x), _filled(writer, bias, 0, x)
    return [writer.add("BatchNormalization", x, *affine, mean, variance, epsilon=epsilon)]


def normalize_batch(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, then the mean and the variance that running statistics take."""
    wide = x.detach().to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(wide, [0, *range(2, x.ndim)])
    return torch.native_batch_norm(x, scale, bias, None, None, True, 0, epsilon)[0], mean, variance


def _normalize_batch(
    writer: Writer, x: Symbol, scale: Symbol | None, bias: Symbol | None, epsilon: float
) -> list[str]:
    zeros = _filled(writer, None, 0, x)
    affine = _filled(writer, scale, 1, x), _filled(writer, bias, 0, x)
    settings = {"epsilon": epsilon, "momentum": 0.0, "training_mode": 1}
    y = writer.add("BatchNormalization", x, *affine, zeros, zeros, **settings)
    mean, variance = f"{y} mean", f"{y} variance"
    writer.graph.nodes[-1].outputs.extend([mean, variance])
    per_channel = writer.add("Div", writer.add("Size", x), writer.add("Size", mean))
    count = writer.add("Cast", per_channel, to=writer.graph.real)
    unbiasing = writer.add("Div", count, writer.add("Sub", count, 1))
    return [y, mean, writer.add("Mul", variance, unbiasing)]


def _own_statistics(
    writer: Writer,
    x: Symbol,
    scale: Symbol | None,
    bias: Symbol | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[str]:
    """Batch normalisation without running statistics. ATen writes instance normalisation so."""
    if not training:
        raise DeclinedError("it has no statistics")
    return _normalize_batch(writer, x, scale, bias, epsilon)[:1]


def _group_norm(
    writer: Writer,
    x: Symbol,
    scale: Symbol | None,
    bias: Symbol | None,
    samples: Size,
    channels: Size,
    pixels: Size,
    groups: int,
    epsilon: float,
) -> list[str]:
    affine = _filled(writer, scale, 1, x), _filled(writer, bias, 0, x)
    return [writer.add("GroupNormalization", x, *affine, num_groups=groups, epsilon=epsilon)]


def _layer_norm(
    writer: Writer,
    x: Symbol,
    shape: Sizes,
    scale: Symbol | None,
    bias: Symbol | None,
    epsilon: float,
) -> list[str]:
    axis = -len(shape)
    return [writer.add("LayerNormalization", x, scale or 1, bias, axis=axis, epsilon=epsilon)]


def _reduction(
    op: str, writer: Writer, x: Symbol, dim: Sizes | None = None, keepdim: bool = False
) -> str:
    return writer.add(op, x, axes=list(dim or []) if x.rank > 0 else [], keepdims=keepdim)


def _softmax(op: str, writer: Writer, x: Symbol, axis: int, half_to_float: bool) -> str:
    return writer.add(op, x, axis=axis)


def _window(x: Symbol, rank: int, kernel: Sizes, stride: Sizes, padding: Sizes) -> dict[str, Any]:
    if x.rank != 2 + rank:
        raise DeclinedError("its input has no batch")
    return {
        "kernel_shape": _per_axis(kernel, x),
        "strides": _per_axis(stride or kernel, x),
        "pads": 2 * _per_axis(padding, x),
    }


def _max_pool(
    rank: int,
    writer: Writer,
    x: Symbol,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> list[str]:
    window = _window(x, rank, kernel, stride, padding) | {"ceil_mode": ceil_mode}
    return [writer.add("MaxPool", x, dilations=_per_axis(dilation, x), **window)]


def _average_pool(
    rank: int,
    writer: Writer,
    x: Symbol,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> str:
    if divisor_override is not None:
        raise DeclinedError("it has a divisor of its own")
    window = _window(x, rank, kernel, stride, padding) | {"ceil_mode": ceil_mode}
    return writer.add("AveragePool", x, count_include_pad=count_include_pad, **window)


def _adaptive_pool(writer: Writer, x: Symbol, sizes: Sizes) -> str:
    image = x.example.shape[-len(sizes) :]
    fixed(sizes, image)
    if any(size == 0 or whole % size for whole, size in zip(image, sizes, strict=True)):
        raise DeclinedError("its windows differ in size")
    kernel = [whole // size for whole, size in zip(image, sizes, strict=True)]
    return _average_pool(len(sizes), writer, x, kernel) if max(kernel) > 1 else x.name


def _pad(mode: str, writer: Writer, x: Symbol, widths: Sequence[Size], value: float = 0) -> str:
    examples = (width.example if isinstance(width, Symbol) else width for width in widths)
    if mode != "constant" and any(width < 0 for width in examples):
        raise DeclinedError("it pads before it crops")
    axes = writer.sizes(*range(-1, -1 - len(widths) // 2, -1))
    pads = writer.sizes(*widths[::2], *widths[1::2])
    return writer.add("Pad", x, pads, value, axes, mode=mode)


def _pixels(op: str, writer: Writer, x: Symbol, factor: int) -> str:
    if x.rank != 4:
        raise DeclinedError("its input is not a batch of images")
    return writer.add(op, x, blocksize=factor, mode="CRD")


def _concatenate(writer: Writer, parts: Sequence[Symbol], dim: int = 0) -> str:
    if any(part.rank != writer.result.ndim for part in parts):
        raise DeclinedError("a part is an empty vector")
    return writer.add("Concat", *parts, axis=dim)


def _stack(writer: Writer, parts: Sequence[Symbol], dim: int = 0) -> str:
    return writer.add("Concat", *(writer.add("Unsqueeze", x, axes=[dim]) for x in parts), axis=dim)


def _repeat(writer: Writer, x: Symbol, counts: Sequence[Size]) -> str:
    widened = writer.add("Expand", x, writer.sizes(*[1] * len(counts)))
    return writer.add("Tile", widened, writer.sizes(*counts))


_SAME_NAMES = "Abs Erf Exp Log Mish Neg Reciprocal Relu Sigmoid Sqrt Tanh"

# PyTorch passes a gradient at the bounds of these, and the core's Clip, like hardtanh, does not.
ONLY_FORWARD = (aten.clamp.default, aten.clamp_min.default)
PRODUCTS: dict[Any, Rule] = {aten.addmm.default: _add_product, aten.mm.default: _plain("MatMul")}
# Only these accept a float operand that changes from call to call.
ARITHMETIC: dict[Any, Rule] = {
    aten.add.Scalar: partial(_sum_of_two, "Add"),
    aten.add.Tensor: partial(_sum_of_two, "Add"),
    aten.div.Scalar: _plain("Div"),
    aten.div.Tensor: _plain("Div"),
    aten.mul.Scalar: _plain("Mul"),
    aten.mul.Tensor: _plain("Mul"),
    aten.rsub.Scalar: lambda writer, a, b, alpha=1: _sum_of_two("Sub", writer, b, a, alpha),
    aten.sub.Scalar: partial(_sum_of_two, "Sub"),
    aten.sub.Tensor: partial(_sum_of_two, "Sub"),
}
RULES: dict[Any, Rule] = {
    **PRODUCTS,
    **ARITHMETIC,
    **{getattr(aten, op.lower()).default: _plain(op) for op in _SAME_NAMES.split()},
    **{getattr(aten, f"reflection_pad{n}d").default: partial(_pad, "reflect") for n in (1, 2, 3)},
    **{getattr(aten, f"replication_pad{n}d").default: partial(_pad, "edge") for n in (1, 2, 3)},
    CONVOLUTION: _convolution,
    normalize_batch: _normalize_batch,
    aten._adaptive_avg_pool2d.default: _adaptive_pool,
    aten._adaptive_avg_pool3d.default: _adaptive_pool,
    aten._log_softmax.default: partial(_softmax, "LogSoftmax"),
    aten._native_batch_norm_legit.no_stats: _own_statistics,
    aten._native_batch_norm_legit_no_training.default: _batch_norm,
    aten._prelu_kernel.default: _plain("PRelu"),
    aten._softmax.default: partial(_softmax, "Softmax"),
    aten._to_copy.default: lambda writer, x, **_: x.name,  # between types that we compute alike
    aten.addcmul.default: _add_scaled_product,
    aten.amax.default: partial(_reduction, "ReduceMax"),
    aten.avg_pool2d.default: partial(_average_pool, 2),
    aten.avg_pool3d.default: partial(_average_pool, 3),
    aten.cat.default: _concatenate,
    aten.clamp.default: _clamp,
    aten.clamp_min.default: _clamp,
    aten.clone.default: same,
    aten.constant_pad_nd.default: partial(_pad, "constant"),
    aten.elu.default: _elu,
    aten.gelu.default: lambda writer, x, approximate="none": writer.add(
        "Gelu", x, approximate=approximate
    ),
    aten.hardsigmoid.default: _plain("HardSigmoid", alpha=1 / 6, beta=0.5),
    aten.hardswish.default: _plain("HardSwish"),
    aten.hardtanh.default: lambda writer, x, low=-1, high=1: _clamp(writer, x, low, high),
    aten.leaky_relu.default: lambda writer, x, slope=0.01: writer.add("LeakyRelu", x, alpha=slope),
    aten.max_pool2d_with_indices.default: partial(_max_pool, 2),
    aten.max_pool3d_with_indices.default: partial(_max_pool, 3),
    aten.maximum.default: _plain("Max"),
    aten.mean.default: partial(_reduction, "ReduceMean"),
    aten.mean.dim: partial(_reduction, "ReduceMean"),
    aten.minimum.default: _plain("Min"),
    aten.native_group_norm.default: _group_norm,
    aten.native_layer_norm.default: _layer_norm,
    aten.pixel_shuffle.default: partial(_pixels, "DepthToSpace"),
    aten.pixel_unshuffle.default: partial(_pixels, "SpaceToDepth"),
    aten.pow.Tensor_Scalar: _plain("Pow"),
    aten.repeat.default: _repeat,
    aten.rsqrt.default: lambda writer, x: writer.add("Reciprocal", writer.add("Sqrt", x)),
    aten.silu.default: _plain("Swish"),
    aten.stack.default: _stack,
    aten.sum.default: partial(_reduction, "ReduceSum"),
    aten.sum.dim_IntList: partial(_reduction, "ReduceSum"),
}
