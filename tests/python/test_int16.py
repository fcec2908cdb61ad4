"""`precision="int16"` in the hook, the compiler's back end and `Model`."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import specconv
from bench.common import served
from specconv import _core
from specconv.torch import accelerate, report, reset_stats
from support import error, with_gradients

LEAST_ROUNDING = 2e-5  # which float32 stays under


@pytest.fixture(autouse=True)
def _with_int16_kernels(monkeypatch):
    """Every CPU with AVX2 has some, and not every one with AVX-512."""
    if _core.machine()[0] not in ("avx2", "avx512"):
        pytest.skip("int16 needs AVX2")
    monkeypatch.setenv("SPECCONV_ISA", "avx2")
    torch.compiler.reset()


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(128, 128, 3, padding=1), nn.Tanh(), nn.Conv2d(128, 256, 1), nn.Hardswish()
    )


@pytest.mark.parametrize(("algorithm", "taps"), [("direct", 1), ("direct", 2), ("winograd", 3)])
def test_the_hook_rounds_each_pass_only_when_asked(algorithm, taps):
    x = torch.randn(8, 128, 26, 26).contiguous(memory_format=torch.channels_last)
    tensors = x, torch.randn(128, 128, taps, taps)

    def layer(x, w):  # so that the output's gradient is channels last too
        return F.conv2d(x, w).permute(0, 2, 3, 1)

    exact = with_gradients(lambda x, w: layer(x.double(), w.double()).float(), *tensors)
    for precision, least, most in (("int16", LEAST_ROUNDING, 1e-3), ("float32", 0, LEAST_ROUNDING)):
        reset_stats()
        with accelerate(algorithm, precision=precision):
            ours = with_gradients(layer, *tensors)
        assert ("int16" in report()) == (precision == "int16")
        for got, wanted in zip(ours, exact, strict=True):
            assert least < error(got, wanted) < most


def test_a_compiled_network_trains():
    model, x = network(), torch.randn(8, 128, 20, 20)
    wide = copy.deepcopy(model).double()
    fast = torch.compile(model, backend="specconv", options={"precision": "int16"})
    got, wanted = fast(x), wide(x.double())
    assert LEAST_ROUNDING < error(got, wanted) < 1e-3
    got.square().sum().backward()
    wanted.square().sum().backward()
    for ours, theirs in zip(model.parameters(), wide.parameters(), strict=True):
        assert error(ours.grad, theirs.grad) < 2e-3


def test_a_model_rounds_and_keeps_its_samples_apart(tmp_path):
    x = torch.randn(3, 128, 40, 40)
    path = served.export(network(), x, tmp_path / "network.onnx", free_axes=[2, 3])
    model = specconv.Model(path, precision="int16")
    for images in (x, x[..., :33, :21]):
        assert LEAST_ROUNDING < error(model(images.numpy()), network()(images)) < 1e-3
    assert "winograd int16" in model.report()
    clean = model(x.numpy())
    x[1] *= 1e30
    x[2, 0, 0, 0] = torch.nan
    assert np.array_equal(model(x.numpy())[0], clean[0])


def test_an_unknown_precision_is_refused():
    with pytest.raises(ValueError, match="choose float32 or int16"), accelerate(precision="int8"):
        pass
