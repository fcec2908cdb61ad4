"""Descriptions, checkpoints, conversion, prediction and the report."""

import base64
import io
import json
import re
import struct
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from command import (
    bars,
    call,
    describe,
    full_size,
    metadata,
    refusal,
    run,
    shared,
    train,
    write_folders,
    write_idx,
)


def test_info_describes_the_machine_and_the_built_in_models():
    [machine] = run("info")
    assert machine["isa"] in machine["isas"]
    assert run("info", "lenet5")[0]["parameters"] == 51_902
    assert run("info", "resnet20", "--channels", 3)[0]["parameters"] == 272_474
    assert run("info", "resnet18", "--channels", 3)[0]["parameters"] == 11_181_642
    assert run("info", "resnet50", "--channels", 3)[0]["parameters"] == 23_528_522


def test_a_printed_description_trains_like_the_built_in(tmp_path, data, out):
    text = call("info", "lenet5-1998", "--description").stdout
    (tmp_path / "mine.json").write_bytes(f"\ufeff// mine\n{text}".replace("\n", "\r\n").encode())
    expected = train(data, out, "--model", "lenet5-1998")
    assert train(data, out, "--model", tmp_path / "mine.json") == expected
    assert np.count_nonzero(load_file(out)["c3.weight"]) == 60 * 25


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            '{"layers": [{"type": "relu"}, {"type": "max_pool", "kernal": 2}]}',
            'layers[1]: unknown key "kernal"',
        ),
        ('{"layers": [{"typ": "relu"}]}', 'layers[0]: unknown key "typ"'),
        ('{"layers": [{"type": "rleu"}]}', '"rleu" but must be one of conv'),
        ('{"layers": [{"type": "conv", "outputs": 4}]}', '"kernel" is missing'),
        ('{"layers": [{"type": "linear", "outputs": 2.5}]}', "a whole number"),
        ('{"layers": [{"type": "linear", "outputs": "Classes"}]}', 'write "classes"'),
        ('{"layers": [{"type": "relu", "input": "x"}]}', 'no earlier layer is named "x"'),
        ('{"layers": [{"type": "max_pool", "kernel": 99}]}', "does not fit"),
        ('{"layers": [{"type": "linear", "outputs": 999999}]}', "limit"),
        ('{"input": {"mean": [1, 2]}}', "one number or three"),
        ('{"input": {"deviation": 0}}', "one number or three"),
        ('{"layers": [{"type": "leaky_relu"}]}', '"slope" is missing'),
        ('{"training": {"epoch": 3}}', 'training: unknown key "epoch"'),
        ('{"name": "a", "name": "b"}', '"name" is given twice'),
        ('{"layers": [\n{"type": "relu"},\n]}', "line 3"),
        (json.dumps({"layers": [{"type": "relu"}] * 1025}), "1025 layers"),
        ("[" * 100_000, "nests deeper"),
        (" " * 2**21, "limit"),
    ],
    ids=lambda text: text[:40].strip(),
)
def test_a_faulty_description_is_located(tmp_path, text, words):
    (tmp_path / "net.json").write_text(text)
    message = refusal("info", tmp_path / "net.json")
    assert words in message
    assert "net.json: " in message
    assert re.search("; (change|correct|the keys here)", message)


def test_a_checkpoint_is_no_description(data, out, model):
    assert "--init" in refusal("train", "--data", data, "--out", out, "--model", model)


def test_a_network_must_have_the_datas_classes(tmp_path, data, out):
    (tmp_path / "net.json").write_text('{"layers": [{"type": "linear", "outputs": 2}]}')
    message = refusal("train", "--data", data, "--out", out, "--model", tmp_path / "net.json")
    assert "net.json: the network has 2 outputs but the data has 3 classes" in message


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_each_format_version_opens_and_resumes(tmp_path, out, version):
    """The file is one epoch on this data."""
    out.write_bytes((Path(__file__).parent / f"format-{version}.safetensors").read_bytes())
    assert metadata(out, "specconv_format") == version
    data = write_idx(tmp_path / "data", *[(ramps(), np.arange(24, dtype=np.uint8) % 3)] * 2)
    stored = metadata(out, "run")["history"][0]["test_loss"]
    assert run("eval", out, "--data", data)[-1]["test_loss"] == pytest.approx(stored, rel=1e-5)
    assert run("train", "--data", data, "--out", out, "--resume", "--epochs", 2)[-1]["epoch"] == 2


def test_an_earlier_releases_run_from_onnx_resumes_with_its_init(tmp_path, out, model):
    """Release 7c533f0 wrote it, from a file called start.onnx."""
    out.write_bytes((Path(__file__).parent / "format-2-from-onnx.safetensors").read_bytes())
    data = write_idx(tmp_path / "data", *[(ramps(), np.arange(24, dtype=np.uint8) % 3)] * 2)
    for name in ("start.onnx", "other.onnx"):
        run("convert", model, tmp_path / name)
    words = "train", "--data", data, "--out", out, "--resume", "--epochs", 2, "--init"
    assert "leave --init out" in refusal(*words, tmp_path / "other.onnx", status=2)
    assert run(*words, tmp_path / "start.onnx")[-1]["epoch"] == 2


def ramps():
    return (np.arange(24 * 36) ** 2 % 251).astype(np.uint8).reshape(24, 6, 6)


def test_a_faulty_checkpoint_is_refused(tmp_path, data, out, model):
    def message():
        return refusal("eval", out, "--data", data)

    def rewrite(tensors=None, **changes):
        with safe_open(model, "np") as file:
            save_file(load_file(model) | (tensors or {}), out, file.metadata() | changes)
        return message()

    assert "format version is 99" in rewrite(specconv_format="99")
    assert "names 1 classes" in rewrite(classes='["a"]')
    assert '"c1.bias" is 5 but the network needs 6' in rewrite({"c1.bias": np.zeros(5, "f")})
    assert '"c1.bias" holds nan' in rewrite({"c1.bias": np.full(6, np.nan, "f")})
    assert '"c1.bias" is F16' in rewrite({"c1.bias": np.zeros(6, "e")})
    whole = model.read_bytes()
    for content, words in [
        (whole[:-1], "cut short"),
        (whole[:100], "cut short"),
        (struct.pack("<Q", 2**40) + whole[8:], "limit"),
        (whole[:20] + bytes(8) + whole[28:], "header is damaged; use another copy"),
        (b"text", "neither"),
        (b"", "empty"),
    ]:
        out.write_bytes(content)
        assert words in message()


@full_size
def test_the_original_model_scores_9714():
    original = shared("lenet5-classic") / "after-one-epoch.dat"
    assert run("eval", original, "--data", shared("mnist"))[-1]["correct"] == 9714


def test_model_dat_converts_both_ways(tmp_path, out, model):
    numbers = np.random.default_rng(0).normal(size=51_902)
    numbers.tofile(tmp_path / "model.dat")
    run("convert", tmp_path / "model.dat", out)
    second = numbers[150:2550].reshape(6, 16, 5, 5).transpose(1, 0, 2, 3)
    assert np.array_equal(load_file(out)["c3.weight"], second)
    run("convert", out, tmp_path / "back.dat")
    assert np.array_equal(np.fromfile(tmp_path / "back.dat"), numbers)
    assert "only lenet5" in refusal("convert", model, tmp_path / "three-classes.dat")


def test_a_model_dat_gains_no_last_relu_by_conversion(tmp_path, out):
    ten = write_idx(tmp_path / "ten", (bars(60, 0)[0], np.arange(60, dtype=np.uint8) % 10))
    train(ten, out)
    assert "--recipe classic" in refusal("convert", out, tmp_path / "model.dat")
    train(ten, tmp_path / "classic", "--init", out, "--recipe", "classic")
    run("convert", tmp_path / "classic", tmp_path / "model.dat")


def test_a_state_dict_becomes_a_checkpoint(tmp_path, data, out, model):
    state = tmp_path / "state.safetensors"
    save_file({k: v for k, v in load_file(model).items() if "optimizer" not in k}, state)
    assert "--model" in refusal("convert", state, out, status=2)
    assert 'no tensor "conv1.weight"' in refusal("convert", state, out, "--model", "resnet20")
    (tmp_path / "names.txt").write_text("top\nmiddle\nlow\n")
    run("convert", state, out, "--model", "lenet5", "--classes", tmp_path / "names.txt")
    ours, theirs = (run("eval", path, "--data", data) for path in (out, model))
    assert ours[0]["class"] == "top"
    assert ours[-1]["test_loss"] == theirs[-1]["test_loss"]


def test_predict_ranks_inverts_and_goes_on_after_a_bad_file(tmp_path, model):
    files = [tmp_path / name for name in ("plain.png", "negative.png", "absent.png")]
    image = Image.fromarray(bars(3, 5)[0][2])
    image.save(files[0])
    ImageOps.invert(image).save(files[1])
    [plain] = run("predict", model, files[0], "--top", 9)
    assert (plain["file"], plain["label"]) == (str(files[0]), "2")
    chances = [guess["probability"] for guess in plain["top"]]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1)
    assert run("predict", model, files[1], "--invert")[0]["probability"] == plain["probability"]
    done = call("predict", model, files[2], files[0])
    assert done.returncode == 1
    assert "absent.png" in done.stderr
    assert done.stdout.startswith(f"{files[0]}: 2 (")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_and_names_stay_text(tmp_path, out):
    names = ('<script>"x" onload="y', "a&amp;b {0}", "caf\udce9")
    write_folders(tmp_path / "data" / "train", bars(30, 0), names)
    images, labels = bars(30, 1)
    labels[0] = 1
    write_folders(
        tmp_path / "data" / "test",
        (images, labels),
        names,
        lambda image, path: image.save(f"{path}<i>.png"),
    )
    train(tmp_path / "data", out, "--epochs", 15, "--report", tmp_path / "train.html")
    lines = run("eval", out, "--data", tmp_path / "data", "--report", tmp_path / "eval.html")
    assert [line["class"] for line in lines[:3]] == [*names[:2], "caf\ufffd"]
    for page in (Page(tmp_path / "train.html"), Page(tmp_path / "eval.html")):
        tags = [tag for tag, _ in page.tags]
        assert not {"script", "i", "link"} & set(tags)
        assert tags.count("polyline") == 4
        assert all(text in page.text for text in (*names[:2], "000<i>.png", "matrix product"))
        [mistake] = [attributes for tag, attributes in page.tags if tag == "img"]
        assert set(mistake) == {"alt", "src"}
        picture = Image.open(io.BytesIO(base64.b64decode(mistake["src"].split(",")[1])))
        assert np.array_equal(picture, images[0])


def test_resizing_matches_pillows_bilinear_filter(tmp_path, out):
    net = describe(tmp_path / "net.json", input={"height": 20, "width": 45})
    train(write_folders(tmp_path / "data", bars(9, 0)), out, "--model", net)
    pixels = np.random.default_rng(0).integers(0, 256, (67, 31), np.uint8)
    # One picture under three labels is wrong twice, and the report shows what the network saw.
    other = write_folders(tmp_path / "other", ([pixels] * 3, range(3)))
    run("eval", out, "--data", other, "--report", tmp_path / "r.html")
    source = next(a["src"] for tag, a in Page(tmp_path / "r.html").tags if tag == "img")
    seen = np.array(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))), int)
    expected = np.array(Image.fromarray(pixels).resize((45, 20), Image.Resampling.BILINEAR))
    assert np.abs(seen - expected).max() <= 1
