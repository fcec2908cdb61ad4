"""`scipy.signal.convolve` and `correlate`, for arrays of up to three axes."""

import functools
import math
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specconv._integers import are_integers, exact_sums
from specconv._plans import (
    DEFAULT_WORKSPACE_CAP_BYTES,
    MAX_PLANS,
    Layouts,
    Options,
    Passes,
    Problem,
    Sizes,
    checked_options,
    plan_for,
)

__all__ = ["convolve", "correlate"]

_Array = NDArray[Any]
_Mode = Literal["full", "same", "valid"]
_Method = Literal["auto", "direct", "fft"]
_Boundary = Literal["zeros", "reflect", "nearest", "wrap"]
# For each axis, which results of the full convolution are wanted: (begin, end).
_Window = tuple[tuple[int, int], ...]

_NUMPY_PADDING: dict[str, Any] = {"reflect": "symmetric", "nearest": "edge", "wrap": "wrap"}
_MAX_AXES = 3


def convolve(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: _Mode = "full",
    method: _Method = "auto",
    *,
    boundary: _Boundary = "zeros",
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> _Array:
    """Convolves two real, complex or integer arrays that have the same number of axes.

    Args:
        mode: "full" is every result that has a term, "same" the middle of that in the shape of
            `in1`, and "valid" the results for which one array lies wholly within the other.
        method: "direct" or "fft" forces that algorithm.
        boundary: What lies beyond the ends of `in1`, named as in `scipy.ndimage`.
        workspace_cap_bytes: The most scratch memory that the algorithm may use.

    Returns:
        An array of the operands' common type. Sums of integers are exact: if that type cannot
        hold them they have 64 bits, and past that they raise OverflowError.
    """
    a, b = np.asarray(in1), np.asarray(in2)
    options = _read_options(mode, method, boundary, workspace_cap_bytes)
    dtype, working_type = _types(a.dtype, b.dtype)
    window = _window(a.shape, b.shape, mode)
    shape = [end - begin for begin, end in window]
    if boundary != "zeros" and mode != "valid" and a.ndim > 0:
        a = _extended(a, b.shape, window, boundary)
        window = _window(a.shape, b.shape, "valid")
    if not 1 <= a.ndim <= _MAX_AXES or 1 in shape:
        a, b, window = _without_unit_axes(a, b, window)
    if b.size > a.size:
        a, b = b, a
    if are_integers(a, b):
        sums = exact_sums(functools.partial(_convolve, window, options), a, b, b.size)
        result = _narrowed(sums, dtype)
    else:
        result = _convolve(window, options, _as(working_type, a), _as(working_type, b))
        result = result.astype(dtype, copy=False)
    return result.reshape(shape) if shape else result.reshape(())[()]


def correlate(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: _Mode = "full",
    method: _Method = "auto",
    *,
    boundary: _Boundary = "zeros",
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> _Array:
    """`convolve`, with `in2` reversed and conjugated."""
    b = _reversed(np.asarray(in2))
    b = b.conj() if b.dtype.kind == "c" else b
    return convolve(
        in1, b, mode, method, boundary=boundary, workspace_cap_bytes=workspace_cap_bytes
    )


@functools.lru_cache(typed=True)
def _read_options(mode: _Mode, method: _Method, boundary: _Boundary, cap_bytes: int) -> Options:
    for name, value, choices in (
        ("mode", mode, get_args(_Mode)),
        ("method", method, get_args(_Method)),
        ("boundary", boundary, get_args(_Boundary)),
    ):
        if value not in choices:
            raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    return checked_options(method, cap_bytes)


@functools.lru_cache
def _types(a: np.dtype[Any], b: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The result's type, and the real type that it is computed in."""
    for dtype in (a, b):
        if not np.can_cast(dtype, np.complex128):
            raise TypeError(f"cannot convolve {dtype}: use numbers of up to 64 bits a part")
    return np.result_type(a, b), np.finfo(np.result_type(a, b, np.float32)).dtype


@functools.lru_cache(MAX_PLANS)
def _window(a: Sizes, b: Sizes, mode: _Mode) -> _Window:
    if len(a) != len(b):
        raise ValueError(f"in1 and in2 need the same number of axes, but have shapes {a} and {b}")
    if 0 in a + b:
        raise ValueError(f"in1 and in2 cannot be empty, but have shapes {a} and {b}")
    pairs = list(zip(a, b, strict=True))
    if mode == "full":
        return tuple((0, n + k - 1) for n, k in pairs)
    if mode == "same":
        return tuple(((k - 1) // 2, (k - 1) // 2 + n) for n, k in pairs)
    if any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
        raise ValueError(
            f"mode 'valid' needs one array to be at least as large as the other along every "
            f"axis, but they have shapes {a} and {b}"
        )
    return tuple((min(pair) - 1, max(pair)) for pair in pairs)


def _margins(signal: Sizes, kernel: Sizes, window: _Window) -> list[tuple[int, int]]:
    """How far the window reads past each end of the signal. Negative where it stops short."""
    return [
        (k - 1 - begin, end - n) for n, k, (begin, end) in zip(signal, kernel, window, strict=True)
    ]


def _extended(signal: _Array, kernel: Sizes, window: _Window, boundary: _Boundary) -> _Array:
    return np.pad(signal, _margins(signal.shape, kernel, window), _NUMPY_PADDING[boundary])


def _without_unit_axes(a: _Array, b: _Array, window: _Window) -> tuple[_Array, _Array, _Window]:
    kept = [axis for axis in range(a.ndim) if a.shape[axis] > 1 or b.shape[axis] > 1]
    if len(kept) > _MAX_AXES:
        raise ValueError(f"in1 and in2 have {len(kept)} axes longer than 1, but may have 3")
    a, b = (array.reshape([array.shape[axis] for axis in kept] or [1]) for array in (a, b))
    return a, b, tuple(window[axis] for axis in kept) or ((0, 1),)


def _as(real_type: np.dtype[Any], array: _Array) -> _Array:
    """The array in `real_type` or, if it is complex, in the complex type of that precision."""
    dtype = np.result_type(real_type, np.complex64) if array.dtype.kind == "c" else real_type
    is_usable = array.flags.aligned and (dtype.kind != "c" or array.flags.c_contiguous)
    return array.astype(dtype, "K" if is_usable else "C", copy=not is_usable)


def _narrowed(sums: _Array, dtype: np.dtype[Any]) -> _Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= int(sums.min()) <= int(sums.max()) <= limits.max:
            dtype = np.dtype(np.uint64 if sums.dtype == np.uint64 else np.int64)
    return sums.astype(dtype, copy=False)


def _reversed(array: _Array) -> _Array:
    return array[(slice(None, None, -1),) * array.ndim + (...,)]


def _convolve(window: _Window, options: Options, signal: _Array, kernel: _Array) -> _Array:
    """The real and imaginary parts of a complex array become two channels."""
    kernel = _reversed(kernel)
    if signal.dtype.kind == "c":
        x = np.moveaxis(signal[..., np.newaxis].view(signal.real.dtype), -1, 0)[np.newaxis]
    else:
        x = signal[np.newaxis, np.newaxis]
    if kernel.dtype.kind != "c":  # with a complex signal, one group for each part
        w = kernel[np.newaxis, np.newaxis] if x.shape[1] == 1 else np.array([[kernel], [kernel]])
    elif x.shape[1] == 1:
        w = np.array([[kernel.real], [kernel.imag]])
    else:
        w = np.array([[kernel.real, -kernel.imag], [kernel.imag, kernel.real]])

    call = _describe(x.shape, x.strides, w.shape, w.strides, x.itemsize, window)
    result = np.empty(call.shape, x.dtype if len(w) == 1 else np.result_type(x, np.complex64))
    if len(w) == 1:
        y = result[np.newaxis, np.newaxis]
    else:
        y = np.moveaxis(result[..., np.newaxis].view(x.dtype), -1, 0)[np.newaxis]
    plan = plan_for(call.problem, call.layouts, Passes.FORWARD, options)
    plan.run(input=x[call.crop], weight=w, output=y)
    return result


class _Call(NamedTuple):
    problem: Problem
    layouts: Layouts
    crop: tuple[slice, ...]  # of the input, to what the window reads
    shape: Sizes  # of the result


@functools.lru_cache(MAX_PLANS)
def _describe(
    x_shape: Sizes,
    x_strides: Sizes,
    w_shape: Sizes,
    w_strides: Sizes,
    item_bytes: int,
    window: _Window,
) -> _Call:
    margins = _margins(x_shape[2:], w_shape[2:], window)
    kept = [
        slice(max(-before, 0), size + min(after, 0))
        for size, (before, after) in zip(x_shape[2:], margins, strict=True)
    ]
    ones = (1,) * len(window)
    problem = Problem(
        item_bytes,
        input_shape=(*x_shape[:2], *(part.stop - part.start for part in kept)),
        weight_shape=w_shape,
        stride=ones,
        dilation=ones,
        padding_before=tuple(max(before, 0) for before, _ in margins),
        padding_after=tuple(max(after, 0) for _, after in margins),
        groups=x_shape[1] // w_shape[1],
    )
    shape = tuple(end - begin for begin, end in window)
    steps = (w_shape[0] * math.prod(shape[axis:]) for axis in range(len(shape) + 1))
    layouts = Layouts(
        input=tuple(stride // item_bytes for stride in x_strides),
        weight=tuple(stride // item_bytes for stride in w_strides),
        output=(next(steps), 1, *steps),
    )
    return _Call(problem, layouts, (slice(None), slice(None), *kept), shape)
