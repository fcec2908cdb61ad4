"""`specconv.Model`: its calls, its memory, and what it refuses."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import specconv
from graphs import Sketch, by_onnx_runtime, expect_same_results
from support import ROOT, each_algorithm, error, run_python


@pytest.fixture
def sketch():
    return Sketch(x=("n", 32, "h", "w"))


@pytest.fixture
def path(sketch, tmp_path):
    y = sketch.add("Relu", sketch.conv("x", 32, 32))
    return sketch.save(tmp_path, sketch.conv(sketch.conv(y, 32, 64, 1), 64, 32, 5))


def images(*size):
    return np.random.default_rng(0).normal(size=(size[0], 32, *size[1:])).astype("f")


def prepared_megabytes(model):
    return float(re.search(r"([\d.]+) MB", model.report())[1])


@each_algorithm
def test_each_algorithm_at_changing_sizes(path, algorithm):
    model = expect_same_results(path, images(1, 40, 40), algorithm=algorithm)
    assert algorithm == "auto" or f" {algorithm} " in model.report()
    for size in ((2, 33, 47), (1, 1, 1), (3, 2, 70), (1, 96, 96), (1, 40, 40)):
        assert error(model(images(*size)), by_onnx_runtime(path, images(*size))[0]) < 3e-5
    assert model(images(0, 8, 8)).shape == (0, 32, 8, 8)


def test_sizes_share_their_prepared_weights(path):
    model = specconv.Model(path)
    model(images(1, 56, 56))
    one = prepared_megabytes(model)
    for side in range(32, 96, 8):
        model(images(1, side, side))
    assert 0 < prepared_megabytes(model) <= 1.3 * one


@pytest.mark.parametrize("cap", [0, 200_000])
def test_prepared_weights_keep_to_their_cap(path, cap):
    model = expect_same_results(path, images(1, 56, 56), prepared_cap_bytes=cap)
    assert prepared_megabytes(model) <= cap / 1e6


def test_threads_may_call_one_model(path):
    model = specconv.Model(path)
    inputs = [images(1, 8 + i % 70, 20) + i for i in range(160)]  # more sizes than plans are kept
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, inputs))
    for x, y in zip(inputs[::8], results[::8], strict=True):
        assert error(y, by_onnx_runtime(path, x)[0]) < 3e-5


def test_inputs_by_name_and_in_any_layout(tmp_path):
    sketch = Sketch(a=(2, "n"), b=(2, 3))
    model = specconv.Model(sketch.save(tmp_path, sketch.add("Sub", "a", "b"), "b"))
    assert model.inputs == {"a": (2, None), "b": (2, 3)}
    assert model.outputs == ["n0.0", "b"]
    a, b = np.arange(6.0).reshape(3, 2).T, [[1, 1, 1], [2, 2, 2]]
    for difference, second in (model(a, b), model(a, b=b), model(b=b, a=torch.tensor(a))):
        assert difference.dtype == np.float32
        assert np.array_equal(difference, a - b)
        assert np.array_equal(second, b)
    for arrays, named in (((a,), {}), ((a, b, b), {}), ((a, b), {"a": a})):
        with pytest.raises(TypeError, match="inputs are a, b"):
            model(*arrays, **named)
    with pytest.raises(TypeError, match='input "a" is complex128'):
        model(a * 1j, b)
    with pytest.raises(ValueError, match=r'input "a" is 3x2 but must be 2x\?'):
        model(a.T, b)


def test_report_has_a_summary_then_the_longest_first(path):
    model = specconv.Model(path)
    assert model.report() == "model.onnx has not run yet"
    for _ in range(3):
        model(images(1, 30, 30))
    summary, header, *rows = model.report().splitlines()
    assert summary.startswith("model.onnx: 3 calls at 1 input size, ")
    assert header.split() == ["ms", "share", "work", "method", "result", "layer"]
    shares = [float(row.split()[1].removesuffix("%")) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.3)


@pytest.mark.parametrize("checkpoint", sorted(ROOT.glob("tests/cli/*.safetensors")))
def test_a_checkpoint_answers_as_in_pytorch(checkpoint):
    module, model = specconv.torch.load(checkpoint), specconv.Model(checkpoint)
    x = torch.rand(3, *module.input_shape)
    x[1] = 0.5
    assert error(model(x), module.double()(x.double())) < 1e-5
    assert model.classes == module.classes


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"algorithm": "fast"}, {"prepared_cap_bytes": -1}]
)
def test_a_bad_option_is_named(path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        specconv.Model(path, **options)


def test_every_missing_operator_is_named_at_load(sketch, tmp_path):
    y = sketch.add("Fused", sketch.add("TopK", sketch.add("Sin", "x")), domain="com.example")
    with pytest.raises(specconv.UnsupportedError, match=r"lacks: Sin, TopK, com\.example\.Fused$"):
        specconv.Model(sketch.save(tmp_path, y))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda s: s.add("Relu", "x", leak=1), 'attribute "leak" is not supported'),
        (lambda s: s.add("Reshape", "x", "x"), "depends on the data"),
        (lambda s: s.add("Add", "x", s.constant(1, np.float16)), "element type 10"),
        (lambda s: s.add("Add", "x", "absent"), '"absent", which nothing defines'),
        (lambda s: s.add("Relu", s.add("Add", "x", "n1.0")), "has a cycle"),
        (lambda s: s.add("Expand", "x", s.ints(2**30, 1, 1, 1)), "over the limit"),
        (lambda s: s.add("Range", 0, 1e9, 1), "more constants than a graph may"),
        (lambda s: s.add("Unsqueeze", "x", s.ints(*range(5))), "more than 8 axes"),
        (lambda s: s.conv("x", 5, 4), "input of 1x3x4x4 for weights of 4x5x3x3"),
        (lambda s: s.conv("x", 3, 4, strides=[0, 1]), "for strides"),
    ],
)
def test_a_graph_that_cannot_run_is_refused_at_load(tmp_path, write, message):
    sketch = Sketch(x=(1, 3, 4, 4))
    with pytest.raises(ValueError, match=message):
        specconv.Model(sketch.save(tmp_path, write(sketch)))


def test_a_damaged_file_is_refused(path):
    for contents in (b"", b"not a model", path.read_bytes()[:5000]):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"model\.onnx: it is neither"):
            specconv.Model(path)


def test_external_data_comes_only_from_the_models_folder(path, tmp_path):
    inner = tmp_path / "inner" / "model.onnx"
    inner.parent.mkdir()
    onnx.save(onnx.load(path), inner, save_as_external_data=True, location="weights")
    expect_same_results(inner, images(1, 5, 5))

    outside = (inner.parent / "weights").rename(tmp_path / "weights")
    (inner.parent / "link").symlink_to(outside)
    (inner.parent / "short").write_bytes(bytes(100))
    model = onnx.load(inner, load_external_data=False)
    messages = dict.fromkeys(("../weights", str(outside), "link"), "outside the model's folder")
    for location, message in (
        messages | {"weights": "is missing", "short": "does not hold"}
    ).items():
        model.graph.initializer[0].external_data[0].value = location
        inner.write_bytes(model.SerializeToString())
        with pytest.raises(ValueError, match=message):
            specconv.Model(inner)


def test_reading_onnx_does_not_wait_for_the_whole_package():
    check = "import sys, specconv._onnx; assert 'onnx' not in sys.modules"
    run_python("-c", f"{check}; import onnx; onnx.ModelProto()")
