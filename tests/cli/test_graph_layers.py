"""Another program's ONNX file becomes a layer, which takes whole batches and trains."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from safetensors.numpy import load_file, save_file

from command import call, metadata, refusal, run, train
from foreign import (
    CONV,
    DEVIATION,
    FLATTEN,
    GEMM,
    MEAN,
    PLANES,
    POOL,
    RELU,
    SPELT_SOFTMAX,
    TO_PLANES,
    UNIT,
    F,
    body,
    by_onnx_runtime,
    probabilities,
    step,
)

pytest_plugins = ["foreign"]


def test_fine_tuning_gives_a_graph_the_bytes_that_it_wants(write, colours, out):
    file = write(step("Mul", F(1 / 255)), TO_PLANES, *body(), shape=("n", 12, 12, 3))
    words = "--data", colours, "--out", out, "--init", file, "--head-learning-rate", 0.1
    assert run("train", *words)[-1]["test_accuracy"] > 0.9
    deviation = run("info", out, "--description")[0]["input"]["deviation"]
    assert deviation == pytest.approx([1 / 255] * 3)


TO_PIXELS = step("Transpose", perm=[0, 2, 3, 1])
SHUFFLE = [
    step("Reshape", np.int64([1, 2, 2, 10, 10])),
    step("Transpose", perm=[0, 2, 1, 3, 4]),
    step("Reshape", np.int64([1, -1, 10, 10])),
]
POINTWISE = step("Conv", np.eye(5, 4, dtype="f")[..., None, None])
# Each, with the number of features that it leaves for the new head.
BACKBONES = {
    "softmax": ([*body(), step("Softmax")], 4),
    "spelt softmax": ([*body(), *SPELT_SOFTMAX], 4),
    "one sigmoid": ([*body(1), step("Sigmoid"), step("Reshape", np.int64([-1]))], 4),
    "features": ([CONV, RELU, POOL, FLATTEN], 4),
    "map": ([CONV, RELU], 4),
    "map with channels last": ([CONV, TO_PIXELS, RELU], 4),
    "convolution and pooling": ([CONV, RELU, POINTWISE, POOL, FLATTEN], 4),
    "as SqueezeNet": ([CONV, RELU, POINTWISE, RELU, POOL, FLATTEN], 5),
    "flattened map": ([CONV, RELU, FLATTEN, step("MatMul", np.ones((400, 3), "f"))], 400),
    "squeezed": ([CONV, RELU, POOL, step("Reshape", np.int64([4])), step("MatMul", GEMM[1][0])], 4),
    "shuffled": ([CONV, RELU, *SHUFFLE, POOL, FLATTEN, GEMM], 4),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_any_ending_gets_a_new_head_and_trains_in_whole_batches(write, colours, out, name):
    steps, features = BACKBONES[name]
    file = write(*steps, outputs=2 if name == "softmax" else 1)
    done = call("train", "--data", colours, "--out", out, "--init", file, "--epochs", 30)
    assert "test accuracy 100" in done.stdout, done.stderr
    assert "batches of" not in done.stderr
    weights = load_file(out)
    assert weights["new_head.weight"].shape == (2, features)
    assert 0 < np.abs(weights["network.c0"] - CONV[1][0]).max() < 0.01


@pytest.mark.parametrize(
    "steps",
    [[*SHUFFLE, POOL], [step("AveragePool", kernel_shape=[10, 10])]],
    ids=["reshape", "pool"],
)
def test_a_graph_of_one_size_takes_another(write, picture, out, steps):
    run("convert", write(CONV, RELU, *steps, FLATTEN, GEMM), out, *UNIT, "--size", 20)
    order = [0, 2, 1, 3] if len(steps) > 1 else [0, 1, 2, 3]
    plain = write(CONV, RELU, POOL, FLATTEN, step("Gemm", GEMM[1][0][order]), shape=(1, 3, 20, 20))
    assert probabilities(out, picture) == pytest.approx(
        probabilities(plain, picture, *UNIT), abs=1e-5
    )


def test_a_graph_that_would_mix_its_images_keeps_its_batch(write, colours, out):
    mixing = [step("ReduceMean", axes=[0, 2, 3]), step("Reshape", np.int64([1, 4])), RELU]
    file = write(CONV, RELU, *mixing, GEMM)
    done = call("train", "--data", colours, "--out", out, "--init", file, "--epochs", 30)
    assert "test accuracy 100" in done.stdout, done.stderr
    assert "batches of 1" in done.stderr
    run("convert", out, exported := out.with_suffix(".onnx"))
    assert onnxruntime.InferenceSession(exported).get_inputs()[0].shape[0] == 1
    run("convert", file, out, *UNIT, "--force")
    lines = run("predict", out, colours), run("predict", file, colours, *UNIT)
    found, expected = ([line["probability"] for line in each] for each in lines)
    assert found == pytest.approx(expected, abs=1e-5)


MIXINGS = {
    "mean": step("ReduceMean", axes=[0]),
    "maximum": step("ReduceMax", axes=[0]),
    "first": step("Gather", np.int64([0])),
    "last": step("Gather", np.int64([-1])),
}


@pytest.mark.parametrize("gain", [0, 1e-6])
@pytest.mark.parametrize("name", MIXINGS)
def test_no_gain_hides_that_a_graph_mixes_its_images(write, data, out, name, gain):
    ops = "Relu", "Sigmoid", "Tanh", "Erf", "HardSigmoid", "Softmax"
    start = [CONV, *map(step, ops), step("Clip", F(0), F(6)), step("MaxPool", kernel_shape=[2, 2])]
    scale, skip = step("Mul", np.full((4, 1, 1), gain, "f")), step("Add", f"t{len(start)}")
    for branch in ([MIXINGS[name], scale], [scale, MIXINGS[name]]):
        file = write(*start, *branch, skip, RELU, POOL, FLATTEN, GEMM)
        done = call("train", "--data", data, "--out", out, "--force", "--init", file, "--epochs", 1)
        assert "batches of 1" in done.stderr


def to(element):
    return step("Cast", to=element)


# Each hides a NaN. Its first step reads t1, and it may read that again.
HIDINGS = {
    "comparison": [step("Greater", F(1e9)), to(TensorProto.FLOAT)],
    "choice": [step("Less", F(-1e9)), step("Where", F(1), F(0))],
    "integers": [step("Mul", F(0)), to(TensorProto.INT32), to(TensorProto.FLOAT)],
    "position": [step("Mul", F(0)), step("ArgMax", axis=1), to(TensorProto.FLOAT)],
    "index": [
        step("Greater", F(1e9)),
        to(TensorProto.INT64),
        step("Gather", F([0, 1]), inputs=["c2", "t3"]),
    ],
}


@pytest.mark.parametrize("name", HIDINGS)
def test_no_operator_hides_that_a_graph_mixes_its_images(write, picture, out, name):
    def is_batch_free(*mixing):
        file = write(CONV, *HIDINGS[name], *mixing, step("Add", "t1"), RELU, POOL, FLATTEN, GEMM)
        run("convert", file, out, *UNIT, "--force")
        assert probabilities(out, picture) == pytest.approx(probabilities(file, picture, *UNIT))
        run("convert", out, exported := out.with_suffix(".onnx"))
        return onnxruntime.InferenceSession(exported).get_inputs()[0].shape[0] != 1

    assert not is_batch_free(MIXINGS["maximum"])
    assert is_batch_free() == (name not in ("position", "index"))


def test_bytes_half_precision_and_a_choice_of_class_all_train(write, colours, out):
    halves = [step(op, *map(np.float16, weights)) for op, weights, _ in body()]
    scaling = to(TensorProto.FLOAT16), step("Div", np.float16(255)), TO_PLANES
    file = write(
        *scaling, *halves, step("ArgMax", axis=1), shape=(1, 12, 12, 3), element=TensorProto.UINT8
    )
    done = call(
        "train", "--data", colours, "--out", out, "--init", file, "--head-learning-rate", 0.1
    )
    assert "test accuracy 100" in done.stdout, done.stderr
    assert "batches of" not in done.stderr
    assert 0 < np.abs(load_file(out)["network.c1"] - np.float16(CONV[1][0])).max() < 0.02


def test_an_operator_without_a_gradient_is_named(write, colours, out):
    file = write(CONV, step("CumSum", np.int64(1)), step("ReduceProd", axes=[2, 3]), FLATTEN, GEMM)
    assert "ReduceProd has no gradient" in refusal(
        "train", "--data", colours, "--out", out, "--init", file
    )


IN_ROWS = step("Reshape", np.int64([-1, 4, 100]))
CELL = np.full((1, 12, 100), 0.01, "f"), np.full((1, 12, 4), 0.01, "f")
WITHOUT_GRADIENTS = {
    "GRU": [IN_ROWS, step("GRU", *CELL, layout=1), step("ReduceMean", axes=[2, 3])],
    "GridSample": [step("GridSample", np.zeros((1, 1, 1, 2), "f"))],
}


@pytest.mark.parametrize("op", WITHOUT_GRADIENTS)
def test_recurrence_and_sampling_refuse_to_train(write, colours, out, op):
    file = write(CONV, *WITHOUT_GRADIENTS[op], FLATTEN, GEMM)
    words = refusal("train", "--data", colours, "--out", out, "--init", file)
    assert f"{op} has no gradient" in words


def test_only_weights_train_and_each_on_its_own(write, colours, out):
    ones, zeros = np.ones(4, "f"), np.zeros(4, "f")
    file = write(
        step("Sub", MEAN),  # c0
        step("Div", DEVIATION),
        step("Resize", "", F([1, 1, 0.5, 0.5])),
        CONV,  # c3
        step("Identity", inputs=["c4"]),
        step("BatchNormalization", ones, zeros, inputs=["t4", "c4", "c5", "c5", "t5"]),
        step("Div", ones[:, None, None]),
        RELU,
    )
    train(colours, out, "--init", file, "--epochs", 6)
    weights = {name: each for name, each in load_file(out).items() if name.startswith("network.")}
    assert weights.keys() == {f"network.{name}" for name in ("c3", "c4", "c5", "c5_2", "t5")}
    assert (
        len({each.tobytes() for each in weights.values()} - {ones.tobytes(), zeros.tobytes()}) == 5
    )


def test_a_converted_classifier_gets_a_new_head_in_place_of_its_own(write, colours, out, tmp_path):
    run("convert", write(*body()), first := tmp_path / "first.safetensors", *UNIT)
    train(colours, out, "--init", first, "--new-head")
    assert load_file(out)["new_head.weight"].shape == (2, 4)


def test_head_steps_never_train_a_whole_graph(write, data, out, tmp_path):
    run("convert", write(*body()), first := tmp_path / "first.safetensors", *UNIT)
    options = "--init", first, "--head-steps", 1000
    assert "--new-head" in refusal("train", "--data", data, "--out", out, *options, status=2)
    train(data, out, *options, "--new-head")
    assert (load_file(out)["network.c0"] == CONV[1][0]).all()


def test_a_state_dict_goes_back_into_its_checkpoints_graph(write, colours, out, tmp_path):
    train(colours, tuned := tmp_path / "tuned.safetensors", "--init", write(*body()))
    stored = load_file(tuned)
    state = {name: stored[name] + 1 for name in stored if name.startswith(("network", "new_head"))}
    save_file(state, file := tmp_path / "state.safetensors")
    run("convert", file, out, "--model", tuned)
    np.testing.assert_equal(load_file(out), {**state, "onnx:network": stored["onnx:network"]})
    for key in ("description", "classes"):
        assert metadata(out, key) == metadata(tuned, key)


def test_a_graph_that_does_not_fit_names_the_option_that_helps(write, data, out):
    file = write(*BACKBONES["flattened map"][0], RELU)
    words = "train", "--data", data, "--out", out, "--init", file
    assert "colour images; leave out --channels" in refusal(*words, "--channels", 1)
    assert "Change --size or the network" in refusal(*words, "--size", 20)


def test_a_tuned_graph_resumes_to_the_same_bits_and_exports(write, colours, picture, out, tmp_path):
    options = (
        "--init",
        write(*BACKBONES["shuffled"][0]),
        "--head-steps",
        3,
        "--schedule",
        "constant",
    )
    whole = train(colours, tmp_path / "whole.safetensors", *options, "--epochs", 4)
    train(colours, out, *options, "--epochs", 2)
    assert train(colours, out, *options, "--epochs", 4, "--resume") == whole
    run("convert", out, exported := tmp_path / "tuned.onnx")
    onnx.checker.check_model(exported, full_check=True)
    powers = np.exp(by_onnx_runtime(exported, PLANES / 255))
    for model in (out, exported):
        assert probabilities(model, picture) == pytest.approx(powers / powers.sum(), abs=1e-5)
