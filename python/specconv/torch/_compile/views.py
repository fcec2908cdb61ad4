"""Rules for ATen's views. PyTorch and the core each take their own view where they read one."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from specconv.torch._call import DeclinedError
from specconv.torch._compile.writer import Rule, Size, Symbol, Writer

aten = torch.ops.aten
_END = 2**63 - 1


def same(writer: Writer, x: Symbol) -> str:
    return x.name


def _view(writer: Writer, x: Symbol, sizes: Sequence[Size]) -> str:
    return writer.add("Reshape", x, writer.sizes(*sizes), allowzero=1)


def _restride(
    writer: Writer, x: Symbol, sizes: object, strides: object, offset: object = None
) -> str:
    """Accepts only an `as_strided` that moves nothing, such as PyTorch's after a global pooling."""
    old, new = x.example, writer.result
    equal = statically_known_true
    axes = zip(old.shape, new.shape, old.stride(), new.stride(), strict=False)
    keeps = (equal(a == b) and (equal(a == 1) or equal(s == t)) for a, b, s, t in axes)
    if old.ndim != new.ndim or not all(keeps) or offset is not None:
        raise DeclinedError("it reads memory by its strides")
    return x.name


def _permute(writer: Writer, x: Symbol, order: Sequence[int]) -> str:
    return writer.add("Transpose", x, perm=list(order))


def _swap(writer: Writer, x: Symbol, first: int = 0, second: int = -1) -> str:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return _permute(writer, x, order)


def _squeeze(writer: Writer, x: Symbol, axes: int | Sequence[int] | None = None) -> str:
    asked = (
        range(x.rank) if axes is None or x.rank == 0 else [axes] if isinstance(axes, int) else axes
    )
    ones = [axis for axis in asked if statically_known_true(x.example.shape[axis] == 1)]
    if x.rank - len(ones) != writer.result.ndim:
        raise DeclinedError("which axes go depends on the input's size")
    return writer.add("Squeeze", x, axes=ones) if ones else x.name


def _expand(writer: Writer, x: Symbol, sizes: Sequence[Size], implicit: bool = False) -> str:
    return writer.add("Expand", x, writer.sizes(*(1 if size == -1 else size for size in sizes)))


def _slice(
    writer: Writer,
    x: Symbol,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> str:
    bounds = (start or 0, _END if end is None else end, dim, step)
    return writer.add("Slice", x, *map(writer.sizes, bounds))


def _select(writer: Writer, x: Symbol, axis: int, index: Size) -> str:
    return writer.add("Gather", x, writer.add("Squeeze", writer.sizes(index)), axis=axis)


def _split(writer: Writer, x: Symbol, sizes: Size | list[Size], dim: int = 0) -> list[str]:
    lengths = sizes if isinstance(sizes, list) else [sizes] * len(writer.result)
    start, parts = writer.sizes(0), []
    for length in lengths:
        end = writer.add("Add", start, writer.sizes(length))
        parts.append(writer.add("Slice", x, start, end, writer.sizes(dim)))
        start = end
    return parts


RULES: dict[Any, Rule] = {
    aten.alias.default: same,
    aten.as_strided.default: _restride,
    aten.expand.default: _expand,
    aten.permute.default: _permute,
    aten.select.int: _select,
    aten.slice.Tensor: _slice,
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split,
    aten.squeeze.default: _squeeze,
    aten.squeeze.dim: _squeeze,
    aten.squeeze.dims: _squeeze,
    aten.t.default: _swap,
    aten.transpose.int: _swap,
    aten.unsqueeze.default: lambda writer, x, axis: writer.add("Unsqueeze", x, axes=[axis]),
    aten.view.default: _view,
    aten._unsafe_view.default: _view,
    operator.getitem: lambda writer, values, index: values[index].name,
}
