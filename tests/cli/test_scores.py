"""A test score comes only from images that the model did not train on."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from command import bars, call, describe, metadata, refusal, run, train, write_folders, write_idx

STORED = Path(__file__).parents[1] / "releases/7c533f0/stored"
BY_HEART = "--epochs", 60, "--lr", 0.05


def noise(count):
    """The first images are the same at any count. An honest score on them is near a third."""
    images = np.random.default_rng(0).integers(0, 256, (count, 16, 16), np.uint8)
    return images, np.arange(count) % 3


@pytest.fixture
def linear(tmp_path):
    return describe(tmp_path / "linear.json")


@pytest.fixture
def folder(tmp_path, out, linear):
    """Undivided noise, which `out` has learnt by heart."""
    train(write_folders(tmp_path / "noise", noise(150)), out, "--model", linear, *BY_HEART)
    assert metadata(out, "run")["history"][-1]["train_accuracy"] == 1
    return tmp_path / "noise"


def evaluate(model, data, *options):
    return run("eval", model, "--data", data, *options)[-1]


def training(data, out, *options):
    return run("train", "--data", data, "--out", out, "--force", "--epochs", 1, *options)[-1]


def test_eval_leaves_out_training_images_whatever_becomes_of_the_folder(folder, out):
    held_out = evaluate(out, folder)["images"]
    assert 15 < held_out < 45
    write_folders(folder, noise(156))
    for path in sorted(folder.glob("*/*")):
        Image.open(path).convert("RGB").save(path.with_name(f"renamed {path.stem}.bmp"))
        path.unlink()
    last = evaluate(out, folder)
    assert last["images"] == held_out + 6
    assert last["test_accuracy"] < 0.6


@pytest.mark.parametrize(
    "through", [[], ["a.safetensors"], ["a.onnx"], ["a.onnx", "b.safetensors"]]
)
def test_the_record_survives_convert_and_init(tmp_path, folder, out, through):
    held_out, model = evaluate(out, folder)["images"], out
    for name in through:
        run("convert", model, model := tmp_path / name)
    assert evaluate(model, folder)["images"] == held_out
    # Here the first model's training images are most of the test part.
    write_folders(tmp_path / "other/train", bars(9, 0))
    shutil.copytree(folder, tmp_path / "other/test")
    child = tmp_path / "child.safetensors"
    training(tmp_path / "other", child, "--init", model)
    for data in (tmp_path / "other", folder):
        assert evaluate(child, data)["images"] == held_out
    write_folders(folder, noise(156))
    assert training(folder, child, "--init", model, "--seed", 7)["test_accuracy"] < 0.6


def test_the_split_follows_from_the_pixels_alone(tmp_path, folder, out, linear):
    def training_images(*options):
        train(folder, out, "--model", linear, *options)
        return set(map(bytes, load_file(out)["optimizer.trained_images"]))

    before = training_images()
    assert training_images("--seed", 5, "--size", 9, "--channels", 3) == before
    write_folders(folder, noise(180))
    grown = training_images()
    assert before < grown
    assert len(grown - before) <= 30


def test_training_images_alone_give_no_test_accuracy(tmp_path, out):
    write_folders(tmp_path / "data/train", bars(12, 0))
    write_folders(tmp_path / "data/test", bars(6, 1))
    train(tmp_path / "data", out)
    page, seen = tmp_path / "report.html", tmp_path / "data/train"
    assert evaluate(out, seen).keys() & {"accuracy", "test_accuracy", "test_loss"} == {"accuracy"}
    assert "test" not in call("eval", out, "--data", seen, "--report", page).stdout
    assert "test images" not in page.read_text()
    child = tmp_path / "child.safetensors"
    assert "test_accuracy" not in training(seen, child, "--init", out, "--report", page)
    assert "no test images" in page.read_text()
    assert "test accuracy" not in call("info", child).stdout
    assert run("train", "--data", seen, "--out", child, "--resume", "--epochs", 2)[-1]["epoch"] == 2


def test_a_model_without_a_record_is_tested_only_on_what_is_called_a_test(
    tmp_path, folder, out, linear
):
    state, bare = tmp_path / "state.safetensors", tmp_path / "bare.safetensors"
    save_file(load_file(out), state)
    for source in ([out, "--forget-data"], [state, "--model", linear, "--size", 16]):
        run("convert", source[0], bare, *source[1:], "--force")
        assert "optimizer.trained_images" not in load_file(bare)
        assert "test_accuracy" not in evaluate(bare, folder)
        assert "test_accuracy" in evaluate(bare, folder, "--test-data", folder)
        assert "test_accuracy" not in training(
            folder, tmp_path / "child.safetensors", "--init", bare
        )


def test_a_model_of_an_earlier_release_is_tested_only_on_its_own_split(tmp_path, out):
    pets, old = shutil.copytree(STORED / "pets", tmp_path / "pets"), STORED / "whole.safetensors"
    assert "test_accuracy" in training(pets, out, "--init", old)
    assert evaluate(out, pets)["images"] <= evaluate(old, pets)["images"] == 4
    Image.new("RGB", (8, 8)).save(pets / "cat/new.png")
    assert "test_accuracy" not in evaluate(old, pets)
    assert "test_accuracy" not in training(pets, out, "--init", old)


def test_copies_of_a_training_image_are_no_test(tmp_path, out):
    images, labels = bars(60, 0)
    data = write_idx(tmp_path / "data", (images[:51], labels[:51]), (images[45:], labels[45:]))
    assert "leaving out 6 test images" in call("train", "--data", data, "--out", out).stderr
    assert evaluate(out, data)["images"] == 9
    twice = write_folders(tmp_path / "twice", (images.repeat(2, 0), labels.repeat(2)))
    last = training(twice, out)
    assert evaluate(out, twice)["test_loss"] == last["test_loss"]


@pytest.mark.parametrize("seed", range(6))
def test_every_class_trains_and_one_without_a_test_image_is_named(tmp_path, out, seed):
    data = write_folders(tmp_path / "data", (bars(5, seed)[0], [0, 0, 1, 1, 2]))
    message = call("train", "--data", data, "--out", out, "--epochs", 1).stderr
    assert "a (1+1), b (1+1), c (1+0)" in message
    assert "no part in the scores: c\n" in message
    resumed = call("train", "--data", data, "--out", out, "--epochs", 2, "--resume").stderr
    assert "a (1+1), b (1+1), c (1+0)" in resumed


def test_the_model_keeps_the_options_about_data(tmp_path, out):
    def write(name, seed, is_label_last):
        images, labels = bars(30, seed, side=6)
        columns = [labels, images.reshape(30, -1)]
        np.savetxt(tmp_path / name, np.column_stack(columns[:: 1 - 2 * is_label_last]), "%d", ",")
        return tmp_path / name

    first, second = write("first.csv", 0, True), write("second.csv", 1, True)
    training(first, out, "--label-column", "last", "--test-data", second)
    last = run("train", "--data", first, "--out", out, "--resume", "--epochs", 2)[-1]
    assert evaluate(out, first)["test_loss"] == last["test_loss"]
    assert evaluate(out, write("third.csv", 2, True))["images"] == 30
    assert len(run("predict", out, second)) == 30
    assert str(tmp_path) not in str(metadata(out, "data"))
    other_layout = write("fourth.csv", 1, False)
    assert evaluate(out, other_layout)["test_loss"] == last["test_loss"]
    assert run("predict", out, other_layout) == run(
        "predict", out, other_layout, "--label-column", 1
    )


def test_a_kept_column_that_may_not_suit_other_data_is_asked_for(tmp_path, out):
    def write(name, seed):
        images, labels = bars(30, seed, side=2)
        rows = np.column_stack([labels, images.reshape(30, -1), 2 - labels])
        np.savetxt(tmp_path / name, rows, "%d", ",", header="label,p0,p1,p2,p3,kind", comments="")
        return tmp_path / name

    first, other = write("first.csv", 0), write("other.csv", 1)
    last = training(first, out, "--label-column", 6)
    assert evaluate(out, first)["test_loss"] == last["test_loss"]
    assert "give --label-column" in refusal("eval", out, "--data", other)
    training(first, out, "--label-column", "kind")
    assert evaluate(out, other)["loss"] == evaluate(out, other, "--label-column", 6)["loss"]


def test_uneven_classes_are_balanced_and_scored_so(tmp_path, out):
    """Brightness tells the classes apart, but they overlap, so the common one could take all."""

    def part(seed, labels):
        random = np.random.default_rng(seed)
        levels = random.normal(110 + 30 * labels, 20)[:, None, None]
        return (levels + random.normal(0, 3, (len(labels), 4, 4))).astype(np.uint8), labels

    labels = (np.arange(1500) % 15 == 0).astype(np.uint8)
    data = write_idx(tmp_path / "data", part(0, labels[:300]), part(1, labels))
    network = describe(tmp_path / "net.json", input={"mean": 0.5, "deviation": 0.2})
    words = "--model", network, "--batch", 32, "--lr", 0.02, "--schedule", "constant"
    found = []
    for options in (["--no-balance"], []):
        whole = train(data, out, *words, *options, "--epochs", 20)
        common, rare, last = run("eval", out, "--data", data)
        mean = (common["accuracy"] + rare["accuracy"]) / 2
        assert last["balanced_accuracy"] == pytest.approx(mean)
        assert metadata(out, "run")["history"][-1]["balanced_accuracy"] == pytest.approx(mean)
        found.append(rare["accuracy"])
    assert found[0] < 0.35 < 0.6 < found[1]
    train(data, out, *words, "--epochs", 7)
    assert train(data, out, "--resume", "--epochs", 20) == whole


def test_no_default_moves_mirrors_or_crops_an_image(data, out, model):
    train(data, out, "--init", model, "--new-head")
    for name in [*run("info")[0]["models"], out]:
        recipe = run("info", name, "--description")[0]["training"]
        assert (recipe["flip"], recipe["shift"], recipe.get("crop", 1)) == (False, 0, 1), name


def test_left_and_right_stay_two_classes(tmp_path, out):
    images, labels = bars(60, 0, side=8)[0] // 4, np.arange(60) % 2
    images[:, 2:6, 2], images[:, 4, 2:7] = 255, 255
    images[labels == 1] = images[labels == 1, :, ::-1]
    data = write_folders(tmp_path / "data", (images, labels), ("left", "right"))
    train(data, out, "--model", "resnet20", "--epochs", 10, "--batch", 16)
    assert metadata(out, "run")["history"][-1]["test_accuracy"] == 1


def test_a_rare_class_is_not_learnt_by_heart_for_want_of_steps(tmp_path, out):
    def epochs(*counts):
        labels = np.arange(len(counts), dtype=np.uint8).repeat(counts)
        data = write_idx(
            tmp_path / "data", (bars(len(labels), 0, 4)[0], labels), (bars(1, 1, 4)[0], labels[:1])
        )
        network = describe(tmp_path / "net.json", training={"epochs": 2, "min_steps": 50})
        return run("train", "--data", data, "--out", out, "--model", network, "--force")[-1][
            "epoch"
        ]

    assert (epochs(50, 50), epochs(80, 20), epochs(90, 10), epochs(45, 45, 10)) == (50, 12, 2, 50)


def test_classes_without_names_are_not_scored_in_a_wrong_order(tmp_path, model):
    def folder(*names):
        return write_folders(tmp_path / "".join(names), bars(9, 5), names)

    for names in (("a", "b", "c"), ("0.0", "1.0", "2.0")):
        assert evaluate(model, folder(*names))["test_accuracy"] == 1
    assert "--classes" in refusal("eval", model, "--data", folder("top", "middle", "low"))


def test_a_balanced_accuracy_says_if_a_class_is_missing(tmp_path, model):
    folder = write_folders(tmp_path / "two", bars(2, 5), ("0", "1"))
    assert "over 2 of 3 classes" in call("eval", model, "--data", folder).stdout


def test_renamed_classes_do_not_make_old_images_new(tmp_path, folder, out):
    run("convert", out, published := tmp_path / "published.safetensors", "--forget-data")
    for name in "abc":
        (folder / name).rename(folder / f"{name}s")
    assert "test_accuracy" not in training(folder, out, "--init", published, "--new-head")
