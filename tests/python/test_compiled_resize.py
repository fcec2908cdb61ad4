"""Under `torch.compile`, `F.interpolate` gives eager PyTorch's pixels and gradients."""

import random
import re

import pytest
import torch
import torch.nn.functional as F

from modules import compiled, left_to_pytorch
from specconv.torch import report
from test_resize import any_scale

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


pytestmark = pytest.mark.usefixtures("forget_compiled_code")


def resizer(every_settings):
    """Each resizing follows a convolution that changes nothing."""

    def resize(x):
        identity = torch.eye(x.shape[1], dtype=x.dtype)[(..., *[None] * (x.ndim - 2))]
        y = getattr(F, f"conv{x.ndim - 2}d")(x, identity)
        return [F.interpolate(y, **settings) for settings in every_settings]

    return resize


def expect_as_eager(fast, eager, x, every_settings):
    limit = 3e-5 if x.dtype == torch.float32 else 1e-12
    x = x.detach().requires_grad_()
    with torch.no_grad():
        inferred = fast(x)
    for settings, *results in zip(every_settings, inferred, fast(x), eager(x), strict=True):
        weights = torch.randn_like(results[-1])
        gradients = [torch.autograd.grad(y, x, weights, retain_graph=True)[0] for y in results[1:]]
        for *ours, expected in (results, gradients):
            for found in ours:
                assert found.shape == expected.shape, settings
                assert (found - expected).abs().max() <= limit * expected.abs().max(), settings


def count_ours():
    return len(set(re.findall(r"specconv +(\w+): .*Interpolate", report())))


def random_settings(draw, image):
    modes = ["nearest", "nearest", LINEAR[len(image)], *["bicubic"] * (len(image) == 2)]
    settings = {"mode": draw.choice(modes)}
    if settings["mode"] != "nearest":
        settings["align_corners"] = draw.random() < 0.5
    scales = [max(any_scale(draw), 1.01 / size) for size in image]
    if draw.random() < 0.4:
        return settings | {"size": [round(n * s) for n, s in zip(image, scales, strict=True)]}
    return settings | {"scale_factor": scales}


@pytest.mark.parametrize(
    ("shape", "is_channels_last", "dtype"),
    [
        ((2, 2, 117), False, torch.float32),
        ((1, 2, 30, 23), False, torch.float32),
        ((1, 2, 90, 77), False, torch.float32),  # PyTorch has another kernel for large images
        ((2, 8, 7, 42), True, torch.float32),
        ((1, 2, 3, 10, 11), False, torch.float32),
        ((1, 2, 67, 39), False, torch.float64),
    ],
)
def test_seeded_scales_sizes_and_modes(shape, is_channels_last, dtype):
    draw, x = random.Random(sum(shape)), torch.randn(shape, dtype=dtype)
    x = x.contiguous(memory_format=torch.channels_last) if is_channels_last else x
    every_settings = [random_settings(draw, shape[2:]) for _ in range(40)]
    eager = resizer(every_settings)
    expect_as_eager(compiled(eager), eager, x, every_settings)
    assert count_ours() > len(every_settings) / 2


def test_every_size_under_dynamic_shapes():
    every_settings = [
        {"scale_factor": scale, "mode": mode}
        for scale in (1 / 3, 0.7, 1.02, 2, 2.05)
        for mode in ("nearest", "bilinear", "bicubic")
    ]
    eager = resizer(every_settings)
    fast = compiled(eager)  # its second size makes the shapes dynamic
    for size in ((30, 31), (10, 90), (77, 7)):
        expect_as_eager(fast, eager, torch.randn(2, 3, *size), every_settings)
    assert count_ours() > len(every_settings) / 2


def test_the_usual_ones_are_ours():
    every_settings = [
        {"scale_factor": 1 / 3},
        {"scale_factor": 2},
        {"size": (41, 13)},
        {"scale_factor": 1.02, "mode": "bilinear"},
        {"scale_factor": 1.5, "mode": "bicubic"},
    ]
    eager = resizer(every_settings)
    expect_as_eager(compiled(eager), eager, torch.randn(1, 3, 30, 30), every_settings)
    assert not [row for row in left_to_pytorch() if " eye " not in row]


def test_those_that_stay_with_pytorch():
    every_settings = [
        {"scale_factor": 1 / 3, "mode": "nearest-exact"},
        {"scale_factor": 0.7, "mode": "area"},
        {"scale_factor": 0.7, "mode": "bilinear", "antialias": True},
        {"scale_factor": 1.37, "mode": "bilinear", "recompute_scale_factor": True},
        {"scale_factor": 1.37, "recompute_scale_factor": True},
    ]
    eager = resizer(every_settings)
    expect_as_eager(compiled(eager), eager, torch.randn(1, 3, 30, 33), every_settings)
