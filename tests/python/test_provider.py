"""The execution provider, against ONNX Runtime alone."""

import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

import specconv
from graphs import Sketch
from specconv import _core
from test_onnx_cases import as_array

if "SPECCONV_ONNXRUNTIME" not in os.environ:
    pytest.skip("SPECCONV_ONNXRUNTIME is not set: see docs/provider.md", allow_module_level=True)
import onnxruntime_ep_specconv as provider

NAME, CPU = "SpecconvExecutionProvider", "CPUExecutionProvider"
HAS_VNNI = "vnni" in os.environ.get("SPECCONV_ISA", Path("/proc/cpuinfo").read_text())
FREE_IMAGE = ("batch", 4, "rows", "columns")


class Part(NamedTuple):
    nodes: int
    convolutions: int
    calls: int
    handed_back: int


def parts_in(report):
    """Of the latest session."""
    rows = report.split("\n\n")[-1].splitlines()[2:]
    return [Part(*map(int, row.split()[:4])) for row in rows]


def session_of(model, options=None, settings=None):
    """Without the provider if there are no options."""
    provider.register()
    if settings is None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 2
    settings.log_severity_level = 4
    providers = [CPU] if options is None else [(NAME, options), CPU]
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, settings, providers, enable_fallback=False)


def expect_close(results, expected, tolerance=1e-4):
    for result, wanted in zip(results, expected, strict=True):
        limit = tolerance * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol=0, atol=limit, strict=True)


def expect_same_results(model, *feeds, **options):
    """Returns the parts that the provider took."""
    alone, ours = session_of(model), session_of(model, options)
    for feed in feeds:
        expect_close(ours.run(None, feed), alone.run(None, feed))
    return parts_in(provider.report())


def image(*shape):
    return {"x": np.random.default_rng(shape).standard_normal(shape, np.float32)}


def block(sketch, x):
    return sketch.conv(sketch.add("Relu", sketch.conv(x, 4, 16)), 16, 4)


def plain_model():
    sketch = Sketch(x=FREE_IMAGE)
    return sketch.model(block(sketch, "x"))


def passes(session, case):
    names = [given.name for given in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = {
            name: value if isinstance(value, list) else as_array(value)
            for name, value in zip(names, inputs, strict=True)
        }
        for result, wanted in zip(session.run(None, feed), outputs, strict=True):
            if isinstance(wanted, list) or as_array(wanted).dtype.kind in "OU":
                np.testing.assert_equal(result, wanted)
            else:
                np.testing.assert_allclose(
                    result, as_array(wanted), case.rtol, case.atol, strict=True
                )


def test_node_cases_pass_wherever_onnx_runtime_passes_them():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    failures, handed_back, taken = {}, [], 0
    for case in cases:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        case.model.ir_version = min(case.model.ir_version, 10)
        try:
            passes(session_of(case.model, None, settings), case)
        except Exception:
            continue
        try:
            passes(session_of(case.model, {"take": "all", "threads": 1}, settings), case)
        except Exception as error:
            failures[case.name] = str(error)[:300]
        parts = parts_in(provider.report())
        taken += bool(parts)
        handed_back += [case.name] if any(part.handed_back for part in parts) else []
    assert failures == {}
    assert taken > 800
    # Some have an empty input, or one that asks for training. The rest must run in specconv.
    assert len(handed_back) < taken / 25, handed_back


def test_a_network_is_one_part_at_every_size():
    feeds = image(1, 4, 9, 9), image(2, 4, 40, 31), image(3, 4, 1, 1), image(1, 4, 9, 9)
    assert expect_same_results(plain_model(), *feeds) == [Part(3, 2, 4, 0)]


def test_a_path_through_another_node_divides_a_part():
    sketch = Sketch(x=FREE_IMAGE)
    first = block(sketch, "x")
    joined = sketch.add("Add", first, sketch.add("Atan", first))
    model = sketch.model(block(sketch, joined), block(sketch, "x"))
    assert sorted(expect_same_results(model, image(1, 4, 8, 8))) == [(4, 2, 1, 0), (6, 4, 1, 0)]


def test_a_node_before_all_of_ours_divides_nothing():
    sketch = Sketch(x=FREE_IMAGE)
    model = sketch.model(sketch.add("Add", block(sketch, "x"), sketch.add("Atan", "x")))
    assert expect_same_results(model, image(1, 4, 8, 8)) == [Part(4, 2, 1, 0)]


@pytest.mark.parametrize("seed", range(20))
def test_any_mixture_of_nodes_gives_the_same_results(seed):
    sketch = Sketch(seed, x=FREE_IMAGE)
    values = ["x"]
    for _ in range(30):
        a, b = (str(each) for each in sketch.random.choice(values[-6:], 2))
        op = sketch.random.choice(["Conv", "Conv", "Add", "Add", "Atan", "Tanh"])
        operands = (a, b) if op == "Add" else (a,)
        values.append(sketch.conv(a, 4, 4) if op == "Conv" else sketch.add(op, *operands))
    read = {name for node in sketch.nodes for name in node.input}
    model = sketch.model(*(name for name in values if name not in read))
    parts = expect_same_results(model, image(1, 4, 6, 7))
    assert sum(part.convolutions for part in parts) == [n.op_type for n in sketch.nodes].count(
        "Conv"
    )


def test_nodes_away_from_any_convolution_are_left_unless_all_are_wanted():
    sketch = Sketch(x=FREE_IMAGE)
    model = sketch.model(sketch.add("Tanh", sketch.add("Atan", block(sketch, "x"))))
    assert expect_same_results(model, image(1, 4, 8, 8)) == [Part(3, 2, 1, 0)]
    assert len(expect_same_results(model, image(1, 4, 8, 8), take="all")) == 2


def test_a_refused_node_is_left_and_its_neighbours_are_taken():
    sketch = Sketch(x=FREE_IMAGE)
    pooled, places = sketch.add("MaxPool", block(sketch, "x"), outputs=2, kernel_shape=[2, 2])
    rest = sketch.add("Mod", block(sketch, pooled), 1e6, fmod=1)
    model = sketch.model(block(sketch, rest), sketch.add("Cast", places, to=onnx.TensorProto.FLOAT))
    parts = expect_same_results(model, image(1, 4, 8, 8))
    assert [(part.convolutions, part.handed_back) for part in parts] == [(2, 0)] * 3


def test_a_size_that_the_data_decides_is_left_to_onnx_runtime():
    sketch = Sketch(x=FREE_IMAGE)
    first = block(sketch, "x")
    peak = sketch.add("ReduceMax", sketch.add("Mul", first, 2.0), keepdims=0)
    end = sketch.add(
        "Unsqueeze", sketch.add("Cast", peak, to=onnx.TensorProto.INT64), sketch.ints(0)
    )
    model = sketch.model(
        block(sketch, sketch.add("Slice", first, sketch.ints(0), end, sketch.ints(2)))
    )
    parts = expect_same_results(model, image(1, 4, 20, 8), image(1, 4, 30, 30))
    assert [(part.convolutions, part.handed_back) for part in parts] == [(2, 0)] * 2


def test_the_branches_of_an_if_have_parts_that_read_outer_weights():
    sketch = Sketch(x=FREE_IMAGE)
    branches = {}
    for name in ("then_branch", "else_branch"):
        start = len(sketch.nodes)
        result = helper.make_tensor_value_info(block(sketch, "x"), onnx.TensorProto.FLOAT, None)
        branches[name] = helper.make_graph(sketch.nodes[start:], name, [], [result])
    is_positive = sketch.add("Greater", sketch.add("ReduceSum", "x", keepdims=0), 0.0)
    model = sketch.model(sketch.add("If", is_positive, **branches))
    del model.graph.node[:6]
    x = image(1, 4, 8, 8)["x"]
    assert expect_same_results(model, {"x": x}, {"x": -x}) == [Part(3, 2, 1, 0)] * 2


@pytest.mark.parametrize(
    "case", ["whole", "no VNNI", "refused node", "two activations", "integers"]
)
def test_a_quantized_graph_is_taken_whole_or_not_at_all(monkeypatch, case):
    sketch = Sketch(x=FREE_IMAGE)
    zero = sketch.constant(128, np.uint8)

    def rounded(x, scale=1 / 16):
        whole = sketch.add("QuantizeLinear", x, scale, zero)
        return sketch.add("DequantizeLinear", whole, scale, zero)

    weights = sketch.constant(sketch.random.integers(-60, 60, (4, 4, 3, 3)), np.int8)
    y = rounded(sketch.add("Conv", rounded("x"), sketch.add("DequantizeLinear", weights, 2**-9)))
    if case == "no VNNI":
        monkeypatch.setenv("SPECCONV_ISA", "neon" if _core.machine()[0] == "neon" else "sse2")
    if case == "refused node":
        y = sketch.add("Det", y)
    if case == "two activations":
        y = sketch.add("MatMul", y, y)
    if case == "integers":
        sums = sketch.add("ConvInteger", sketch.add("QuantizeLinear", y, 1 / 16, zero), weights)
        y = sketch.add("DequantizeLinear", sums, 0.5)
    parts = expect_same_results(sketch.model(y), image(1, 4, 8, 8))
    is_taken = case == "whole" and HAS_VNNI
    assert [part.convolutions for part in parts] == [1] * is_taken


def test_a_weight_that_is_also_an_input_can_be_replaced():
    model = plain_model()
    for weight in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(weight.name, 1, weight.dims))
    feed, other = image(1, 4, 8, 8), onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    alone, ours = session_of(model), session_of(model, {})
    for given in ({"c0": other}, {}, {}, {"c0": other}, {}):
        expect_close(ours.run(None, feed | given), alone.run(None, feed | given))
        other += 1
    assert parts_in(provider.report()) == [Part(3, 2, 5, 1)]


def test_a_weight_in_the_sessions_options_takes_the_place_of_the_files():
    model, feed = plain_model(), image(1, 4, 8, 8)
    other = -onnx.numpy_helper.to_array(model.graph.initializer[0])
    settings, given = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(other)
    settings.add_initializer("c0", given)
    ours = session_of(model, {}, settings)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(other, "c0"))
    expect_close(ours.run(None, feed), session_of(model).run(None, feed))
    assert parts_in(provider.report()) == [Part(3, 2, 1, 0)]


def test_a_call_that_specconv_cannot_plan_is_handed_back():
    sketch = Sketch(x=FREE_IMAGE)
    pooled = sketch.add(
        "AveragePool", block(sketch, "x"), kernel_shape=[4, 4], strides=[4, 4], count_include_pad=1
    )
    feeds = image(1, 4, 8, 8), image(1, 4, 3, 8), image(0, 4, 8, 8), image(1, 4, 8, 8)
    assert expect_same_results(sketch.model(pooled), *feeds) == [Part(4, 2, 4, 2)]


def test_bad_input_gets_onnx_runtimes_error_and_the_session_lives_on():
    sketch = Sketch(x=("batch", "channels", 8, 8))
    model = sketch.model(block(sketch, "x"))
    ours = session_of(model, {})
    with pytest.raises(Exception, match="Input channels C is not equal to kernel channels"):
        ours.run(None, image(1, 5, 8, 8))
    feed = image(1, 4, 8, 8)
    expect_close(ours.run(None, feed), session_of(model).run(None, feed))


def test_an_output_may_be_bound_to_an_inputs_memory():
    sketch = Sketch(x=FREE_IMAGE)
    model = sketch.model(sketch.add("Add", "x", sketch.conv("x", 4, 4)))
    feed, ours = image(1, 4, 300, 300), session_of(model, {})
    state = onnxruntime.OrtValue.ortvalue_from_numpy(feed["x"].copy())
    binding = ours.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output(model.graph.output[0].name, state)
    ours.run_with_iobinding(binding)
    expect_close([state.numpy()], session_of(model).run(None, feed))
    assert parts_in(provider.report()) == [Part(2, 1, 1, 0)]


@pytest.mark.parametrize("form", ["external data", "not optimised", "ort"])
def test_other_forms_of_a_file(tmp_path, form):
    path, settings = tmp_path / "plain.onnx", onnxruntime.SessionOptions()
    onnx.save(plain_model(), path, save_as_external_data=form == "external data", size_threshold=0)
    if form == "not optimised":
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if form == "ort":
        saving = onnxruntime.SessionOptions()
        saving.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        saving.optimized_model_filepath = str(path.with_suffix(".ort"))
        session_of(path, None, saving)
        path = path.with_suffix(".ort")
    feed = image(1, 4, 8, 8)
    expect_close(
        session_of(path, {}, settings).run(None, feed), session_of(plain_model()).run(None, feed)
    )
    assert parts_in(provider.report()) == [Part(3, 2, 1, 0)]


def test_the_benchmark_finds_a_wrong_result(monkeypatch, tmp_path):
    from bench.speed import provider as benchmark

    onnx.save(plain_model(), tmp_path / "plain.onnx")
    case = benchmark.Mixed(
        lambda _: tmp_path / "plain.onnx", lambda rng: [rng.random((1, 4, 8, 8), "f")]
    )
    monkeypatch.setitem(benchmark.MIXED, "plain", case)
    options = ["--network", "plain", "--budget", "0.01", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["provider.py", *options])
    assert benchmark.main() == 0

    def with_session(path, threads, providers):
        return lambda x: (x * len(providers),)

    monkeypatch.setattr(benchmark, "with_session", with_session)
    assert benchmark.main() == 1


def test_calls_at_once_at_changing_sizes():
    feeds = [image(1, 4, 20 + i % 13, 50) for i in range(60)]
    alone, ours = session_of(plain_model()), session_of(plain_model(), {})
    with ThreadPoolExecutor(6) as pool:
        for feed, results in zip(
            feeds, pool.map(lambda feed: ours.run(None, feed), feeds), strict=True
        ):
            expect_close(results, alone.run(None, feed))
    assert parts_in(provider.report()) == [Part(3, 2, 60, 0)]


def test_it_starts_no_threads_and_needs_no_openmp():
    ours = session_of(plain_model(), {"threads": 2})
    before = set(Path("/proc/self/task").iterdir())
    ours.run(None, image(4, 4, 200, 200))
    assert set(Path("/proc/self/task").iterdir()) <= before
    needs = subprocess.check_output(["readelf", "-d", provider.get_library_path()], text=True)
    assert not re.search(r"libg?omp|libonnxruntime\.", needs)


def test_the_options_reach_the_layers():
    sketch = Sketch(x=(1, 64, 20, 20))
    model, feed = sketch.model(sketch.conv("x", 64, 64)), image(1, 64, 20, 20)
    direct, fft, rounded = (
        session_of(model, options).run(None, feed)
        for options in ({"algorithm": "direct"}, {"algorithm": "fft"}, {"precision": "bfloat16"})
    )
    expect_close(fft, direct)
    assert not np.array_equal(fft, direct)
    expect_close(rounded, direct, 2e-2)
    has_bfloat16 = _core.machine()[2]
    assert np.allclose(rounded, direct, rtol=0, atol=1e-4) != has_bfloat16


def test_int16_gives_a_models_result():
    sketch = Sketch(x=(1, 256, 20, 20))
    model, feed = sketch.model(sketch.conv("x", 256, 256, taps=1)), image(1, 256, 20, 20)
    expected = specconv.Model(model.SerializeToString(), threads=2, precision="int16")(feed)
    (result,) = session_of(model, {"precision": "int16", "threads": 2}).run(None, feed)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "half"}, 'no precision "half": choose one of float32, bfloat16'),
        ({"algorithm": ""}, "choose one of auto, direct"),
        ({"threads": "2.5"}, "from 1 to 1024 threads"),
        ({"speed": "high"}, 'no option "speed"'),
    ],
)
def test_a_bad_option_is_an_error(options, message):
    with pytest.raises(Exception, match=message):
        session_of(plain_model(), options)
    with pytest.raises(ValueError, match=message):
        provider.enable(**options)
