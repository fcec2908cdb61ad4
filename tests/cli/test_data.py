"""Data as people really have it gives the clean data's result, or a message."""

import gzip
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file

from command import bars, call, idx, metadata, refusal, run, train, write_folders, write_idx


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return train(write_idx(folder), folder / "model.safetensors")


def failure(data, out):
    message = refusal("train", "--data", data, "--out", out)
    assert not out.exists()
    return message


@pytest.mark.parametrize("below", ["", "raw", "MNIST/raw"])
@pytest.mark.parametrize("spelling", ["-idx", ".idx"])
@pytest.mark.parametrize("zipped", [False, True])
def test_idx_under_its_other_names(tmp_path, out, clean, below, spelling, zipped):
    for path in list(write_idx(tmp_path / "data" / below).iterdir()):
        content = path.read_bytes()
        path.unlink()
        name = path.name.replace("-idx", spelling) + ".gz" * zipped
        path.with_name(name).write_bytes(gzip.compress(content) if zipped else content)
        path.with_name(f"._{name}").write_bytes(b"litter")
    assert train(tmp_path / "data", out) == clean


def with_label(label, count):
    return lambda old: idx(np.append(bars(count, 0)[1][:-1], np.uint8(label)))


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("train-images-idx3", lambda old: old[:-1], "cut short: it holds 59 of the 60"),
        ("train-images-idx3", lambda old: old[:9], "cut short"),
        ("train-images-idx3", lambda old: gzip.compress(old)[:-50], "gzip file is cut short"),
        ("train-images-idx3", lambda old: gzip.compress(old)[:-8] + bytes(8), "damaged"),
        ("train-images-idx3", lambda old: old + b"x", "more than the 60"),
        ("train-images-idx3", lambda old: idx(bars(60, 0)[1]), "not an IDX file of images"),
        ("train-images-idx3", lambda old: old[:4] + b"\xff" * 12, "limit"),
        ("train-images-idx3", lambda old: old[:4] + b"\xff" * 4 + old[8:], "limit"),
        ("train-labels-idx1", lambda old: idx(bars(59, 0)[1]), "59 labels for 60 images"),
        ("train-labels-idx1", with_label(200, 60), "image 60 has label 200"),
        ("t10k-labels-idx1", with_label(3, 15), "image 15 has label 3"),
        ("train-labels-idx1", None, "is missing"),
    ],
)
def test_faulty_idx_is_named(data, out, name, spoil, words):
    path = data / f"{name}-ubyte"
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    else:
        path.unlink()
    message = failure(data, out)
    assert words in message
    assert path.name in message


def test_one_stray_label_makes_no_new_class_unless_it_is_named(tmp_path, out):
    images, labels = bars(600, 0, side=4)
    labels[5] = 3
    data = write_idx(tmp_path / "data", (images, labels), bars(9, 1, side=4))
    assert "image 6 has label 3, out of range" in failure(data, out)
    (data / "classes.txt").write_bytes("\ufefftop\r\nmiddle \r\n\r\nlow\r\nrare".encode())
    train(data, out)
    assert metadata(out, "classes") == ["top", "middle", "low", "rare"]


def test_mismatched_or_absent_data(tmp_path, out):
    data = write_idx(tmp_path / "data", test_part=bars(9, 1, side=20))
    assert "28x28 but the test images are 20x20" in failure(data, out)
    assert "no such file" in failure(tmp_path / "absent", out)
    (tmp_path / "empty").mkdir()
    assert "found no data" in failure(tmp_path / "empty", out)


HEADER = "label," + ",".join(f"pixel{i}" for i in range(784)) + "\n"
CSV_FORMS = {
    "plain": lambda text: text,
    "header": lambda text: HEADER + text,
    "pandas header": lambda text: ",".join(map(str, range(785))) + "\n" + text,
    "numpy header": lambda text: "# " + HEADER + text,
    "crlf": lambda text: (HEADER + text).replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "semicolons": lambda text: "sep=;\n" + (HEADER + text).replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n", 3),
    "quotes": lambda text: '"' + text.replace(",", '", "').replace("\n", '"\n"')[:-2],
    "decimals": lambda text: text.replace(",", ".0,"),
}


def csv_text(images, labels):
    rows = np.column_stack([labels, images.reshape(len(labels), -1)])
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("form", CSV_FORMS)
def test_csv_as_it_is_saved(tmp_path, out, clean, form):
    for name, part in {"mnist_train.csv": bars(60, 0), "Mnist_Test.CSV": bars(15, 1)}.items():
        (tmp_path / name).write_bytes(CSV_FORMS[form](csv_text(*part)).encode())
    assert train(tmp_path, out) == clean


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,1,2,3,4\n1,1,2,3\n", "line 2: it has 4 columns but earlier rows have 5"),
        ("0,1,2,3,4\n\n1,1,256,3,4\n", 'line 3: column 3 is "256"'),
        ("0,0.5,2,3,4\n", 'column 2 is "0.5"'),
        ('label,a,b,c,d\n"cat\nnap",1,2,3,4\n', "line 3: a quote is not closed"),
        ("x,1,2,3,4\n", 'column 1 is "x"'),
        ("0,1,2,3,4\n#N/A,1,2,3,4\n", 'line 2: column 1 is "#N/A"'),
        ("-1,1,2,3,4\n", "a label must be"),
        ("0,1,2,3\n", "pixels without a label"),
        ("0,1,2,3,4,5\n", "not a label and a square image"),
        ("0\0,\0001\0", "UTF-16"),
        ("label,a\n", "no rows"),
        ("1," * 3_000_000, "limit"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_faulty_csv_is_located(tmp_path, out, text, words):
    (tmp_path / "digits.csv").write_text(text)
    assert words in failure(tmp_path / "digits.csv", out)


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar(tmp_path, out, classes):
    labels = np.arange(classes, dtype=np.uint8)
    pixels = np.random.default_rng(0).integers(0, 256, (classes, 3072), np.uint8)
    records = np.column_stack([*([labels // 5] * (classes == 100)), labels, pixels]).tobytes()
    folder = tmp_path / ("cifar-10-batches-bin" if classes == 10 else "cifar-100-binary")
    folder.mkdir()
    files = [f"data_batch_{i}" for i in range(1, 6)] + ["test_batch"]
    for name in files if classes == 10 else ["train", "test"]:
        (folder / f"{name}.bin").write_bytes(records)
    names = [f"kind {label:02}" for label in labels]
    list_name = "batches.meta.txt" if classes == 10 else "fine_label_names.txt"
    (folder / list_name).write_text("\n".join(names) + "\n\n")
    train(tmp_path, out)
    assert metadata(out, "classes") == names

    # The same pictures as files score the same, so the planes were read in the right order.
    pictures = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    write_folders(tmp_path / "files", (pictures, labels), names)
    losses = [run("eval", out, "--data", d)[-1]["loss"] for d in (folder, tmp_path / "files")]
    assert losses[0] == losses[1]

    (folder / f"{name}.bin").write_bytes(records[:-1])
    assert f"cut short, within record {classes}" in refusal("eval", out, "--data", folder)


def on_white(image):
    """Black ink whose opacity gives the image."""
    ink = Image.new("L", image.size)
    return Image.merge("RGBA", [ink, ink, ink, ImageOps.invert(image)])


def png_saver(convert, **options):
    return lambda image, path: convert(image).save(path.with_suffix(".png"), **options)


PNG_FORMS = {
    "rgb": png_saver(lambda image: image.convert("RGB")),
    "palette": png_saver(lambda image: image.convert("P")),
    "opaque alpha": png_saver(lambda image: image.convert("LA")),
    "transparent": png_saver(on_white),
    "16 bits": png_saver(lambda image: Image.fromarray(np.array(image, np.uint16) * 257)),
    "upper case": lambda image, path: image.save(path.with_suffix(".PNG")),
    "wrong suffix": lambda image, path: image.save(path.with_suffix(".jpeg"), "PNG"),
    "odd names": lambda image, path: image.save(f"{path} café (1).png"),
}


@pytest.mark.parametrize("form", PNG_FORMS)
def test_png_as_it_is_saved(tmp_path, out, form):
    expected = train(write_folders(tmp_path / "clean", bars(15, 0)), out)
    assert (
        train(write_folders(tmp_path / "form", bars(15, 0), save=PNG_FORMS[form]), out) == expected
    )
    assert metadata(out, "description")["input"]["channels"] == 1


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [(".JPG", "L", {}), (".jpeg", "RGB", {"progressive": True}), (".jpg", "CMYK", {})],
)
def test_jpeg_gives_what_another_decoder_sees(tmp_path, model, suffix, mode, options):
    path = tmp_path / f"photo{suffix}"
    Image.fromarray(bars(1, 0)[0][0] // 4 + 90).convert(mode).save(path, **options)
    Image.open(path).convert("RGB").save(tmp_path / "seen.png")
    ours, theirs = run("predict", model, path, tmp_path / "seen.png", "--top", 3)
    assert ours["top"] == theirs["top"]


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, model, suffix, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    path = tmp_path / f"turned{suffix}"
    Image.fromarray(bars(1, 0, side=40)[0][0][:, :30]).save(path, exif=exif)
    ImageOps.exif_transpose(Image.open(path)).save(tmp_path / "upright.png")
    turned, upright = run("predict", model, path, tmp_path / "upright.png", "--top", 3)
    assert turned["top"] == upright["top"]


def test_mixed_sizes_and_litter(tmp_path, out):
    def save(image, path):
        size = [(200, 100), (200, 100), (200, 100), (33, 90)][int(path.name) % 4]
        image.resize(size).convert("RGB").save(path.with_suffix(".jpg"))

    names = ("chat noir", "écureuil", "犬")
    data = write_folders(tmp_path / "my pets", bars(30, 0), names, save)
    expected = train(data, out, "--epochs", 15)
    assert run("info", out)[0]["input"] == [1, 32, 64]
    assert metadata(out, "classes") == list(names)
    assert metadata(out, "run")["history"][-1]["test_accuracy"] == 1
    (data / ".ipynb_checkpoints").mkdir()
    for folder in (data, data / "犬"):
        for litter in (".DS_Store", "._000.jpg", "Thumbs.db", "notes.txt"):
            (folder / litter).write_bytes(b"litter")
    assert train(data, out, "--epochs", 15) == expected


@pytest.mark.parametrize("second", ["test", "val"])
def test_divided_folders_match_classes_by_name(tmp_path, out, second):
    write_folders(tmp_path / "data" / "train", bars(30, 0))
    images, labels = bars(9, 1)
    write_folders(tmp_path / "data" / second, (images[labels > 0], labels[labels > 0]))
    train(tmp_path / "data", out, "--epochs", 15)
    *classes, last = run("eval", out, "--data", tmp_path / "data")
    assert [line["confusion"] for line in classes] == [[0, 0, 0], [0, 3, 0], [0, 0, 3]]
    assert [line["accuracy"] for line in classes] == [None, 1, 1]
    assert last["test_accuracy"] == 1
    (tmp_path / "data" / second / "b").rename(tmp_path / "data" / second / "z")
    assert 'class "z"' in refusal("eval", out, "--data", tmp_path / "data")


def test_undivided_data_is_scored_on_the_part_set_aside(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(30, 0))
    train(data, out)
    *classes, last = run("eval", out, "--data", data)
    assert all(1 <= line["images"] <= 5 for line in classes)
    assert last["test_loss"] == metadata(out, "run")["history"][-1]["test_loss"]
    other = write_folders(tmp_path / "other", bars(30, 1))
    assert run("eval", out, "--data", other)[-1]["images"] == 30


def test_colour_is_kept(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(9, 0))
    Image.new("RGB", (28, 28), "red").save(data / "a" / "red.png")
    train(data, out)
    assert load_file(out)["c1.weight"].shape == (6, 3, 5, 5)


def test_every_damaged_image_is_named(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(60, 0))
    Image.fromarray(bars(1, 0, side=99)[0][0]).save(data / "b" / "001.jpg")
    damaged = [data / "a" / "003.png", data / "b" / "001.jpg", data / "c" / "005.png"]
    for path, kept in zip(damaged, (200, 1500, 0), strict=True):
        path.write_bytes(path.read_bytes()[:kept])
    message = refusal("train", "--data", data, "--out", out, "--size", 28)
    assert all(str(path) in message for path in damaged)


def test_an_enormous_image_is_refused_from_its_header(tmp_path, model):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    old = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 2**30, 2**30) + old[24:29]
    path.write_bytes(old[:12] + header + struct.pack(">I", zlib.crc32(header)) + old[33:])
    assert "pixels pass the limit" in refusal("predict", model, path)


def test_pictures_in_other_formats_are_not_lost_by_default(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(9, 0))
    Image.new("L", (9, 9)).save(data / "a" / "old.pgm")
    assert "old.pgm: it is not a PNG" in failure(data, out)
    train(data, out, "--skip-bad-images")
    done = call("predict", out, data)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 9)
    assert "old.pgm" in done.stderr


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("mark", ",;|")
def test_a_label_with_another_separator_loses_no_row(tmp_path, out, separator, mark):
    label = f"cat{mark} tabby"
    first = f'"{label}"' if mark == separator else label
    rows = [["label", *(f"pixel{i}" for i in range(16))]]
    rows += [[name, *map(str, range(n, n + 16))] for n, name in enumerate([first, "dog"] * 3)]
    (tmp_path / "data.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    train(tmp_path / "data.csv", out)
    assert metadata(out, "classes") == [label, "dog"]
    assert len(run("predict", out, tmp_path / "data.csv")) == 6
