"""Convolution and its gradients on NumPy arrays."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specconv import _core
from specconv._arguments import Geometry, Padding, PerAxis, integers, read_geometry
from specconv._integers import are_integers, exact_sums, largest_magnitude
from specconv._plans import (
    DEFAULT_WORKSPACE_CAP_BYTES,
    MAX_PREPARED_SHAPES,
    Algorithm,
    BoundedDict,
    Layouts,
    Options,
    Passes,
    Problem,
    Sizes,
    checked_options,
    plan_for,
    prepare,
)

Array = NDArray[Any]


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> Array:
    """Convolves as `torch.nn.functional.conv1d` to `conv3d` do: the kernel is not flipped.

    Args:
        x: [batch, in_channels, image...], or without the batch axis. Any strides will do.
        w: [out_channels, in_channels / groups, kernel...], with one to three kernel axes.
        bias: [out_channels].
        padding: A number, one for each axis, (before, after) for each axis, "same" or "valid".
        algorithm: Any but "auto" is used as given, or refused with `UnsupportedError`.
        workspace_cap_bytes: The most scratch memory that the call may use.

    Returns:
        [batch, out_channels, image...], with channels last in memory if `x` has them so. It is
        float32 if that holds every value of both arrays' types, and otherwise float64. Sums of
        integers are exact: where that type would round one, the result is float64 or else int64.
    """
    x, w = np.asarray(x), np.asarray(w)
    geometry = read_geometry(w.shape, stride, padding, dilation, groups)
    options = checked_options(algorithm, workspace_cap_bytes)
    return _forward(geometry, options, x, w, bias)


def conv_input_grad(
    dy: ArrayLike,
    w: ArrayLike,
    input_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> Array:
    """The gradient of `conv` for its input, given `dy` for its output: a transposed convolution."""
    dy, w = np.asarray(dy), np.asarray(w)
    geometry = read_geometry(w.shape, stride, padding, dilation, groups)
    options = checked_options(algorithm, workspace_cap_bytes)
    shape = integers(input_shape, "input_shape")

    def compute(dy: Array, w: Array) -> Array:
        problem = geometry.problem(w.itemsize, _batch_shape(shape, geometry, "input_shape"))
        dy = _output_grad(dy, problem, geometry)
        dx = _empty(problem.input_shape, like=dy)
        layouts = Layouts(weight=_strides(w), output_grad=_strides(dy), input_grad=_strides(dx))
        plan = plan_for(problem, layouts, Passes.INPUT_GRAD, options._replace(transposed=True))
        plan.run(output_grad=dy, weight=w, input_grad=dx)
        return dx if len(shape) == w.ndim else dx[0]

    if are_integers(dy, w):
        return _exactly(compute, dy, w, len(w) * math.prod(w.shape[2:]))
    return compute(*_floats(dy, w))


def conv_weight_grad(
    dy: ArrayLike,
    x: ArrayLike,
    weight_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> Array:
    """The gradient of `conv` for its weight, given `dy` for its output, summed over the batch."""
    dy, x = np.asarray(dy), np.asarray(x)
    geometry = read_geometry(weight_shape, stride, padding, dilation, groups)
    options = checked_options(algorithm, workspace_cap_bytes)

    def compute(dy: Array, x: Array) -> Array:
        x = _batch(x, geometry, "x")
        problem = geometry.problem(x.itemsize, x.shape)
        dy = _output_grad(dy, problem, geometry)
        dw = np.empty(geometry.weight_shape, x.dtype)
        layouts = Layouts(input=_strides(x), output_grad=_strides(dy), weight_grad=_strides(dw))
        plan = plan_for(problem, layouts, Passes.WEIGHT_GRAD, options)
        plan.run(input=x, output_grad=dy, weight_grad=dw)
        return dw

    if are_integers(dy, x):
        return _exactly(compute, dy, x, dy.size // max(geometry.weight_shape[0], 1))
    return compute(*_floats(dy, x))


class PreparedConv:
    """`conv` with fixed kernels: `PreparedConv(w, bias, ...)(x)`.

    It keeps a copy of `w` and `bias`, and transforms them once for each shape of `x`.
    """

    def __init__(
        self,
        w: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        algorithm: Algorithm = "auto",
        *,
        workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
    ) -> None:
        self._weight = np.array(w)
        self._bias = None if bias is None else np.array(bias)
        self._geometry = read_geometry(self._weight.shape, stride, padding, dilation, groups)
        self._options = checked_options(algorithm, workspace_cap_bytes, prepared=True)
        self._prepared: BoundedDict[_core.Plan, object] = BoundedDict(MAX_PREPARED_SHAPES)
        _bias(self._bias, *_floats(self._weight))  # refuses a bad weight or bias at once

    def __call__(self, x: ArrayLike) -> Array:
        x, w = np.asarray(x), self._weight
        return _forward(self._geometry, self._options, x, w, self._bias, self._kernels_for)

    def _kernels_for(self, plan: _core.Plan, w: Array) -> object:
        try:
            return self._prepared[plan]
        except KeyError:
            return self._prepared.add(plan, prepare(plan, w))


def _forward(
    geometry: Geometry,
    options: Options,
    x: Array,
    w: Array,
    bias: ArrayLike | None = None,
    kernels_for: Callable[[_core.Plan, Array], object] | None = None,
) -> Array:
    if are_integers(x, w):  # nothing is prepared: how the weights split into digits depends on x
        compute = partial(_forward, geometry, options._replace(prepared=False))
        return _exactly(compute, x, w, math.prod(w.shape[1:]), bias)
    x, w = _floats(x, w)
    batch = _batch(x, geometry, "x")
    problem = geometry.problem(x.itemsize, batch.shape)
    y = _empty(problem.output_shape, like=batch)
    layouts = Layouts(_strides(batch), _strides(w), _strides(y))
    plan = plan_for(problem, layouts, Passes.FORWARD, options)
    prepared = kernels_for(plan, w) if kernels_for else None
    plan.run(prepared, input=batch, weight=w, bias=_bias(bias, w), output=y)
    return y if x.ndim == w.ndim else y[0]


def _exactly(
    compute: Callable[[Array, Array], Array],
    a: Array,
    b: Array,
    terms: int,
    bias: ArrayLike | None = None,
) -> Array:
    """`compute` on integers, in the first of their float type, float64 and int64 that is exact."""
    try:
        sums = exact_sums(compute, a, b, terms)
    except OverflowError:
        sums = compute(a.astype(np.float64), b.astype(np.float64))
    if bias is not None:
        values = _checked_bias(bias, b).reshape(-1, *[1] * (b.ndim - 2))
        is_whole = (
            are_integers(sums, values) and sum(map(largest_magnitude, (sums, values))) < 2**63
        )
        dtype = np.int64 if is_whole else np.float64
        sums = sums.astype(dtype, copy=False)
        sums += values.astype(dtype)
    reach = max(sums.max(initial=0).item(), -sums.min(initial=0).item())
    for float_type in (np.result_type(a, b, np.float32), np.dtype(np.float64)):
        if reach <= 2 ** (np.finfo(float_type).nmant + 1):
            return sums.astype(float_type, copy=False)
    return sums


def _real(operand: ArrayLike) -> Array:
    array = np.asarray(operand)
    if not np.can_cast(array.dtype, np.float64):
        raise TypeError(f"cannot convolve {array.dtype}: use float32 or float64")
    return array


def _floats(*operands: ArrayLike) -> list[Array]:
    """The operands in their common float type. Only those of another type are copied."""
    arrays = [_real(operand) for operand in operands]
    dtype = np.result_type(*arrays, np.float32)
    return [array.astype(dtype, copy=not array.flags.aligned) for array in arrays]


def _bias(bias: ArrayLike | None, w: Array) -> Array | None:
    if bias is None:
        return None
    return np.ascontiguousarray(_checked_bias(bias, w), w.dtype)


def _checked_bias(bias: ArrayLike, w: Array) -> Array:
    values = _real(bias)
    if values.shape != w.shape[:1]:
        raise ValueError(f"bias has shape {values.shape} but the weight has {len(w)} out_channels")
    return values


def _batch_shape(shape: Sizes, geometry: Geometry, name: str) -> Sizes:
    axes = len(geometry.weight_shape)
    if len(shape) not in (axes, axes - 1):
        raise ValueError(
            f"{name} has shape {shape}, but a weight of shape {geometry.weight_shape} needs "
            f"{axes} axes (batch, channels, image), or {axes - 1} without the batch"
        )
    return shape if len(shape) == axes else (1, *shape)


def _batch(array: Array, geometry: Geometry, name: str) -> Array:
    return array if _batch_shape(array.shape, geometry, name) == array.shape else array[np.newaxis]


def _output_grad(dy: Array, problem: Problem, geometry: Geometry) -> Array:
    batch = _batch(dy, geometry, "dy")
    if batch.shape != problem.output_shape:
        raise ValueError(f"dy has shape {dy.shape} but the output has {problem.output_shape}")
    return batch


def _strides(array: Array) -> Sizes:
    return tuple(stride // array.itemsize for stride in array.strides)


def _empty(shape: Sizes, like: Array) -> Array:
    if like.shape[1] > 1 and like.strides[1] == like.itemsize < abs(like.strides[-1]):
        return np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), like.dtype), -1, 1)
    return np.empty(shape, like.dtype)
