"""Operators take different kernels by size and layout, and all of those give the same answers."""

import itertools
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import specconv
from graphs import Sketch, expect_same_results
from specconv import _core

CASES = 60
ISAS = ["sse2", "avx2", "avx512"]


@pytest.fixture(params=ISAS)
def each_isa(request, monkeypatch):
    best = _core.machine()[0]
    if best in ISAS and ISAS.index(request.param) <= ISAS.index(best):
        monkeypatch.setenv("SPECCONV_ISA", request.param)
    elif request.param != ISAS[0]:
        pytest.skip(f"this CPU has no {request.param}")


class Trial:
    """An operator on a tensor that lies in one of several ways, with a result that does too."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        rank = draw.choice((1, 2, 2, 3))
        sides = {1: (5, 40, 300, 9000), 2: (1, 4, 9, 37, 70), 3: (1, 3, 8, 19)}[rank]
        self.image = [draw.choice(sides) for _ in range(rank)]
        self.shape = [draw.choice((1, 1, 3)), draw.choice((1, 2, 3, 4, 5, 7, 18)), *self.image]
        self.sketch = Sketch(seed)
        self.add, self.ints = self.sketch.add, self.sketch.ints
        self.last = [0, *range(2, 2 + rank), 1]
        self.x = self.input(self.shape)

    def input(self, shape):
        name, shape = f"x{len(self.sketch.inputs)}", list(shape)
        axis, step = self.draw.randrange(len(shape)), self.draw.choice((1, 1, 1, 2, -1))
        start = self.draw.choice((0, 0, 1)) if step > 0 else -1
        shape[axis] = shape[axis] * abs(step) + max(start, 0)
        order = self.draw.choice((self.last, sorted(self.last)))
        self.sketch.inputs[name] = [shape[each] for each in order]
        whole = self.add("Transpose", name, perm=np.argsort(order))
        return self.add("Slice", whole, *map(self.ints, (start, 10**9 * step, axis, step)))

    def check(self, y, folder):
        if self.draw.random() < 0.3:
            y = self.add("Concat", y, self.add("Neg", y), axis=self.draw.choice((1, -1)))
        if self.draw.random() < 0.5:
            y = self.add("Transpose", y, perm=self.last)
        path = self.sketch.save(folder, y)
        expect_same_results(path, *self.sketch.examples(), threads=self.draw.choice((1, 2, 3)))


def pooling(t):
    taps = [t.draw.choice((1, 2, 3, 3, 5, 9, 21, 100 if size > 99 else 2)) for size in t.image]
    dilations = [t.draw.choice((1, 1, 2)) if size > 2 * 21 else 1 for size in t.image]
    least = [max(each - size + 1, 0) // 2 for each, size in zip(taps, t.image, strict=True)]
    pads = [t.draw.randint(low, each // 2) for each, low in 2 * [*zip(taps, least, strict=True)]]
    window = {"kernel_shape": taps, "dilations": dilations, "pads": pads}
    window["strides"] = [t.draw.choice((1, 1, 2, 3, 11)) for _ in taps]
    window["ceil_mode"] = t.draw.randrange(2)
    if t.draw.random() < 0.5:
        return t.add("MaxPool", t.x, **window)
    return t.add("AveragePool", t.x, count_include_pad=t.draw.randrange(2), **window)


def padding(t):
    mode = t.draw.choice(("constant", "reflect", "edge", "wrap"))
    pads = [t.draw.choice((0, min(size - 1, 1), min(size - 1, 20))) for size in 2 * t.shape]
    return t.add("Pad", t.x, t.ints(*pads), mode=mode)


def resizing(t):
    scales = [t.draw.choice((0.3, 0.6, 1, 2, 2.5) if size > 3 else (1, 2, 3)) for size in t.image]
    mode = t.draw.choice(("nearest", "linear", "cubic" if len(scales) == 2 else "linear"))
    antialias = len(scales) == 2 and mode != "nearest" and t.draw.randrange(2)
    return t.add("Resize", t.x, "", [1, 1, *scales], mode=mode, antialias=int(antialias))


def gathering(t):
    axis = t.draw.randrange(len(t.shape))
    size = t.shape[axis]
    count = t.draw.choice((2, 3, size, 3 * size))
    return t.add("Gather", t.x, t.ints(*t.draw.choices(range(-size, size), k=count)), axis=axis)


def reducing(t):
    axes = t.draw.sample(range(len(t.shape)), t.draw.choice((1, 1, 2, 3)))
    op = t.draw.choice(("Sum", "Mean", "Max", "Min", "L2"))
    return t.add(f"Reduce{op}", t.x, t.ints(*axes))


def accumulating(t):
    axis = t.draw.randrange(len(t.shape))
    if t.draw.random() < 0.4:  # of factors near 1, which keep the product in range
        factors = t.add("HardSigmoid", t.x, alpha=0.01, beta=1.0)
        return t.add("ReduceProd", factors, t.ints(axis))
    return t.add("CumSum", t.x, t.ints(axis), reverse=t.draw.choice((0, 0, 1)))


def searching(t):
    """Rounding makes ties."""
    axis, x = t.draw.randrange(len(t.shape)), t.draw.choice((t.x, t.add("Round", t.x)))
    op, from_end = t.draw.choice(("ArgMax", "ArgMin")), t.draw.choice((0, 0, 1))
    return t.add("Cast", t.add(op, x, axis=axis, select_last_index=from_end), to=1)


def joining(t):
    axis = t.draw.choice((1, 1, -1))
    sizes = [t.draw.choice((1, 2, 3, t.shape[axis])) for _ in range(t.draw.randint(1, 2))]
    others = [t.input([*t.shape[:axis], size, *t.shape[axis:][1:]]) for size in sizes]
    return t.add("Concat", t.x, *others, axis=axis)


def normalizing(t):
    op = t.draw.choice(("Softmax", "Softmax", "LogSoftmax", "LayerNormalization"))
    if op != "LayerNormalization":
        return t.add(op, t.x, axis=t.draw.randrange(len(t.shape)))
    return t.add(op, t.x, *(t.sketch.weights(t.shape[-1]) for _ in range(t.draw.randint(1, 2))))


def broadcasting(t):
    y = t.x
    for _ in range(t.draw.choice((1, 1, 3))):
        other = t.input([t.draw.choice((1, size)) for size in t.shape])
        y = t.add(t.draw.choice(("Add", "Sub", "Mul", "Max")), *t.draw.sample([y, other], 2))
    if t.draw.random() < 0.3:
        y = t.add("ReduceSumSquare", y, t.ints(*t.draw.sample(range(len(t.shape)), 2)))
    return y


def multiplying(t):
    *batch, rows, depth = t.shape
    right = [t.draw.choice((1, size)) for size in batch]
    columns = t.draw.choice((1, 3, 16, 70, 300 if rows * depth < 999 else 5))
    return t.add("MatMul", t.x, t.input([*right, depth, columns]))


def spreading(t):
    """A transposed convolution whose windows do not overlap."""
    taps, outputs = [t.draw.choice((1, 2, 2, 3)) for _ in t.image], t.draw.choice((1, 3, 5))
    bias = t.draw.choice(("", t.sketch.weights(outputs)))
    return t.add(
        "ConvTranspose", t.x, t.sketch.weights(t.shape[1], outputs, *taps), bias, strides=taps
    )


def tiling(t):
    counts = [t.draw.choice((1, 1, 2, 5 if size < 9 else 1)) for size in t.shape]
    return t.add("Tile", t.x, t.ints(*counts))


OPERATORS = [pooling, padding, resizing, gathering, tiling, spreading, joining]
OPERATORS += [reducing, accumulating, searching, normalizing, broadcasting, multiplying]


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("operator", OPERATORS)
def test_any_size_and_layout_gives_onnx_runtimes_result(operator, tmp_path):
    for seed in range(CASES):
        trial = Trial(seed)
        try:
            trial.check(operator(trial), tmp_path)
        except AssertionError as failure:
            raise AssertionError(f"seed {seed}: {trial.sketch.inputs}") from failure


SPECIAL = {
    "MaxPool": (
        {"kernel_shape": [3, 11], "pads": [1, 5] * 2},
        lambda x: F.max_pool2d(x, (3, 11), 1, (1, 5)),
    ),
    "AveragePool": (
        {"kernel_shape": [2, 19], "strides": [1, 2]},
        lambda x: F.avg_pool2d(x, (2, 19), (1, 2)),
    ),
    "Softmax": ({"axis": 1}, lambda x: x.softmax(1)),
    "LogSoftmax": ({}, lambda x: x.log_softmax(-1)),
    "GlobalMaxPool": ({}, lambda x: x.amax((2, 3), True)),
}


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("op", SPECIAL)
def test_nan_and_inf_reach_only_their_own_results(op, tmp_path):
    attributes, exact = SPECIAL[op]
    sketch = Sketch(x=(4, 3, 6, 40))
    (x,) = sketch.examples()
    x[0, 1, 2, 39], x[1, 0, 0, 0], x[2, 2, 5, 17] = np.nan, np.inf, -np.inf
    y = specconv.Model(sketch.save(tmp_path, sketch.add(op, "x", **attributes)))(x)
    np.testing.assert_allclose(y, exact(torch.from_numpy(x).double()), rtol=1e-5, atol=1e-6)


def test_a_neighbour_without_weight_keeps_its_inf_to_itself(tmp_path):
    sketch = Sketch(x=(1, 1, 5, 21))
    (x,) = sketch.examples()
    x[..., 2, 10] = np.inf
    sizes, corners = sketch.ints(1, 1, 9, 41), {"coordinate_transformation_mode": "align_corners"}
    y = sketch.add("Resize", "x", "", "", sizes, mode="linear", **corners)
    np.testing.assert_array_equal(specconv.Model(sketch.save(tmp_path, y))(x)[..., ::2, ::2], x)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("scales", [(2, 2), (3, 1.5), (1, 4), (1.5, 2)])
def test_nearest_upsampling_of_many_rows(tmp_path, scales, last):
    sketch = Sketch(x=(2, 12, 20, 14))
    x = sketch.add("Transpose", "x", perm=[0, 3, 1, 2]) if last else "x"
    y = sketch.add("Resize", x, "", [1.0, 1, *scales], mode="nearest")
    expect_same_results(sketch.save(tmp_path, y), *sketch.examples())


@pytest.mark.parametrize("shape", [(1, 3, 1, 8), (1, 20, 2, 1)])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("opset", [11, 21])
def test_a_pooling_window_may_pass_the_end_by_less_than_a_stride(tmp_path, shape, op, opset):
    sketch = Sketch(opset=opset, x=shape)
    y = sketch.add(op, "x", kernel_shape=[3, 2], strides=[3, 2])
    expect_same_results(sketch.save(tmp_path, y), *sketch.examples())


@pytest.mark.parametrize("more", [{"strides": [2, 2]}, {"strides": [3, 2], "count_include_pad": 1}])
def test_a_window_past_the_end_is_refused_where_its_result_is_in_doubt(tmp_path, more):
    sketch = Sketch(x=(1, 3, 1, 8))
    path = sketch.save(tmp_path, sketch.add("AveragePool", "x", kernel_shape=[3, 2], **more))
    with pytest.raises(ValueError, match="window of 3 that does not fit"):
        specconv.Model(path)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_ten_minutes_of_sound_can_be_padded(tmp_path, mode):
    sketch = Sketch(x=(1, 1, None))
    path = sketch.save(tmp_path, sketch.add("Pad", "x", sketch.ints(0, 0, 3, 0, 0, 5), mode=mode))
    x = np.arange(9_600_000, dtype="f").reshape(1, 1, -1)
    assert np.array_equal(specconv.Model(path)(x), np.pad(x, [(0, 0), (0, 0), (3, 5)], mode))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_planning_to_resize_a_long_signal_takes_no_table(tmp_path, mode):
    sketch = Sketch(x=(1, 1, 10**9))  # its sizes are fixed, so loading lowers it
    specconv.Model(sketch.save(tmp_path, sketch.add("Resize", "x", "", [1, 1, 2], mode=mode)))


@pytest.mark.parametrize("width", [3, 384])
def test_layer_normalization_of_rows_that_are_nearly_flat(tmp_path, width):
    sketch = Sketch(x=(40, width))
    y = sketch.add("LayerNormalization", "x", np.ones(width), epsilon=1e-12)
    x = np.float32(1000.1 + 0.1 * sketch.examples()[0] * (np.arange(40) % 2)[:, None])
    centred = x - x.mean(1, np.float64, keepdims=True)
    exact = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-12)
    np.testing.assert_allclose(specconv.Model(sketch.save(tmp_path, y))(x), exact, atol=1e-5)


@pytest.mark.usefixtures("each_isa")
def test_a_shuffle_of_channels_that_lie_last(tmp_path):
    for rows, channels in itertools.product((7, 37), (50, 96, 129, 512, 513)):
        sketch = Sketch(x=(rows, channels))
        order = sketch.ints(*sketch.random.permutation(channels))
        y = sketch.add("Gather", "x", order, axis=1)
        expect_same_results(sketch.save(tmp_path, y), *sketch.examples())
