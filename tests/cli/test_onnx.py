"""`predict`, `eval`, `info` and `bench` on ONNX files, and `convert` to one."""

import html

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from command import CLASSES, call, refusal, run, train

WEIGHTS = np.random.default_rng(0).normal(size=(CLASSES, 3, 1, 1)).astype("f")
COLOUR = np.array([200, 30, 90])
UNIT = "--mean", 0, "--deviation", 1


def write(path, shape=("n", 3, 6, 6), first="Identity", last="Identity", weights=WEIGHTS, **saving):
    """A classifier of an image's mean colour."""
    order = {"perm": [0, 3, 1, 2]} if first == "Transpose" else {}
    nodes = [
        helper.make_node(first, ["x"], ["a"], **order),
        helper.make_node("Conv", ["a", "w"], ["b"], "<colours>"),
        helper.make_node("ReduceMean", ["b"], ["c"], axes=[2, 3], keepdims=0),
        helper.make_node(last, ["c"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(name, 1, sizes) for name, sizes in (("x", shape), ("y", None))
    )
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path, **saving)
    return path


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "colours.onnx")


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (20, 10), tuple(COLOUR)).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def probabilities(pixel):
    powers = np.exp(WEIGHTS[:, :, 0, 0] @ pixel)
    return powers / powers.sum()


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"shape": (2, 3, 6, 6)},
        {"last": "Softmax"},
        {"shape": (1, 6, 6, 3), "first": "Transpose"},
        {"save_as_external_data": True, "size_threshold": 0},
    ],
)
def test_predict_with_mean_deviation_and_class_names(tmp_path, picture, form):
    (tmp_path / "names.txt").write_text("ant\nbee\ncat\n")
    options = "--mean", "0.4,0.5,0.6", "--deviation", 0.25, "--classes", tmp_path / "names.txt"
    (line,) = run("predict", write(tmp_path / "m.onnx", **form), *options, picture, "--top", 3)
    expected = probabilities((COLOUR / 255 - [0.4, 0.5, 0.6]) / 0.25)
    found = {guess["label"]: guess["probability"] for guess in line["top"]}
    assert found == pytest.approx(dict(zip(("ant", "bee", "cat"), expected, strict=True)), rel=1e-4)


def test_eval_scores_each_image(tmp_path):
    colours = np.random.default_rng(1).integers(256, size=(21, 3))
    for i, colour in enumerate(colours):
        (tmp_path / "data" / str(i % CLASSES)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 6), tuple(colour)).save(tmp_path / f"data/{i % CLASSES}/{i}.png")
    page = tmp_path / "report.html"
    *_, total = run(
        "eval", write(tmp_path / "m.onnx"), "--data", tmp_path / "data", "--report", page, *UNIT
    )
    chances = np.array([probabilities(colour / 255) for colour in colours])
    labels = np.arange(21) % CLASSES
    assert (total["images"], total["correct"]) == (21, (chances.argmax(1) == labels).sum())
    assert total["loss"] == pytest.approx(-np.log(chances[range(21), labels]).mean(), rel=1e-4)
    assert "<colours>" in html.unescape(page.read_text())
    assert "<colours>" not in page.read_text()


def test_info_lists_inputs_outputs_and_steps(file):
    (line,) = run("info", file)
    assert line["inputs"] == [{"name": "x", "shape": [None, 3, 6, 6]}]
    assert line["outputs"] == [{"name": "y", "shape": [1, CLASSES]}]
    assert line["parameters"] == WEIGHTS.size
    assert [step["type"] for step in line["layers"]] == ["ReduceMean", "Conv"]
    assert "input x: [n]x3x6x6" in call("info", file).stdout


def test_bench_times_an_onnx_file_or_a_checkpoint(file, model):
    for path in (file, model):
        (line,) = run("bench", path, "--seconds", 0)
        times = [step["seconds"] for step in line["layers"]]
        assert times == sorted(times, reverse=True)
        assert min(times) > 0
    assert "ms a run" in call("bench", file, "--seconds", 0, "--input", "4x3x6x6").stdout
    assert "must be ?x3x6x6" in refusal("bench", file, "--input", "4x3x7x6")


def test_free_sizes_must_be_given(tmp_path, picture):
    file = write(tmp_path / "free.onnx", ("n", 3, "h", "w"))
    assert "--size" in refusal("predict", file, picture, status=2)
    assert "--input" in refusal("bench", file, status=2)
    assert run("info", file)[0]["layers"] == []
    assert (
        run("predict", file, picture, "--size", 9, *UNIT)[0]["index"]
        == probabilities(COLOUR / 255).argmax()
    )


def test_options_that_do_not_fit_are_refused(file, model, picture, tmp_path):
    (tmp_path / "names.txt").write_text("ant\nbee\n")
    assert "2 names" in refusal(
        "predict", file, picture, *UNIT, "--classes", tmp_path / "names.txt"
    )
    assert "3 channels" in refusal("predict", file, picture, "--mean", "1,2", status=2)
    assert "--deviation" in refusal("predict", file, picture, "--deviation", 0, status=2)
    assert "for ONNX files" in refusal("predict", model, picture, "--mean", 1, status=2)


def test_a_file_that_cannot_run_is_refused(tmp_path, file):
    assert "lacks: Acos, Tan" in refusal(
        "info", write(tmp_path / "a.onnx", first="Tan", last="Acos")
    )
    assert "element type 4" in refusal(
        "info", write(tmp_path / "b.onnx", weights=WEIGHTS.astype("H"))
    )
    file.write_bytes(file.read_bytes()[:60])
    assert "cut short" in refusal("info", file)


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    file = write(inner / "m.onnx", save_as_external_data=True, size_threshold=0, location="weights")
    outside = (inner / "weights").rename(tmp_path / "weights")
    (inner / "link").symlink_to(outside)
    (inner / "short").write_bytes(bytes(8))
    model = onnx.load(file, load_external_data=False)
    messages = dict.fromkeys(("../weights", str(outside), "link"), "outside the model's folder")
    for location, message in (
        messages | {"weights": "is missing", "short": "does not hold"}
    ).items():
        model.graph.initializer[0].external_data[0].value = location
        file.write_bytes(model.SerializeToString())
        assert message in refusal("info", file)


@pytest.mark.parametrize("name", ["lenet5-1998", "resnet20"])
def test_convert_writes_a_file_that_onnx_runtime_scores_alike(data, out, tmp_path, name):
    (tmp_path / "names.txt").write_text("ant\nbee\ncät\n")
    train(data, out, "--model", name, "--batch", 16)
    exported = tmp_path / "model.onnx"
    for _ in range(2):  # it may replace its own
        run("convert", out, exported, "--classes", tmp_path / "names.txt")
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)
    pixels = np.random.default_rng(0).integers(256, size=(2, *session.get_inputs()[0].shape[2:]))
    pixels[1] = 77
    (logits,) = session.run(None, {"input": (pixels[:, None] / 255).astype("f")})
    for image, scores in zip(pixels, np.exp(logits), strict=True):
        Image.fromarray(image.astype("B")).save(tmp_path / "image.png")
        for model in (out, exported):
            (line,) = run("predict", model, tmp_path / "image.png")
            assert line["index"] == scores.argmax()
            assert line["probability"] == pytest.approx(scores.max() / scores.sum(), rel=1e-4)
        assert line["label"] == ("ant", "bee", "cät")[scores.argmax()]


def test_convert_keeps_another_writers_file(model, file):
    before = file.read_bytes()
    assert "--force" in refusal("convert", model, file)
    assert file.read_bytes() == before
