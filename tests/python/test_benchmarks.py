"""The benchmarks run, on small cases, and their checks can fail. Nothing here asserts a speed."""

import csv
import gzip
import hashlib
import io
import os
import re
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch

from bench.calibration import shapes
from bench.common import features, output, runtimes, served, zoo
from bench.common.layer_list import COLUMNS, read_layers, write_layers
from bench.common.operator_cases import CASES
from bench.common.published import PUBLISHED, Published, fetch
from bench.page import sections
from bench.page.__main__ import fill
from bench.speed import (
    cores,
    guards,
    inference,
    int8,
    layers,
    operators,
    published,
    sizes,
    training,
)
from specconv.torch import _routes
from support import ROOT, run_python
from test_onnx_cases import OPERATORS

HEADER = ",".join(COLUMNS)
ROWS = [
    "strided,irregular,float64,2x4x12x12,6x2x3x5,2,1x2,1,2,forward+weight",
    "filter,signal,float32,2x4x300,4x1x33,1,16,1,4,all",
    "single,batch1,float32,1x8x12x12,8x8x3x3,1,1,1,1,forward",
    "shortcut,plain,float32,2x8x12x12,16x8x1x1,2,0,1,1,all",
]


@pytest.fixture
def layer_list(tmp_path):
    path = tmp_path / "tiny.csv"
    path.write_text("\n".join([HEADER, *ROWS]))
    return path


def read_rows(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8"))))


def run_benchmark(module, *options):
    run_python("-m", f"bench.{module}", *options, cwd=ROOT)


def run_layers(monkeypatch, layer_list):
    options = ["--algorithm", "fft", "--budget", "0.01", "--out", str(layer_list.parent / "out")]
    monkeypatch.setattr(sys, "argv", ["layers.py", str(layer_list), *options])
    return layers.main(), read_rows(layer_list.parent / "out/tiny.csv")


def test_layers_writes_a_table_and_a_chart(monkeypatch, layer_list):
    status, (strided, signal, single, plain) = run_layers(monkeypatch, layer_list)
    assert status == 0
    assert float(strided["error"]) < 1e-12
    assert all(signal[library] for library in layers.LIBRARIES)
    assert single["prepacked nhwc forward ms"]
    assert single["plan"].startswith("fft")
    assert plain["correct"] == "yes"
    assert (layer_list.parent / "out/tiny.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("factor", [1.001, float("nan")])
def test_layers_notices_a_wrong_result(monkeypatch, layer_list, factor):
    forward = _routes.forward
    monkeypatch.setattr(_routes, "forward", lambda *given: forward(*given) * factor)
    status, rows = run_layers(monkeypatch, layer_list)
    assert status == 1
    assert [row["correct"] for row in rows] == ["no"] * len(ROWS)


def test_guards_times_every_kind_of_awkward_data(tmp_path):
    run_benchmark("speed.guards", "--data", "awkward", "--budget", 0.001, "--out", tmp_path)
    rows = read_rows(tmp_path / "guards.csv")
    assert len(rows) == 3 * len(guards.LAYERS)
    assert all(float(row[f"{kind} forward"]) > 0 for row in rows for kind in guards.VALUES)


def test_a_list_from_a_spreadsheet_reads_the_same(layer_list):
    expected = read_layers(layer_list)
    lines = ["My layers", "", HEADER.upper(), ROWS[0], ",,,", *ROWS[1:]]
    layer_list.write_text("\r\n".join(lines).replace(",", "; "), encoding="utf-8-sig")
    assert read_layers(layer_list) == expected


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2x4x300", "2x5x300", "does not fit"),
        ("2x4x300", "2x4x3.5", "whole numbers"),
        ("4x1x33", "4x1x333", "larger than"),
        (",all", ",both", "passes"),
        (",all", "", "no value for passes"),
    ],
)
def test_a_bad_row_is_named(layer_list, old, new, words):
    layer_list.write_text(layer_list.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"line 3: .*{words}"):
        read_layers(layer_list)


def test_generated_shapes_are_seeded_valid_and_of_every_family(tmp_path):
    generated = list(shapes.generate(seed=7, count=200))
    assert generated == list(shapes.generate(7, 200)) != list(shapes.generate(8, 200))
    with (tmp_path / "shapes.csv").open("w") as file:
        write_layers(generated, file)
    assert read_layers(tmp_path / "shapes.csv") == generated
    listed = read_layers(ROOT / "bench/speed/layers.csv")
    assert {layer.family for layer in generated} == {"mobile", *(layer.family for layer in listed)}


def test_networks(tmp_path):
    options = ["--network", "resnet18", "--batch", 2, "--pixels", 64, "--budget", 0.01]
    run_benchmark("speed.networks", *options, "--layout", "nhwc", "--out", tmp_path)
    training, inference = read_rows(tmp_path / "networks.csv")
    assert 0 < float(training["convolution %"]) < 100
    assert float(inference["ONNX Runtime"]) > 0


@pytest.mark.parametrize("way", ["--mode=same", "--exchange"])
def test_signal(tmp_path, way):
    run_benchmark("speed.signal", way, "--most-points", 5000, "--budget", 0.01, "--out", tmp_path)
    rows = read_rows(tmp_path / "signal.csv")
    assert {row["signal"].count("x") for row in rows} == {0, 1, 2}
    assert all(row["correct"] == "yes" and float(row["speed-up"]) > 0 for row in rows)


def test_large(tmp_path):
    run_benchmark("speed.large", "--size", 256, 384, "--rounds", 1, "--out", tmp_path)
    assert [row["correct"] for row in read_rows(tmp_path / "large.csv")] == ["yes", "yes"]


def test_overhead(tmp_path):
    run_benchmark("speed.overhead", "--out", tmp_path)
    assert len(read_rows(tmp_path / "overhead.csv")) == 3


@pytest.mark.skipif("SPECCONV_CLI" not in os.environ, reason="SPECCONV_CLI names no command")
def test_lenet5(tmp_path):
    for split, count in (("train", 4000), ("t10k", 200)):
        labels = np.arange(count, dtype=np.uint32) % 10
        images = np.random.default_rng(count).integers(0, 8, (count, 28, 28), np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255  # a bar at the label's height
        for name, array in (("images-idx3", images), ("labels-idx1", labels.astype(np.uint8))):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            data = gzip.compress(header + array.tobytes())
            (tmp_path / f"{split}-{name}-ubyte.gz").write_bytes(data)
    command = Path(os.environ["SPECCONV_CLI"]).resolve()
    options = ["--data", tmp_path, "--specconv", command, "--rounds", 1]
    run_benchmark("speed.lenet5", *options, "--out", tmp_path)
    rows = read_rows(tmp_path / "lenet5.csv")
    assert [float(row["accuracy % after one epoch"]) > 50 for row in rows] == [True] * 3


def test_inference_compares_results_before_it_reports(monkeypatch, tmp_path):
    options = ["--network", "edsr", "--peer", "--compiled", "compile", "--budget", "0.01"]
    monkeypatch.setattr(sys, "argv", ["inference.py", *options, "--out", str(tmp_path)])
    tiny = served.SERVED["edsr"]._replace(sample_shape=(3, 8, 8))
    monkeypatch.setitem(served.SERVED, "edsr", tiny)
    assert inference.main() == 0
    (row,) = read_rows(tmp_path / "inference.csv")
    assert float(row["speed-up"]) == pytest.approx(
        float(row["ONNX Runtime ms"]) / float(row["specconv ms"])
    )

    monkeypatch.setattr(inference, "compiled", lambda *_: np.negative)
    assert inference.main() == 1


def test_int8_compares_each_result_with_float32s(monkeypatch, tmp_path):
    options = ["--network", "edsr", "--peer", "--budget", "0.01", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["int8.py", *options])
    tiny = served.SERVED["edsr"]._replace(sample_shape=(3, 8, 8))
    monkeypatch.setitem(served.SERVED, "edsr", tiny)
    assert int8.main() == 0
    (row,) = read_rows(tmp_path / "int8.csv")
    assert float(row["specconv MB"]) > 1

    monkeypatch.setattr(runtimes, "with_specconv", lambda *_: lambda x: np.zeros((1, 3, 16, 16)))
    assert int8.main() == 1


@pytest.fixture
def published_file(monkeypatch, tmp_path):
    """A file with two inputs and two outputs, listed as "tiny", in a wheel that pip can find."""
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        tiny (float[n, 3] x, float[n, 3] state) => (float[n, 3] y, float[n, 3] next) {
            y = Relu(x)
            next = Add(x, state)
        }"""
    path = tmp_path / "tiny.onnx"
    onnx.save(onnx.parser.parse_model(text), path)
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.write(path, path.name)
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0")
        wheel.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0"
        )
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    entry = Published("other", "tiny==1.0", path.name, "MIT", ((2, 3), (2, 3)), digest)
    monkeypatch.setitem(PUBLISHED, "tiny", entry)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return path


def test_a_published_file_is_checked_in_every_output(monkeypatch, tmp_path, published_file):
    options = ["--network", "tiny", "--peer", "--budget", "0.01", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["published.py", *options])
    assert published.main() == 0
    assert float(read_rows(tmp_path / "published.csv")[0]["speed-up"]) > 0

    monkeypatch.setattr(runtimes, "with_specconv", lambda *_: lambda x, state: (x.clip(0), x))
    assert published.main() == 1


def test_a_published_file_is_fetched_only_if_it_is_the_pinned_one(monkeypatch, published_file):
    monkeypatch.setitem(PUBLISHED, "tiny", PUBLISHED["tiny"]._replace(source="a repository"))
    with pytest.raises(FileNotFoundError, match="download it from a repository"):
        fetch("tiny")
    cached = fetch("tiny", published_file.parent)
    published_file.write_bytes(b"another")
    assert fetch("tiny") == cached
    cached.write_bytes(b"damaged")
    with pytest.raises(ValueError, match="SHA-256"):
        fetch("tiny", published_file.parent)


def test_sizes_times_new_ones_and_checks_each(monkeypatch, tmp_path):
    tiny = served.Served("plain", lambda: torch.nn.Conv2d(3, 4, 3), (3, 8, 8))
    monkeypatch.setitem(served.SERVED, "tiny", tiny)
    monkeypatch.setitem(sizes.NETWORKS, "tiny", [sizes.Sizes(range(8, 9), range(8, 14))])
    options = ["--network", "tiny", "--rounds", "1", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["sizes.py", *options])
    assert sizes.main() == 0
    (row,) = read_rows(tmp_path / "sizes.csv")
    assert row["sizes"] == "8 x 8-13"
    assert float(row["speed-up"]) > 0

    def wrong_at_one_size(path, threads):
        model = runtimes.with_onnx_runtime(path, threads)
        return lambda x: model(x) + (x.shape[3] == 11)

    monkeypatch.setattr(runtimes, "with_specconv", wrong_at_one_size)
    assert sizes.main() == 1


@pytest.mark.skipif("SPECCONV_CLI" not in os.environ, reason="SPECCONV_CLI names no command")
def test_cores_simulates_each_count_and_compares_results(monkeypatch, tmp_path):
    tiny = served.Served("dense", lambda: zoo.UNet(2, (16, 32)), (1, 48, 48))
    monkeypatch.setitem(served.SERVED, "tiny", tiny)
    build = Path(os.environ["SPECCONV_CLI"]).parent
    options = ["--network", "tiny", "--batch", 40, "--cores", 3, 64, "--runs", 1, "--steps"]
    options += ["--build", build, "--out", tmp_path]
    monkeypatch.setattr(sys, "argv", ["cores.py", *map(str, options)])
    assert cores.main() == 0
    rows = read_rows(tmp_path / "cores.csv")
    assert [(row["kind"], float(row["64 cores"]) > 0) for row in rows] == [
        ("inference", True),
        ("training", True),
    ]
    monkeypatch.setattr(cores, "TOLERANCE", 0)
    assert cores.main() == 1


def test_every_operator_that_runs_on_data_has_a_case():
    settled = {"Constant", "ConstantOfShape", "If", "Range", "Shape", "Size"}
    assert not set(OPERATORS) - settled - {case.name for case in CASES}


def test_operators_lists_the_worst_first_and_compares_results(monkeypatch, tmp_path):
    options = ["--operator", "Split", "Relu", "--budget", "0.001", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["operators.py", *options])
    assert operators.main() == 0
    rows = read_rows(tmp_path / "operators.csv")
    assert {(row["operator"], row["channels"]) for row in rows} == {
        (op, layout) for op in ("Split", "Relu") for layout in ("first", "last")
    }
    assert rows == sorted(rows, key=lambda row: float(row["speed-up"]))

    monkeypatch.setattr(operators.specconv, "Model", lambda *_, **__: np.negative)
    assert operators.main() == 1


def test_training_runs_beside_eager_pytorch(monkeypatch, tmp_path):
    options = ["--network", "unet", "--peer", "eager", "--budget", "0.01", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["training.py", *options])
    monkeypatch.setitem(
        served.SERVED, "unet", served.Served("", lambda: zoo.UNet(2, (4, 8)), (1, 8, 8))
    )
    assert training.main() == 0
    monkeypatch.setattr(training, "TOLERANCE", 0)
    assert training.main() == 1


def test_a_feature_runs_beside_the_network_without_it(monkeypatch, tmp_path):
    def build(crops):
        return features.Trained(zoo.UNet(2, (4, 8), crops), torch.randn(2, 1, 8, 8))

    options = ["--feature", "cropped_skips", "--budget", "0.01", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["training.py", *options])
    monkeypatch.setitem(features.FEATURES, "cropped_skips", build)
    assert training.main() == 0
    assert float(read_rows(tmp_path / "features.csv")[0]["share kept"]) > 0
    monkeypatch.setattr(training, "TOLERANCE", 0)
    assert training.main() == 1


def test_a_figure_that_rounds_up_takes_no_exponent():
    figures = 9.996, 99.96, 999.6, 1234.4
    assert [output.cell(figure) for figure in figures] == ["10", "100", "1000", "1234"]


def test_the_page_has_a_place_for_each_section_and_keeps_its_prose():
    page = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    for name in sections.SECTIONS:
        page = fill(page, name, r"\1 table")
    assert page.count(r"\1 table") == len(sections.SECTIONS)
    assert "|" not in page, "a table that no command remakes"
    assert "## Where others still win" in page


def test_the_page_is_written_from_a_run(tmp_path):
    (tmp_path / "specconv").touch()
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- overhead -->\nold\n<!-- /overhead -->\nafter")
    folders = [
        word for flag in ("mnist", "cifar", "build", "out") for word in (f"--{flag}", tmp_path)
    ]
    run_benchmark("page", *folders, "--page", page, "--only", "overhead")
    assert re.fullmatch(
        r"before\n<!.*\n\n(\|.*\n){5}\n<!.*\nafter", page.read_text(encoding="utf-8")
    )
