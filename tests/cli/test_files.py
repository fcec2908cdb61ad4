"""No output costs the user a file, and no stored model is misread."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from command import (
    bars,
    call,
    describe,
    idx,
    metadata,
    refusal,
    run,
    train,
    write_folders,
    write_idx,
)


def survives(path, *words, status=1):
    before = path.read_bytes()
    assert "--force" in refusal(*words, status=status)
    assert path.read_bytes() == before
    run(*words, "--force")
    assert path.read_bytes() != before


def test_files_of_others_are_replaced_only_by_force(tmp_path, data, out, model):
    save_file({"weight": np.ones(4, "f")}, out)
    survives(out, "train", "--data", data, "--out", out, "--epochs", 1)
    page, program, dat = (tmp_path / name for name in ("index.html", "main.c", "model.dat"))
    page.write_text("<!doctype html>\n<p>mine")
    survives(page, "eval", model, "--data", data, "--report", page)
    program.write_text("int main(void) { return 0; }\n")
    survives(program, "convert", model, program)
    np.random.default_rng(0).normal(size=51_902).tofile(dat)
    ten = write_idx(tmp_path / "ten", (bars(60, 0)[0], np.arange(60, dtype=np.uint8) % 10))
    train(ten, out)
    survives(dat, "convert", out, dat)
    # Now they are all the command's own.
    train(ten, out, "--seed", 1, "--report", page)
    run("convert", out, program)
    run("convert", out, dat)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_inputs_are_replaced_only_by_force(tmp_path, data, out, model, link):
    first, alias = tmp_path / "first.safetensors", tmp_path / "alias.safetensors"
    words = ["train", "--data", data, "--init", first, "--epochs", 1]
    for outputs in (["--out", alias], ["--out", out, "--report", alias]):
        shutil.copy(model, first)
        alias.unlink(missing_ok=True)
        link(alias, first)
        survives(alias, *words, *outputs, status=2)


def test_damaged_tensors_are_noticed(data, out, model):
    out.write_bytes(model.read_bytes()[:-4096] + bytes(4096))
    assert "checksum" in refusal("eval", out, "--data", data)
    train(data, out)  # it is still the command's own


def test_convert_keeps_the_recipe(tmp_path, data, out):
    net = describe(tmp_path / "net.json", training={"epochs": 3, "batch": 7, "optimizer": "sgd"})
    state, converted = tmp_path / "state.safetensors", tmp_path / "converted.safetensors"
    train(data, out, "--model", net)
    save_file(load_file(out), state)
    run("convert", state, converted, "--model", net, "--size", 28)
    run("train", "--data", data, "--out", out, "--init", converted)
    recipe = metadata(out, "run")["recipe"]
    assert (recipe["epochs"], recipe["batch"], recipe["optimizer"]) == (3, 7, "sgd")


def test_a_network_that_is_too_large_names_a_size(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(6, 0))
    words = ["--data", data, "--out", out, "--model", "lenet5-1998", "--size", 768]
    assert "Give --size 576x576" in refusal("train", *words)
    train(data, out, "--size", 768)


def test_a_network_that_does_not_fit_is_named(tmp_path, data, out):
    net = describe(tmp_path / "net.json", {"type": "max_pool", "kernel": 99})
    message = refusal("train", "--data", data, "--out", out, "--model", net)
    assert all(words in message for words in ("net.json", "does not fit", "Change --size"))


def write_emnist(folder):
    for part in ("train", "test"):
        images = (np.arange(24 * 36) ** 2 % 251).astype(np.uint8).reshape(24, 6, 6)
        labels = np.arange(24, dtype=np.uint8) % 3
        (folder / f"emnist-digits-{part}-images-idx3-ubyte").write_bytes(idx(images))
        (folder / f"emnist-digits-{part}-labels-idx1-ubyte").write_bytes(idx(labels))


def write_scans(folder):
    for number in range(24):
        samples = (np.arange(36).reshape(6, 6) + number) ** 2 % 999 + 1030
        place = folder / "abc"[number % 3]
        place.mkdir(exist_ok=True)
        Image.fromarray(samples.astype(np.uint16)).save(place / f"{number:02}.png")
    Image.new("L", (6, 6)).save(folder / "a" / "extra.bmp")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("format-1", write_emnist),
        ("format-1-scans", write_scans),
        ("format-1-levels", write_scans),
    ],
)
def test_a_stored_run_sees_its_data_as_it_did(tmp_path, out, name, write):
    """Release 0.1.0 wrote the first two. It read EMNIST sideways, no BMP, and only high bytes."""
    shutil.copy(Path(__file__).parent / f"{name}.safetensors", out)
    write(tmp_path)
    stored = metadata(out, "run")["history"][0]["test_loss"]
    assert run("eval", out, "--data", tmp_path)[-1]["test_loss"] == pytest.approx(stored, rel=1e-5)
    for epochs in (2, 3):
        train(tmp_path, out, "--resume", "--epochs", epochs)


def test_predict_warns_that_a_stored_model_may_know_emnist_sideways(tmp_path, model):
    write_emnist(tmp_path)
    images = tmp_path / "emnist-digits-test-images-idx3-ubyte"
    stored = Path(__file__).parent / "format-1.safetensors"
    assert "sideways" in call("predict", stored, images).stderr
    assert call("predict", model, images).stderr == ""
