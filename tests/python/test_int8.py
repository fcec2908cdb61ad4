"""Quantised files. tests/engine/int8_test.cpp has the sums, on each instruction set."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic

import specconv
from bench.common.quantized import quantize
from graphs import Sketch, by_onnx_runtime, steps_of

FREE_IMAGE = ("n", 3, "rows", "columns")


def images(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def classifier(folder):
    """With each operator that ONNX Runtime's quantiser has an integer form for."""
    sketch = Sketch(x=FREE_IMAGE)
    add = sketch.add
    x = add("Relu", sketch.conv("x", 3, 16))
    x = add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = add("Conv", x, sketch.weights(16, 1, 3, 3), sketch.weights(16), group=16, pads=[1] * 4)
    y = sketch.conv(add("Mul", y, add("Sigmoid", y)), 16, 16, 1)
    x = add("Concat", add("Add", x, y), add("LeakyRelu", sketch.conv(x, 16, 8)), axis=1)
    x = add("AveragePool", x, kernel_shape=[2, 2])
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Gemm", x, sketch.weights(20, 24), sketch.weights(20), transB=1)
    logits = add("MatMul", x, sketch.weights(20, 10))
    return sketch.save(folder, logits, add("Softmax", logits))


def quantized_classifier(folder, **options):
    examples = [{"x": images(4, 3, 12, 12)}]
    return quantize(classifier(folder), folder / "int8.onnx", examples, **options)


def steps_apart(result, expected):
    """The most and the mean, in the steps between the expected values."""
    step = np.diff(np.unique(expected)).min()
    distance = np.abs(result - expected) / step
    return round(float(distance.max())), float(distance.mean())


@pytest.mark.parametrize("form", QuantFormat, ids=lambda form: form.name)
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [("QInt8", "QInt8", True), ("QUInt8", "QInt8", False), ("QUInt8", "QUInt8", True)],
)
def test_files_of_onnx_runtimes_quantiser(tmp_path, form, activations, weights, per_channel):
    path = quantized_classifier(
        tmp_path,
        quant_format=form,
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
        per_channel=per_channel,
        reduce_range=form == QuantFormat.QOperator,  # or its own sums saturate without VNNI
    )
    model = specconv.Model(path)
    for shape in (64, 3, 12, 12), (16, 3, 9, 14):
        x = images(*shape, seed=1)
        for result, expected in zip(model(x), by_onnx_runtime(path, x), strict=True):
            # A near tie may round the other way, which then moves a few later results.
            most, mean = steps_apart(result, expected)
            assert most <= 2
            assert mean < 0.05
    # Only the input, the two means, the softmax and the outputs pass through float32.
    assert sum("Conv" in step for step in steps_of(model)) == 4
    assert len(steps_of(model)) <= 24


def test_a_dynamically_quantised_file_has_one_scale_for_the_batch(tmp_path):
    quantize_dynamic(classifier(tmp_path), path := tmp_path / "int8.onnx", reduce_range=True)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in onnx.load(path).graph.node}
    x = images(3, 3, 10, 10) * np.float32([1, 2, 9])[:, None, None, None]
    logits = specconv.Model(path)(x)[0]
    expected = by_onnx_runtime(path, x)[0]
    alone = by_onnx_runtime(path, x[:1])[0]
    assert np.abs(logits - expected)[0].max() < np.abs(alone - expected[:1]).max() / 4
    np.testing.assert_allclose(logits, expected, atol=2e-3 * np.abs(expected).max())


def one_node(op, inputs, as_constants=(), **attributes):
    """A file's contents, and the inputs that are not constants."""
    names = [f"in{i}" for i in range(len(inputs))]
    given = {name: np.asarray(each) for name, each in zip(names, inputs, strict=True)}
    constants = [onnx.numpy_helper.from_array(given.pop(names[i]), names[i]) for i in as_constants]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in given.items()
    ]
    node = helper.make_node(op, names, ["y"], **attributes)
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name="y")], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString(), given


@pytest.mark.parametrize("as_constants", [(), (1, 2, 3)])
@pytest.mark.parametrize(
    ("left", "right", "zeros"),
    [
        ((5, 7), (7, 3), (3,)),
        ((2, 5, 8), (8, 70), ()),
        ((2, 1, 5, 7), (3, 7, 4), (3, 1, 4)),
        ((7,), (2, 7, 3), ()),
        ((4, 1), (4, 1, 1), ()),
        ((2, 5, 7), (7,), ()),
        ((2, 0), (0, 3), ()),
    ],
)
def test_integer_products_broadcast(left, right, zeros, as_constants):
    draw = np.random.default_rng(0).integers
    a, b = draw(0, 256, left, np.uint8), draw(-128, 128, right, np.int8)
    zero, weight_zeros = np.uint8(201), draw(-128, 128, zeros, np.int8)
    contents, given = one_node("MatMulInteger", [a, b, zero, weight_zeros], as_constants)
    expected = (np.int32(a) - np.int32(zero)) @ (np.int32(b) - weight_zeros)
    np.testing.assert_array_equal(specconv.Model(contents)(given), expected, strict=True)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(131), np.int8(-128), np.int8(5)])
def test_quantising_takes_ties_to_even_and_saturates(zero):
    x = np.float32([*np.arange(-300, 300) * 0.15, 1e9, -1e9, -0.0])
    contents, given = one_node("QuantizeLinear", [x, np.float32(0.3), zero], (1, 2))
    model = specconv.Model(contents)
    limits = np.iinfo(zero.dtype)
    expected = np.clip(np.rint(x / np.float32(0.3)) + zero, limits.min, limits.max)
    np.testing.assert_array_equal(model(x), expected.astype(zero.dtype), strict=True)
    x[:3] = np.inf, -np.inf, np.nan
    assert list(model(given)[:3]) == [limits.max, limits.min, limits.min]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_interpolated_bytes_round_and_saturate(mode, dtype):
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 5, 6)).astype(dtype)
    inputs = [x, np.float32([]), np.float32([1, 1, 2, 2])]
    contents, given = one_node("Resize", inputs, (1, 2), mode=mode)
    (expected,) = ReferenceEvaluator(contents).run(None, given)
    np.testing.assert_array_equal(specconv.Model(contents)(x), expected, strict=True)


def paired(sketch, x, scale=1 / 16):
    zero = sketch.constant(3, np.int8)
    return sketch.add("DequantizeLinear", sketch.add("QuantizeLinear", x, scale, zero), scale, zero)


def quantized_weights(sketch, *shape, axis=0):
    whole = sketch.constant(sketch.random.integers(-127, 128, shape), np.int8)
    scales = 2.0 ** sketch.random.integers(-10, -8, shape[axis])
    return sketch.add("DequantizeLinear", whole, scales, axis=axis)


@pytest.mark.parametrize(
    ("op", "axis", "attributes"),
    [("Conv", 1, {}), ("ConvTranspose", 1, {"strides": [2, 2]})],
    ids=["scales by input channel", "windows that overlap"],
)
def test_a_layer_with_no_integer_form_runs_in_float32(tmp_path, op, axis, attributes):
    sketch = Sketch(x=(2, 4, 6, 6))
    weights = quantized_weights(sketch, 4, 4, 3, 3, axis=axis)
    layer = sketch.add(op, paired(sketch, "x"), weights, **attributes)
    path = sketch.save(tmp_path, paired(sketch, layer))
    model, [x] = specconv.Model(path, algorithm="direct"), sketch.examples()
    np.testing.assert_array_equal(model(x), ReferenceEvaluator(str(path)).run(None, {"x": x})[0])
    assert steps_of(model).count("DequantizeLinear") == 3


def test_a_transposed_layer_with_few_channels_stays_in_integers(tmp_path):
    sketch = Sketch(x=(2, 4, 6, 6))
    weights = quantized_weights(sketch, 4, 3, 2, 2, axis=1)
    layer = sketch.add("ConvTranspose", paired(sketch, "x"), weights, strides=[2, 2])
    path = sketch.save(tmp_path, paired(sketch, layer))
    model, [x] = specconv.Model(path), sketch.examples()
    np.testing.assert_array_equal(model(x), ReferenceEvaluator(str(path)).run(None, {"x": x})[0])
    assert steps_of(model).count("DequantizeLinear") == 1


def test_layers_that_share_weights_prepare_their_own_forms(tmp_path):
    sketch = Sketch(x=("n", 24))
    weights = sketch.add(
        "DequantizeLinear",
        sketch.constant(sketch.random.integers(-127, 128, (24, 24)), np.int8),
        2.0**-9,
    )
    x = paired(sketch, "x")
    path = sketch.save(tmp_path, *(sketch.add("Gemm", x, weights, transB=flag) for flag in (0, 1)))
    model = specconv.Model(path)
    for x in images(2, 24), images(50, 24):
        np.testing.assert_array_equal(model(x), by_onnx_runtime(path, x))
    assert steps_of(model) == ["Gemm", "Gemm", "QuantizeLinear"]


BYTES, SCALE = np.zeros((2, 4), np.uint8), np.float32(1)
STEPS, STEPS_FOR_TWO = [SCALE, np.uint8(0)], [np.ones(2, "f"), np.zeros(2, np.uint8)]
SIGNAL, FILTERS = BYTES[None], [np.ones((2, 2, 1), np.uint8), *STEPS]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DequantizeLinear", [BYTES, np.ones(3, "f")], {}, "has 3 scales .* axis 1 of 2x4"),
        ("DequantizeLinear", [BYTES, SCALE, np.int8(0)], {}, "zero point of int8 for uint8"),
        ("DequantizeLinear", [BYTES, np.ones((2, 3), "f")], {"block_size": 2}, "blocks of 2"),
        ("QuantizeLinear", [BYTES, SCALE], {}, "cannot quantise uint8"),
        ("QuantizeLinear", [SCALE, SCALE], {"output_dtype": 5}, "other than int8 and uint8"),
        ("MatMulInteger", [BYTES, BYTES], {}, "cannot multiply 2x4 by 2x4"),
        ("MatMulInteger", [BYTES, BYTES.T, BYTES[:, 0]], {}, "several zero points"),
        ("ConvInteger", [BYTES[None], np.ones((1, 2, 1), "f")], {}, "inputs of int8 or uint8"),
        ("QLinearConv", [SIGNAL, *STEPS_FOR_TWO, *FILTERS, *STEPS], {}, "needs one scale"),
        ("QLinearConv", [SIGNAL, *STEPS, *FILTERS, *STEPS_FOR_TWO], {}, "needs one scale"),
    ],
)
def test_a_bad_node_is_refused(op, inputs, attributes, message):
    contents, given = one_node(op, inputs, **attributes)
    with pytest.raises((ValueError, specconv.UnsupportedError), match=message):
        specconv.Model(contents)(given)
