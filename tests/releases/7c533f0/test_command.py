"""What the release added to `specconv`, and the files that it wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
LEVELS = ["--mean", "0.485,0.456,0.406", "--deviation", "0.229,0.224,0.225"]
RED_OR_BLUE = np.float32([[1, 0, -1], [-1, 0, 1]])


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def chances(lines):
    """Of the second class."""
    return [abs(1 - line["index"] - line["probability"]) for line in lines]


def run_of(checkpoint):
    with safe_open(checkpoint, "np") as file:
        return json.loads(file.metadata()["run"])


@pytest.fixture
def foreign():
    """Another program's ONNX file, with free sizes and a last Softmax."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["map"]),
        helper.make_node("GlobalAveragePool", ["map"], ["mean"]),
        helper.make_node("Flatten", ["mean"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 2])
    weights = numpy_helper.from_array(RED_OR_BLUE[..., None, None], "w")
    graph = helper.make_graph(nodes, "foreign", [x], [y], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), "foreign.onnx")
    Path("names.txt").write_text("cat\ndog\n")
    return "foreign.onnx"


@pytest.mark.parametrize("name", ["whole.safetensors", "whole.onnx"])
def test_a_stored_model_gives_its_answers(command, stored, pets, logits, name):
    command("convert", stored / name, "copy.safetensors")
    command("convert", stored / name, "copy.onnx")
    for model in (stored / name, "copy.safetensors", "copy.onnx"):
        lines = command("predict", model, pets)
        assert chances(lines) == pytest.approx(softmax(logits)[:, 1], abs=1e-3)
        assert [line["label"] for line in lines] == [("cat", "dog")[i] for i in logits.argmax(1)]


def test_a_stored_run_keeps_its_split(command, stored, pets):
    *classes, last = command("eval", stored / "half.safetensors", "--data", pets)
    assert [line["images"] for line in classes] == [3, 1]
    then = run_of(stored / "half.safetensors")["history"][-1]
    assert last["test_loss"] == pytest.approx(then["test_loss"], abs=1e-4)


def test_a_stored_run_goes_on_as_it_would_have(command, stored, pets):
    shutil.copyfile(stored / "half.safetensors", "run.safetensors")
    for epochs in (4, 6):
        words = "--data", pets, "--out", "run.safetensors", "--resume", "--epochs", epochs
        last = command("train", *words)[-1]
    then = run_of(stored / "whole.safetensors")["history"][-1]
    assert last["test_loss"] == pytest.approx(then["test_loss"], abs=1e-3)
    found = load_file("run.safetensors")
    for name, tensor in load_file(stored / "whole.safetensors").items():
        np.testing.assert_allclose(found[name], tensor, atol=1e-3)


def test_training_again_and_force(command, stored, pets):
    words = "train", "--data", pets, "--model", stored / "mobile.json", "--out", "m.safetensors"
    Path("m.safetensors").write_text("mine")
    command(*words, status=1)
    command(*words, "--force")
    command(*words, "--epochs", 1, "--precision", "bfloat16", "--force")
    assert len(run_of("m.safetensors")["history"]) == 1
    command("convert", stored / "whole.safetensors", "m.onnx")
    command("convert", "m.safetensors", "m.onnx")


def test_transfer_learning_from_each_kind_of_file(command, stored, pets, foreign):
    whole = stored / "whole.safetensors"
    state = {name: each for name, each in load_file(whole).items() if "optimizer." not in name}
    save_file(state, "state.safetensors")
    starts = [
        [whole, "--new-head"],
        ["state.safetensors", "--model", stored / "mobile.json"],
        [foreign, "--size", 8],
        [foreign, "--size", 8, *LEVELS],
    ]
    recipe = "--epochs", 10, "--batch", 4, "--head-steps", 20, "--head-learning-rate", 0.05
    for number, start in enumerate(starts):
        out = f"{number}.safetensors"
        words = "--data", pets, "--out", out, *recipe, "--crop", 0.9, "--init", *start
        assert command("train", *words)[-1]["test_accuracy"] > 0.9
        assert command("train", *words, "--resume")[-1]["epoch"] == 10
        assert command("info", out)[0]["classes"] == ["cat", "dog"]


def test_another_programs_onnx_file(command, pets, pictures, foreign):
    options = *LEVELS, "--classes", "names.txt", "--size", 8
    colours = np.float32([np.mean(Image.open(path), (0, 1)) for path in pictures]) / 255
    expected = softmax((colours - MEAN) / DEVIATION @ RED_OR_BLUE.T)[:, 1]
    lines = command("predict", foreign, *pictures, *options, "--channels", 3)
    assert chances(lines) == pytest.approx(expected, abs=1e-3)
    command("convert", foreign, "m.safetensors", *options)
    assert chances(command("predict", "m.safetensors", pets)) == pytest.approx(expected, abs=1e-3)
    last = command("eval", foreign, "--data", pets, "--test-data", pets, *options)[-1]
    assert (last["test_accuracy"], last["images"]) == (1, 20)
    plain = command("predict", foreign, pets, "--size", 8, "--mean", 0, "--deviation", 1)
    assert chances(plain) == pytest.approx(softmax(colours @ RED_OR_BLUE.T)[:, 1], abs=1e-3)


def test_info_and_bench_on_a_graph(command, stored, foreign):
    (line,) = command("info", stored / "whole.onnx")
    assert line["inputs"] == [{"name": "input", "shape": [None, 3, 8, 8]}]
    assert line["outputs"][0]["name"] == "logits"
    for model in ([stored / "whole.safetensors"], [foreign, "--input", "2x3x9x9"]):
        (line,) = command("bench", *model, "--seconds", 0)
        assert sum(step["seconds"] for step in line["layers"]) > 0


def test_the_options_about_data(command, stored, pets, pictures):
    def classes(*data):
        Path("m.safetensors").unlink(missing_ok=True)
        model = "--model", stored / "mobile.json", "--epochs", 1
        command("train", "--out", "m.safetensors", *model, "--data", *data)
        assert command("eval", "m.safetensors", "--data", *data)[-1]["images"] > 0
        return command("info", "m.safetensors")[0]["classes"]

    suffixes = [".bmp", ".tif", ".webp", ".gif", ".jpg"]
    rows = ["file;owner;kind"]
    for number, path in enumerate(pictures):
        name = f"{number}{suffixes[number % 5]}"
        for folder in ("loose", f"parts/{('train', 'test')[number % 2]}/{path.parent.name}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            Image.open(path).save(f"{folder}/{name}")
        rows.append(f"{name};me;{path.parent.name}")
    Path("loose/labels.csv").write_text("\n".join(rows))
    assert classes("loose", "--label-column", "kind") == ["cat", "dog"]
    assert classes("parts/train", "--test-data", "parts/test") == ["cat", "dog"]
    assert classes("parts", "--no-split") == ["test", "train"]
    Path("parts/train/cat/bad.png").write_text("not a picture")
    assert classes("parts", "--skip-bad-images") == ["cat", "dog"]


def test_predict_reads_a_table(command, stored, pictures):
    Image.open(pictures[0]).convert("L").save("grey.png")
    Path("table.csv").write_text(",".join(map(str, [*np.ravel(Image.open("grey.png")), 1])))
    model = stored / "whole.safetensors"
    row, file = command("predict", model, "table.csv", "grey.png", "--label-column", "last")
    assert (row["image"], row["probability"]) == (1, file["probability"])


def test_c_source_for_one_algorithm(command, stored):
    command("convert", stored / "whole.onnx", "m.c", "--name", "pets", "--algorithm", "fft")
    assert "pets_parts" in Path("m.c").read_text()


@pytest.mark.parametrize(("name", "parameters"), [("resnet18", 11181642), ("resnet50", 23528522)])
def test_the_new_built_in_models(command, name, parameters):
    (model,) = command("info", name, "--channels", 3)
    assert (model["input"], model["parameters"]) == ([3, 224, 224], parameters)
