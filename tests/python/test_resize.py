"""Resize and Upsample give ONNX Runtime's pixels."""

import random

import numpy as np
import pytest

import specconv
from graphs import Sketch, by_onnx_runtime

GRIDS = {  # with the opsets that have each
    "half_pixel": range(11, 24),
    "pytorch_half_pixel": range(11, 24),
    "align_corners": range(11, 24),
    "asymmetric": range(11, 24),
    "tf_crop_and_resize": range(11, 24),
    "tf_half_pixel_for_nn": range(11, 13),
    "half_pixel_symmetric": range(19, 24),
}
ROUNDINGS = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"


def expect_same_pixels(sketch, folder, output):
    path, (x,) = sketch.save(folder, output), sketch.examples()
    (expected,) = by_onnx_runtime(path, x)
    np.testing.assert_allclose(specconv.Model(path)(x), expected, rtol=0, atol=3e-5, strict=True)


def any_scale(draw):
    """Fractions put places on the edges of pixels, and scales near 1 may keep the size."""
    fraction = draw.randint(1, 12) / draw.randint(1, 12)
    near_one = draw.uniform(1, 1.1)
    return draw.choice(
        (fraction, fraction, draw.randint(1, 30) / 10, draw.uniform(0.1, 4), near_one)
    )


def random_resize(draw, mode, opset):
    rank = 2 if mode == "cubic" else draw.choice((1, 2, 2, 3))
    shape = [1, 2, *(draw.randint(1, (0, 400, 40, 12)[rank]) for _ in range(rank))]
    sketch = Sketch(opset=opset, x=shape)
    scales = [1, 1, *(max(any_scale(draw), 1.01 / size) for size in shape[2:])]
    if opset < 10:
        scales = [float(max(scale, 1 / scale)) for scale in scales]
    if opset < 9:
        return sketch, sketch.add("Upsample", "x", scales=scales, mode=mode)
    if opset < 11:
        return sketch, sketch.add("Upsample" if opset < 10 else "Resize", "x", scales, mode=mode)

    grid = draw.choice([grid for grid, opsets in GRIDS.items() if opset in opsets])
    settings = {"mode": mode, "coordinate_transformation_mode": grid}
    if mode == "nearest":
        settings["nearest_mode"] = draw.choice(ROUNDINGS)
    elif opset >= 18:
        settings["antialias"] = draw.randint(0, 1)
    if mode == "cubic":
        settings["cubic_coeff_a"] = draw.choice((-0.5, -0.75))
    if mode == "cubic" or settings.get("antialias"):
        settings["exclude_outside"] = draw.randint(0, 1)
    first = 2 if opset >= 18 and draw.random() < 0.5 else 0
    if first:
        settings["axes"] = list(range(first, len(shape)))
    region = []
    if grid == "tf_crop_and_resize":
        starts = [0, 0, *(draw.randint(-2, 4) / 10 for _ in range(rank))]
        ends = [1, 1, *(draw.randint(5, 12) / 10 for _ in range(rank))]
        region, settings["extrapolation_value"] = starts[first:] + ends[first:], 7.0
    if draw.random() < 0.5:
        return sketch, sketch.add("Resize", "x", region, scales[first:], **settings)
    if first:
        settings["keep_aspect_ratio_policy"] = draw.choice(("stretch", "not_larger", "not_smaller"))
    sizes = [round(size * scale) for size, scale in zip(shape, scales, strict=True)]
    no_scales = [] if opset < 13 else ""
    return sketch, sketch.add(
        "Resize", "x", region, no_scales, sketch.ints(*sizes[first:]), **settings
    )


@pytest.mark.parametrize(
    ("mode", "opset"),
    [
        (mode, opset)
        for mode in ("nearest", "linear", "cubic")
        for opset in (7, 9, 10, 11, 13, 18, 19)
        if mode != "cubic" or opset >= 11
    ],
)
def test_seeded_scales_sizes_and_settings(tmp_path, mode, opset):
    for seed in range(40 if opset < 11 else 150):
        print("seed", seed)
        sketch, output = random_resize(random.Random(f"{mode} {opset} {seed}"), mode, opset)
        expect_same_pixels(sketch, tmp_path, output)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_long_signal_keeps_onnx_runtimes_places(tmp_path, mode):
    sketch = Sketch(x=(1, 1, 200_000))
    expect_same_pixels(
        sketch, tmp_path, sketch.add("Resize", "x", "", [1, 1, 160 / 441], mode=mode)
    )


def test_nearest_by_a_third_takes_every_third_pixel(tmp_path):
    sketch = Sketch(x=(30,))
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = specconv.Model(
        sketch.save(tmp_path, sketch.add("Resize", "x", "", [1 / 3], **settings))
    )
    assert model(np.arange(30.0)).tolist() == list(range(0, 30, 3))


def test_a_scale_that_keeps_the_size_keeps_the_image(tmp_path):
    sketch = Sketch(x=(1, 3, 30, 30))
    y = sketch.add("Resize", "x", "", [1, 1, 1.02, 1.02], mode="linear")
    (x,) = sketch.examples()
    assert np.array_equal(specconv.Model(sketch.save(tmp_path, y))(x), x)
