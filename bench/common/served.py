"""The networks of the inference benchmark, and their ONNX files."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.common import models, zoo


class Served(NamedTuple):
    family: str
    build: Callable[[], nn.Module]
    sample_shape: tuple[int, ...]


def _classifier(family: str, name: str, pixels: int = 224) -> tuple[str, Served]:
    return name, Served(family, partial(models.build, name), (3, pixels, pixels))


PLAIN = ("resnet50", "mobilenet_v3_large", "mnasnet1_0", "regnet_y_800mf", "convnext_tiny")
# Of other families. They show how far the tuning carries, so tune nothing on them.
UNSEEN = (
    "squeezenet1_1",
    "ghostnet_100",
    "hrnet_w18_small",
    "dla34",
    "legacy_xception",
    "res2net50_26w_4s",
)
SERVED = dict(
    [
        *(_classifier("six", name, network.pixels) for name, network in models.NETWORKS.items()),
        *(_classifier("plain", name) for name in PLAIN),
        ("detector", Served("plain", zoo.Detector, (3, 640, 640))),
        ("vocoder", Served("plain", zoo.Vocoder, (80, 256))),
        ("unet", Served("dense", partial(zoo.UNet, 2, (32, 64, 128, 256, 512)), (1, 256, 256))),
        ("unet3d", Served("dense", partial(zoo.UNet, 3, (16, 32, 64, 128)), (1, 64, 64, 64))),
        ("edsr", Served("dense", zoo.SuperResolver, (3, 128, 128))),
        *(_classifier("unseen", name) for name in UNSEEN),
    ]
)
# Only the training benchmark has these. They bring other normalisations and activations.
TRAINED = dict(
    _classifier("timm", name, 128)
    for name in (
        "convnext_atto",
        "mobilenetv4_conv_small",
        "tf_efficientnetv2_b0",
        "resnetv2_50d_gn",
    )
)
# Only the benchmark of int8 files has this one.
QUANTIZED = dict([_classifier("plain", "efficientnet_b0")])


def build(name: str) -> nn.Module:
    """The same weights each time, set so that the result depends on the input."""
    torch.manual_seed(0)
    model = (SERVED | TRAINED | QUANTIZED)[name].build()
    models.calibrate(model, example(name, 2))
    return model.eval()


def example(name: str, batch: int) -> Tensor:
    generator = torch.Generator().manual_seed(batch)
    return torch.randn(
        batch, *(SERVED | TRAINED | QUANTIZED)[name].sample_shape, generator=generator
    )


def export(
    model: nn.Module, x: Tensor, path: Path, dynamo: bool = False, free_axes: Sequence[int] = ()
) -> Path:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (x,),
            path,
            input_names=["x"],
            dynamic_axes={"x": free_axes} if free_axes else None,
            dynamo=dynamo,
            verbose=False,
        )
    return path


def onnx_file(name: str, batch: int, folder: Path) -> Path:
    """With fixed sizes, which suits the peers best. It is kept for later runs."""
    path = folder / f"{name}_{batch}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        export(build(name), example(name, batch), path.with_suffix(".part")).rename(path)
    return path
