"""`convert --to c`, and the example that uses it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime.quantization import QuantFormat
from PIL import Image

from bench.common.quantized import quantize
from command import CLASSES, bars, describe, full_size, refusal, run, train
from tests.python import nested
from unet import INPUTS, answers, program_answers, program_input, write_unet

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
STRICT = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]


def build_and_run(program, *arguments, pixels):
    core = os.environ["SPECCONV_CORE"]
    subprocess.run(["cc", *STRICT, *arguments, core, "-o", program], check=True)
    return subprocess.run([program], input=pixels, capture_output=True)


def expect_the_commands_probabilities(folder, model, *options, names=("0", "1", "2")):
    image = bars(2, 7)[0][1]
    Image.fromarray(image).save(folder / "image.png")
    [line] = run("predict", model, folder / "image.png", "--top", CLASSES)
    run("convert", model, "--to", "c", folder / "model.c", "--name", "exported", *options)
    sources = HERE / "exported_program.c", folder / "model.c"
    output = build_and_run(folder / "program", *sources, pixels=image.tobytes()).stdout
    odds = np.exp(np.frombuffer(output, np.float32, CLASSES).astype(float))
    expected = {int(guess["label"]): guess["probability"] for guess in line["top"]}
    assert odds / odds.sum() == pytest.approx([expected[i] for i in range(CLASSES)], rel=1e-4)
    assert output[4 * CLASSES :].decode().split("\0") == [*names, ""]


@full_size
@pytest.mark.parametrize("name", ["lenet5", "lenet5-1998", "lenet5-classic", "resnet20"])
def test_each_built_in_model_computes_the_same_in_c(tmp_path, data, out, name):
    train(data, out, "--model", name, "--size", 28)
    expect_the_commands_probabilities(tmp_path, out)


@full_size
def test_large_weights_compute_the_same_as_strings(tmp_path, data, out):
    train(data, out, "--model", describe(tmp_path / "net.json", {"type": "linear", "outputs": 400}))
    expect_the_commands_probabilities(tmp_path, out)
    assert "char rows[" in (tmp_path / "model.c").read_text()


@full_size
@pytest.mark.parametrize("algorithm", ["direct", "auto", "fft"])
def test_a_kernel_too_wide_to_work_in_place_gets_another_part(tmp_path, data, out, algorithm):
    layer = {"type": "conv", "outputs": 1, "kernel": 19}
    train(data, out, "--model", describe(tmp_path / "net.json", layer))
    expect_the_commands_probabilities(tmp_path, out, "--algorithm", algorithm)


@full_size
def test_names_stay_text(tmp_path, data, out):
    names = ['a"}; int x; /* \\', "??/ %s {0} */", "caf\u00e9 7\u20ac1"]
    (tmp_path / "names.txt").write_text("\n".join(names))
    layers = [
        {"type": "conv", "outputs": 2, "kernel": [3, 5], "stride": [2, 1], "dilation": [1, 2]},
        {"type": "dropout", "rate": 0.25},
    ]
    train(data, out, "--model", describe(tmp_path / "net.json", *layers, name="*/ x"))
    expect_the_commands_probabilities(
        tmp_path, out, "--classes", tmp_path / "names.txt", names=names
    )


@full_size
def test_a_graph_under_a_new_head_computes_the_same_in_c(tmp_path, data, out, model):
    run("convert", model, tmp_path / "lenet.onnx")
    train(data, out, "--init", tmp_path / "lenet.onnx", "--mean", 0.1)
    expect_the_commands_probabilities(tmp_path, out)
    assert "&sc_part_onnx_windows" in (tmp_path / "model.c").read_text()


def quantized_unet(folder, form):
    # Not Resize, whose bytes ONNX Runtime cuts and does not round.
    operators = ["Concat", "Conv", "ConvTranspose", "MaxPool", "Mul", "Sigmoid"]
    options = {"quant_format": form, "op_types_to_quantize": operators, "reduce_range": True}
    return quantize(write_unet(folder / "unet.onnx"), folder / "int8.onnx", [INPUTS], **options)


@full_size
@pytest.mark.parametrize("form", [None, *QuantFormat], ids=str)
def test_a_unet_computes_the_same_in_c(tmp_path, form):
    unet = write_unet(tmp_path / "unet.onnx") if form is None else quantized_unet(tmp_path, form)
    run("convert", unet, tmp_path / "model.c")
    board = ROOT / "examples/digits"
    sources = HERE / "exported_graph.c", board / "board_stdio.c", tmp_path / "model.c"
    settings = "-DBUFFER_KIB=4096", f"-I{board}"
    done = build_and_run(tmp_path / "unet", *settings, *sources, pixels=program_input())
    assert done.returncode == 0, done.stdout
    errors = np.abs(program_answers(done.stdout.decode()) - answers(unet))
    # A near tie may round the other way, and the outputs come in 255ths.
    assert errors.max() <= 1e-5 if form is None else errors.mean() < 0.05 / 255


def results_in_c(folder, text, x):
    """Of a graph in ONNX's notation, with one input."""
    (folder / "model.onnx").write_bytes(nested.from_text(text))
    run("convert", folder / "model.onnx", folder / "model.c")
    board = ROOT / "examples/digits"
    sources = HERE / "exported_graph.c", board / "board_stdio.c", folder / "model.c"
    settings = "-DBUFFER_KIB=512", f"-I{board}"
    done = build_and_run(
        folder / "program", *settings, *sources, pixels=np.int64(x.shape).tobytes() + x.tobytes()
    )
    return np.frombuffer(bytes.fromhex(done.stdout.decode()), "f")


@full_size
def test_c_source_keeps_its_branches(tmp_path):
    assert results_in_c(tmp_path, nested.BRANCHES, np.float32([[1, 2]])).tolist() == [2, 4]


@full_size
def test_c_source_has_the_parts_for_recurrence_and_sampling(tmp_path):
    x = np.float32([[[1]], [[-2]], [[3]]])
    found = results_in_c(tmp_path, nested.RECURRENT, x)
    (expected,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    assert found == pytest.approx(expected.ravel(), abs=1e-6)


@full_size
def test_the_digits_example_runs_on_the_host(tmp_path):
    np.random.default_rng(0).normal(0, 0.1, 51_902).tofile(tmp_path / "model.dat")
    run("convert", tmp_path / "model.dat", tmp_path / "model.c")
    images = np.random.default_rng(1).integers(0, 256, (24, 2, 2), np.uint8)
    images = images.repeat(14, 1).repeat(14, 2)  # finer noise would all look alike
    files = [tmp_path / f"{number}.png" for number in range(len(images))]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file)
    labels = [line["label"] for line in run("predict", tmp_path / "model.dat", *files)]
    sources = [ROOT / "examples/digits" / name for name in ("digits.c", "board_stdio.c")]
    settings = "-DBUFFER_KIB=1024", "-DALGORITHM=SC_ALGORITHM_DIRECT"
    done = build_and_run(
        tmp_path / "digits",
        *settings,
        *sources,
        tmp_path / "model.c",
        pixels=images.tobytes() + b".",
    )
    assert len(set(labels)) > 1
    assert done.stdout.decode().splitlines() == [*labels, "the last image is cut short"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model.txt"], "or give --to"),
        (["model.dat", "--to", "c"], "ends in .dat"),
        (["model.c", "--name", "x[]"], "must be a letter"),
        (["model.c", "--name", ""], "must be a letter"),
        (["model.onnx", "--algorithm", "fft"], "only for --to c"),
        (["model.safetensors", "--name", "x"], "only for --to c"),
    ],
)
def test_a_bad_call_writes_nothing(tmp_path, model, words, message):
    assert message in refusal("convert", model, *words, status=2, cwd=tmp_path)
    assert not any(tmp_path.iterdir())


def test_weights_past_float32_are_refused(tmp_path):
    np.full(51_902, 1e60).tofile(tmp_path / "model.dat")
    assert "too large for float32" in refusal("convert", tmp_path / "model.dat", tmp_path / "m.c")
