"""Other programs' ONNX files get the pixels that they want, and their outputs are read rightly."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from command import describe, refusal, run, train, write_folders

UNIT = "--mean", 0, "--deviation", 1
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8) // np.uint8([1, 2, 4])
PLANES = np.float32(PIXELS).transpose(2, 0, 1)[None]


def step(op, *constants, **attributes):
    """A node that reads the one before it, and then constants or, by name, other tensors."""
    return op, constants, attributes


def body(classes=3, **convolution):
    numbers = np.random.default_rng(1)
    return [
        step("Conv", numbers.normal(0, 0.4, (4, 3, 3, 3)).astype("f"), **convolution),
        step("Relu"),
        step("GlobalAveragePool"),
        step("Flatten"),
        step("Gemm", numbers.normal(size=(4, classes)).astype("f"), np.zeros(classes, "f")),
    ]


@pytest.fixture
def write(tmp_path):
    def call(*steps, shape=(1, 3, 12, 12), outputs=1):
        nodes, constants = [], []
        for number, (op, operands, attributes) in enumerate(steps):
            inputs = [f"t{number}"]
            for operand in operands:
                if not isinstance(operand, str):
                    constants.append(
                        numpy_helper.from_array(np.asarray(operand), f"c{len(constants)}")
                    )
                inputs.append(operand if isinstance(operand, str) else constants[-1].name)
            inputs = attributes.get("inputs", inputs)
            given = {key: value for key, value in attributes.items() if key != "inputs"}
            nodes.append(helper.make_node(op, inputs, [f"t{number + 1}"], **given))
        x = helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, shape)
        ys = [helper.make_empty_tensor_value_info(f"t{len(steps) - n}") for n in range(outputs)]
        graph = helper.make_graph(nodes, "foreign", [x], ys, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(model, tmp_path / "foreign.onnx")
        return tmp_path / "foreign.onnx"

    return call


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def by_onnx_runtime(path, x):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: np.float32(x)})[0].ravel()


def probabilities(model, picture, *options):
    (line,) = run("predict", model, picture, "--top", 9, *options)
    return [guess["probability"] for guess in sorted(line["top"], key=lambda each: each["label"])]


F = np.float32
TO_PLANES = step("Transpose", perm=[0, 3, 1, 2])
SCALINGS = {
    "a 255th": ([step("Mul", F(1 / 255))], PLANES),
    "channels last": ([step("Div", F(127.5)), step("Sub", F(1)), TO_PLANES], PIXELS[None]),
    "bytes' mean": ([step("Sub", 255 * MEAN), step("Div", 255 * DEVIATION)], PLANES),
    "unit mean": ([step("Sub", MEAN), step("Identity"), step("Div", DEVIATION)], PLANES / 255),
    "minus one to one": ([step("Mul", F(2)), step("Add", F(-1))], PLANES / 255),
    "blue first": ([step("Sub", 255 * MEAN[::-1]), step("Mul", F(0.017))], PLANES[:, ::-1]),
}


@pytest.mark.parametrize("name", SCALINGS)
def test_a_graph_that_scales_its_pixels_gets_them_as_it_wants(write, picture, out, name):
    steps, x = SCALINGS[name]
    file = write(*steps, *body(), step("Softmax"), shape=x.shape)
    expected = pytest.approx(by_onnx_runtime(file, x), abs=1e-4)
    assert probabilities(file, picture) == expected
    if name == "blue first":
        assert "blue first" in refusal("convert", file, out)
    else:
        assert "as it is" in refusal("convert", file, out.with_suffix(".onnx"))
        run("convert", file, out)
        assert probabilities(out, picture) == expected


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
    "spelt out": [step("Exp"), step("ReduceSum", np.int64([1])), step("Div", inputs=["t6", "t7"])],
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
def test_probabilities_are_reported_as_the_graph_gives_them(write, picture, name):
    file = write(*body(), *ENDINGS[name])
    expected = by_onnx_runtime(file, PLANES / 255)
    assert probabilities(file, picture, *UNIT) == pytest.approx(expected, abs=1e-5)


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


def test_fine_tuning_gives_a_graph_the_bytes_that_it_wants(tmp_path, write, out):
    labels = np.arange(60) % 2
    images = np.random.default_rng(0).integers(0, 50, (60, 12, 12, 3), np.uint8)
    images[np.arange(60), ..., 2 * labels] += 200
    data = write_folders(tmp_path / "data", (images, labels))
    file = write(step("Mul", F(1 / 255)), TO_PLANES, *body(), shape=("n", 12, 12, 3))
    words = "--data", data, "--out", out, "--init", file, "--head-learning-rate", 0.1
    assert run("train", *words)[-1]["test_accuracy"] > 0.9
    assert run("info", out, "--description")[0]["input"].get("deviation", 1) == pytest.approx(
        [1] * 3
    )


def padded(value):
    return step("Pad", np.int64([0, 0, 1, 1] * 2), F(value))


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
UNFAITHFUL = {
    "more padding above": body(pads=[1, 1, 0, 1]),
    "but with zeros": [padded(0.5), *body()],
    "may be negative": [step("Sub", F(0.5)), padded(0), step("MaxPool", **WINDOW), *body()],
    "uneven padding": [step("AveragePool", **WINDOW, ceil_mode=1), *body()],
    "does not count": [step("AveragePool", kernel_shape=[3, 3], auto_pad="SAME_UPPER"), *body()],
    "change of shape": [step("Reshape", np.int64([1, 3, 6, 24])), *body()],
    "Gather": [step("Gather", np.arange(12)[::-1].copy(), axis=3), *body()],
    "gives a map": body()[:1],
    "ends in a sigmoid": [*body(), step("Sigmoid")],
    "gives one number": body(1),
}


@pytest.mark.parametrize("cause", UNFAITHFUL)
def test_convert_refuses_what_it_would_change(write, out, cause):
    assert cause in refusal("convert", write(*UNFAITHFUL[cause]), out, *UNIT)


def test_convert_drops_no_output_and_guesses_no_size(write, out):
    assert "several outputs" in refusal("convert", write(*body(), outputs=2), out, *UNIT)
    assert "--size" in refusal(
        "convert", write(*body(), shape=(1, 3, "h", "w")), out, *UNIT, status=2
    )


@pytest.mark.parametrize("rule", ["SAME_UPPER", "SAME_LOWER"])
def test_convert_keeps_padding_that_its_layers_have(tmp_path, write, rule):
    file, copy = write(*body(auto_pad=rule, strides=[2, 2])), tmp_path / "copy.onnx"
    run("convert", file, copy, *UNIT)
    assert by_onnx_runtime(copy, PLANES) == pytest.approx(by_onnx_runtime(file, PLANES), rel=1e-5)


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
