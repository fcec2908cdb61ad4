"""GridSample, against ONNX Runtime."""

import numpy as np
import pytest

import specconv
from graphs import Sketch, by_onnx_runtime, expect_same_results

each_mode = pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
each_padding = pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])


def save(folder, x, grid, opset=20, **attributes):
    sketch = Sketch(opset=opset, x=x.shape, grid=grid.shape)
    return sketch.save(folder, sketch.add("GridSample", "x", "grid", **attributes))


@each_mode
@each_padding
def test_random_grids(tmp_path, mode, padding):
    for seed in range(16):
        random = np.random.default_rng(seed)
        rank = 2 if mode == "cubic" else 2 + seed % 2  # ONNX Runtime has no cubic in 3-D
        channels, is_last = [1, 3, 5, 40][seed // 4], seed // 2 % 2
        sizes, points = random.integers(2, 9, rank).tolist(), random.integers(1, 24, rank).tolist()
        image = (2, *sizes, channels) if is_last else (2, channels, *sizes)
        sketch = Sketch(seed, x=image, grid=(2, rank, *points))
        x = (
            sketch.add("Transpose", "x", perm=[0, rank + 1, *range(1, rank + 1)])
            if is_last
            else "x"
        )
        grid = sketch.add("Transpose", "grid", perm=[0, *range(2, rank + 2), 1])
        how = {"mode": mode, "padding_mode": padding, "align_corners": int(random.integers(2))}
        path = sketch.save(tmp_path, sketch.add("GridSample", x, grid, **how))
        expect_same_results(path, *sketch.examples(), threads=2)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_the_names_of_opset_16_and_points_halfway_between_pixels(tmp_path, mode):
    x = np.arange(32, dtype="f").reshape(1, 1, 4, 8) ** 2
    grid = np.stack(np.meshgrid(*[np.arange(-12, 13, dtype="f") / 8] * 2), -1)[None]
    expect_same_results(save(tmp_path, x, grid, 16, mode=mode), x, grid)


@each_mode
@each_padding
@pytest.mark.parametrize("align_corners", [0, 1])
def test_one_axis_or_three_sample_as_two_do(tmp_path, mode, padding, align_corners):
    """A product of lines is sampled as the product of each line's samples."""
    random = np.random.default_rng(0)
    how = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    lines = [random.normal(size=(1, 1, size)).astype("f") for size in (6, 1, 3)]
    points = random.uniform(-2, 2, (1, 50, 3)).astype("f")
    product = 1
    for axis, line in enumerate(lines):
        grid = points[..., [axis]]
        product *= (sampled := specconv.Model(save(tmp_path, line, grid, **how))(line, grid))
        if line.size > 1:  # in the middle one of five equal rows
            rows, grid = np.stack([line] * 5, 2), np.dstack([grid, 0 * grid])[None]
            (expected,) = by_onnx_runtime(save(tmp_path, rows, grid, **how), rows, grid)
            np.testing.assert_allclose(sampled, expected[0], atol=1e-5)
    x, grid = np.einsum("ncx,ncy,ncz->nczyx", *lines), points[None, None]
    result = specconv.Model(save(tmp_path, x, grid, **how))(x, grid)
    np.testing.assert_allclose(result[0, 0], product, atol=1e-5)


@each_mode
@each_padding
@pytest.mark.parametrize("align_corners", [0, 1])
def test_no_coordinate_reads_outside_the_image(tmp_path, mode, padding, align_corners):
    far = np.float32([1e4, 3e9, 1e20, 1e30, np.inf])
    along = np.concatenate([-far, far, [np.nan]], dtype="f")
    grid = np.stack([along, np.zeros_like(along)], -1)[None, None]
    x = np.tile(np.float32([2, 3, 4]), (1, 1, 5, 1))
    how = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    *results, at_nan = specconv.Model(save(tmp_path, x, grid, **how))(x, grid).ravel()
    assert np.isnan(at_nan)
    if padding == "reflection":
        assert np.array_equal(np.isnan(results), np.isinf(along[:-1]))
        assert np.nanmax(np.abs(np.float32(results) - 3)) < 1.5
    else:
        assert results == pytest.approx([0] * 10 if padding == "zeros" else [2] * 5 + [4] * 5)


def test_an_infinite_pixel_reaches_only_the_points_that_weigh_it(tmp_path):
    x = np.float32([[[np.inf, 1, 2]]])
    grid = np.float32([[[-5], [-0.5], [0], [0.5]]])
    result = specconv.Model(save(tmp_path, x, grid, align_corners=1))(x, grid)
    assert result.ravel().tolist() == [0, np.inf, 1, 1.5]


@pytest.mark.parametrize(
    ("image", "points", "words"),
    [
        ((1, 1, 4, 4), (1, 2, 2, 3), "cannot sample 1x1x4x4 at a grid of 1x2x2x3"),
        ((2, 1, 4, 4), (1, 2, 2, 2), "cannot sample"),
        ((1, 1, 0, 4), (1, 2, 2, 2), "cannot sample"),
        ((1, 1, 2, 2, 2, 2), (1, 2, 2, 2, 2, 4), "1 to 3 axes"),
    ],
)
def test_a_grid_that_does_not_fit_is_named(tmp_path, image, points, words):
    x, grid = np.zeros(image, "f"), np.zeros(points, "f")
    with pytest.raises(ValueError, match=words):
        specconv.Model(save(tmp_path, x, grid))(x, grid)
