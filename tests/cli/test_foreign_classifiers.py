"""Other programs' ONNX files get the pixels that they want, and their outputs are read rightly."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantFormat
from PIL import Image
from safetensors.numpy import load_file

from bench.common.quantized import quantize
from command import describe, refusal, run, train, write_folders
from foreign import (
    CONV,
    DEVIATION,
    MEAN,
    PIXELS,
    PLANES,
    POOL,
    RELU,
    SPELT_SOFTMAX,
    TO_PLANES,
    UNIT,
    F,
    body,
    by_onnx_runtime,
    probabilities,
    step,
)

pytest_plugins = ["foreign"]

SCALINGS = {
    "a 255th": ([step("Mul", F(1 / 255))], PLANES),
    "channels last": ([step("Div", F(127.5)), step("Sub", F(1)), TO_PLANES], PIXELS[None]),
    "bytes' mean": ([step("Sub", 255 * MEAN), step("Div", 255 * DEVIATION)], PLANES),
    "unit mean": ([step("Sub", MEAN), step("Identity"), step("Div", DEVIATION)], PLANES / 255),
    "minus one to one": ([step("Mul", F(2)), step("Add", F(-1))], PLANES / 255),
    "blue first": ([step("Sub", 255 * MEAN[::-1]), step("Mul", F(0.017))], PLANES[:, ::-1]),
    "transform_input": (
        [step("Mul", 2 * DEVIATION), step("Add", 2 * MEAN - 1)],
        (PLANES / 255 - MEAN) / DEVIATION,
    ),
}


@pytest.mark.parametrize("name", SCALINGS)
def test_a_graph_that_scales_its_pixels_gets_them_as_it_wants(write, picture, out, name):
    steps, x = SCALINGS[name]
    file = write(*steps, *body(), step("Softmax"), shape=x.shape)
    expected = pytest.approx(by_onnx_runtime(file, x), abs=1e-4)
    assert probabilities(file, picture) == expected
    assert "as it is" in refusal("convert", file, out.with_suffix(".onnx"))
    run("convert", file, out)
    assert probabilities(out, picture) == expected


@pytest.mark.parametrize("form", QuantFormat, ids=lambda form: form.name)
def test_a_quantised_classifier_gives_its_own_probabilities(write, picture, out, form):
    x = PLANES / 255
    file = quantize(
        write(*body(), step("Softmax")),
        out.with_suffix(".onnx"),
        [{"t0": x}],
        quant_format=form,
        reduce_range=True,
    )
    expected = pytest.approx(by_onnx_runtime(file, x), abs=0.01)  # they come in 255ths
    assert probabilities(file, picture, *UNIT) == expected
    run("convert", file, out, *UNIT)
    assert probabilities(out, picture) == expected


def test_quantised_weights_stay_bytes_in_c_source(write, tmp_path):
    weights = np.random.default_rng(0).normal(size=(256, 64, 3, 3)).astype("f")
    real = write(step("Conv", weights), shape=(1, 64, 6, 6))
    quantized = quantize(real, tmp_path / "int8.onnx", [{"t0": np.ones((1, 64, 6, 6), "f")}])
    run("convert", quantized, source := tmp_path / "model.c")
    rows, row_bytes = re.search(r"char rows\[(\d+)\]\[(\d+)\]", source.read_text()).groups()
    assert int(rows) * int(row_bytes) == pytest.approx(weights.size, rel=0.01)


@pytest.mark.parametrize("steps", [[], [step("Mul", F(0.458)), step("Add", F(-0.03))]])
def test_a_graph_that_does_not_say_is_asked_about(write, picture, data, out, steps):
    file = write(*steps, *body())
    for words in (["predict", file, picture], ["eval", file, "--data", data]):
        assert "--imagenet" in refusal(*words, status=2)
    assert "--mean" in refusal("convert", file, out, status=2)
    if steps:
        assert "--mean" in refusal("train", "--data", data, "--out", out, "--init", file, status=2)


def test_imagenet_gives_the_usual_mean_deviation_and_crop(tmp_path, write):
    """The usual way shrinks the short side to 256, and takes the middle 224 of both."""
    photo = Image.fromarray(PIXELS).resize((768, 512), Image.Resampling.BICUBIC)
    (tmp_path / "data/1").mkdir(parents=True)
    photo.save(path := tmp_path / "data/1/photo.png")
    middle = photo.resize((384, 256), Image.Resampling.BILINEAR).crop((80, 16, 304, 240))
    x = np.float32(middle).transpose(2, 0, 1)[None] / 255
    own_scaling = step("Sub", MEAN), step("Div", DEVIATION)
    for steps, given in (((), (x - MEAN) / DEVIATION), (own_scaling, x)):
        file = write(*steps, *body(), step("Softmax"), shape=("n", 3, "h", "w"))
        expected = by_onnx_runtime(file, given)
        assert probabilities(file, path, "--imagenet") == pytest.approx(expected, abs=1e-3)
        last = run("eval", file, "--data", path.parent.parent, "--no-split", "--imagenet")[-1]
        assert np.exp(-last["loss"]) == pytest.approx(expected[1], abs=1e-3)


ENDINGS = {
    "identity": [step("Softmax"), step("Identity")],
    "reshaped": [step("Softmax"), step("Reshape", np.int64([1, 3, 1])), step("Flatten")],
    "clipped": [step("Softmax"), step("Clip", F(1e-7), F(1))],
    "ensemble": [
        step("Softmax"),
        step("Softmax", inputs=["t5"]),
        step("Add", "t6"),
        step("Div", F(2)),
    ],
    "exp of log": [step("LogSoftmax"), step("Exp")],
    "spelt out": SPELT_SOFTMAX,
    "the greater of two": [step("Softmax"), step("Max", "t6")],
    "over their sum": [
        step("Softmax"),
        step("ReduceSum", np.int64([1])),
        step("Div", inputs=["t6", "t7"]),
    ],
    "one less": [step("Sigmoid"), step("Sub", F(1), inputs=["c3", "t6"])],
    "sigmoids": [step("Sigmoid"), step("Identity")],
}


@pytest.mark.parametrize("name", ENDINGS)
def test_probabilities_are_reported_as_the_graph_gives_them(write, picture, out, name):
    file = write(*body(), *ENDINGS[name])
    expected = by_onnx_runtime(file, PLANES / 255)
    assert probabilities(file, picture, *UNIT) == pytest.approx(expected, abs=1e-5)
    # Sigmoids make no classifier's checkpoint, so that one holds the graph, and asks as it does.
    is_whole = name in ("one less", "sigmoids")
    run("convert", file, out, *() if is_whole else UNIT)
    found = probabilities(out, picture, *UNIT if is_whole else ())
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("steps", [[], [step("LogSoftmax")], [step("Sigmoid"), step("Mul", "t5")]])
def test_anything_else_is_logits(write, picture, steps):
    file = write(*body(), *steps)
    powers = np.exp(by_onnx_runtime(file, PLANES / 255))
    assert probabilities(file, picture, *UNIT) == pytest.approx(powers / powers.sum(), abs=1e-5)


def test_one_output_tells_two_classes_apart(tmp_path, write, picture):
    for last in ([], [step("Reshape", np.int64([-1]))]):
        file = write(*body(1), step("Sigmoid"), *last)
        (chance,) = by_onnx_runtime(file, PLANES / 255)
        expected = pytest.approx([1 - chance, chance], abs=1e-5)
        assert probabilities(file, picture, *UNIT) == expected
    file = write(*body(1))
    assert "--classes" in refusal("predict", file, picture, *UNIT, status=2)
    (tmp_path / "names.txt").write_text("no\nyes\n")
    assert probabilities(file, picture, *UNIT, "--classes", tmp_path / "names.txt") == expected


@pytest.mark.parametrize("last", [step("Squeeze"), step("Softmax")])
def test_convert_minds_axes_of_one_element(write, picture, out, last):
    file = write(CONV, RELU, POOL, last, shape=(2, 3, 12, 12))
    run("convert", file, out, *UNIT)
    (found,), (expected,) = run("predict", out, picture), run("predict", file, picture, *UNIT)
    assert found["probability"] == pytest.approx(expected["probability"], abs=1e-5)


def test_an_export_in_training_mode_is_refused_with_its_remedy(write):
    assert "eval()" in refusal("info", write(*body(), step("Dropout", F(0.5), np.bool_(True))))


def padded(value):
    return step("Pad", np.int64([0, 0, 1, 1] * 2), F(value))


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
WINDOWS = {
    "more padding above": body(pads=[1, 1, 0, 1]),
    "automatic padding": body(auto_pad="SAME_LOWER", strides=[2, 2]),
    "padding with a number": [padded(0.5), *body()],
    "zeros before a maximum": [step("Sub", F(0.5)), padded(0), step("MaxPool", **WINDOW), *body()],
    "uneven padding": [step("AveragePool", **WINDOW, ceil_mode=1), *body()],
    "uncounted": [step("AveragePool", kernel_shape=[3, 3], auto_pad="SAME_UPPER"), *body()],
    "change of shape": [step("Reshape", np.int64([1, 3, 6, 24])), *body()],
    "mirrored": [step("Gather", np.arange(12)[::-1].copy(), axis=3), *body()],
}


@pytest.mark.parametrize("name", WINDOWS)
def test_convert_changes_no_answer(tmp_path, write, name):
    file, copy = write(*WINDOWS[name]), tmp_path / "copy.onnx"
    run("convert", file, copy, *UNIT)
    x = PLANES / 255
    assert by_onnx_runtime(copy, x) == pytest.approx(by_onnx_runtime(file, x), rel=1e-5)


@pytest.mark.parametrize(
    ("steps", "outputs"), [([CONV], 1), ([*body(), step("Sigmoid")], 1), (body(1), 1), (body(), 2)]
)
def test_what_is_no_classifier_takes_no_option_for_one(write, out, steps, outputs):
    file = write(*steps, outputs=outputs)
    assert "is no classifier" in refusal("convert", file, out, *UNIT, status=2)
    run("convert", file, out)
    assert run("info", out)[0]["outputs"] == run("info", file)[0]["outputs"]


def test_convert_guesses_no_size_and_no_pixels(write, picture, out):
    file = write(*body(), step("Softmax"), shape=(1, 3, "h", "w"))
    assert "--size" in refusal("convert", file, out, *UNIT, status=2)
    run("convert", file, out, "--arrays")
    run("convert", out, copy := out.with_suffix(".onnx"))
    assert (by_onnx_runtime(copy, PLANES) == by_onnx_runtime(file, PLANES)).all()
    for model in (out, copy):
        assert "--imagenet" in refusal("predict", model, picture, "--size", 12, status=2)


def test_an_exported_model_reads_deep_images_as_it_was_trained_to(tmp_path, out):
    scans = np.random.default_rng(0).integers(1000, 1100, (9, 6, 6), np.uint16)
    data = write_folders(tmp_path / "data", (scans, np.arange(9) % 3))
    train(data, out, "--model", describe(tmp_path / "net.json"))
    expected = pytest.approx(probabilities(out, data / "a/000.png"), abs=1e-5)
    for name in ("export.onnx", "back.safetensors"):
        run("convert", out, out := tmp_path / name)
        assert probabilities(out, data / "a/000.png") == expected


@pytest.mark.parametrize(
    "steps",
    [
        [step("Clip", F(0), F(1)), step("Sub", MEAN), step("Div", DEVIATION)],
        [step("AveragePool", kernel_shape=[2, 2]), step("Sub", MEAN), step("Div", DEVIATION)],
        [step("BatchNormalization", F([1] * 3), F([0] * 3), MEAN.ravel(), DEVIATION.ravel() ** 2)],
    ],
)
def test_no_graph_is_normalised_twice(write, picture, steps):
    file = write(*steps, *body(), step("Softmax"))
    expected = by_onnx_runtime(file, PLANES / 255)
    assert probabilities(file, picture) == pytest.approx(expected, abs=1e-4)


def test_an_edited_export_is_read_like_any_other(write, picture, out, tmp_path):
    run("convert", write(step("Sub", MEAN), step("Div", DEVIATION), *body()), out)
    run("convert", out, own := tmp_path / "own.onnx")
    expected, model = probabilities(own, picture), onnx.load(own)
    model.graph.initializer.append(numpy_helper.from_array(F(255), "white"))
    model.graph.node.insert(
        0, helper.make_node("Div", ["raw", "white"], [model.graph.input[0].name])
    )
    model.graph.input[0].name = "raw"
    onnx.save(model, own)
    assert probabilities(own, picture) == pytest.approx(expected, abs=1e-4)


def test_an_embedding_is_not_taken_for_the_classes(write, picture, tmp_path):
    expected = probabilities(write(*body()), picture, *UNIT)
    file = write(*body(), step("Identity", inputs=["t4"]), outputs=2)
    assert '"t6" has 4, "t5" has 3' in refusal("predict", file, picture, *UNIT, status=2)
    (names := tmp_path / "names.txt").write_text("a\nb\nc\n")
    assert probabilities(file, picture, *UNIT, "--classes", names) == expected


def test_numbers_with_spaces_between_them_get_no_answer(write, picture):
    words = "predict", write(*body()), picture, "--mean", 0.5, 0.4, 0.3
    assert "commas" in refusal(*words, status=2)


def test_twelve_bits_in_sixteen_are_not_read_as_black(write, tmp_path):
    Image.fromarray(np.uint16(PIXELS[..., 0]) * 16).save(scan := tmp_path / "scan.png")
    assert "8 bits" in refusal("predict", write(*body()), scan, *UNIT)


@pytest.mark.parametrize("is_sorted_as_text", [False, True])
def test_numbered_folders_are_not_scored_in_a_wrong_order(write, tmp_path, is_sorted_as_text):
    names = sorted(map(str, range(12)), key=str if is_sorted_as_text else int)
    labels = np.arange(48) % 12
    # Each image lights its class's pixel. A third of the classes are taken for one other.
    images = 255 * np.eye(12, dtype=np.uint8)[np.where(labels % 3, labels, 1)].reshape(-1, 3, 4)
    folder = write_folders(tmp_path / "numbers", (images, labels), names)
    words = "eval", write(step("Flatten"), shape=(1, 1, 3, 4)), "--data", folder, *UNIT
    if is_sorted_as_text:
        assert "--classes" in refusal(*words)
    else:
        assert run(*words)[-1]["correct"] == 32


TO_REAL = step("Cast", to=TensorProto.FLOAT)
SMALLER = step("Mul", F(0.02))
BYTES = {
    "channels first": ([TO_REAL, step("Div", F(255))], np.uint8(PLANES)),
    "channels last": ([TO_PLANES, TO_REAL, SMALLER], PIXELS[None]),
    "blue first": ([TO_REAL, step("Sub", 255 * MEAN[::-1]), SMALLER], np.uint8(PLANES[:, ::-1])),
    "as integers": (
        [step("Cast", to=TensorProto.INT32), step("Mod", np.int32(2)), TO_REAL],
        np.uint8(PLANES),
    ),
}


@pytest.mark.parametrize("name", BYTES)
def test_a_graph_that_takes_bytes_gets_the_pictures_own(write, picture, out, name):
    steps, x = BYTES[name]
    file = write(*steps, *body(), step("Softmax"), shape=x.shape, element=TensorProto.UINT8)
    expected = pytest.approx(by_onnx_runtime(file, x), abs=1e-5)
    assert probabilities(file, picture) == expected
    assert "leave out --mean" in refusal("predict", file, picture, *UNIT, status=2)
    assert "--arrays" in refusal("convert", file, out.with_suffix(".onnx"))
    run("convert", file, out)
    assert probabilities(out, picture) == expected


def test_a_graph_in_half_precision_is_a_classifier(write, picture, out):
    halves = [step(op, *map(np.float16, weights)) for op, weights, _ in body()]
    file = write(*halves, step("Softmax"), element=TensorProto.FLOAT16)
    x = np.float16(PLANES / 255)
    expected = pytest.approx(by_onnx_runtime(file, x), abs=2e-3)
    assert probabilities(file, picture, *UNIT) == expected
    run("convert", file, out, *UNIT)
    assert probabilities(out, picture) == expected

    run("convert", file, out, "--arrays", "--force")
    assert (load_file(out)["network.c0"] == np.float16(CONV[1][0])).all()
    run("convert", out, copy := out.with_suffix(".onnx"))
    assert by_onnx_runtime(copy, x).dtype == np.float16
    assert by_onnx_runtime(copy, x) == expected


# Each with its number of outputs, and an ending that gives the probabilities to expect.
CHOICES = {
    "index": ([step("ArgMax", axis=1, keepdims=0), TO_REAL], 1, []),
    "index and probabilities": ([step("Softmax"), step("ArgMax", axis=-1)], 2, []),
    "index and its probability": (
        [step("Softmax"), step("ReduceMax", axes=[1]), step("ArgMax", axis=1, inputs=["t6"])],
        2,
        [],
    ),
    "nearest": ([step("ArgMin", axis=1)], 1, [step("Neg")]),
    "top two": (
        [
            step("Softmax"),
            step("TopK", np.int64([2]), outputs=["t7", "places"]),
            step("Identity", inputs=["places"]),
        ],
        2,
        [],
    ),
    "top two sigmoids": (
        [step("TopK", np.int64([2]), outputs=["values", "t6"]), step("Sigmoid", inputs=["values"])],
        2,
        [step("Sigmoid")],
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_a_graph_that_chooses_its_class_gives_every_probability(write, picture, name):
    steps, outputs, plain = CHOICES[name]
    expected = probabilities(write(*body(), *plain), picture, *UNIT)
    file = write(*body(), *steps, outputs=outputs)
    assert probabilities(file, picture, *UNIT) == pytest.approx(expected, abs=1e-6)


def test_a_class_that_the_graph_renumbers_is_not_guessed(write, picture):
    file = write(*body(), step("ArgMax", axis=1), step("Add", np.int64(1)))
    assert "not a number for each class" in refusal("predict", file, picture, *UNIT)


def test_what_takes_no_pictures_says_what_it_takes(write, picture):
    file = write(TO_REAL, shape=("n", 2048), element=TensorProto.INT32)
    assert "it takes int32 ?x2048, not one batch of grey or colour" in refusal(
        "predict", file, picture
    )


def test_a_classifier_is_read_from_the_branches_that_it_takes(write, picture, out):
    def choice(condition, first, second):
        def branch(nodes):
            result = helper.make_empty_tensor_value_info(nodes[-1].output[0])
            return helper.make_graph(nodes, "branch", [], [result])

        return step("If", inputs=[condition], then_branch=branch(first), else_branch=branch(second))

    def plain(op):
        return [helper.make_node(op, ["t5"], [op])]

    _, _, inner = choice("t8", plain("Sigmoid"), plain("Softmax"))
    nested = [helper.make_node("If", inner.pop("inputs"), ["inner"], **inner)]
    expected = pytest.approx(probabilities(write(*body()), picture, *UNIT), abs=1e-6)
    conditions = step("Size"), step("Greater", np.int64(2)), step("Not")
    file = write(*body(), *conditions, choice("t7", nested, plain("Sigmoid")))
    assert probabilities(file, picture, *UNIT) == expected
    run("convert", file, out, *UNIT)
    assert probabilities(out, picture) == expected


def test_eval_scores_a_graph_with_bytes_in_and_a_class_out(write, colours):
    plain = run("eval", write(*body(2)), "--data", colours, *UNIT)[-1]
    steps = TO_PLANES, TO_REAL, step("Div", F(255)), *body(2), step("ArgMax", axis=1)
    file = write(*steps, shape=("n", 12, 12, 3), element=TensorProto.UINT8)
    found = run("eval", file, "--data", colours)[-1]
    assert (found["correct"], found["loss"]) == (plain["correct"], pytest.approx(plain["loss"]))
