"""`train --init` on a backbone: a new head, its two phases, crops, and data larger than memory."""

import os
import resource

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from command import (
    bars,
    call,
    describe,
    full_size,
    metadata,
    refusal,
    run,
    train,
    write_folders,
    write_idx,
)

LAYERS = (
    {"type": "conv", "name": "stem", "outputs": 8, "kernel": 5, "stride": 2},
    {"type": "batch_norm", "name": "norm"},
    {"type": "silu"},
    {"type": "max_pool", "kernel": 2},
)


@pytest.fixture
def backbone(tmp_path, data):
    path = tmp_path / "backbone.safetensors"
    network = describe(tmp_path / "net.json", *LAYERS, input={"mean": 0.3, "deviation": 0.2})
    train(data, path, "--model", network, "--batch", 8)
    return path


@pytest.fixture
def pets(tmp_path):
    images, labels = bars(60, 2)
    return write_folders(
        tmp_path / "pets", (images[labels != 1], labels[labels != 1] // 2), ("cat", "dog")
    )


def test_the_head_trains_alone_and_then_everything(pets, out, backbone):
    before = load_file(backbone)
    for epochs, has_thawed in ((2, False), (3, True)):
        train(pets, out, "--init", backbone, "--new-head", "--epochs", epochs, "--head-steps", 2)
        after = load_file(out)
        assert after["last.weight"].shape[0] == 2
        assert after["last.weight"].any()
        for name in ("stem.weight", "norm.bias", "norm.running_mean"):
            assert np.array_equal(after[name], before[name]) != has_thawed
    assert metadata(out, "classes") == ["cat", "dog"]
    assert metadata(out, "description")["input"]["mean"] == [0.3] * 3


def test_an_onnx_file_learns_other_classes(tmp_path, pets, out, backbone):
    run("convert", backbone, tmp_path / "backbone.onnx")
    *_, last = run(
        "train", "--data", pets, "--out", out, "--init", tmp_path / "backbone.onnx", "--epochs", 30
    )
    assert last["test_accuracy"] == 1
    assert metadata(out, "run")["recipe"]["head_steps"] == 10
    assert metadata(out, "description")["input"]["deviation"][0] == pytest.approx(0.2)


@pytest.mark.parametrize("stop", [1, 2, 3])
def test_a_run_resumes_to_the_same_bits_in_either_phase(tmp_path, pets, out, backbone, stop):
    options = (
        "--init",
        backbone,
        "--new-head",
        "--head-steps",
        4,
        "--batch",
        16,
        "--schedule",
        "constant",
    )
    whole = train(pets, tmp_path / "whole.safetensors", *options, "--epochs", 4)
    train(pets, out, *options, "--epochs", stop)
    assert train(pets, out, *options, "--epochs", 4, "--resume") == whole
    assert "crop" in refusal(
        "train", "--data", pets, "--out", out, "--resume", "--crop", 0.9, status=2
    )


def test_crops_follow_the_seed_and_change_the_run(data, out):
    cropped = train(data, out, "--crop", 0.5)
    weights = load_file(out)["c1.weight"]
    assert train(data, out, "--crop", 0.5) == cropped
    train(data, out)
    assert not np.array_equal(load_file(out)["c1.weight"], weights)


def test_options_that_do_not_fit_are_refused(tmp_path, data, out, backbone):
    def message(*options, status=2):
        return refusal("train", "--data", data, "--out", out, *options, status=status)

    assert "--init" in message("--new-head")
    assert "holds its own" in message("--init", backbone, "--mean", 0.5)
    assert "its own network" in message("--init", backbone, "--model", "resnet18")
    assert "three" in message("--mean", "1,2")
    assert "crop" in message("--crop", 0)
    save_file({"a.weight": np.ones(3, "f")}, tmp_path / "state.safetensors")
    assert "--model" in message("--init", tmp_path / "state.safetensors", status=1)


@full_size
def test_data_need_not_fit_in_memory(tmp_path, out):
    """Enlarged, the images take 400 MiB, and the process may allocate 200."""
    data = write_idx(tmp_path / "data", bars(1600, 0))
    network = describe(tmp_path / "net.json", {"type": "avg_pool", "kernel": 64})

    def train_with(folder):
        return call(
            *("train", "--data", data, "--out", out, "--model", network),
            *("--size", 512, "--epochs", 1, "--batch", 4),
            env=os.environ | {"TMPDIR": str(folder)},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20)),
        )

    assert "set TMPDIR" in train_with(tmp_path / "missing").stderr
    done = train_with(tmp_path)
    assert done.returncode == 0, done.stderr
    assert not list(tmp_path.glob("specconv-*"))
