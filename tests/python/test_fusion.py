"""Rewrites and shared memory leave fewer steps, and ONNX Runtime's results."""

import random

import numpy as np
import pytest

import specconv
from graphs import Sketch, expect_same_results, steps_of


@pytest.fixture
def sketch():
    return Sketch(x=(2, 8, 9, 11))


def steps(sketch, folder, *outputs):
    return steps_of(expect_same_results(sketch.save(folder, *outputs), *sketch.examples()))


def batch_norm(sketch, x, channels):
    variance = sketch.random.uniform(0.5, 2, channels)
    return sketch.add("BatchNormalization", x, *map(sketch.weights, [channels] * 3), variance)


def test_a_convolution_takes_its_padding_norm_residual_and_activation(sketch, tmp_path):
    padded = sketch.add("Pad", "x", sketch.ints(0, 0, 2, 0, 0, 0, 0, 2))
    y = batch_norm(sketch, sketch.conv(padded, 8, 8, pads=[0] * 4), 8)
    y = sketch.add("Relu", sketch.add("Add", "x", y))
    assert steps(sketch, tmp_path, y) == ["Conv+BatchNormalization+Add+Relu"]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ([("Mul", -1.5), ("Add", 0.25)], ["Conv+HardSwish+Mul+Add"]),
        ([("Add", 0.25), ("Mul", 3)], ["Conv+HardSwish+Add+Mul"]),
        ([("Mul", np.arange(8.0).reshape(8, 1, 1))], ["Conv+HardSwish", "Mul"]),
    ],
)
def test_a_convolution_takes_the_numbers_after_its_hard_swish(sketch, tmp_path, after, expected):
    y = sketch.add("HardSwish", sketch.conv("x", 8, 8))
    for op, operand in after:
        y = sketch.add(op, operand, y)
    assert steps(sketch, tmp_path, y) == expected


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_pointwise_layer_waits_for_its_gate(tmp_path, batch, bias):
    sketch = Sketch(x=(batch, 8, 9, 11))
    y = sketch.add("Conv", "x", sketch.weights(24, 8, 1, 1), *[sketch.weights(24)] * bias)
    gate = sketch.add("HardSigmoid", sketch.add("GlobalAveragePool", y))
    found = steps(sketch, tmp_path, sketch.add("Add", y, sketch.add("Mul", y, gate)))
    assert ("Conv+Mul" if batch == 1 and not bias else "Mul") in found
    assert found.count("GlobalAveragePool") == 1


def test_an_empty_result_can_be_reshaped(sketch, tmp_path):
    none = sketch.add("Slice", sketch.conv("x", 8, 8), sketch.ints(0), sketch.ints(0))
    y = sketch.add("Reshape", none, sketch.ints(4, 8, 8, 0), allowzero=1)
    assert specconv.Model(sketch.save(tmp_path, y))(*sketch.examples()).shape == (4, 8, 8, 0)


def test_a_value_with_two_readers_is_kept(sketch, tmp_path):
    y = sketch.conv("x", 8, 8)
    assert steps(sketch, tmp_path, sketch.add("Relu", y), y) == ["Conv", "Relu"]


def tanh_gelu(add, x, cube):
    gate = add("Tanh", add("Mul", (2 / np.pi) ** 0.5, add("Add", x, cube)))
    return add("Mul", x, add("Mul", 0.5, add("Add", 1, gate)))


GATES = {
    "Swish": lambda add, x: add("Mul", add("Sigmoid", x), x),
    "HardSwish": lambda add, x: add("Mul", x, add("HardSigmoid", x, alpha=1 / 6)),
    "HardSwish by Clip": lambda add, x: add(
        "Div", add("Mul", x, add("Clip", add("Add", x, 3), 0, 6)), 6
    ),
    "Gelu": lambda add, x: add(
        "Mul", add("Mul", x, add("Add", add("Erf", add("Div", x, 2**0.5)), 1)), 0.5
    ),
    "Gelu by Tanh": lambda add, x: tanh_gelu(add, x, add("Mul", 0.044715, add("Pow", x, 3))),
    "Gelu by Tanh and products": lambda add, x: tanh_gelu(
        add, x, add("Mul", x, add("Mul", x, add("Mul", 0.044715, x)))
    ),
    "Gelu halved first": lambda add, x: add(
        "Mul", add("Mul", 0.5, x), add("Add", 1, add("Erf", add("Mul", x, 0.5**0.5)))
    ),
}


@pytest.mark.parametrize("name", GATES)
def test_a_gate_becomes_one_function(sketch, tmp_path, name):
    assert steps(sketch, tmp_path, GATES[name](sketch.add, "x")) == [name.split()[0]]


def test_what_only_resembles_a_gate_keeps_its_meaning(sketch, tmp_path):
    gate = sketch.add("HardSigmoid", "x", alpha=0.1667)
    assert steps(sketch, tmp_path, sketch.add("Mul", "x", gate)) == ["HardSigmoid+Mul"]


def test_another_cubic_is_no_gelu(sketch, tmp_path):
    cube = sketch.add("Mul", 0.05, sketch.add("Pow", "x", 3))
    assert "Gelu" not in steps(sketch, tmp_path, tanh_gelu(sketch.add, "x", cube))


def test_formulas_are_computed_before_an_expansion(tmp_path):
    sketch = Sketch(x=(8, 1))
    y = sketch.add("Mul", sketch.add("Tanh", sketch.add("Expand", "x", sketch.ints(5, 8, 99))), 3)
    rows = expect_same_results(sketch.save(tmp_path, y), *sketch.examples()).report().splitlines()
    assert [row.split()[3] for row in rows if "Tanh+Mul" in row] == ["8x1"]


def test_a_result_is_written_into_the_callers_array(sketch, tmp_path):
    model = expect_same_results(sketch.save(tmp_path, sketch.add("Tanh", "x")), *sketch.examples())
    assert "Output" not in model.report()


def test_excitation_scales_the_weights_of_a_large_image(tmp_path):
    sketch = Sketch(x=(1, 8, 9, 11))
    scale = sketch.add("Sigmoid", sketch.add("GlobalAveragePool", "x"))
    path = sketch.save(tmp_path, sketch.conv(sketch.add("Mul", scale, "x"), 8, 4, 1))
    rows = expect_same_results(path, *sketch.examples()).report().splitlines()
    assert [row.split()[3] for row in rows if " Mul " in row] == ["4x8x1x1"]


@pytest.mark.parametrize(("pads", "result"), [(0, "2x4x4x5"), (1, "2x4x9x11")])
def test_a_mean_without_padding_goes_before_a_pointwise_layer(sketch, tmp_path, pads, result):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [pads] * 4}
    y = sketch.add("AveragePool", sketch.conv("x", 8, 4, 1), count_include_pad=1, **window)
    rows = expect_same_results(sketch.save(tmp_path, y), *sketch.examples()).report().splitlines()
    assert [row.split()[4] for row in rows if " Conv " in row] == [result]


def test_a_dense_block_copies_nothing(sketch, tmp_path):
    parts = [sketch.conv("x", 8, 4)]
    for count in range(1, 5):
        parts.append(sketch.conv(sketch.add("Concat", *parts, axis=1), 4 * count, 4))
    y = sketch.conv(sketch.add("Concat", *parts, axis=1), 20, 4)
    assert steps(sketch, tmp_path, y) == ["Conv"] * 6


def test_a_split_that_is_joined_again_copies_nothing(sketch, tmp_path):
    halves = sketch.add("Split", sketch.conv("x", 8, 8), outputs=2, num_outputs=2, axis=1)
    y = sketch.add("Concat", *halves, sketch.conv(halves[1], 4, 4), axis=1)
    assert steps(sketch, tmp_path, sketch.conv(y, 12, 4)) == ["Conv"] * 3


def test_shapes_are_worked_out_in_planning(sketch, tmp_path):
    batch = sketch.add("Gather", sketch.add("Shape", "x"), sketch.ints(0))
    rows = sketch.add("Reshape", "x", sketch.add("Concat", batch, sketch.ints(-1), axis=0))
    assert steps(sketch, tmp_path, sketch.add("Tanh", rows)) == ["Tanh"]


class RandomNetwork:
    """Any value may be read any number of times, so that sharing its memory could go wrong."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        side = self.draw.choice((1, 4, 6, 24))
        self.shapes = {
            "x": (
                self.draw.choice((1, 2)),
                self.draw.choice((1, 4, 20)),
                side,
                side + 2 * (seed % 2),
            )
        }
        self.sketch = Sketch(seed, x=self.shapes["x"])
        layers = [getattr(self, name) for name in dir(self) if name.startswith("layer_")]
        for _ in range(self.draw.randint(3, 25)):
            x = self.pick(list(self.shapes))
            y, shape = self.draw.choice([*layers, self.layer_conv, self.layer_concat])(
                x, *self.shapes[x]
            )
            if shape[1] * shape[2] * shape[3] < 60_000:
                self.shapes[y] = shape
        self.outputs = dict.fromkeys(
            self.pick(list(self.shapes)) for _ in range(self.draw.randint(1, 3))
        )

    def pick(self, names):
        return names[-1] if self.draw.random() < 0.6 else self.draw.choice(names)

    def layer_conv(self, x, n, c, h, w):
        groups = self.draw.choice((1, 1, c))
        outputs = c if groups > 1 else self.draw.choice((c, 3, 16))
        taps = self.draw.choice((1, 3, 5))
        return self.sketch.conv(x, c // groups, outputs, taps, group=groups), (n, outputs, h, w)

    def layer_transposed(self, x, n, c, h, w):
        y = self.sketch.add(
            "ConvTranspose", x, self.sketch.weights(c, 4, 3, 2), strides=[2, 1], pads=[1, 0, 0, 1]
        )
        return y, (n, 4, 2 * h, w)

    def layer_product(self, x, n, c, h, w):
        return self.sketch.add("MatMul", x, self.sketch.weights(w, w)), (n, c, h, w)

    def layer_norm(self, x, *shape):
        return batch_norm(self.sketch, x, shape[1]), shape

    def layer_function(self, x, *shape):
        op = self.draw.choice(("Relu", "LeakyRelu", "Tanh", "HardSwish", "Softmax"))
        return self.sketch.add(op, x), shape

    def layer_arithmetic(self, x, *shape):
        alike = self.draw.choice([name for name in self.shapes if self.shapes[name] == shape])
        vector = self.sketch.weights(*self.draw.choice(((shape[1], 1, 1), (shape[3],), (1,))))
        mean = self.sketch.add("GlobalMaxPool", alike)
        operands = self.draw.sample([x, self.draw.choice((alike, alike, vector, mean))], 2)
        return self.sketch.add(self.draw.choice(("Add", "Add", "Sub", "Mul")), *operands), shape

    def layer_concat(self, x, *shape):
        axis = self.draw.choice((0, 1, 1, 1, 3))
        fits = [
            name
            for name, other in self.shapes.items()
            if all(other[a] == shape[a] for a in range(4) if a != axis)
        ]
        parts = [*self.draw.choices(fits, k=self.draw.randint(1, 2)), x]
        size = sum(self.shapes[part][axis] for part in parts)
        return self.sketch.add("Concat", *parts, axis=axis), (
            *shape[:axis],
            size,
            *shape[axis + 1 :],
        )

    def layer_slice(self, x, *shape):
        axis, step = self.draw.randrange(4), self.draw.choice((1, 1, 2, -1))
        start, end = self.draw.randrange(shape[axis]), 99_999 if step > 0 else -99_999
        y = self.sketch.add("Slice", x, *map(self.sketch.ints, (start, end, axis, step)))
        return y, (*shape[:axis], len(range(shape[axis])[start:end:step]), *shape[axis + 1 :])

    def layer_transpose(self, x, *shape):
        order = [0, *self.draw.sample(range(1, 4), 3)]
        return self.sketch.add("Transpose", x, perm=order), tuple(shape[axis] for axis in order)

    def layer_reshape(self, x, n, c, h, w):
        shape = self.draw.choice(((n, c, w, h), (n, c * h, 1, w), (n, c, h * w, 1)))
        return self.sketch.add("Reshape", x, self.sketch.ints(*shape)), shape

    def layer_pad(self, x, n, c, h, w):
        mode = self.draw.choice(("constant", "edge"))
        y = self.sketch.add("Pad", x, self.sketch.ints(0, 0, 1, 0, 0, 0, 0, 2), mode=mode)
        return y, (n, c, h + 1, w + 2)

    def layer_pool(self, x, *shape):
        op = self.draw.choice(("MaxPool", "AveragePool"))
        return self.sketch.add(op, x, kernel_shape=[3, 3], pads=[1] * 4), shape

    def layer_resize(self, x, n, c, h, w):
        mode = self.draw.choice(("nearest", "linear"))
        return self.sketch.add("Resize", x, "", [1, 1, 2, 2], mode=mode), (n, c, 2 * h, 2 * w)


@pytest.mark.parametrize("shape", [(1, 1, 4_500_000), (1, 9, 500_000), (1, 1_500_000, 3)])
def test_a_tensor_that_is_worked_on_in_pieces(tmp_path, shape):
    """Ctrl-C is looked for after every 2^22 elements."""
    sketch = Sketch(x=shape)
    y = sketch.add("Mul", sketch.add("Tanh", "x"), sketch.add("Abs", "x"))
    outputs = (
        sketch.add("Transpose", y),
        sketch.add("ReduceMax", y, sketch.ints(1)),
        sketch.add("ReduceMean", y, sketch.ints(0)),
        sketch.add("LayerNormalization", "x", np.ones(shape[2]), epsilon=1.0),
        sketch.add("MaxPool", y, kernel_shape=[3]),
    )
    expect_same_results(sketch.save(tmp_path, *outputs), *sketch.examples(), threads=1)


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_random_networks(tmp_path, first_seed):
    for seed in range(first_seed, first_seed + 100):
        print("seed", seed)
        network = RandomNetwork(seed)
        path = network.sketch.save(tmp_path, *network.outputs)
        expect_same_results(path, *network.sketch.examples(), threads=1 + seed % 3)
