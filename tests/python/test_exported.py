"""Real networks, from both of PyTorch's exporters, give ONNX Runtime's logits."""

import os
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision.models.optical_flow import raft_small

import specconv
from bench.common import models, served
from bench.common.quantized import quantize
from bench.paper import pretrained
from graphs import by_onnx_runtime, expect_same_results
from modules import FAMILIES


def expect_the_same_from_a_checkpoint(path, x, logits):
    checkpoint = path.with_suffix(".safetensors")
    words = ["convert", path, checkpoint, "--mean=0", "--deviation=1", f"--size={x.shape[-1]}"]
    done = subprocess.run([os.environ["SPECCONV_CLI"], *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    model = specconv.Model(checkpoint)
    assert np.abs(model(x) - logits).max() <= 1e-4 * np.abs(logits).max()
    assert np.abs(model(x[1:]) - logits[1:]).max() <= 1e-4 * np.abs(logits).max()


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_torchvision_family(tmp_path, name, dynamo):
    pixels = {"alexnet": 224, "inception_v3": 299, "vgg11_bn": 224}.get(name, 64)
    model, x = models.build(name), torch.randn(2, 3, pixels, pixels)
    models.calibrate(model, x)
    path = served.export(model.eval(), x, tmp_path / "model.onnx", dynamo)
    first, second = expect_same_results(path, x.numpy())(x)
    assert np.abs(first - second).max() > 1e-3 * np.abs(first).max(), "the images must matter"
    if "SPECCONV_CLI" in os.environ:
        expect_the_same_from_a_checkpoint(path, x, np.stack([first, second]))
    for file in tmp_path.iterdir():
        file.unlink()  # pytest would keep gigabytes


@pytest.mark.parametrize("name", ["detector", "vocoder", "unet", "unet3d", "edsr"])
def test_benchmark_network(tmp_path, name):
    channels, *image = served.SERVED[name].sample_shape
    x = torch.randn(1, channels, *[64 if name == "detector" else 16] * len(image))
    model = served.SERVED[name].build().eval()
    expect_same_results(served.export(model, x, tmp_path / "model.onnx"), x.numpy())


class TextRecogniser(nn.Module):
    """A CRNN: each column of a convolution's features is a step of two recurrent layers."""

    def __init__(self, kind):
        super().__init__()
        stages = [
            (nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
            for inputs, outputs in ((1, 8), (8, 16))
        ]
        self.features = nn.Sequential(*stages[0], *stages[1])
        self.recurrent = kind(64, 24, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(48, 37)

    def forward(self, lines):
        columns = self.features(lines).flatten(1, 2).transpose(1, 2)
        return self.head(self.recurrent(columns)[0])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_text_recogniser_at_any_width(tmp_path, kind):
    model, x = TextRecogniser(kind).eval(), torch.randn(1, 1, 16, 40)
    path = served.export(model, x, tmp_path / "model.onnx", free_axes=[0, 3])
    for lines, width in (1, 40), (3, 132):
        expect_same_results(path, torch.randn(lines, 1, 16, width).numpy())


def test_optical_flow(tmp_path):
    class Flow(nn.Module):
        def __init__(self):
            super().__init__()
            self.raft = raft_small()

        def forward(self, frames):
            return self.raft(frames[:1], frames[1:], num_flow_updates=2)[-1]

    frames = torch.rand(2, 3, 128, 136) * 2 - 1  # its pyramid needs 128 pixels
    path = served.export(Flow().eval(), frames, tmp_path / "model.onnx")
    assert "GridSample" in expect_same_results(path, frames.numpy()).report()


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_pretrained_network_on_photographs(tmp_path, name):
    from huggingface_hub import hf_hub_download
    from matplotlib.cbook import get_sample_data
    from safetensors.torch import load_file

    model = models.build(name)
    model.load_state_dict(load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))
    portrait = Image.open(get_sample_data("grace_hopper.jpg"))
    pictures = portrait, portrait.crop((100, 300, 400, 600)), portrait.rotate(90)
    x = torch.stack(list(map(pretrained.transform(name, 224), pictures)))
    path = served.export(model.eval(), x, tmp_path / "model.onnx")
    logits, (expected,) = specconv.Model(path)(x), by_onnx_runtime(path, x.numpy())
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
    assert logits[0].argmax() in (457, 652, 834)  # bow tie, military uniform, suit

    path = quantize(path, tmp_path / "int8.onnx", [{"x": x.numpy()}], per_channel=True)
    ours, (theirs,) = specconv.Model(path)(x), by_onnx_runtime(path, x.numpy())
    print(np.linalg.norm(ours - logits), np.linalg.norm(theirs - logits), np.linalg.norm(logits))
    # Each rounds its near ties its own way, which moves the error by a few percent.
    assert np.linalg.norm(ours - logits) < 1.1 * np.linalg.norm(theirs - logits)
