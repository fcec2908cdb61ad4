"""LSTM and GRU, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import specconv
from graphs import by_onnx_runtime, expect_same_results

each_operator = pytest.mark.parametrize("op", ["LSTM", "GRU"])
INPUTS = "X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"
# With the number of parameters that each takes.
ACTIVATIONS = {"Sigmoid": 0, "Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1}
ACTIVATIONS |= {"ThresholdedRelu": 1, "Elu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def draw(random, op, steps, samples, features, units, directions):
    """Every input, by name."""
    rows, state = (4 if op == "LSTM" else 3) * units, (directions, samples, units)
    shapes = {"X": (steps, samples, features), "W": (directions, rows, features)}
    shapes |= {"R": (directions, rows, units), "B": (directions, 2 * rows), "initial_h": state}
    if op == "LSTM":
        shapes |= {"initial_c": state, "P": (directions, 3 * units)}
    arrays = {name: random.uniform(-1, 1, shape).astype("f") for name, shape in shapes.items()}
    arrays["W"] /= max(features, 1) ** 0.5
    arrays["R"] /= units**0.5
    return arrays | {"sequence_lens": random.integers(0, steps + 1, samples, np.int32)}


def save(folder, op, arrays, fed=("X",), outputs=None, **attributes):
    """Returns the file's path, and its inputs. The other arrays are its constants."""
    outputs = outputs or ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    names = [name if name in arrays else "" for name in INPUTS[: 8 if op == "LSTM" else 6]]
    attributes = {"hidden_size": arrays["R"].shape[-1]} | attributes
    kinds = {name: helper.np_dtype_to_tensor_dtype(arrays[name].dtype) for name in fed}
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, **attributes)],
        "g",
        [helper.make_tensor_value_info(name, kinds[name], arrays[name].shape) for name in fed],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(arrays[name], name) for name in arrays if name not in fed],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx", *(arrays[name] for name in fed)


@each_operator
def test_random_layers(tmp_path, op):
    for seed in range(60):
        random = np.random.default_rng(seed)
        direction = ["forward", "reverse", "bidirectional"][seed % 3]
        sizes = (int(random.integers(1, most)) for most in (7, 12, 20, 70))
        arrays = draw(random, op, *sizes, 1 + (direction == "bidirectional"))
        arrays = {k: v for k, v in arrays.items() if k in INPUTS[:3] or random.random() < 0.6}
        fed = [name for name in arrays if name == "X" or random.random() < 0.4]
        flag = "input_forget" if op == "LSTM" else "linear_before_reset"
        attributes = {"direction": direction, flag: seed // 3 % 2}
        if random.random() < 0.3:
            attributes["clip"] = 0.7
        expect_same_results(*save(tmp_path, op, arrays, fed, **attributes), threads=2)


@each_operator
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_takes_its_own_parameters(tmp_path, op, name):
    arrays = draw(np.random.default_rng(0), op, 2, 3, 4, 5, 2)
    forward = ["HardSigmoid", name, "Tanh"] if op == "LSTM" else ["HardSigmoid", name]
    names = [*forward, *forward[1:], "ScaledTanh"]
    alphas, betas = (
        [0.3 + 0.1 * i for i, each in enumerate(names) if ACTIVATIONS[each] > count]
        for count in (0, 1)
    )
    attributes = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    expect_same_results(*save(tmp_path, op, arrays, direction="bidirectional", **attributes))


@each_operator
@pytest.mark.parametrize(
    ("samples", "units", "directions"), [(1, 250, 1), (70, 70, 2), (9, 300, 1)]
)
def test_threads_share_steps_or_samples_and_change_no_bit(tmp_path, op, samples, units, directions):
    arrays = draw(np.random.default_rng(1), op, 4, samples, 3, units, directions)
    arrays["sequence_lens"][0] = 4
    path, x = save(tmp_path, op, arrays, direction=["reverse", "bidirectional"][directions - 1])
    alone = expect_same_results(path, x, threads=1)(x)
    for threads in (2, 3, 7):
        assert all(map(np.array_equal, specconv.Model(path, threads=threads)(x), alone))


@each_operator
def test_samples_may_come_first(tmp_path, op):
    arrays = draw(np.random.default_rng(2), op, 5, 3, 4, 6, 2)
    y, *last = by_onnx_runtime(*save(tmp_path, op, arrays, direction="bidirectional"))
    arrays |= {k: arrays[k].swapaxes(0, 1) for k in ("X", "initial_h", "initial_c") if k in arrays}
    path, x = save(tmp_path, op, arrays, direction="bidirectional", layout=1)
    expected = y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)
    for result, wanted in zip(specconv.Model(path)(x), expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5, strict=True)


@pytest.mark.parametrize("outputs", [["Y"], ["", "Y_h"], ["", "", "Y_c"]])
def test_outputs_may_be_left_out(tmp_path, outputs):
    arrays = draw(np.random.default_rng(3), "LSTM", 5, 3, 4, 6, 1)
    expect_same_results(*save(tmp_path, "LSTM", arrays, outputs=outputs))


def test_weights_may_have_any_strides(tmp_path):
    arrays = draw(np.random.default_rng(4), "GRU", 3, 2, 4, 20, 1)
    path, x, weights = save(tmp_path, "GRU", arrays, ["X", "R"])
    model = onnx.load(path)
    model.graph.input[1].CopyFrom(helper.make_tensor_value_info("turned", 1, [1, 20, 60]))
    model.graph.node.insert(0, helper.make_node("Transpose", ["turned"], ["R"], perm=[0, 2, 1]))
    onnx.save(model, path)
    expect_same_results(path, x, weights.swapaxes(1, 2))


@pytest.mark.parametrize(("steps", "samples"), [(0, 2), (2, 0), (2, 2)])
def test_an_input_without_elements_is_like_one_of_zeros(tmp_path, steps, samples):
    arrays = draw(np.random.default_rng(5), "LSTM", steps, samples, 0, 3, 1)
    path, x = save(tmp_path, "LSTM", arrays)
    results = specconv.Model(path)(x)
    assert [each.shape for each in results] == [(steps, 1, samples, 3), *[(1, samples, 3)] * 2]
    arrays |= {"X": np.zeros((steps, samples, 1), "f"), "W": np.ones((1, 12, 1), "f")}
    path, x = save(tmp_path, "LSTM", arrays)
    assert all(map(np.array_equal, results, specconv.Model(path)(x)))


@pytest.mark.parametrize("length", [-1, 6, 2**31 - 1])
def test_a_length_out_of_range_fails_that_call_alone(tmp_path, length):
    arrays = draw(np.random.default_rng(6), "GRU", 5, 3, 4, 6, 1)
    path, x, lengths = save(tmp_path, "GRU", arrays, ["X", "sequence_lens"])
    model = specconv.Model(path)
    before = model(x, lengths)
    with pytest.raises(ValueError, match=f"has {length} for sample 1, but must be from 0 to .* 5"):
        model(x, np.int32([5, length, 0]))
    assert all(map(np.array_equal, model(x, lengths), before))
    assert "at 1 input size" in model.report()


def test_a_nan_stays_in_its_own_sequence(tmp_path):
    arrays = draw(np.random.default_rng(7), "LSTM", 4, 5, 3, 20, 1)
    arrays["sequence_lens"][:] = 4, 4, 1, 4, 4
    path, x = save(tmp_path, "LSTM", arrays)
    model = specconv.Model(path)
    expected = model(x)[0]
    x[2, 1:3] = expected[2:, 0, 1] = np.nan
    np.testing.assert_array_equal(model(x)[0], expected)


@pytest.mark.parametrize(
    ("change", "attributes", "words"),
    [
        ({"W": np.ones((1, 24, 5), "f")}, {}, "needs W of 1x24x4, but it is 1x24x5"),
        ({"P": np.ones((1, 6), "f")}, {}, "needs P of 1x18"),
        ({"R": np.ones((24, 6), "f")}, {}, "three axes"),
        ({"sequence_lens": np.ones(3, np.int64)}, {}, "sequence_lens in int32, but it is int64"),
        ({}, {"hidden_size": 7}, "hidden_size of 7"),
        ({}, {"direction": "bidirectional"}, "needs W of 2x24x4"),
        ({}, {"clip": -1.0}, "clip above 0"),
        ({}, {"activations": ["Tanh"] * 2}, "too few activations"),
        ({}, {"activations": ["Tanh"] * 4}, "too many activations"),
        ({}, {"activations": ["Tanh", "Tanhs", "Tanh"]}, "Tanh,Tanhs,Tanh is not supported"),
    ],
)
def test_a_bad_layer_is_named(tmp_path, change, attributes, words):
    arrays = draw(np.random.default_rng(8), "LSTM", 5, 3, 4, 6, 1) | change
    path, x = save(tmp_path, "LSTM", arrays, **attributes)
    with pytest.raises(ValueError, match=words):
        specconv.Model(path)(x)
