"""Reads the `specconv` command's checkpoints."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specconv._graph import FLOAT32, FREE, Declaration, Graph

FORMAT_VERSIONS = ("1", "2", "3")
Layer = Mapping[str, Any]


class Checkpoint(NamedTuple):
    description: Mapping[str, Any]
    classes: list[str]
    tensors: dict[str, NDArray[Any]]  # without the optimiser's


def read_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(os.fspath(path), "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata)
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short or damaged ({error}); use another copy") from None
    texts = [metadata.get(key, "").encode() for key in ("classes", "data", "description", "run")]
    _check_sum(path, metadata, "tensors", (tensor.tobytes() for tensor in tensors.values()))
    _check_sum(path, metadata, "metadata", texts)
    state = {name: tensor for name, tensor in tensors.items() if not name.startswith("optimizer.")}
    try:
        return Checkpoint(
            json.loads(metadata["description"]), json.loads(metadata["classes"]), state
        )
    except (KeyError, ValueError):
        raise ValueError(f"{path} has a damaged description or classes; use another copy") from None


def _check_version(path: str | os.PathLike[str], metadata: Mapping[str, str]) -> None:
    if "specconv_format" not in metadata:
        raise ValueError(f"{path} holds tensors but no network: it is not a checkpoint")
    if metadata["specconv_format"] not in FORMAT_VERSIONS:
        raise ValueError(
            f"{path} has format version {metadata['specconv_format']} but this release reads "
            f"up to {FORMAT_VERSIONS[-1]}; upgrade specconv"
        )


def _check_sum(
    path: str | os.PathLike[str], metadata: Mapping[str, str], what: str, parts: Iterable[bytes]
) -> None:
    checksum, key = 0, f"{what}_crc32"
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    if metadata.get(key, str(checksum)) != str(checksum):
        raise ValueError(
            f"{path} is damaged: the checksum of its {what} is wrong. If you changed the file "
            f'yourself, remove "{key}" from its metadata'
        )


def sources_of(layer: Layer, previous: str) -> list[str]:
    return list(layer.get("inputs", [layer.get("input", previous)]))


def graph_of(checkpoint: Checkpoint) -> Graph:
    """From images between 0 and 1 to logits."""
    given = checkpoint.description["input"]
    shape = (FREE, given["channels"], given["height"], given["width"])
    graph = Graph(inputs=[Declaration("input", FLOAT32, shape)], outputs=["logits"])
    values = {(previous := "input"): "input"}
    if given["standardize"]:
        # The tiny epsilon only turns a blank image into zeros.
        values["input"] = graph.add(
            "LayerNormalization", "input", graph.constant(1), name="input", axis=1, epsilon=1e-30
        )
    if "mean" in given:
        for op, key in (("Sub", "mean"), ("Div", "deviation")):
            numbers = np.reshape(given[key][: given["channels"]], (-1, 1, 1))
            values["input"] = graph.add(op, values["input"], graph.constant(numbers), name="input")
    for layer in checkpoint.description["layers"]:
        inputs = [values[source] for source in sources_of(layer, previous)]
        values[previous := layer["name"]] = _add_layer(graph, layer, inputs, checkpoint.tensors)
    graph.add("Flatten", values[previous])
    graph.nodes[-1].outputs[:] = graph.outputs
    return graph


def _add_layer(
    graph: Graph, layer: Layer, inputs: list[str], tensors: Mapping[str, NDArray[Any]]
) -> str:
    name = layer["name"]

    def weights(*roles: str) -> list[str]:
        keys = (f"{name}.{role}" for role in roles)
        return [graph.constant(tensors[key]) if key in tensors else "" for key in keys]

    def pair(key: str, otherwise: int = 1) -> list[int]:
        return [int(size) for size in np.broadcast_to(layer.get(key, otherwise), 2)]

    def slide(op: str, *operands: str, **more: Any) -> str:
        window = {
            "kernel_shape": pair("kernel"),
            "strides": pair("stride"),
            "pads": [*pair("padding"), *np.add(pair("padding"), pair("extra_padding", 0))],
        }
        return graph.add(op, *inputs, *operands, name=name, **window, **more)

    epsilon = layer.get("epsilon", 1e-5)
    match layer["type"]:
        case "conv":
            weight, bias = weights("weight", "bias")
            if "connections" in layer:
                table = [[[[mark == "1"]] for mark in row] for row in layer["connections"]]
                weight = graph.add("Mul", weight, graph.constant(table))
            return slide("Conv", weight, bias, dilations=pair("dilation"), group=layer["groups"])
        case "linear":
            rows = graph.add("Flatten", *inputs, name=name)
            product = graph.add("Gemm", rows, *weights("weight", "bias"), name=name, transB=1)
            return graph.add("Unsqueeze", product, axes=[2, 3])
        case "max_pool":
            return slide("MaxPool")
        case "avg_pool":
            return slide("AveragePool", count_include_pad=1)
        case "batch_norm":
            statistics = weights("weight", "bias", "running_mean", "running_var")
            return graph.add("BatchNormalization", *inputs, *statistics, name=name, epsilon=epsilon)
        case "layer_norm":
            last = graph.add("Transpose", *inputs, perm=[0, 2, 3, 1])
            affine = weights("weight", "bias")
            last = graph.add("LayerNormalization", last, *affine, name=name, epsilon=epsilon)
            return graph.add("Transpose", last, perm=[0, 3, 1, 2])
    plain: dict[str, tuple[str, dict[str, Any]]] = {
        "global_avg_pool": ("GlobalAveragePool", {}),
        "relu": ("Relu", {}),
        "relu6": ("Clip", {"min": 0, "max": 6}),
        "leaky_relu": ("LeakyRelu", {"alpha": layer.get("slope")}),
        "tanh": ("Tanh", {}),
        "sigmoid": ("Sigmoid", {}),
        "hard_sigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
        "silu": ("Swish", {}),
        "hard_swish": ("HardSwish", {}),
        "gelu": ("Gelu", {}),
        "add": ("Add", {}),
        "multiply": ("Mul", {}),
        "concat": ("Concat", {"axis": 1}),
        "dropout": ("Identity", {}),
    }
    if layer["type"] not in plain:
        raise ValueError(f"unknown layer type {layer['type']!r}; upgrade specconv")
    op, attributes = plain[layer["type"]]
    return graph.add(op, *inputs, name=name, **attributes)
