"""Copies of models whose convolutions keep their transformed kernels."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._C._profiler import _RecordFunctionFast
from torch.nn.utils import parametrize
from torch.utils.dlpack import to_dlpack

from specconv import _core
from specconv._plans import (
    DEFAULT_WORKSPACE_CAP_BYTES,
    MAX_PREPARED_SHAPES,
    Algorithm,
    BoundedDict,
    Options,
    checked_options,
    prepare,
)
from specconv.torch import _routes
from specconv.torch._call import Call, is_plain_inference, span_of, tensor_signature
from specconv.torch._folding import fold
from specconv.torch._writes import stamp

Model = TypeVar("Model", bound=nn.Module)


def freeze(
    model: Model,
    algorithm: Algorithm = "auto",
    *,
    workspace_cap_bytes: int = DEFAULT_WORKSPACE_CAP_BYTES,
) -> Model:
    """A copy of `model` for inference, in eval mode, that transforms each kernel only once.

    It needs no `accelerate`, and has the model's attributes and `state_dict`. Layers of the
    classes `nn.Conv1d` to `nn.ConvTranspose3d` are frozen; those of subclasses stay as they are.
    If a layer's weights change, its next call transforms them again.
    """
    options = checked_options(algorithm, workspace_cap_bytes, prepared=True)
    with torch.inference_mode(False):
        frozen = _deep_copy(model).eval().requires_grad_(False)
    for module in frozen.modules():
        if frozen_class := _FROZEN_CLASSES.get(parametrize.type_before_parametrizations(module)):
            if parametrize.is_parametrized(module):
                # PyTorch keeps parametrised tensors as properties of a class made for the layer.
                name, properties = f"Parametrized{frozen_class.__name__}", vars(type(module))
                frozen_class = type(name, (frozen_class,), dict(properties))
            module.__class__ = frozen_class
        if isinstance(module, _Frozen):
            module._kernels = _Kernels(options)
            fold(module)
    return frozen


def _deep_copy(model: Model) -> Model:
    # deepcopy refuses results of autograd, which `weight_norm` and pruning keep as attributes.
    copies = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in (*vars(module).values(), *module._buffers.values())
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(model, copies)


class _Snapshot(NamedTuple):
    """A copy of the weights, and their prepared kernels for the latest few input shapes."""

    stamp: object
    weight: Tensor
    prepared: BoundedDict[_core.Plan, object]


class _Kernels:
    """One layer's prepared kernels. A copy or a pickle of it starts empty."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._snapshot: _Snapshot | None = None

    def __reduce__(self) -> tuple[type, tuple[Options]]:
        return _Kernels, (self._options,)

    def forward(self, call: Call, stock: Callable[[], Tensor]) -> Tensor:
        route = _routes.forward_route(call, self._options)
        if not isinstance(route.plan, _core.Plan):
            return _routes.forward(call, route, stock)
        with _RecordFunctionFast("specconv::convolution", [call.input, call.weight]):
            # The core reads copies, since `stamp` takes any access to an address for a write.
            bias = None if call.bias is None else call.bias.clone()
            _, weight, kernels = self._snapshot_of(call.weight)
            try:
                prepared = kernels[route.plan]
            except KeyError:
                with _RecordFunctionFast("specconv::prepare", [weight]):
                    prepared = kernels.add(route.plan, prepare(route.plan, to_dlpack(weight)))
            on_copies = Call(call.input, weight, bias, *call[3:])
            return _routes.forward(on_copies, route, stock, prepared)

    def _snapshot_of(self, weight: Tensor) -> _Snapshot:
        now, last = stamp(weight), self._snapshot
        if last and last.stamp is now:
            return last
        if last and _are_identical(last.weight, weight):
            snapshot = last._replace(stamp=now)
        else:
            snapshot = _Snapshot(now, _strided_copy(weight), BoundedDict(MAX_PREPARED_SHAPES))
        self._snapshot = snapshot
        return snapshot


def _strided_copy(tensor: Tensor) -> Tensor:
    """Unlike `clone`, this keeps the strides of a slice or an expansion, as a plan needs."""
    memory = tensor.detach().as_strided((span_of(tensor),), (1,))
    return memory.clone().as_strided(tensor.shape, tensor.stride())


def _are_identical(first: Tensor, second: Tensor) -> bool:
    """Bit for bit, so that NaN equals itself."""
    bits = torch.int32 if first.dtype == torch.float32 else torch.int64
    return tensor_signature(first) == tensor_signature(second) and torch.equal(
        first.view(bits), second.view(bits)
    )


class _Frozen(nn.modules.conv._ConvNd):
    _kernels: _Kernels

    def _prepared_forward(
        self, x: Tensor, output_padding: Sequence[int], stock: Callable[[], Tensor]
    ) -> Tensor:
        weight, bias = self.weight, self.bias
        if not is_plain_inference(x, weight, bias):
            return stock()
        padding: Any = self.padding
        if isinstance(padding, str) or self.padding_mode != "zeros":
            sides = self._reversed_padding_repeated_twice
            padding = sides[-2::-2]
            if self.padding_mode != "zeros" or sides[::2] != sides[1::2]:
                mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
                x, padding = F.pad(x, sides, mode), (0,)
        unbatched = x.ndim == weight.ndim - 1
        geometry = self.stride, padding, self.dilation, self.transposed, output_padding, self.groups
        call = Call(x[None] if unbatched else x, weight, bias, *geometry)
        if unbatched:
            return self._kernels.forward(call, lambda: stock()[None])[0]
        return self._kernels.forward(call, stock)


class _FrozenConv(_Frozen):
    def forward(self, input: Tensor) -> Tensor:
        return self._prepared_forward(input, (0,), partial(super().forward, input))


class _FrozenTransposed(_Frozen):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        stock = partial(super().forward, input, output_size)
        return stock() if output_size else self._prepared_forward(input, self.output_padding, stock)


class FrozenConv1d(_FrozenConv, nn.Conv1d): ...


class FrozenConv2d(_FrozenConv, nn.Conv2d): ...


class FrozenConv3d(_FrozenConv, nn.Conv3d): ...


class FrozenConvTranspose1d(_FrozenTransposed, nn.ConvTranspose1d): ...


class FrozenConvTranspose2d(_FrozenTransposed, nn.ConvTranspose2d): ...


class FrozenConvTranspose3d(_FrozenTransposed, nn.ConvTranspose3d): ...


_FROZEN_CLASSES: dict[type, type[nn.Module]] = {
    nn.Conv1d: FrozenConv1d,
    nn.Conv2d: FrozenConv2d,
    nn.Conv3d: FrozenConv3d,
    nn.ConvTranspose1d: FrozenConvTranspose1d,
    nn.ConvTranspose2d: FrozenConvTranspose2d,
    nn.ConvTranspose3d: FrozenConvTranspose3d,
}
