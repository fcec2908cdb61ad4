"""Networks from torchvision and timm: the phasor paper's six, and some of only plain layers."""

from typing import NamedTuple

import timm
import torch
import torchvision
from torch import Tensor, nn


class Network(NamedTuple):
    pixels: int
    # The paper's batch sizes in its Tables I to IV.
    table_batches: tuple[int, int, int, int]


NETWORKS = {
    "vgg16_bn": Network(224, (4, 4, 4, 4)),
    "densenet121": Network(224, (8, 4, 8, 4)),
    "efficientnet_b3": Network(300, (16, 8, 8, 8)),
    "inception_v3": Network(299, (16, 8, 8, 8)),
    "alexnet": Network(224, (64, 64, 64, 64)),
    "resnet18": Network(224, (64, 64, 64, 64)),
}
PLAIN_NETWORKS = {
    name: Network(224, (16, 16, 16, 16))
    for name in ("mobilenet_v3_large", "regnet_y_800mf", "shufflenet_v2_x1_0")
}


def build(name: str, classes: int = 1000) -> nn.Module:
    """With random weights. Inception has no auxiliary output, which the paper ignores."""
    if name not in torchvision.models.list_models():
        return timm.create_model(name, num_classes=classes)
    extra = (
        {"aux_logits": False, "init_weights": False}
        if name in ("googlenet", "inception_v3")
        else {}
    )
    model: nn.Module = torchvision.models.get_model(name, num_classes=classes, **extra)
    return model


def in_layout(model: nn.Module, layout: str) -> nn.Module:
    for parameter in model.parameters():
        parameter.data = images_in_layout(parameter.data, layout)
    return model


def images_in_layout(images: Tensor, layout: str) -> Tensor:
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(images.ndim)
    return images.to(memory_format=last) if last and layout == "nhwc" else images


def calibrate(model: nn.Module, images: Tensor) -> None:
    """Sets batch normalisation so that a random network's logits are worth comparing.

    Without statistics the signal fades. With them and no bias, the network is chaotic: stock
    PyTorch's own float32 logits for Inception are then 1.5e-4 from its float64 ones.
    """
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.momentum = 1.0
        nn.init.ones_(norm.bias)
    with torch.no_grad():
        model.train()(images)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
