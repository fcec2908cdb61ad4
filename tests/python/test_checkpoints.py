"""The command's checkpoints in PyTorch, and PyTorch's weights in the command."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

import specconv.torch
from bench.common import models
from graphs import Sketch, by_onnx_runtime

pytestmark = pytest.mark.skipif(
    "SPECCONV_CLI" not in os.environ, reason="SPECCONV_CLI names no command"
)

PLAIN_PIXELS = "--mean", 0, "--deviation", 1

EVERY_OTHER_LAYER = {
    "input": {"standardize": False},
    "layers": [
        {"type": "conv", "name": "train", "outputs": 6, "kernel": [3, 5], "stride": [2, 1]},
        {"type": "conv", "name": "train.a", "outputs": 4, "kernel": 3, "dilation": 2, "groups": 2},
        {"type": "max_pool", "kernel": 3, "stride": 2, "padding": 1},
        {"type": "avg_pool", "kernel": 3, "stride": 1, "padding": 1},
        {"type": "dropout", "rate": 0},
        {"type": "linear", "outputs": 9, "bias": False},
        {"type": "batch_norm"},
        {"type": "relu", "straight_through": True},
        {"type": "linear", "name": "classes", "outputs": "classes"},
    ],
}

MOBILE_LAYERS = {
    "input": {"mean": [0.4, 0.5, 0.6], "deviation": 0.25},
    "layers": [
        {"type": "conv", "outputs": 6, "kernel": 3, "stride": 2, "extra_padding": 1},
        {"type": "batch_norm", "epsilon": 0.001},
        {"type": "relu6"},
        {"type": "max_pool", "name": "pooled", "kernel": 3, "stride": 2, "extra_padding": [1, 0]},
        {"type": "global_avg_pool"},
        {"type": "conv", "outputs": 6, "kernel": 1},
        {"type": "hard_sigmoid", "name": "gate"},
        {"type": "multiply", "inputs": ["gate", "pooled"]},
        {"type": "layer_norm", "epsilon": 0.01},
        {"type": "gelu", "name": "branch"},
        {"type": "concat", "inputs": ["pooled", "branch"]},
        {"type": "batch_norm", "fixed_statistics": True},
        {"type": "hard_swish"},
        {"type": "leaky_relu", "slope": 0.1},
        {"type": "silu"},
        {"type": "sigmoid"},
        {"type": "linear", "outputs": "classes"},
    ],
}


def run(*arguments):
    words = [os.environ["SPECCONV_CLI"], *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(params=["lenet5", "lenet5-1998", "resnet20", "other.json", "mobile.json"])
def network(request, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(EVERY_OTHER_LAYER))
    (tmp_path / "mobile.json").write_text(json.dumps(MOBILE_LAYERS))
    return tmp_path / request.param if request.param.endswith(".json") else request.param


@pytest.fixture
def pixels(tmp_path):
    """Twelve training images in three classes. The first is blank."""
    images = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
    images[0] = 77
    for part, pictures in (("train", images), ("test", 255 - images)):
        for number, image in enumerate(pictures):
            folder = tmp_path / "data" / part / "abc"[number // 4]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number:02}.png")
    return torch.tensor(images).permute(0, 3, 1, 2)


def centred_logits(checkpoint, folder):
    """Probabilities give the logits but for a constant."""
    lines = run("predict", checkpoint, *sorted(folder.glob("data/train/*/*")), "--top", 3)
    ranked = [sorted(line["top"], key=lambda guess: guess["label"]) for line in lines]
    logs = torch.tensor([[guess["probability"] for guess in row] for row in ranked]).log()
    return logs - logs.mean(1, keepdim=True)


def test_logits_agree_both_ways(tmp_path, pixels, network):
    out = tmp_path / "model.safetensors"
    run("train", "--data", tmp_path / "data", "--out", out, "--model", network, "--epochs", 6)
    model = specconv.torch.load(out)
    assert (model.classes, model.input_shape) == (["a", "b", "c"], (3, 32, 32))
    for trained_further in (False, True):
        if trained_further:
            model.train()(pixels / 255).square().mean().backward()
            torch.optim.Adam(model.parameters(), 1e-3).step()
            save_file(model.state_dict(), tmp_path / "state.safetensors")
            out.unlink()
            run("convert", tmp_path / "state.safetensors", out, "--model", network, "--size", 32)
        logits = model.eval()(pixels / 255).detach()
        expected = logits - logits.mean(1, keepdim=True)
        torch.testing.assert_close(centred_logits(out, tmp_path), expected, atol=1e-4, rtol=0)


def test_onnx_out_and_in_again(tmp_path, pixels, network):
    out, onnx, back = (tmp_path / name for name in ("a.safetensors", "a.onnx", "b.safetensors"))
    run("train", "--data", tmp_path / "data", "--out", out, "--model", network, "--epochs", 2)
    run("convert", out, onnx)
    run("convert", onnx, back)
    images = pixels / 255
    expected = specconv.torch.load(out)(images).detach()
    for logits in (
        by_onnx_runtime(onnx, images.numpy())[0],
        specconv.Model(out)(images),
        specconv.torch.load(back)(images).detach(),
    ):
        np.testing.assert_allclose(logits, expected, atol=1e-4)
    assert specconv.torch.load(back).classes == ["a", "b", "c"]


@pytest.fixture(params=["any batch", "five at a time"])
def exported(request, tmp_path):
    """A network that no list of layers describes. It is also written to net.onnx."""
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, bias=False), nn.BatchNorm2d(8), nn.ELU(), nn.PixelShuffle(2)),
        *(nn.Conv2d(2, 6, 3, 2), nn.Softplus(), nn.MaxPool2d(5), nn.Flatten(), nn.Linear(24, 3)),
    )
    for tensor in network[1].state_dict().values():  # or the exporter would merge equal ones
        tensor += torch.rand(tensor.shape).to(tensor)
    network.has_any_batch = request.param == "any batch"
    # The command cannot free the batch of a graph that has a constant for each image.
    hook = network.register_forward_pre_hook(
        lambda _, x: None if network.has_any_batch else x[0] + torch.zeros(5, 1, 1, 1)
    )
    torch.onnx.export(
        network.eval(),
        torch.zeros(5, 3, 32, 32),
        tmp_path / "net.onnx",
        do_constant_folding=False,
        opset_version=11,
        dynamo=False,
    )
    hook.remove()
    return network


def test_a_fine_tuned_onnx_file_is_a_module(tmp_path, pixels, exported):
    out, onnx = tmp_path / "out.safetensors", tmp_path / "out.onnx"
    words = "--init", tmp_path / "net.onnx", "--epochs", 2, "--head-steps", 2, *PLAIN_PIXELS
    run("train", "--data", tmp_path / "data", "--out", out, *words)
    run("convert", out, onnx)
    model, images = specconv.torch.load(out), pixels[:5] / 255
    (expected,) = by_onnx_runtime(onnx, images.numpy())
    assert expected.std(0).min() > 1e-4
    np.testing.assert_allclose(model(images).detach(), expected, atol=1e-5)
    copies = pickle.loads(pickle.dumps(model)), specconv.torch.freeze(model)
    for twin in (*copies, torch.compile(model, backend="specconv")):
        with torch.inference_mode():
            np.testing.assert_allclose(twin(images), expected, atol=1e-5)
    stored = {k: v for k, v in load_file(out).items() if not k.startswith(("optimizer.", "onnx:"))}
    torch.testing.assert_close(dict(model.state_dict()), stored, atol=0, rtol=0)
    model.load_state_dict(stored)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-7)])
def test_a_graph_trains_as_the_exported_network(tmp_path, exported, dtype, tolerance):
    run("convert", tmp_path / "net.onnx", tmp_path / "out.safetensors", *PLAIN_PIXELS)
    model = specconv.torch.load(tmp_path / "out.safetensors").to(dtype)
    noise = torch.rand(12, 3, 32, 32, dtype=dtype)  # a blank image would tie in max pooling

    def step(module, training):
        images = noise.clone().requires_grad_()
        logits = module.train(training)(images)
        loss = F.cross_entropy(logits, torch.arange(12) // 4)
        loss.backward(retain_graph=True)
        loss.backward()
        gradients = [images.grad, *(each.grad for each in module.parameters())]
        return logits, gradients, [each for each in module.buffers() if each.is_floating_point()]

    for training in (False, True):
        expected = step(exported.to(dtype), training and exported.has_any_batch)
        torch.testing.assert_close(step(model, training), expected, atol=tolerance, rtol=0)


def test_a_checkpoint_of_just_a_graph_is_for_model(tmp_path):
    sketch, out = Sketch(x=(1, 3, 8, 8)), tmp_path / "out.safetensors"
    path = sketch.save(tmp_path, sketch.conv("x", 3, 4))
    run("convert", path, out)
    (x,) = sketch.examples()
    np.testing.assert_allclose(specconv.Model(out)(x), by_onnx_runtime(path, x)[0], atol=1e-5)
    with pytest.raises(ValueError, match=r"specconv\.Model"):
        specconv.torch.load(out)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_resnets_state_dict_gets_a_new_head(tmp_path, pixels, name):
    model, state, out = (
        models.build(name),
        tmp_path / "state.safetensors",
        tmp_path / "out.safetensors",
    )
    models.calibrate(model, pixels / 255)
    save_file(model.state_dict(), state)
    words = "--epochs", 2, "--head-steps", 2, "--size", 32
    run("train", "--data", tmp_path / "data", "--out", out, "--init", state, *words)
    tuned = specconv.torch.load(out)
    model.fc = tuned.fc
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = model.eval()((pixels / 255 - mean) / deviation).flatten(1)
    assert expected.shape == (12, 3)
    assert expected.std(0).min() > 1e-2
    torch.testing.assert_close(tuned(pixels / 255), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("prefix", "dtype"),
    [
        ("module.", torch.float16),
        ("_orig_mod.", torch.bfloat16),
        ("_orig_mod.module.", torch.float32),
    ],
)
def test_a_state_dict_may_have_prefixes_and_16_bits(tmp_path, pixels, prefix, dtype):
    state, out, tuned = (tmp_path / f"{name}.safetensors" for name in ("state", "out", "tuned"))
    tensors = models.build("resnet18").to(dtype).state_dict()
    tensors["conv1.weight"].view(-1)[:4] = torch.tensor([6e-8, -3e-5, 0, -2.5])
    save_file({prefix + name: tensor for name, tensor in tensors.items()}, state)
    run("convert", state, out, "--model", "resnet18", "--size", 32)
    words = "--epochs", 1, "--head-steps", 1, "--size", 32
    run("train", "--data", tmp_path / "data", "--out", tuned, "--init", state, *words)
    for checkpoint in (out, tuned):
        found = specconv.torch.load(checkpoint).state_dict()
        for name in ("conv1.weight", "layer4.1.conv2.weight", "bn1.running_var"):
            assert torch.equal(found[name], tensors[name].float())


def test_training_takes_pytorchs_steps(tmp_path, pixels, network):
    first, last = tmp_path / "first.safetensors", tmp_path / "last.safetensors"
    words = ["train", "--data", tmp_path / "data", "--dtype", "float64"]
    run(*words, "--out", first, "--model", network, "--epochs", 2)
    run(*words, "--out", last, "--init", first, "--epochs", 10, "--lr", 1e-3)
    model = specconv.torch.load(first).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, 10, cycle_momentum=False)
    for _ in range(10):
        optimizer.zero_grad()
        F.cross_entropy(model(pixels.double() / 255), torch.arange(12) // 4).backward()
        optimizer.step()
        schedule.step()
    for name, tensor in specconv.torch.load(last).state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(tensor, model.state_dict()[name], atol=1e-8, rtol=0)


def test_the_checksum_is_checked_if_there_is_one(tmp_path):
    stored = Path(__file__).parents[1] / "cli"
    assert specconv.torch.load(stored / "format-1.safetensors").levels == "full"
    assert specconv.torch.load(stored / "format-1-levels.safetensors").levels == "each_image"
    content = bytearray((stored / "format-1-levels.safetensors").read_bytes())
    content[-4] ^= 1
    (tmp_path / "damaged.safetensors").write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        specconv.torch.load(tmp_path / "damaged.safetensors")


@pytest.mark.parametrize("load", [specconv.Model, specconv.torch.load])
def test_a_damaged_checkpoint_is_named(tmp_path, pixels, load):
    out = tmp_path / "model.safetensors"
    run("train", "--data", tmp_path / "data", "--out", out, "--epochs", 1)
    whole = out.read_bytes()
    for damaged in (
        whole[:100],
        whole[:100_000],
        whole.replace(b"max_pool", b"avg_pool"),
        whole.replace(b'"classes"', b'"clashes"').replace(b"metadata_crc32", b"metadata_crc00"),
    ):
        out.write_bytes(damaged)
        with pytest.raises(
            ValueError, match=r"model\.safetensors: .*; (use another copy|copy it again)"
        ):
            load(out)


def test_a_model_dat_answers_as_its_checkpoint(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (10, 784))
    np.savetxt(tmp_path / "train.csv", np.c_[np.arange(10), images], "%d", ",")
    out, classic = tmp_path / "model.safetensors", tmp_path / "model.dat"
    run("train", "--data", tmp_path / "train.csv", "--out", out, "--recipe", "classic")
    run("convert", out, classic)
    x = torch.tensor(images / 255).view(10, 1, 28, 28)
    expected = specconv.torch.load(out)(x).detach()
    assert expected.max() > 0
    assert torch.equal(specconv.torch.load(classic)(x), expected)
    np.testing.assert_allclose(specconv.Model(classic)(x), expected, atol=1e-4)


def test_a_bare_state_dict_is_refused(tmp_path):
    save_file({"weight": torch.ones(1)}, tmp_path / "state.safetensors")
    with pytest.raises(ValueError, match="tensors but no network"):
        specconv.torch.load(tmp_path / "state.safetensors")
