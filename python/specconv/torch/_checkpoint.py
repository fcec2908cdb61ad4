"""The `specconv` command's checkpoints as PyTorch modules."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from specconv._checkpoint import Layer, read_checkpoint, sources_of


class Classifier(nn.Module):
    """Takes images from 0 to 1, of shape (batch, *input_shape), and returns logits.

    Its state dict has the checkpoint's names, so `specconv convert` takes it back.
    """

    def __init__(self, description: Mapping[str, Any], classes: Sequence[str]) -> None:
        super().__init__()
        given = description["input"]
        self.input_shape = (given["channels"], given["height"], given["width"])
        self.classes = list(classes)
        # How the command brought images of more than 8 bits to the range 0 to 1.
        self.levels = given.get("levels", "full")
        self._standardize = given["standardize"]
        self._sources: dict[str, list[str]] = {}
        modules = {}
        # Tensors without storage carry each layer's shape to the next.
        previous = "input"
        examples = {previous: torch.empty(2, *self.input_shape, device="meta")}
        for layer in description["layers"]:
            name, sources = layer["name"], sources_of(layer, previous)
            with torch.device("meta"):
                modules[name] = _make_layer(layer, examples[sources[0]].shape[1:])
            examples[name] = modules[name](*(examples[source] for source in sources))
            self._sources[name] = sources
            previous = name
        # Longer names last, so that "a.b" finds the layer "a" in place.
        for name in sorted(modules, key=lambda name: name.count(".")):
            self._register(name, modules[name])

    def _register(self, name: str, module: nn.Module) -> None:
        # Not add_module, which refuses such likely names as "classes" and "train".
        parent: Any = self
        *path, last = name.split(".")
        for part in path:
            parent = parent._modules.setdefault(part, nn.Module())
        parent._modules[last] = module

    def forward(self, images: Tensor) -> Tensor:
        if tuple(images.shape[1:]) != self.input_shape:
            raise ValueError(
                f"the images are {tuple(images.shape)} but the network takes a batch of "
                f"{self.input_shape}"
            )
        values = {"input": standardize(images) if self._standardize else images}
        for name, sources in self._sources.items():
            module: Any = self
            for part in name.split("."):
                module = module._modules[part]
            output: Tensor = module(*(values[source] for source in sources))
            values[name] = output
        return output.flatten(1)


def standardize(images: Tensor) -> Tensor:
    """Brings each image to mean 0 and population deviation 1. A blank one becomes zeros."""
    variance, mean = torch.var_mean(images, (1, 2, 3), correction=0, keepdim=True)
    return (images - mean) * torch.where(variance > 0, variance, 1).rsqrt()


def load(path: str | os.PathLike[str]) -> Classifier:
    """Returns a checkpoint's network in evaluation mode, with its `classes` and `input_shape`."""
    description, classes, tensors = read_checkpoint(path)
    model = Classifier(description, classes)
    state = {name: torch.from_numpy(tensor) for name, tensor in tensors.items()}
    model.load_state_dict(state, assign=True)
    return model.eval()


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


class _Add(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


def _make_conv(layer: Layer, channels: int) -> nn.Module:
    settings = {key: layer[key] for key in ("stride", "padding", "dilation", "groups", "bias")}
    if "connections" not in layer:
        return nn.Conv2d(channels, layer["outputs"], layer["kernel"], **settings)
    conv = _PartialConv(channels, layer["outputs"], layer["kernel"], **settings)
    conv.table = [[mark == "1" for mark in row] for row in layer["connections"]]
    return conv


def _make_layer(layer: Layer, shape: torch.Size) -> nn.Module:
    match layer["type"]:
        case "conv":
            return _make_conv(layer, shape[0])
        case "linear":
            return _FlatteningLinear(shape.numel(), layer["outputs"], layer["bias"])
        case "max_pool":
            return nn.MaxPool2d(layer["kernel"], layer["stride"], layer["padding"])
        case "avg_pool":
            return nn.AvgPool2d(layer["kernel"], layer["stride"], layer["padding"])
        case "global_avg_pool":
            return nn.AdaptiveAvgPool2d(1)
        case "relu":
            return _StraightThroughReLU() if layer["straight_through"] else nn.ReLU()
        case "tanh":
            return nn.Tanh()
        case "batch_norm":
            return nn.BatchNorm2d(shape[0])
        case "add":
            return _Add()
        case "dropout":
            return nn.Dropout(layer["rate"])
    raise ValueError(f"unknown layer type {layer['type']!r}; upgrade specconv")
