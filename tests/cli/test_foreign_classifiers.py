"""Other programs' ONNX files get the pixels that they want, and their outputs are read rightly."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.numpy import load_file, save_file

from command import call, describe, metadata, refusal, run, train, write_folders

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
    def save(*steps, shape=(1, 3, 12, 12), outputs=1):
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

    return save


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


@pytest.fixture
def colours(tmp_path):
    labels = np.arange(60) % 2
    images = np.random.default_rng(0).integers(0, 50, (60, 12, 12, 3), np.uint8)
    images[np.arange(60), ..., 2 * labels] += 200
    return write_folders(tmp_path / "data", (images, labels))


def test_fine_tuning_gives_a_graph_the_bytes_that_it_wants(write, colours, out):
    file = write(step("Mul", F(1 / 255)), TO_PLANES, *body(), shape=("n", 12, 12, 3))
    words = "--data", colours, "--out", out, "--init", file, "--head-learning-rate", 0.1
    assert run("train", *words)[-1]["test_accuracy"] > 0.9
    deviation = run("info", out, "--description")[0]["input"]["deviation"]
    assert deviation == pytest.approx([1 / 255] * 3)


CONV, RELU, POOL, FLATTEN, GEMM = body()
TO_PIXELS = step("Transpose", perm=[0, 2, 3, 1])
SHUFFLE = [
    step("Reshape", np.int64([1, 2, 2, 10, 10])),
    step("Transpose", perm=[0, 2, 1, 3, 4]),
    step("Reshape", np.int64([1, -1, 10, 10])),
]
POINTWISE = step("Conv", np.eye(5, 4, dtype="f")[..., None, None])
# Each, with the number of features that it leaves for the new head.
BACKBONES = {
    "softmax": ([*body(), step("Softmax")], 4),
    "spelt softmax": ([*body(), *ENDINGS["spelt out"]], 4),
    "one sigmoid": ([*body(1), step("Sigmoid"), step("Reshape", np.int64([-1]))], 4),
    "features": ([CONV, RELU, POOL, FLATTEN], 4),
    "map": ([CONV, RELU], 4),
    "map with channels last": ([CONV, TO_PIXELS, RELU], 4),
    "convolution and pooling": ([CONV, RELU, POINTWISE, POOL, FLATTEN], 4),
    "as SqueezeNet": ([CONV, RELU, POINTWISE, RELU, POOL, FLATTEN], 5),
    "flattened map": ([CONV, RELU, FLATTEN, step("MatMul", np.ones((400, 3), "f"))], 400),
    "squeezed": ([CONV, RELU, POOL, step("Reshape", np.int64([4])), step("MatMul", GEMM[1][0])], 4),
    "shuffled": ([CONV, RELU, *SHUFFLE, POOL, FLATTEN, GEMM], 4),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_any_ending_gets_a_new_head_and_trains_in_whole_batches(write, colours, out, name):
    steps, features = BACKBONES[name]
    file = write(*steps, outputs=2 if name == "softmax" else 1)
    done = call("train", "--data", colours, "--out", out, "--init", file, "--epochs", 30)
    assert "test accuracy 100" in done.stdout, done.stderr
    assert "batches of" not in done.stderr
    weights = load_file(out)
    assert weights["new_head.weight"].shape == (2, features)
    assert 0 < np.abs(weights["network.c0"] - CONV[1][0]).max() < 0.01


@pytest.mark.parametrize(
    "steps",
    [[*SHUFFLE, POOL], [step("AveragePool", kernel_shape=[10, 10])]],
    ids=["reshape", "pool"],
)
def test_a_graph_of_one_size_takes_another(write, picture, out, steps):
    run("convert", write(CONV, RELU, *steps, FLATTEN, GEMM), out, *UNIT, "--size", 20)
    order = [0, 2, 1, 3] if len(steps) > 1 else [0, 1, 2, 3]
    plain = write(CONV, RELU, POOL, FLATTEN, step("Gemm", GEMM[1][0][order]), shape=(1, 3, 20, 20))
    assert probabilities(out, picture) == pytest.approx(
        probabilities(plain, picture, *UNIT), abs=1e-5
    )


def test_a_graph_that_would_mix_its_images_keeps_its_batch(write, colours, out):
    mixing = [step("ReduceMean", axes=[0, 2, 3]), step("Reshape", np.int64([1, 4])), RELU]
    file = write(CONV, RELU, *mixing, GEMM)
    done = call("train", "--data", colours, "--out", out, "--init", file, "--epochs", 30)
    assert "test accuracy 100" in done.stdout, done.stderr
    assert "batches of 1" in done.stderr
    run("convert", out, exported := out.with_suffix(".onnx"))
    assert onnxruntime.InferenceSession(exported).get_inputs()[0].shape[0] == 1
    run("convert", file, out, *UNIT, "--force")
    lines = run("predict", out, colours), run("predict", file, colours, *UNIT)
    found, expected = ([line["probability"] for line in each] for each in lines)
    assert found == pytest.approx(expected, abs=1e-5)


MIXINGS = {
    "mean": step("ReduceMean", axes=[0]),
    "maximum": step("ReduceMax", axes=[0]),
    "first": step("Gather", np.int64([0])),
    "last": step("Gather", np.int64([-1])),
}


@pytest.mark.parametrize("gain", [0, 1e-6])
@pytest.mark.parametrize("name", MIXINGS)
def test_no_gain_hides_that_a_graph_mixes_its_images(write, data, out, name, gain):
    ops = "Relu", "Sigmoid", "Tanh", "Erf", "HardSigmoid", "Softmax"
    start = [CONV, *map(step, ops), step("Clip", F(0), F(6)), step("MaxPool", kernel_shape=[2, 2])]
    scale, skip = step("Mul", np.full((4, 1, 1), gain, "f")), step("Add", f"t{len(start)}")
    for branch in ([MIXINGS[name], scale], [scale, MIXINGS[name]]):
        file = write(*start, *branch, skip, RELU, POOL, FLATTEN, GEMM)
        done = call("train", "--data", data, "--out", out, "--force", "--init", file, "--epochs", 1)
        assert "batches of 1" in done.stderr


@pytest.mark.parametrize("last", [step("Squeeze"), step("Softmax")])
def test_convert_minds_axes_of_one_element(write, picture, out, last):
    file = write(CONV, RELU, POOL, last, shape=(2, 3, 12, 12))
    run("convert", file, out, *UNIT)
    (found,), (expected,) = run("predict", out, picture), run("predict", file, picture, *UNIT)
    assert found["probability"] == pytest.approx(expected["probability"], abs=1e-5)


def test_only_weights_train_and_each_on_its_own(write, colours, out):
    ones, zeros = np.ones(4, "f"), np.zeros(4, "f")
    file = write(
        step("Sub", MEAN),  # c0
        step("Div", DEVIATION),
        step("Resize", "", F([1, 1, 0.5, 0.5])),
        CONV,  # c3
        step("Identity", inputs=["c4"]),
        step("BatchNormalization", ones, zeros, inputs=["t4", "c4", "c5", "c5", "t5"]),
        step("Div", ones[:, None, None]),
        RELU,
    )
    train(colours, out, "--init", file, "--epochs", 6)
    weights = {name: each for name, each in load_file(out).items() if name.startswith("network.")}
    assert weights.keys() == {f"network.{name}" for name in ("c3", "c4", "c5", "c5_2", "t5")}
    assert (
        len({each.tobytes() for each in weights.values()} - {ones.tobytes(), zeros.tobytes()}) == 5
    )


def test_a_converted_classifier_gets_a_new_head_in_place_of_its_own(write, colours, out, tmp_path):
    run("convert", write(*body()), first := tmp_path / "first.safetensors", *UNIT)
    train(colours, out, "--init", first, "--new-head")
    assert load_file(out)["new_head.weight"].shape == (2, 4)


def test_head_steps_never_train_a_whole_graph(write, data, out, tmp_path):
    run("convert", write(*body()), first := tmp_path / "first.safetensors", *UNIT)
    options = "--init", first, "--head-steps", 1000
    assert "--new-head" in refusal("train", "--data", data, "--out", out, *options, status=2)
    train(data, out, *options, "--new-head")
    assert (load_file(out)["network.network.c0"] == CONV[1][0]).all()


def test_a_state_dict_goes_back_into_its_checkpoints_graph(write, colours, out, tmp_path):
    train(colours, tuned := tmp_path / "tuned.safetensors", "--init", write(*body()))
    stored = load_file(tuned)
    state = {name: stored[name] + 1 for name in stored if name.startswith(("network", "new_head"))}
    save_file(state, file := tmp_path / "state.safetensors")
    run("convert", file, out, "--model", tuned)
    np.testing.assert_equal(load_file(out), {**state, "onnx:network": stored["onnx:network"]})
    for key in ("description", "classes"):
        assert metadata(out, key) == metadata(tuned, key)


def test_a_graph_that_does_not_fit_names_the_option_that_helps(write, data, out):
    file = write(*BACKBONES["flattened map"][0], RELU)
    words = "train", "--data", data, "--out", out, "--init", file
    assert "colour images; leave out --channels" in refusal(*words, "--channels", 1)
    assert "Change --size or the network" in refusal(*words, "--size", 20)


def test_an_export_in_training_mode_is_refused_with_its_remedy(write):
    assert "eval()" in refusal("info", write(*body(), step("Dropout", F(0.5), np.bool_(True))))


def test_a_tuned_graph_resumes_to_the_same_bits_and_exports(write, colours, picture, out, tmp_path):
    options = (
        "--init",
        write(*BACKBONES["shuffled"][0]),
        "--head-steps",
        3,
        "--schedule",
        "constant",
    )
    whole = train(colours, tmp_path / "whole.safetensors", *options, "--epochs", 4)
    train(colours, out, *options, "--epochs", 2)
    assert train(colours, out, *options, "--epochs", 4, "--resume") == whole
    run("convert", out, exported := tmp_path / "tuned.onnx")
    onnx.checker.check_model(exported, full_check=True)
    powers = np.exp(by_onnx_runtime(exported, PLANES / 255))
    for model in (out, exported):
        assert probabilities(model, picture) == pytest.approx(powers / powers.sum(), abs=1e-5)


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
