"""The phasor paper's formulation, and a miniature of each of its experiments."""

import csv
import gc
import io
import pickle
import sys
import tarfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

from bench.common import models
from bench.paper import cifar, layers, pretrained, timing, training, transfer
from bench.paper.formulation import Phasor, Rectangular
from bench.paper.methods import COMPILED, METHODS, PAPER_METHODS, Footprint
from specconv.torch import OverrideConv2d, report
from support import error, with_gradients


@pytest.mark.parametrize("function", [Rectangular, Phasor])
@pytest.mark.parametrize(("size", "taps", "padding"), [(8, 3, 1), (9, 5, 0), (4, 4, 3), (5, 1, 0)])
def test_the_formulation_matches_pytorch(function, size, taps, padding):
    tensors = [torch.randn(shape).double() for shape in ((2, 3, size, size), (4, 3, taps, taps), 4)]
    actual = with_gradients(lambda *given: function.conv2d(*given, 1, padding), *tensors)
    expected = with_gradients(lambda *given: F.conv2d(*given, 1, padding), *tensors)
    assert all(error(got, want) < 1e-12 for got, want in zip(actual, expected, strict=True))


@pytest.mark.parametrize(
    ("changes", "width", "factor"),
    [
        ({}, 8, 2),
        ({}, 9, 1),
        ({"kernel_size": (3, 5)}, 8, 1),
        ({"kernel_size": 9, "padding": 1}, 8, 1),
        ({"padding": (0, 1)}, 8, 1),
        ({"stride": 2}, 8, 1),
        ({"dilation": 2}, 8, 1),
        ({"groups": 2}, 8, 1),
    ],
)
def test_another_product_serves_each_pass_of_eligible_layers_alone(changes, width, factor):
    class Doubled(Rectangular):
        @staticmethod
        def spectral_operation(x, w):
            return 2 * x * w

    layer = nn.Conv2d(4, 4, **{"kernel_size": 3, **changes}, bias=False)

    def convolve(x, w):
        return torch.func.functional_call(layer, {"weight": w}, x)

    tensors = torch.randn(2, 4, 8, width), layer.weight
    with OverrideConv2d(Doubled):
        actual = with_gradients(convolve, *tensors)
    for got, want in zip(actual, with_gradients(convolve, *tensors), strict=True):
        assert error(got, factor * want) < 1e-5


def records(count, label_bytes=1):
    """Two classes: dark and bright."""
    labels = np.arange(count, dtype=np.uint8)[:, None] % 2
    pixels = np.random.default_rng(count).integers(100, size=(count, 3072), dtype=np.uint8)
    return np.hstack([labels * 0 + 7] * (label_bytes - 1) + [labels, pixels + 150 * labels])


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data/batches").mkdir(parents=True)
    records(9).tofile(tmp_path / "data/batches/data_batch_1.bin")
    records(4).tofile(tmp_path / "data/batches/test_batch.bin")
    return tmp_path / "data"


@pytest.mark.parametrize("dataset", cifar.CLASSES)
@pytest.mark.parametrize("layout", ["binary", "python", "archive"])
def test_each_cifar_layout(tmp_path, dataset, layout):
    rows, folder = records(6, 1 if dataset == "cifar10" else 2), tmp_path / "cifar"
    pixels, labels = rows[:, -3072:].copy(), [0, 1] * 3
    batch = {"data": pixels, "labels" if dataset == "cifar10" else "fine_labels": labels}
    folder.mkdir()
    for pattern in cifar.LAYOUTS[dataset][layout == "python"]:
        content = pickle.dumps(batch, 4) if layout == "python" else rows.tobytes()
        (folder / pattern.replace("?", "1")).write_bytes(content)
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(folder, "cifar")
    for images in cifar.load(dataset, tmp_path / "cifar.tar.gz" if layout == "archive" else folder):
        assert images.labels.tolist() == labels
        assert np.array_equal(images.pixels.flatten(1), pixels)


def test_bad_cifar_files_are_named(data):
    with pytest.raises(ValueError, match="does not hold cifar100"):
        cifar.load("cifar100", data)
    (data / "batches/test_batch.bin").write_bytes(bytes(3000))
    with pytest.raises(ValueError, match=r"test_batch\.bin is cut short"):
        cifar.load("cifar10", data)
    for name in ("train", "test"):
        (data / name).write_bytes(pickle.dumps(print))
    with pytest.raises(ValueError, match=r"calls builtins\.print"):
        cifar.load("cifar100", data)


def test_weights_from_a_file_get_a_new_last_layer(tmp_path):
    source, path = models.build("resnet18"), str(tmp_path / "weights.safetensors")
    save_file(source.state_dict(), path)
    model = pretrained.load("resnet18", path, classes=10)
    assert torch.equal(model.layer4[1].conv2.weight, source.layer4[1].conv2.weight)
    assert model.fc.weight.shape == (10, 512)
    with pytest.raises(ValueError, match="not torchvision's densenet121"):
        pretrained.load("densenet121", path, classes=10)


def test_the_papers_rule_picks_thirteen_layers_of_resnet18():
    assert len(Footprint.of("resnet18", 224).eligible) == 13


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs an experiment on a narrow network, and returns its table."""

    def narrow(name, classes=10):
        features = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 5, 1, 2)
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(8, classes)
        return nn.Sequential(*features, *head)

    def run(script, table, *options, out="out"):
        shared = ["--network", "alexnet", "--pixels", 32, "--out", tmp_path / out]
        monkeypatch.setattr(sys, "argv", [script.__name__, *map(str, (*shared, *options))])
        assert not script.main()
        return list(csv.DictReader(io.StringIO((tmp_path / out / f"{table}.csv").read_text())))

    monkeypatch.setattr(models, "build", narrow)
    gc.freeze()  # each figure starts with a collection, which would walk all that other tests left
    yield run
    gc.unfreeze()


def test_tables_i_and_ii(run):
    rows = run(timing, "paper_table2", "--table", 2, "--budget", 0.01)
    cases = [(batch, method) for batch in ("4", "16", "64") for method in METHODS]
    assert [(row["batch"], row["method"]) for row in rows] == cases
    assert all(float(row["error"]) < 1e-4 and float(row["inference s"]) > 0 for row in rows)
    megabytes = {row["method"]: float(row["training MB"]) for row in rows}
    assert megabytes["paper-phasor"] > megabytes["stock"] + 5


@pytest.mark.parametrize("algorithm", ["fft", "phasor"])
def test_a_compiled_method_forces_its_algorithm(run, algorithm):
    run(timing, "paper_table1", "--batch", 2, "--budget", 0.01, "--method", f"compiled-{algorithm}")
    assert f"backward  {algorithm} " in report()
    assert "BatchNormalization+Relu" in report()


def test_what_would_not_fit_shrinks_or_is_marked(run):
    def table(memory_bytes):
        options = ["--batch", 64, "--budget", 0.01, "--memory-gb", memory_bytes / 1e9]
        options += ["--method", "stock", *PAPER_METHODS]
        return run(timing, "paper_table1", *options)

    footprint = Footprint.of("alexnet", 32)
    assert {row["batch"] for row in table(footprint.training_bytes("paper-phasor", 9))} == {"8"}
    marked = [row["method"] for row in table(footprint.training_bytes("stock", 2)) if row["note"]]
    assert marked == list(PAPER_METHODS)


def test_eligible_layers(run):
    rows = run(layers, "paper_layers", "--budget", 0.01)
    assert [(row["layers"], row["method"]) for row in rows] == [
        ("1", name) for name in METHODS if name not in COMPILED
    ]


def fine_tune(run, data, *options, out="out"):
    small = [
        "--data",
        data,
        "--weights",
        "random",
        "--batch",
        4,
        "--rate",
        0.1,
        "--last-rate",
        1e-3,
    ]
    return run(transfer, "paper_cifar10", *small, *options, out=out)


def test_tables_iii_and_iv(run, data, tmp_path):
    rows = fine_tune(run, data)
    assert [row["method"] for row in rows] == list(METHODS)
    assert all(row["test %"] == "100.00" and float(row["loss gap"]) < 1e-3 for row in rows)
    assert (tmp_path / "out/paper_cifar10/alexnet.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="holds a run with other seed"):
        fine_tune(run, data, "--seed", 1)


def test_a_run_stopped_at_every_step_ends_with_the_same_bits(run, data, tmp_path, monkeypatch):
    fine_tune(run, data, "--method", "fft", out="whole")
    step, calls = training.Trainer._step, []

    def every_other_step(*given):
        calls.append(1)
        if len(calls) % 2 == 0:
            raise KeyboardInterrupt
        step(*given)

    monkeypatch.setattr(training, "SAVE_SECONDS", 0)
    monkeypatch.setattr(training.Trainer, "_step", every_other_step)
    for _ in range(9):  # five epochs of two steps
        with pytest.raises(SystemExit, match="resumes"):
            fine_tune(run, data, "--method", "fft")
    fine_tune(run, data, "--method", "fft")
    ends = [torch.load(tmp_path / out / "paper_cifar10/alexnet/fft.pt") for out in ("whole", "out")]
    torch.testing.assert_close(ends[0]["model"], ends[1]["model"], rtol=0, atol=0)
