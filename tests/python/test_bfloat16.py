"""Reduced precision: the hook, the compiler's back end under autocast, and `Model`."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import specconv
from bench.common import models, zoo
from graphs import Sketch
from modules import compiled, left_to_pytorch, only_counters_are_left
from specconv import _core
from specconv.torch import _precision, accelerate, freeze, report, stats
from support import accelerated, each_algorithm, error, long_strides, with_gradients

BOUNDS = {torch.bfloat16: 6e-3, torch.float16: 6e-4}


@pytest.fixture(autouse=True)
def _without_amx(monkeypatch):
    monkeypatch.setattr(_precision, "has_matrix_unit", lambda dtype: False)
    torch.compiler.reset()


@pytest.fixture
def _pairs(monkeypatch):
    """The instruction, or else its model."""
    if not _core.machine()[2]:
        monkeypatch.setenv(
            "SPECCONV_ISA", "neon+bf16" if _core.machine()[0] == "neon" else "sse2+bf16"
        )


with_pairs = pytest.mark.usefixtures("_pairs")


@each_algorithm
@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("groups", [1, 24])
def test_the_hook(algorithm, dtype, layout, groups):
    x = models.images_in_layout(torch.randn(3, 24, 13, 11), layout).to(dtype)
    tensors = x, torch.randn(24, 24 // groups, 5, 5).to(dtype), torch.randn(24).to(dtype)

    def layer(*operands):
        return F.conv2d(*operands, padding=2, groups=groups)

    stock = with_gradients(layer, *tensors)
    with accelerated(algorithm):
        ours = with_gradients(layer, *tensors)
    seeded = torch.Generator().manual_seed(1)
    wide = [tensor.double().requires_grad_() for tensor in tensors]
    y = layer(*wide)
    dy = torch.randn(y.shape, generator=seeded).to(dtype).double()
    for got, want, like in zip(ours, [y, *torch.autograd.grad(y, wide, dy)], stock, strict=True):
        assert error(got, want) < BOUNDS[dtype]
        assert (got.dtype, long_strides(got)) == (like.dtype, long_strides(like))


def test_a_frozen_layer():
    layer, x = nn.Conv2d(32, 32, 3).bfloat16(), torch.randn(2, 32, 9, 9).bfloat16()
    assert error(freeze(layer, "fft")(x), copy.deepcopy(layer).double()(x.double())) < 6e-3
    assert stats() == {"accelerated": 1, "fallback": 0}


@with_pairs
def test_float32_rounds_only_when_pytorch_may():
    x, w = torch.randn(4, 32, 12, 12), torch.randn(32, 32, 3, 3)
    exact = F.conv2d(x.double(), w.double())
    with accelerate("fft"):
        assert error(F.conv2d(x, w), exact) < 3e-6
        torch.backends.mkldnn.conv.fp32_precision = "bf16"
        try:
            assert 1e-4 < error(F.conv2d(x, w), exact) < 6e-3
        finally:
            torch.backends.mkldnn.conv.fp32_precision = "none"


def test_auto_leaves_dense_layers_to_amx(monkeypatch):
    monkeypatch.setattr(_precision, "has_matrix_unit", lambda dtype: dtype == torch.bfloat16)
    model = nn.Sequential(nn.Conv2d(32, 32, 7), nn.Conv2d(32, 32, 13, groups=32))
    x = torch.randn(4, 32, 40, 40)
    with torch.autocast("cpu"):
        compiled(model)(x).sum().backward()
    dense = [row for row in report().splitlines() if "32x32x7x7" in row]
    assert len(dense) == 2
    assert all("AMX" in row for row in dense)
    assert stats()["accelerated"] > 0


class Mixed(nn.Module):
    """Every kind of step that can be narrow, and some that cannot."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 18, 3, 1, 1), nn.BatchNorm2d(18), nn.SiLU())
        self.depthwise, self.gate = nn.Conv2d(18, 18, 3, 1, 1, groups=18), nn.Conv2d(18, 18, 1)
        self.norm, self.up = nn.LayerNorm(36), nn.ConvTranspose2d(36, 7, 2, 2)
        self.last, self.head = nn.Conv2d(7, 16, 3, 2), nn.Linear(16, 5)

    def forward(self, x):
        x = self.stem(x)
        y = self.depthwise(x).tanh()
        y = x + y * self.gate(y.mean((2, 3), True)).sigmoid()
        y = torch.cat([F.avg_pool2d(y, 2), F.avg_pool2d(x, 3, 2, 1)], 1)
        y = self.norm(y.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        y = F.interpolate(self.up(y), scale_factor=2, mode="bilinear")
        return self.head(F.avg_pool2d(self.last(y), 2).mean((2, 3)))


class WideStream(nn.Module):
    """Autocast keeps the sum in float32, and bfloat16 would lose it beside the offset."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, 1, 1), nn.Conv2d(8, 8, 3, 1, 1)

    def forward(self, x):
        return self.second(F.max_pool2d(self.first(x).to(x.dtype) + 4096, 1) - 4096)


NETWORKS = {
    "mixed": (Mixed, 3),
    "unet": (lambda: zoo.UNet(2, (8, 16)), 1),
    "wide stream": (WideStream, 3),
}


def results_of(model, call, x, dtype=None):
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        y = call(x)
    (y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum().backward()
    return y, torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@with_pairs
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("algorithm", "dtype"),
    [("auto", torch.bfloat16), ("fft", torch.bfloat16), ("auto", torch.float16)],
)
def test_training_under_autocast_is_as_close_as_pytorchs(name, algorithm, dtype):
    build, channels = NETWORKS[name]
    model, x = build(), torch.randn(4, channels, 16, 20)
    eager, twin = copy.deepcopy(model), copy.deepcopy(model).double()
    ours = results_of(model, compiled(model, algorithm=algorithm), x, dtype)
    assert only_counters_are_left()
    stock, exact = results_of(eager, eager, x, dtype), results_of(twin, twin, x.double())
    for got, like, want in zip(ours, stock, exact, strict=True):
        assert got.dtype == like.dtype
        assert error(got, want) < max(2 * error(like, want), BOUNDS[dtype])
    for got, want in zip(model.buffers(), twin.buffers(), strict=True):
        assert error(got, want) < 2e-2


@with_pairs
@pytest.mark.parametrize("freezing", [False, True])
@pytest.mark.parametrize("how", ["autocast", "autocast inside", "weights"])
def test_inference(freezing, how):
    model, x = Mixed().eval(), torch.randn(2, 3, 16, 20)
    if how == "weights":
        model, x = model.bfloat16(), x.bfloat16()
    exact = copy.deepcopy(model).double()(x.double())
    call = torch.autocast("cpu")(model) if how == "autocast inside" else model
    with torch.no_grad(), torch.autocast("cpu", enabled=how == "autocast"):
        y = compiled(call, freezing=freezing)(x)
    assert left_to_pytorch() == []
    assert y.dtype == torch.bfloat16
    assert error(y, exact) < 1e-2


@with_pairs
def test_a_part_outside_autocast_stays_float32():
    first, second = nn.Conv2d(16, 16, 3), nn.Conv2d(16, 16, 3)

    def both(x):
        with torch.autocast("cpu"):
            rough = first(x)
        return rough, second(x)

    x = torch.randn(2, 16, 9, 9)
    rough, fine = compiled(both)(x)
    assert left_to_pytorch() == []
    assert (rough.dtype, fine.dtype) == (torch.bfloat16, torch.float32)
    assert error(fine, second(x)) < 3e-5


@with_pairs
def test_a_model_rounds_only_when_asked(tmp_path):
    sketch = Sketch(x=[2, 3, 20, 20])
    y = sketch.add("Relu", sketch.conv("x", 3, 32))
    y = sketch.add("MaxPool", sketch.add("Add", y, sketch.conv(y, 32, 32)), kernel_shape=[2, 2])
    path = sketch.save(tmp_path, sketch.add("Add", sketch.conv(y, 32, 8), 4096.0))
    (x,) = sketch.examples()
    full, rough = specconv.Model(path)(x), specconv.Model(path, precision="bfloat16")(x)
    assert rough.dtype == np.float32
    # What follows the last convolution is not rounded.
    assert 3e-4 < error(rough - 4096, full - 4096) < 1e-2
    with pytest.raises(ValueError, match="unknown precision 'int8'"):
        specconv.Model(path, precision="int8")
