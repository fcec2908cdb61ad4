"""Runs the command, and makes small data sets for it."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

EXECUTABLE = os.environ.get("SPECCONV_CLI", "specconv")
FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 3

full_size = pytest.mark.skipif(
    os.environ.get("SPECCONV_CONFIG", "Release") != "Release",
    reason="too slow without optimisation",
)


def shared(name):
    path = Path(os.environ.get("SPECCONV_TEST_DATA", "/nonexistent")) / name
    if not path.exists():
        pytest.skip(f"SPECCONV_TEST_DATA has no {name}")
    return path


def call(*arguments, **options):
    words = [EXECUTABLE, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, errors="replace", **options)


def run(*arguments):
    """The JSON lines of a call that must succeed."""
    done = call(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*arguments, status=1, **options):
    """The message of a call that must fail."""
    done = call(*arguments, **options)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr
    assert "runtime error" not in done.stderr
    return done.stderr


def train(data, out, *options):
    """Returns the bytes of a new checkpoint, of one epoch unless the options say otherwise."""
    epochs = [] if "--epochs" in options else ["--epochs", 1]
    run("train", "--data", data, "--out", out, "--force", *epochs, *options)
    return Path(out).read_bytes()


def tensors(checkpoint):
    """The bytes after the header, which alone has the options about data."""
    return checkpoint[8 + struct.unpack_from("<Q", checkpoint)[0] :]


def metadata(checkpoint, key):
    with safe_open(checkpoint, "np") as file:
        return json.loads(file.metadata()[key])


def bars(count, seed, side=28):
    """Noisy grey images whose class is the place of a bright bar."""
    labels = np.arange(count) % CLASSES
    images = np.random.default_rng(seed).integers(0, 100, (count, side, side), np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[side * label // CLASSES :][: side // 4] += 150
    return images, labels.astype(np.uint8)


def idx(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, train_part=None, test_part=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (images, labels) in {
        "train": train_part or bars(60, 0),
        "t10k": test_part or bars(15, 1),
    }.items():
        (folder / f"{name}-images-idx3-ubyte").write_bytes(idx(images))
        (folder / f"{name}-labels-idx1-ubyte").write_bytes(idx(labels))
    return folder


def write_folders(folder, part, names=("a", "b", "c"), save=None):
    """`save(image, path)` writes one file, and chooses the path's suffix."""
    save = save or (lambda image, path: image.save(path.with_suffix(".png")))
    for number, (pixels, label) in enumerate(zip(*part, strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        save(Image.fromarray(pixels), folder / names[label] / f"{number:03}")
    return folder


def describe(path, *layers, **keys):
    last = {"type": "linear", "name": "last", "outputs": "classes"}
    path.write_text(json.dumps({"layers": [*layers, last], **keys}))
    return path
