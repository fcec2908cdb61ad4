"""Integers, booleans and 16-bit real numbers as data, and the operators that index and sort."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

import specconv
from graphs import Sketch, by_onnx_runtime

INTEGERS = [np.uint8, np.int8, np.int32, np.int64]
NUMBERS = [*INTEGERS, np.float32, np.float64]
# Short and long rows, a ragged block, and enough for two threads.
SHAPES = [(2, 3, 5), (1, 700, 3), (3, 21, 150), (2, 1, 5000)]
RANDOM = np.random.default_rng(0)


def draw(dtype, shape):
    if dtype == np.bool_:
        return RANDOM.random(shape) < 0.5
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        extremes = RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.where(RANDOM.random(shape) < 0.3, extremes, RANDOM.integers(0, 9, shape, dtype))
    return RANDOM.normal(0, 20, shape).round(1).astype(dtype)


def model_of(build, *arrays, opset=20):
    sketch = Sketch(opset=opset, **{f"x{i}": array.shape for i, array in enumerate(arrays)})
    outputs = build(sketch, *sketch.inputs)
    proto = sketch.model(*([outputs] if isinstance(outputs, str) else outputs))
    for declared, array in zip(proto.graph.input, arrays, strict=True):
        declared.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    for declared in proto.graph.output:
        declared.ClearField("type")
    return proto.SerializeToString()


def results(op, *arrays, known=(), outputs=None, **attributes):
    """With the first input as it is given, and then with its axes stored in reverse."""

    def plain(sketch, *names):
        given = (sketch.ints(value) for value in known)
        return sketch.add(op, *names, *given, outputs=outputs, **attributes)

    def turned(sketch, first, *names):
        return plain(sketch, sketch.add("Transpose", first), *names)

    for build, first in ((plain, arrays[0]), (turned, arrays[0].T.copy())):
        yield specconv.Model(model_of(build, first, *arrays[1:]), threads=2)(first, *arrays[1:])


def expect(expected, op, *arrays, **attributes):
    for result in results(op, *arrays, **attributes):
        np.testing.assert_array_equal(result, expected, f"{op} {attributes}", strict=True)


@pytest.mark.parametrize("source", [*NUMBERS, np.bool_, np.float16])
def test_casts_are_numpys(source):
    for target, shape in itertools.product([*NUMBERS, np.bool_, np.float16], SHAPES[1:3]):
        x = draw(source, shape)
        x = abs(x) if target == np.uint8 and x.dtype.kind == "f" else x
        with np.errstate(over="ignore"):
            expected = x.astype(target)
        expect(expected, "Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arithmetic_and_comparisons_broadcast(dtype):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum}
    functions |= {"Min": np.minimum, "Equal": np.equal, "Less": np.less}
    functions |= {"GreaterOrEqual": np.greater_equal}
    for shape in SHAPES:
        a = draw(dtype, shape)
        for other in (shape, (), shape[2:], (shape[1], 1)):
            b = np.asarray(draw(dtype, other))
            for op, function in functions.items():
                expect(function(a, b), op, a, b)
            condition = draw(np.bool_, shape)
            expect(np.where(condition, a, b), "Where", condition, a, b)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_no_division_of_integers_traps(dtype):
    least = np.iinfo(dtype).min
    a, b = np.array([[least, 7, 7, least], [-1, 0, 2, 0]]).astype(dtype)
    expect(np.array([least, 0, 3, 0], dtype), "Div", a, b)
    expect(np.array([0, 0, 1, 0], dtype), "Mod", a, b)


def test_nan_compares_as_nothing_and_sorts_as_the_greatest():
    x = np.float32([[1, np.nan, np.inf, -0.0, 0, -np.inf, -np.nan]])
    expect(np.isnan(x), "IsNaN", x)
    expect(~np.isnan(x), "LessOrEqual", x, x)
    for op in ("ArgMax", "ArgMin"):
        expect(np.int64([[1]]), op, x, axis=1)
    for largest, order in ((1, [1, 6, 2, 0, 3, 4, 5]), (0, [5, 3, 4, 0, 2, 1, 6])):
        for _, positions in results("TopK", x, known=[7], outputs=2, largest=largest):
            assert positions.tolist() == [order]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_is_found_far_along_a_line(dtype):
    x = np.random.default_rng(0).standard_normal((9, 5000)).astype(dtype)
    x[1, 4500] = x[2, [70, 4999]] = np.nan
    x[3], x[4] = -np.inf, np.inf
    for lines, axis in (x, 1), (x.T.copy(), 0):
        expect(x.argmax(1), "ArgMax", lines, axis=axis, keepdims=0)
        expect(x.argmin(1), "ArgMin", lines, axis=axis, keepdims=0)
    for count in 1, 5, 300:
        for _, positions in results("TopK", x, known=[count], outputs=2, largest=0):
            np.testing.assert_array_equal(positions, x.argsort(1, "stable")[:, :count])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float32])
def test_extremes_and_sums_along_every_axis(dtype):
    for shape, axis in itertools.product(SHAPES, range(3)):
        x = draw(dtype, shape)
        expect(x.argmax(axis), "ArgMax", x, axis=axis, keepdims=0)
        last = shape[axis] - 1 - np.flip(x, axis).argmin(axis, keepdims=True)
        expect(last, "ArgMin", x, axis=axis, select_last_index=1)
        expect(x.max(axis, keepdims=True), "ReduceMax", x, known=[axis])
        expect(x.cumsum(axis, dtype), "CumSum", x, known=[axis])
        for count in {1, min(4, shape[axis]), min(20, shape[axis]), shape[axis]}:
            order = x.argsort(axis, "stable").take(range(count), axis)
            for values, positions in results(
                "TopK", x, known=[count], outputs=2, axis=axis, largest=0
            ):
                np.testing.assert_array_equal(positions, order, strict=True)
                np.testing.assert_array_equal(values, np.take_along_axis(x, order, axis))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_indices_come_from_the_data(dtype):
    for shape, axis in itertools.product(SHAPES, range(3)):
        x, size = draw(dtype, shape), shape[axis]
        for listed in ((), (2, 3), (600,)):
            indices = np.asarray(RANDOM.integers(-size, size, listed, np.int32))
            expect(x.take(indices, axis), "Gather", x, indices, axis=axis)
        indices = RANDOM.integers(-size, size, shape)
        expect(np.take_along_axis(x, indices, axis), "GatherElements", x, indices, axis=axis)
        places = np.stack([RANDOM.integers(-n, n, 700) for n in shape[: axis + 1]], -1)
        expect(x[tuple(places.T)], "GatherND", x, places)
        updates, most = draw(dtype, (700, *shape[axis + 1 :])), x.copy()
        np.maximum.at(most, tuple(places.T), updates)
        expect(most, "ScatterND", x, places, updates, reduction="max")


@pytest.mark.parametrize("index", [5, -6, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterND"])
def test_an_index_out_of_range_is_an_error_and_the_model_goes_on(op, index):
    x, indices = draw(np.float32, (5, 1)), np.zeros((20000, 1), np.int64)
    arrays = (x, indices, np.ones((20000, 1), "f"))[: 3 if op == "ScatterND" else 2]
    model = specconv.Model(model_of(lambda s, *names: s.add(op, *names), *arrays), threads=2)
    before = model(*arrays)
    indices[-1] = index
    with pytest.raises(ValueError, match=f"index {index} is out of range for an axis of 5"):
        model(*arrays)
    indices[-1] = 0
    np.testing.assert_array_equal(model(*arrays), before)


def test_a_known_index_out_of_range_is_refused_at_once():
    def build(s, x):
        return s.add("Add", x, s.add("GatherElements", [1.0, 2.0], s.ints(2)))

    with pytest.raises(ValueError, match="index 2 is out of range"):
        specconv.Model(model_of(build, np.zeros(1, "f")))


def test_only_inputs_that_reach_a_shape_make_new_plans():
    def build(s, tokens, rows):
        sizes = s.add("Concat", s.add("Add", rows, s.ints(1)), s.ints(-1), axis=0)
        zeros = s.add("ConstantOfShape", s.add("Shape", tokens))
        return s.add("Reshape", s.add("Add", s.add("Gather", np.arange(9), tokens), zeros), sizes)

    model = specconv.Model(model_of(build, np.zeros(6000, np.int32), np.int64([1])))
    for rows in (1, 1, 1, 2):
        tokens = RANDOM.integers(0, 9, 6000, np.int32)
        np.testing.assert_array_equal(model(tokens, [rows]), tokens.reshape(rows + 1, -1))
    assert "4 calls at 2 input sizes" in model.report()


@pytest.mark.parametrize("op", ["Sin", "Cos"])
def test_sines_are_right_at_every_magnitude(op):
    x = np.float32(RANDOM.uniform(-2, 2, 5000) * 2.0 ** RANDOM.integers(-40, 127, 5000))
    x[:4] = np.inf, np.nan, np.finfo("f").max, np.pi
    with np.errstate(invalid="ignore"):
        exact = getattr(np, op.lower())(x.astype(float))
    for result in results(op, x):
        np.testing.assert_allclose(result, exact, 3e-7)


def test_a_float16_file_computes_in_float32_and_keeps_its_types():
    weights, x = draw(np.float16, (4, 3, 3, 3)), draw(np.float16, (1, 3, 8, 8))

    def build(s, x):
        # These squares are past the range of float16.
        y = s.add("Conv", x, s.constant(weights, np.float16))
        size = s.add("Sqrt", s.add("Mul", y, y))
        chosen = s.add("Where", s.add("Less", y, size), y, size)
        return chosen, s.add("Cast", size, to=TensorProto.FLOAT), s.add("ArgMax", y)

    chosen, size, positions = specconv.Model(model_of(build, x))(x)
    wide = model_of(lambda s, x: s.add("Conv", x, weights), np.float32(x))
    (y,) = by_onnx_runtime(wide, np.float32(x))
    assert (chosen.dtype, size.dtype, positions.dtype) == (np.float16, np.float32, np.int64)
    np.testing.assert_allclose(chosen, y, 1e-3, 1e-2)
    np.testing.assert_allclose(size, abs(y), 1e-5, 1e-2)


def test_a_cast_to_16_bits_rounds():
    def build(s, x):
        rounded = (s.add("Cast", x, to=to) for to in (TensorProto.FLOAT16, TensorProto.BFLOAT16))
        return [s.add("Cast", each, to=TensorProto.FLOAT) for each in rounded]

    x = np.float32([257, 2049, 1e5])
    half, brain = specconv.Model(model_of(build, x))(x)
    assert (half.tolist(), brain.tolist()) == ([257, 2048, np.inf], [256, 2048, 99840])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_classifier_with_bytes_in_and_its_best_classes_out(precision):
    def build(s, pixels):
        x = s.add("Transpose", s.add("Cast", pixels, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        heat = s.conv(s.add("Relu", s.conv(s.add("Div", x, 255.0), 3, 16)), 16, 10)
        return s.add(
            "TopK", s.add("ReduceMax", heat, s.ints(2, 3), keepdims=0), s.ints(3), outputs=2
        )

    pixels = RANDOM.integers(0, 256, (2, 24, 24, 3), np.uint8)
    file = model_of(build, pixels)
    scores, classes = specconv.Model(file, precision=precision)(pixels)
    expected = by_onnx_runtime(file, pixels)
    np.testing.assert_allclose(scores, expected[0], 1e-5 if precision == "float32" else 2e-2)
    np.testing.assert_array_equal(classes, expected[1], strict=True)
