"""examples/digits on an emulated Cortex-M4. It needs the `cortex-m4` preset built."""

import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.common.quantized import quantize
from tests.cli import unet

ROOT = Path(__file__).resolve().parents[2]
FASHION = Path("/usr/share/datasets/fashion-mnist")
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-semihosting", "-kernel"]
IMAGES = 100


def output_of(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def specconv(*words):
    return output_of(os.environ.get("SPECCONV_CLI", "specconv"), *words)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    specconv("train", "--data", FASHION, "--epochs", 1, "--out", folder / "model.safetensors")
    specconv("convert", folder / "model.safetensors", "--to", "c", folder / "model.c")
    for name in ("fft", "phasor"):
        specconv("convert", folder / "model.safetensors", folder / f"{name}.c", "--algorithm", name)
    output_of("cmake", "--install", ROOT / "build/cortex-m4", "--prefix", folder / "prefix")
    return folder


@pytest.fixture(scope="module")
def images():
    contents = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(contents, np.uint8, IMAGES * 28 * 28, offset=16).reshape(-1, 28, 28)


@pytest.fixture(scope="module")
def files(work, images):
    names = [work / f"{number}.png" for number in range(IMAGES)]
    for pixels, name in zip(images, names, strict=True):
        Image.fromarray(pixels).save(name)
    return names


def predictions(model, files, *options):
    lines = specconv("predict", model, *files, *options, "--json").splitlines()
    labels = [json.loads(line)["label"] for line in lines]
    assert len(set(labels)) >= 8
    return labels


@pytest.fixture(scope="module")
def host_predictions(work, files):
    return predictions(work / "model.safetensors", files)


@pytest.fixture
def run_on_board(work, images, tmp_path):
    def run(model="model.c", project=ROOT / "examples/digits", given=None, **settings):
        settings |= {"MODEL": work / model, "CMAKE_PREFIX_PATH": work / "prefix"}
        toolchain = ROOT / "cmake/toolchains/cortex-m4.cmake"
        output_of(
            *("cmake", "-S", project, "-B", tmp_path, "-G", "Ninja"),
            *("--toolchain", toolchain, "-DCMAKE_BUILD_TYPE=MinSizeRel"),
            *(f"-D{name}={value}" for name, value in settings.items()),
        )
        output_of("cmake", "--build", tmp_path)
        (tmp_path / "pixels").write_bytes(given or images.tobytes())
        with (tmp_path / "pixels").open() as pixels:
            words = [*QEMU, tmp_path / "digits"]
            return subprocess.run(words, stdin=pixels, capture_output=True, text=True, timeout=300)

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {"RAM_KIB": 64},
        {"model": "fft.c", "ALGORITHM": "fft", "RAM_KIB": 128, "BUFFER_KIB": 110},
        {"model": "phasor.c", "ALGORITHM": "phasor", "RAM_KIB": 128, "BUFFER_KIB": 110},
    ],
    ids=lambda settings: settings.get("ALGORITHM", "default"),
)
def test_the_board_gives_the_hosts_predictions(run_on_board, host_predictions, settings):
    done = run_on_board(**settings)
    assert (done.returncode, done.stdout.splitlines()) == (0, host_predictions)


def test_only_what_the_model_uses_takes_flash(run_on_board, tmp_path):
    assert run_on_board().returncode == 0
    code, data = output_of("arm-none-eabi-size", tmp_path / "digits").split("\n")[1].split()[:2]
    print(f"flash: {(int(code) + int(data)) / 1024:.0f} KiB")
    assert int(code) + int(data) < 300 * 1024


def test_a_depthwise_separable_network_from_onnx(run_on_board, work, images, files, tmp_path):
    layers = [{"type": "conv", "outputs": 8, "kernel": 3, "stride": 2, "padding": 1}]
    for channels in (8, 16):
        depthwise = {
            "outputs": channels,
            "groups": channels,
            "kernel": 3,
            "stride": 2,
            "padding": 1,
        }
        for conv in (depthwise, {"outputs": 2 * channels, "kernel": 1}):
            layers += [{"type": "conv", **conv}, {"type": "batch_norm"}, {"type": "relu6"}]
    layers += [{"type": "global_avg_pool"}, {"type": "linear", "outputs": "classes"}]
    description, trained, onnx = (work / f"mobile.{end}" for end in ("json", "safetensors", "onnx"))
    description.write_text(json.dumps({"layers": layers}))
    recipe = "--epochs", 1, "--lr", 0.02
    specconv("train", "--data", FASHION, "--model", description, *recipe, "--out", trained)
    specconv("convert", trained, onnx)
    specconv("convert", onnx, work / "mobile.c")
    done = run_on_board("mobile.c", RAM_KIB=128, BUFFER_KIB=110)
    assert (done.returncode, done.stdout.splitlines()) == (0, predictions(onnx, files))
    assert "int8" not in output_of("arm-none-eabi-nm", tmp_path / "digits").lower()

    examples = [{"input": np.float32(images[:, None]) / 255}]
    quantized = quantize(onnx, work / "int8.onnx", examples, per_channel=True)
    specconv("convert", quantized, work / "int8.c", "--mean", 0, "--deviation", 1)
    done = run_on_board("int8.c", RAM_KIB=256, BUFFER_KIB=140)
    expected = predictions(quantized, files, "--mean", 0, "--deviation", 1)
    assert (done.returncode, done.stdout.splitlines()) == (0, expected)
    assert "int8" in output_of("arm-none-eabi-nm", tmp_path / "digits").lower()


def test_a_classifier_that_is_a_graph(run_on_board, work, files):
    specconv("convert", work / "model.safetensors", onnx := work / "lenet.onnx")
    specconv("convert", onnx, work / "graph.c", "--mean", 0)  # with which it is read as a graph
    assert "sc_part_graph" in (work / "graph.c").read_text()
    done = run_on_board("graph.c", RAM_KIB=128, BUFFER_KIB=110)
    assert (done.returncode, done.stdout.splitlines()) == (0, predictions(onnx, files))


def test_a_unet_from_onnx(run_on_board, work):
    specconv("convert", file := unet.write_unet(work / "unet.onnx"), work / "unet.c")
    project = shutil.copytree(ROOT / "examples/digits", work / "project")
    shutil.copy(ROOT / "tests/cli/exported_graph.c", project / "digits.c")
    done = run_on_board("unet.c", project, unet.program_input(), RAM_KIB=128, BUFFER_KIB=110)
    assert done.returncode == 0, done.stdout
    assert unet.program_answers(done.stdout) == pytest.approx(unet.answers(file), abs=1e-5)


def test_a_short_buffer_is_refused(run_on_board):
    done = run_on_board(BUFFER_KIB=30)
    assert done.returncode == 1
    assert "does not fit in a workspace of" in done.stdout


def test_the_limit_on_ram_is_enforced(run_on_board):
    done = run_on_board(RAM_KIB=64, BUFFER_KIB=61)
    assert done.returncode == 2
    assert "the stack overflowed" in done.stdout
