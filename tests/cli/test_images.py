"""Each image format gives what another decoder sees, and deep images keep their contrast."""

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from command import bars, call, describe, metadata, refusal, run, tensors, train, write_folders

FORMS = [
    *(("bmp", mode, {}) for mode in ("1", "L", "P", "RGB")),
    *(("tif", mode, {}) for mode in ("1", "L", "P", "RGB", "LA", "PA")),
    ("tif", "RGB", {"compression": "tiff_lzw"}),
    ("tif", "L", {"tiffinfo": {274: 3}}),
    ("webp", "RGB", {}),
    ("webp", "RGBA", {"lossless": True}),
    ("gif", "P", {"interlace": True}),
    ("gif", "P", {"interlace": False, "transparency": 0}),
]


@pytest.mark.parametrize(("suffix", "mode", "options"), FORMS)
def test_formats_whole_and_cut_short(tmp_path, model, suffix, mode, options):
    path = tmp_path / f"picture.{suffix}"
    channels = np.dstack(bars(4, 0, side=30)[0])[:, :27]
    has_opaque_palette = mode == "P" and suffix in ("bmp", "tif")  # they store no alpha in one
    image = Image.fromarray(channels[..., :3] if has_opaque_palette else channels).convert(mode)
    if mode == "PA":
        image.putalpha(Image.fromarray(channels[..., 3]))
    image.save(path, **options)
    ImageOps.exif_transpose(Image.open(path)).convert("RGBA").save(tmp_path / "seen.png")
    ours, theirs = run("predict", model, path, tmp_path / "seen.png", "--top", 3)
    assert ours["top"] == theirs["top"]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert f"{path}: damaged" in refusal("predict", model, path)


@pytest.mark.parametrize("suffix", [".bmp", ".TIF", ".tiff", ".webp", ".gif"])
def test_folders_in_each_format_train_like_png(tmp_path, out, suffix):
    def save(image, path):
        image.save(path.with_suffix(suffix), lossless=True)

    expected = train(write_folders(tmp_path / "png", bars(12, 0)), out)
    assert train(write_folders(tmp_path / "other", bars(12, 0), save=save), out) == expected


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".webp"])
def test_a_file_of_many_pages_is_refused(tmp_path, out, model, suffix):
    data = write_folders(tmp_path / "data", bars(9, 0))
    first, *others = map(Image.fromarray, bars(3, 1)[0])
    first.save(stack := data / f"a/stack{suffix}", save_all=True, append_images=others)
    for words in (["train", "--out", out, "--data", data], ["predict", model, stack]):
        assert f"{stack}: it has several pages" in refusal(*words)


def test_a_tiffs_thumbnail_is_no_page(tmp_path, model):
    image = Image.fromarray(bars(1, 0)[0][0])
    image.save(tmp_path / "plain.png")
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "both.tif", new=True) as file:
        for page, is_reduced in ((image, 0), (image.reduce(4), 1)):
            page.save(file, "TIFF", tiffinfo={254: is_reduced})
            file.newFrame()
    both, plain = run("predict", model, tmp_path / "both.tif", tmp_path / "plain.png")
    assert both["probability"] == plain["probability"]


def test_a_bad_arithmetic_code_is_damage(tmp_path, model):
    path = tmp_path / "photo.jpg"
    Image.new("L", (64, 64)).save(path)
    content = path.read_bytes().replace(b"\xff\xc0", b"\xff\xc9")  # now it claims that coding
    path.write_bytes(content[: content.index(b"\xff\xda") + 10] + b"\xff\0" * 999 + b"\xff\xd9")
    assert "bad arithmetic code" in refusal("predict", model, path)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("suffix", "dtype"), [(".png", "u2"), (".tif", ">u2"), (".tif", "f4")])
def test_a_narrow_range_is_learnt_and_predicted_alike(tmp_path, out, suffix, dtype, standardize):
    def save(image, path):
        samples = np.array(image, np.uint16) // 4 + 1030
        samples[0, 0] = 65535  # a hot pixel
        Image.fromarray(samples.astype(dtype)).save(path.with_suffix(suffix))

    data = tmp_path / "data"
    write_folders(data / "train", bars(30, 0), save=save)
    write_folders(data / "test", bars(9, 1), save=save)
    net = describe(tmp_path / "net.json", input={"standardize": standardize})
    train(data, out, "--model", net, "--epochs", 10, "--batch", 10)
    assert (metadata(out, "description")["input"]["levels"] == "each_image") == standardize
    lines = run("predict", out, data / "test")
    assert [line["label"] for line in lines] == list("aaabbbccc")
    loss = -np.log([line["probability"] for line in lines]).mean()
    assert loss == pytest.approx(metadata(out, "run")["history"][-1]["test_loss"], abs=1e-5)
    train(data, out, "--model", net, "--epochs", 11, "--resume")


def test_one_run_names_the_bad_images_of_both_parts_and_can_skip_them(tmp_path, out):
    data = tmp_path / "data"
    write_folders(data / "train", bars(12, 0))
    write_folders(data / "test", bars(6, 1))
    expected = train(data, out)
    bad = [data / "train/a/0.jpg", data / "test/c/9.tif"]
    for path in bad:
        path.write_bytes(b"<html>")
    for parts in ([data], [data / "train", "--test-data", data / "test"]):
        message = refusal("train", "--out", out, "--force", "--data", *parts)
        assert all(str(words) in message for words in (*bad, "--skip-bad-images"))
    assert tensors(train(data, out, "--skip-bad-images")) == tensors(expected)
    for number in range(21):
        (data / f"train/b/bad{number}.png").touch()
    lines = call("train", "--data", data, "--out", out, "--force").stderr.splitlines()
    assert lines[-2].startswith("3 more")


def test_a_scan_outside_the_levels_gets_no_answer(tmp_path, out):
    def save(image, path, offset=1000):
        Image.fromarray(np.uint16(image) + np.uint16(offset)).save(path.with_suffix(".png"))

    scans = write_folders(tmp_path / "scans", bars(12, 0), save=save)
    train(scans, out, "--model", describe(tmp_path / "linear.json", input={"standardize": False}))
    brighter = write_folders(
        tmp_path / "brighter", bars(3, 1), save=lambda *given: save(*given, 9000)
    )
    for words in (["predict", out, brighter], ["eval", out, "--data", brighter]):
        assert "levels" in refusal(*words)
