"""Data sets as they are published train on the right classes, or get a command that does."""

import gzip
import re
import shlex

import numpy as np
import pytest
from PIL import Image

from command import (
    bars,
    call,
    idx,
    metadata,
    refusal,
    run,
    tensors,
    train,
    write_folders,
    write_idx,
)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return train(write_parts(folder, "train/{label}/{n}", "test/{label}/{n}"), folder / "model")


def write_parts(root, *patterns):
    """Each pattern places the images of one part: 12 for training, then 6 for each other."""
    for seed, pattern in enumerate(patterns):
        for n, (pixels, label) in enumerate(zip(*bars(6 if seed else 12, seed), strict=True)):
            path = root / f"{pattern.format(label='abc'[label], n=f'{n:02}')}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    return root


def suggestion(data, out):
    """The options that a refusal offers first."""
    message = refusal("train", "--data", data, "--out", out, "--force")
    return shlex.split(re.search(r"--data (.*?)(\. If|$)", message)[1])


def said(data, out, *options):
    done = call("train", "--data", data, "--out", out, "--epochs", 1, "--force", *options)
    assert done.returncode == 0, done.stderr
    return done.stderr


LAYOUTS = {
    "sets": ("training_set/{label}/{n}", "test_set/{label}/{n}"),
    "unpacked twice": ("training_set/training_set/{label}/{n}", "test_set/test_set/{label}/{n}"),
    "imagenette": ("imagenette2/train/{label}/{n}", "imagenette2/val/{label}/{n}"),
    "intel": ("seg_train/{label}/{n}", "seg_test/{label}/{n}", "seg_pred/seg_pred/{n}"),
    "unlabelled test": ("Train/{label}/{n}", "valid/{label}/{n}", "test/unknown/{n}"),
    "within classes": ("{label}/train/{n}", "{label}/test/{n}"),
    "file names": ("train/{label}.{n}", "test/{label}.{n}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parts_are_found(tmp_path, out, clean, layout):
    assert train(write_parts(tmp_path / "data", *LAYOUTS[layout]), out) == clean


def test_tiny_imagenet(tmp_path, out, clean):
    data = write_parts(
        tmp_path / "data", "train/{label}/images/{n}", "val/images/val_{n}", "test/images/test_{n}"
    )
    (data / "wnids.txt").write_text("c\na\nb\n")
    (data / "train/a/a_boxes.txt").write_text("00.png\t0\t0\t9\t9\n")
    rows = [f"val_{n:02}.png\t{'abc'[n % 3]}\t0\t0\t9\t9\n" for n in range(6)]
    (data / "val/val_annotations.txt").write_text("".join(rows))
    message = said(data, out)
    assert out.read_bytes() == clean
    for words in ("a (4+2), b (4+2), c (4+2)", "val_annotations", "test has no labels", "wnids"):
        assert words in message
    assert len(run("predict", out, data / "test")) == 6


def test_kaggles_cats_and_dogs(tmp_path, out):
    data = write_parts(tmp_path / "data", "train/train/{label}.{n}", "test1/test1/{n}")
    (data / "sampleSubmission.csv").write_text(
        "id,label\n" + "".join(f"0{n},a\n" for n in "012345")
    )
    assert "test1 has no labels" in said(data, out)
    assert metadata(out, "classes") == list("abc")


def test_a_label_may_hold_another_separator_or_a_no_break_space(tmp_path, out):
    data = write_parts(tmp_path / "data", "{n}")
    names = ["cat; tame", "red fox", "red\u00a0fox"]
    rows = "".join(f"{n:02}.png,{names[n % 3]}\n" for n in range(12))
    (data / "labels.csv").write_text(rows, encoding="utf-8")
    counts = re.search(r"cat; tame \((.)\+(.)\), red fox \((.)\+(.)\)", said(data, out))
    assert np.int64(counts.groups()).reshape(2, 2).sum(1).tolist() == [4, 8]


def write_list(tmp_path, labels):
    data = write_parts(tmp_path / "data", "{n}")
    rows = "".join(f"{n:02}.png,{labels[n % len(labels)]}\n" for n in range(12))
    (data / "labels.csv").write_text(f"file,label\n{rows}", encoding="utf-8")
    return data


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (["cat", "Cat.", "dog"], '"Cat." and "cat" would be two classes'),
        (["0", "1", "1.0"], '"1" and "1.0" would be two classes'),
        (["caf\u00e9", "cafe\u0301", "bar"], "Unicode form"),
        (["cat", "\uff43\uff41\uff54", "dog"], "Unicode form"),
        (["0", "1", "NaN"], '"NaN" stands for a missing label'),
        (["cat", "dog", "#REF!"], "missing label"),
        (["2.37", "2", "3.1"], "real-valued measurements, such as 2.37"),
        (['"2,5"', "3", "4"], "real-valued"),
        (range(20, 32), "real-valued"),
        (["cat", "dog", "cat dog"], 'several tags, as in "cat dog"'),
        (["cat;dog", "dog;bird", "cat;bird"], "several tags"),
        (["haze primary", "clear primary", "clear primary water", "haze water"], "several tags"),
        (["['cat']", "['dog']", "\"['cat', 'dog']\""], "several tags"),
        (["0", "1", "0|1"], "several tags"),
        (["cat", "dog", "cat,dog"], "row of 02.png has several tags"),
    ],
)
def test_labels_that_are_no_classes_are_refused(tmp_path, out, labels, words):
    message = refusal("train", "--data", write_list(tmp_path, labels), "--out", out)
    assert words in message
    assert "labels.csv" in message


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "a", "\u0416", "\u0436"],
        ["1", "10", "2"],
        ["apple", "apple red", "apple golden"],
        ["tomato blight", "tomato healthy", "potato blight", "potato healthy"],
    ],
)
def test_labels_that_only_look_doubtful_are_classes(tmp_path, out, labels):
    assert "warning" not in said(write_list(tmp_path, labels), out)
    assert metadata(out, "classes") == sorted(labels)


@pytest.mark.parametrize(
    "patterns",
    [
        ("images/{n}", "masks/{n}"),
        ("scans/{n}", "GT/{n}_1"),
        ("{label}/{n}", "{label}/{n}_mask"),
        ("{label}/photos/{n}", "{label}/masks/mask_{n}"),
        ("train/images/{n}", "train/labels/{n}"),
    ],
)
def test_images_beside_masks_are_refused(tmp_path, out, patterns):
    data = write_parts(tmp_path / "data", *patterns)
    assert "no segmentation" in refusal("train", "--data", data, "--out", out)


def test_a_mask_may_be_a_class(tmp_path, out):
    train(write_parts(tmp_path / "data", "with_mask/{n}", "without_mask/{n}"), out)
    assert metadata(out, "classes") == ["with_mask", "without_mask"]


def test_a_list_labels_loose_images(tmp_path, out):
    data = write_parts(tmp_path / "data", "train/{n}", "test/{n}")
    assert "train.csv" in refusal("train", "--data", data, "--out", out)
    rows = "".join(f"{n:02};x;{'abc'[n % 3]}\r\n" for n in range(12))
    (data / "train.csv").write_text(f"My pets\n\nid;owner;breed\n{rows}")
    assert "--label-column" in refusal("train", "--data", data, "--out", out)
    expected = train(write_parts(tmp_path / "sorted", "{label}/{n}"), out)
    assert tensors(train(data, out, "--label-column", "Breed")) == tensors(expected)


@pytest.mark.parametrize("names", [("car", "train/web"), ("bullet_train/x", "car", "test tube")])
def test_a_class_may_be_named_like_a_part(tmp_path, out, names):
    images, labels = bars(12, 0)
    train(write_folders(tmp_path / "data", (images, labels % len(names)), names), out)
    assert metadata(out, "classes") == [name.split("/")[0] for name in names]


@pytest.mark.parametrize("parts", [("day one", "day's end"), ("train", "other")])
def test_two_readings_are_refused_with_the_options_for_both(tmp_path, out, clean, parts):
    data = write_parts(tmp_path / "data", *(part + "/{label}/{n}" for part in parts))
    first, *options = suggestion(data, out)
    assert tensors(train(first, out, *options)) == tensors(clean)
    train(data, out, "--no-split")
    assert metadata(out, "classes") == sorted(parts)


def test_an_unlabelled_part_is_no_class_without_a_word(tmp_path, out):
    data = write_parts(tmp_path / "data", "photos/{label}/{n}", "test/{n}")
    train(*suggestion(data, out), out)
    assert metadata(out, "classes") == list("abc")
    (data / "test").rename(data / "photos/test")
    assert "photos/test may be a class or a part" in refusal(
        "train", "--data", data, "--out", out, "--force"
    )
    assert "warning" not in said(data / "photos", out, "--no-split")


@pytest.mark.parametrize("name", ["{n}", "{label}_{n}"])
def test_a_part_in_a_files_name_is_no_class(tmp_path, out, name):
    data = write_parts(tmp_path / "data", f"train_{name}", f"test_{name}")
    assert "labels.csv" in refusal("train", "--data", data, "--out", out)


def test_a_third_part_within_the_classes_is_named(tmp_path, out):
    data = write_parts(
        tmp_path / "data", "{label}/train/{n}", "{label}/test/{n}", "{label}/val/{n}"
    )
    assert f"ignoring 3 folders, such as {data}/a/val" in said(data, out)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a\nb\na\n", '"a" and "a" would be two'),
        ("Kinds\na\nb\nc\n", 'remove "Kinds" if it is a title'),
    ],
)
def test_a_faulty_list_of_classes_is_refused(data, out, names, words):
    (data / "classes.txt").write_text(names)
    assert words in refusal("train", "--data", data, "--out", out)


def write_emnist(folder, name, first_label=0):
    folder.mkdir(exist_ok=True)
    for part, (images, labels) in {"train": bars(60, 0), "test": bars(15, 1)}.items():
        arrays = {"images-idx3": images.transpose(0, 2, 1), "labels-idx1": labels + first_label}
        for kind, array in arrays.items():
            path = folder / f"emnist-{name}-{part}-{kind}-ubyte.gz"
            path.write_bytes(gzip.compress(idx(array)))


def test_emnist_stands_upright(tmp_path, data, out):
    (data / "classes.txt").write_text("A\nB\nC\n")
    expected = train(data, out)
    write_emnist(tmp_path / "gzip", "letters", first_label=1)
    write_emnist(tmp_path / "gzip", "mnist")
    (tmp_path / "gzip/emnist-letters-mapping.txt").write_text("1 65 97\n2 66 98\n3 67 99\n")
    assert train(*suggestion(tmp_path / "gzip", out), out) == expected
    stored, upright = (
        [line["probability"] for line in run("predict", out, path)]
        for path in (*tmp_path.glob("gzip/*letters-test-images*"), *data.glob("t10k-images*"))
    )
    assert stored == upright


def test_idx_without_test_labels(tmp_path, out):
    data = write_idx(tmp_path / "data")
    (data / "t10k-labels-idx1-ubyte").unlink()
    assert "t10k-images-idx3-ubyte has no labels" in said(data, out)
    assert len(run("predict", out, data / "t10k-images-idx3-ubyte")) == 15


PIXELS = [f"pixel{i}" for i in range(784)]


def write_table(path, header, *columns):
    rows = np.column_stack([column.reshape(len(column), -1) for column in columns])
    np.savetxt(path, rows, "%s", ",", header=",".join(header), comments="")
    return path


@pytest.mark.parametrize("ids", [[], ["id"]])
def test_kaggles_digits(tmp_path, out, ids):
    images, labels = bars(60, 0)
    write_table(tmp_path / "train.csv", ["label", *PIXELS], labels, images)
    write_table(tmp_path / "test.csv", ids + PIXELS, *[np.arange(9)] * len(ids), bars(9, 1)[0])
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    assert "test.csv has no labels" in said(tmp_path, out, "--batch", 4)
    lines = run("predict", out, tmp_path / "test.csv")
    assert [(line["image"], line["index"]) for line in lines] == [(n + 1, n % 3) for n in range(9)]


def test_the_label_column_is_found_or_asked_for(tmp_path, out):
    images, labels = bars(60, 0)
    path = tmp_path / "digits.csv"
    expected = train(write_table(path, [], labels, images), out)
    for name in ("Class", "kind"):
        assert train(write_table(path, [*PIXELS, name], images, labels), out) == expected
    assert (
        train(write_table(path, ["", "y", *PIXELS], np.arange(60), labels, images), out) == expected
    )
    order = np.argsort(PIXELS)
    columns = images.reshape(60, -1)[:, order], labels, np.full(60, "seen")
    assert train(write_table(path, [*sorted(PIXELS), "label", "notes"], *columns), out) == expected
    write_table(path, [], images, labels)
    assert "--label-column last" in refusal("train", "--data", path, "--out", out, "--force")
    for column in ("last", 785):
        assert tensors(train(path, out, "--label-column", column)) == tensors(expected)
    train(write_table(path, ["label", *PIXELS], np.array(["x", "z", "y"])[labels], images), out)
    assert metadata(out, "classes") == ["x", "y", "z"]
