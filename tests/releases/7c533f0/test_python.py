"""What the release added to the Python package. PyTorch and NumPy give the expected results."""

import copy
import pickle

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import nn

import specconv
from specconv import signal
from specconv.torch import accelerate, freeze, load, report, reset_stats, stats


def noise(*shape):
    return np.sin(0.37 * np.arange(np.prod(shape)) ** 2 + len(shape)).reshape(shape).astype("f")


X, W = noise(2, 4, 9, 8), noise(6, 4, 3, 3)
Y = F.conv2d(torch.tensor(X), torch.tensor(W))


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = (torch.as_tensor(each).detach().double() for each in (actual, expected))
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * max(expected.abs().max(), 1)


@pytest.fixture
def images(stored):
    return np.fromfile(stored / "pets.bytes", np.uint8).reshape(20, 3, 8, 8) / np.float32(255)


@pytest.fixture
def network():
    torch.manual_seed(0)
    torch.compiler.reset()
    reset_stats()
    layers = nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.SiLU(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Conv2d(8, 3, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@pytest.mark.parametrize("name", ["whole.onnx", "whole.safetensors"])
def test_model_runs_a_stored_file(stored, images, logits, name):
    model = specconv.Model(stored / name)
    assert_close(model(images), logits, 1e-3)
    assert list(model.inputs.values()) == [(None, 3, 8, 8)]
    assert len(model.outputs) == 1
    assert name.endswith("onnx") or model.classes == ["cat", "dog"]
    assert "Conv" in model.report()
    specconv.release_workspace()
    for algorithm in specconv.ALGORITHMS:
        options = {"threads": 2, "algorithm": algorithm, "prepared_cap_bytes": 0}
        model = specconv.Model(path=str(stored / name), precision="float32", **options)
        assert_close(model(images.astype(float)), logits, 1e-3)
    assert_close(specconv.Model(stored / name, precision="bfloat16")(images), logits, 0.1)


def test_model_with_several_inputs_and_outputs_and_external_data():
    def write(op):
        nodes = [helper.make_node("Conv", ["x", "w"], ["y"]), helper.make_node(op, ["b"], ["z"])]
        shapes = {"x": ["n", 4, "h", "w"], "b": [2], "y": None, "z": None}
        x, b, y, z = (helper.make_tensor_value_info(name, 1, shapes[name]) for name in shapes)
        graph = helper.make_graph(nodes, "g", [x, b], [y, z], [numpy_helper.from_array(W, "w")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, f"{op}.onnx", save_as_external_data=True, size_threshold=0)
        return f"{op}.onnx"

    model = specconv.Model(write("Neg"))
    assert (model.inputs, model.outputs) == ({"x": (None, 4, None, None), "b": (2,)}, ["y", "z"])
    for y, z in (model(X, [1, 2]), model(b=[1, 2], x=X)):
        assert_close(y, Y)
        assert z.tolist() == [-1, -2]
    with pytest.raises(specconv.UnsupportedError, match="Imagined"):
        specconv.Model(write("Imagined"))


def test_load_a_stored_checkpoint(stored, images, logits):
    model = load(stored / "whole.safetensors")
    assert_close(model(torch.tensor(images)), logits, 1e-3)
    assert hasattr(model, "levels")


def test_stored_pickles(stored):
    prepared, frozen = (
        pickle.loads((stored / f"{name}.pickle").read_bytes()) for name in ("prepared", "frozen")
    )
    assert_close(prepared(X), Y)
    assert_close(frozen(torch.tensor(X)), Y)


@pytest.mark.parametrize(
    "options", [{}, {"freezing": True, "algorithm": "fft", "prepared_cap_bytes": 1 << 20}]
)
def test_compile_for_inference(network, options):
    fast = torch.compile(network.eval(), backend="specconv", options=options)
    with torch.no_grad():
        assert_close(fast(torch.tensor(X)), network(torch.tensor(X)))
    assert stats()["accelerated"] > 0
    assert options.get("algorithm", "specconv") in report()


def test_compile_for_training(network):
    twin = copy.deepcopy(network)
    for model in (torch.compile(network, backend="specconv"), twin):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(2):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(torch.tensor(X)), torch.tensor([0, 2]))
            loss.backward(retain_graph=True)
            loss.backward()
            optimizer.step()
    for name, value in network.state_dict().items():
        assert_close(value, twin.state_dict()[name])
    assert stats()["accelerated"] > 0


def test_bfloat16_in_pytorch(network):
    x, w = torch.tensor(X), torch.tensor(W)
    with accelerate("fft"):
        for dtype in (torch.bfloat16, torch.float16):
            y = F.conv2d(x.to(dtype), w.to(dtype))
            assert y.dtype == dtype
            assert_close(y, Y, 0.03)
    assert stats() == {"accelerated": 2, "fallback": 0}
    expected = network.eval()(x)
    with torch.autocast("cpu"):
        logits = torch.compile(network, backend="specconv")(x)
    logits.sum().backward()
    assert logits.dtype == torch.bfloat16
    assert_close(logits, expected, 0.03)
    assert_close(network[4].bias.grad, [2, 2, 2], 0.03)


def test_freeze_folds_a_parametrisation_and_sees_changes():
    layer = nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 6, 3))
    fast = freeze(layer, "direct")
    for _ in range(2):
        assert_close(fast(torch.tensor(X)), layer(torch.tensor(X)))
        layer.parametrizations.weight.original0.data *= 2
        fast.load_state_dict(layer.state_dict())


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_signal(method, mode):
    a, b = noise(40) + 1j * noise(41)[1:], noise(5)
    assert_close(np.abs(signal.convolve(a, b, mode, method) - np.convolve(a, b, mode)).max(), 0)
    found = signal.correlate(in1=a.real, in2=b, mode=mode, method=method, workspace_cap_bytes=8 << 20)
    assert found.dtype == np.float32
    assert_close(found, np.correlate(a.real, b, mode))


@pytest.mark.parametrize(
    ("boundary", "before"),
    [("zeros", [0, 0]), ("reflect", [2, 1]), ("nearest", [1, 1]), ("wrap", [3, 4])],
)
def test_signal_boundaries(boundary, before):
    shifted = signal.convolve([[1, 2, 3, 4]], [[0, 0, 0, 0, 1]], "same", boundary=boundary)
    assert shifted.tolist() == [[*before, 1, 2]]


def test_sums_of_integers_are_exact():
    assert signal.convolve(np.uint8([1, 2]), np.uint8([1, 1])).dtype == np.uint8
    assert signal.convolve(np.uint8([200, 100]), np.uint8([1, 1])).tolist() == [200, 300, 100]
    with pytest.raises(OverflowError):
        signal.convolve([2**62], [2**62])
    with pytest.raises(ValueError, match=r"\w"):
        signal.convolve([1], [1], "nearly")
    assert specconv.conv([[2**53, 1]], [[[1, 1]]]).tolist() == [[2**53 + 1]]


def test_tune():
    calibration = specconv.tune(seconds=0)
    assert calibration.layers > 0
    assert min(calibration.built_in_loss, calibration.measured_loss) >= 1
    calibration.path.unlink()
