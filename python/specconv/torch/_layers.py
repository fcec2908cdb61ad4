"""The layers of a description as PyTorch modules."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = Mapping[str, Any]


class _FlatteningLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))[:, :, None, None]


class _PartialConv(nn.Conv2d):
    """Kernels that the table leaves out count as zero, and get no gradient."""

    table: list[list[bool]]

    def forward(self, input: Tensor) -> Tensor:
        mask = self.weight.new_tensor(self.table)[:, :, None, None]
        output: Tensor = self._conv_forward(input, self.weight * mask, self.bias)
        return output


class _StraightThroughReLU(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        return input - input.detach().clamp(max=0)


class _Join(nn.Module):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.function(first, second)


def _concatenate(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first, second], 1)


class _FixedBatchNorm(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


_PLAIN: dict[str, Callable[[], nn.Module]] = {
    "global_avg_pool": partial(nn.AdaptiveAvgPool2d, 1),
    "relu6": nn.ReLU6,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "hard_sigmoid": nn.Hardsigmoid,
    "silu": nn.SiLU,
    "hard_swish": nn.Hardswish,
    "gelu": nn.GELU,
    "add": partial(_Join, torch.add),
    "multiply": partial(_Join, torch.mul),
    "concat": partial(_Join, _concatenate),
}


def _pad_input(widths: list[int], filler: float, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.pad(inputs[0], [0, widths[1], 0, widths[0]], value=filler)


def _with_extra_padding(layer: Layer, module: nn.Module, filler: float) -> nn.Module:
    if "extra_padding" in layer:
        module.register_forward_pre_hook(partial(_pad_input, layer["extra_padding"], filler))
    return module


def _make_conv(layer: Layer, channels: int) -> nn.Module:
    settings = {key: layer[key] for key in ("stride", "padding", "dilation", "groups", "bias")}
    if "connections" not in layer:
        return nn.Conv2d(channels, layer["outputs"], layer["kernel"], **settings)
    conv = _PartialConv(channels, layer["outputs"], layer["kernel"], **settings)
    conv.table = [[mark == "1" for mark in row] for row in layer["connections"]]
    return conv


def make_layer(layer: Layer, shape: torch.Size) -> nn.Module:
    match layer["type"]:
        case "conv":
            return _with_extra_padding(layer, _make_conv(layer, shape[0]), 0)
        case "linear":
            return _FlatteningLinear(shape.numel(), layer["outputs"], layer["bias"])
        case "max_pool":
            pooling = nn.MaxPool2d(layer["kernel"], layer["stride"], layer["padding"])
            return _with_extra_padding(layer, pooling, -math.inf)
        case "avg_pool":
            return nn.AvgPool2d(layer["kernel"], layer["stride"], layer["padding"])
        case "relu":
            return _StraightThroughReLU() if layer["straight_through"] else nn.ReLU()
        case "leaky_relu":
            return nn.LeakyReLU(layer["slope"])
        case "batch_norm":
            kind = _FixedBatchNorm if layer.get("fixed_statistics") else nn.BatchNorm2d
            return kind(shape[0], layer.get("epsilon", 1e-5))
        case "layer_norm":
            return _ChannelNorm(shape[0], layer.get("epsilon", 1e-5))
        case "dropout":
            return nn.Dropout(layer["rate"])
    return _PLAIN[layer["type"]]()


def holder_of(root: Any, name: str) -> tuple[nn.Module, str]:
    """For "a.b.c", the submodule "a.b", which is made if it is missing, and "c"."""
    *path, last = name.split(".")
    for part in path:  # not add_module, which refuses such likely names as "classes" and "train"
        root = root._modules.setdefault(part, nn.Module())
    return root, last
