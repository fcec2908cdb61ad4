"""Networks with and without one feature that could cost them their fusion in training."""

import importlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from bench.common import models, zoo


class Trained(NamedTuple):
    model: nn.Module
    x: Tensor
    dynamic: bool | None = None


def monai() -> Any:
    # MONAI 1.6 uses this decorator, which PyTorch 2.16 has dropped, in a network that we do not.
    vars(torch.jit).setdefault("interface", lambda interface: interface)
    return importlib.import_module("monai")


def _critic(has_feature: bool) -> Trained:
    """SN-GAN's discriminator, on 64 pixels."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise((3, 64, 128, 256)):
        layers += nn.Conv2d(inputs, outputs, 3, 1, 1), nn.Conv2d(outputs, outputs, 4, 2, 1)
    layers += nn.Conv2d(256, 512, 3, 1, 1), nn.Conv2d(512, 1, 8)
    wrapped = map(spectral_norm, layers) if has_feature else layers
    steps = [step for layer in wrapped for step in (layer, nn.LeakyReLU(0.1))]
    return Trained(nn.Sequential(*steps[:-1]), torch.randn(32, 3, 64, 64))


def _unet(has_feature: bool) -> Trained:
    model = zoo.UNet(2, (32, 64, 128, 256, 512), crops=has_feature)
    return Trained(model, torch.randn(4, 1, 256, 256))


def _dynunet(has_feature: bool) -> Trained:
    library, x = monai(), torch.randn(2, 1, 48, 48, 48)
    model = library.networks.nets.DynUNet(3, 1, 2, [3] * 4, [1, 2, 2, 2], [2] * 3)
    if has_feature:
        x = library.data.list_data_collate(list(map(library.data.MetaTensor, x)))
    return Trained(model, x)


class _CausalBlock(nn.Module):
    def __init__(self, width: int, taps: int, dilation: int, rate: float) -> None:
        super().__init__()
        self.reach = (taps - 1) * dilation
        self.convs = nn.ModuleList(
            weight_norm(nn.Conv1d(width, width, taps, padding=self.reach, dilation=dilation))
            for _ in range(2)
        )
        self.drop = nn.Dropout(rate)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for conv in self.convs:
            y = self.drop(conv(y)[..., : -self.reach].contiguous().relu())
        return (x + y).relu()


def _temporal(has_feature: bool) -> Trained:
    """Shaped like the temporal convolutional network of Bai, Kolter and Koltun."""
    blocks = (_CausalBlock(128, 7, 2**level, 0.2 if has_feature else 0) for level in range(6))
    return Trained(nn.Sequential(nn.Conv1d(16, 128, 1), *blocks), torch.randn(16, 16, 1024))


def _resnet(has_feature: bool) -> Trained:
    return Trained(models.build("resnet18"), torch.randn(32, 3, 224, 224), has_feature or None)


# Each takes whether to have the feature.
FEATURES: dict[str, Callable[[bool], Trained]] = {
    "spectral_norm": _critic,
    "cropped_skips": _unet,
    "metatensor": _dynunet,
    "dropout": _temporal,
    "dynamic": _resnet,
}
