"""`specconv.Model` at changing input sizes: its answers, its plans and its memory."""

import re
from pathlib import Path

import numpy as np
import pytest

import specconv
from graphs import Sketch, by_onnx_runtime
from specconv import _core
from support import each_algorithm, error

CHANNELS = 16


def images(batch, height, width, channels=CHANNELS):
    return np.random.default_rng(0).normal(size=(batch, channels, height, width)).astype("f")


def plans_made(model):
    return int(re.search(r"planning took [\d.]+ ms for (\d+) plan", model.report())[1])


def prepared_bytes(model):
    return 1e6 * float(re.search(r"([\d.]+) MB", model.report())[1])


@pytest.fixture
def path(tmp_path, request):
    """A layer for each solver, and each kind of weights: stored, transposed and computed."""
    sketch = Sketch(x=("n", CHANNELS, "h", "w"))
    y = sketch.conv(sketch.conv("x", CHANNELS, 32, 1), 32, 32)
    y = sketch.add("Conv", y, sketch.weights(32, 1, 7, 7), group=32, pads=[3] * 4)
    gate = sketch.add("Sigmoid", sketch.add("GlobalAveragePool", y))
    y = sketch.conv(sketch.add("Mul", y, gate), 32, 8, 1)
    y = sketch.conv(y, 8, 16, 3, strides=[2, 2])
    y = sketch.conv(y, 16, 16, 3, dilations=[2, 2], pads=[2] * 4)
    y = sketch.add("ConvTranspose", y, sketch.weights(16, 1, 4, 4), strides=[2, 2])
    y = sketch.conv(y, 1, 1, 7 if "winograd" in request.node.name else 15)  # its longest window
    products = sketch.add("MatMul", y, sketch.add("Transpose", y, perm=[0, 1, 3, 2]))
    return sketch.save(tmp_path, products)


def random_sizes(count, longest=48):
    random = np.random.default_rng(1)
    return [(random.integers(1, 3), *random.integers(1, longest, 2)) for _ in range(count)]


@each_algorithm
def test_sizes_that_follow_an_earlier_schedule_are_right(path, algorithm):
    model = specconv.Model(path, algorithm=algorithm)
    for size in random_sizes(16):
        assert error(model(images(*size)), by_onnx_runtime(path, images(*size))[0]) < 3e-5, size


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_input_gets_the_same_bits_whatever_came_between(path, precision):
    model = specconv.Model(path, precision=precision)
    inputs = [images(*size) for size in dict.fromkeys(random_sizes(90))]
    first = [model(x) for x in inputs]
    for x, y in zip(inputs, first, strict=True):
        assert np.array_equal(model(x), y)
    assert plans_made(model) == 2 * len(inputs)


def test_sizes_that_come_back_keep_their_plans(path):
    model = specconv.Model(path)
    inputs = [images(1, 8, width) for width in range(8, 48)]
    for x in inputs * 2:
        model(x)
    made = plans_made(model)
    for x in inputs:
        model(x)
    assert plans_made(model) == made
    assert "120 calls at 40 input sizes" in model.report()
    assert model.report().count(" n1.0\n") == 1


def test_a_thousand_sizes_leave_memory_flat(path):
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    model = specconv.Model(path, threads=1)
    pixels = images(1, 64, 64).ravel()
    sizes = np.random.default_rng(0).permutation(
        [(height, width) for height in range(16, 52) for width in range(16, 52)]
    )

    def run(some):
        for height, width in some:
            model(pixels[: CHANNELS * height * width].reshape(1, CHANNELS, height, width))

    run([(52, 52), *sizes[:200]])
    pages, weights = resident_pages(), prepared_bytes(model)
    run(sizes[200:1200])
    assert plans_made(model) == 1201
    assert prepared_bytes(model) <= weights + 1e5
    # Losing as little as one convolution's schedule in each plan would come to 500 pages.
    assert resident_pages() - pages < 256


def test_weights_that_are_cut_to_the_inputs_size_end_with_their_plan(tmp_path):
    sketch = Sketch(x=(5, "n"))
    length = sketch.add("Shape", "x", start=1)
    weights = sketch.add("Slice", sketch.constant(np.ones((300, 256))), sketch.ints(0), length)
    model = specconv.Model(sketch.save(tmp_path, sketch.add("MatMul", "x", weights)))
    for count in range(1, 300):
        assert (model(np.ones((5, count), "f")) == count).all()
    assert prepared_bytes(model) < 1e6


@pytest.mark.skipif(
    _core.machine()[0] != "avx512", reason="with narrower vectors, larger tiles do pay"
)
def test_a_deep_layer_on_a_small_image_does_not_take_large_tiles(tmp_path):
    sketch = Sketch(x=(1, 512, 12, 12))
    model = specconv.Model(sketch.save(tmp_path, sketch.conv("x", 512, 512)), threads=2)
    model(images(1, 12, 12, 512))
    assert prepared_bytes(model) < 2 * (512 * 512 * 9 * 4)  # F(2,3) has 1.8 times, F(4,3) has 4
