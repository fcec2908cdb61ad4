"""The `specconv` command's checkpoints as PyTorch modules."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from specconv import _core
from specconv.torch._graph_layer import GraphLayer
from specconv.torch._layers import holder_of, make_layer


class Classifier(nn.Module):
    """Takes images from 0 to 1, of shape (batch, *input_shape), and returns logits.

    Its state dict has the checkpoint's names, so `specconv convert` takes it back.
    """

    def __init__(
        self,
        description: Mapping[str, Any],
        classes: Sequence[str],
        graphs: Mapping[str, nn.Module],
    ) -> None:
        super().__init__()
        given = description["input"]
        self.input_shape = (given["channels"], given["height"], given["width"])
        self.classes = list(classes)
        # How the command brought images of more than 8 bits to the range 0 to 1.
        self.levels = given.get("levels", "full")
        self._standardize = given["standardize"]
        self._channel_levels = [
            given.get(key, [])[: given["channels"]] for key in ("mean", "deviation")
        ]
        self._sources: dict[str, list[str]] = {}
        modules = dict(graphs)
        # Tensors without storage carry each layer's shape to the next.
        previous = "input"
        examples = {previous: torch.empty(2, *self.input_shape, device="meta")}
        for layer in description["layers"]:
            name, sources = layer["name"], layer.get("inputs", [layer.get("input", previous)])
            if name not in graphs:
                with torch.device("meta"):
                    modules[name] = make_layer(layer, examples[sources[0]].shape[1:])
            examples[name] = modules[name](*(examples[source] for source in sources))
            self._sources[name] = sources
            previous = name
        # Longer names last, so that "a.b" finds the layer "a" in place.
        for name in sorted(modules, key=lambda name: name.count(".")):
            holder, last = holder_of(self, name)
            holder._modules[last] = modules[name]

    def forward(self, images: Tensor) -> Tensor:
        if tuple(images.shape[1:]) != self.input_shape:
            raise ValueError(
                f"the images are {tuple(images.shape)} but the network takes a batch of "
                f"{self.input_shape}"
            )
        values = {"input": standardize(images) if self._standardize else images}
        if all(self._channel_levels):
            mean, deviation = images.new_tensor(self._channel_levels)[:, :, None, None]
            values["input"] = (values["input"] - mean) / deviation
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
    description, classes, arrays, graphs = _core.read_checkpoint(path)
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    layers = {}
    for name, (graph, output_shape) in graphs.items():
        own = {given.name: state.pop(f"{name}.{given.name}") for given in graph.inputs[1:]}
        layers[name] = GraphLayer(graph, output_shape, own)
    model = Classifier(json.loads(description), classes, layers)
    model.load_state_dict(state, strict=False, assign=True)  # the reader has checked the names
    return model.eval()
