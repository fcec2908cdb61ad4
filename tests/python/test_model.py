"""`specconv.Model`: its calls, its memory, and what it refuses."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import specconv
from graphs import Sketch, by_onnx_runtime, expect_same_results
from support import ROOT, each_algorithm, error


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


def test_weights_that_the_graph_computes_are_made_once_for_all_sizes(sketch, tmp_path):
    weights = sketch.add("Mul", sketch.weights(64, 32, 5, 5), sketch.weights(64, 1, 1, 1))
    path = sketch.save(tmp_path, sketch.add("Conv", "x", weights))
    model = expect_same_results(path, images(1, 56, 56))
    one = prepared_megabytes(model)
    for side in range(57, 65):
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
    y = sketch.add("Fused", sketch.add("NonZero", sketch.add("Tan", "x")), domain="com.example")
    with pytest.raises(
        specconv.UnsupportedError, match=r"lacks: NonZero, Tan, com\.example\.Fused$"
    ):
        specconv.Model(sketch.save(tmp_path, y))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda s: s.add("Relu", "x", leak=1), 'attribute "leak" is not supported'),
        (lambda s: s.add("Reshape", "x", "x"), "depends on the data"),
        (lambda s: s.add("Add", "x", s.constant(1, np.uint16)), "element type 4"),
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
        with pytest.raises(ValueError, match=r"model\.onnx: (it is not an ONNX|the file is empty)"):
            specconv.Model(path)


@pytest.mark.parametrize("opset", [6, 30, 99])
def test_an_unknown_opset_is_refused(tmp_path, opset):
    sketch = Sketch(opset=opset, x=(2,))
    with pytest.raises(specconv.UnsupportedError, match=f"opset is {opset}; .* from 7 to 29"):
        specconv.Model(sketch.save(tmp_path, sketch.add("Softmax", "x")))


def test_no_part_of_a_file_loads(tmp_path):
    sketch = Sketch(opset=11, x=(1, 2, 3))
    path = sketch.save(tmp_path, sketch.add("Softmax", "x", axis=1))
    whole = path.read_bytes()
    for length in range(1, len(whole)):  # the opset comes last, and the rest parses without it
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            specconv.Model(path)


def test_a_sparse_initializer_is_named_if_it_is_needed(tmp_path):
    sketch, path = Sketch(x=(4,)), tmp_path / "model.onnx"
    values = onnx.numpy_helper.from_array(np.float32([5]), "w")
    sparse = onnx.helper.make_sparse_tensor(
        values, onnx.numpy_helper.from_array(np.int64([2])), [4]
    )

    def load(output):
        model = sketch.model(output)
        model.graph.sparse_initializer.append(sparse)
        onnx.save(model, path)
        return specconv.Model(path)

    assert load(sketch.add("Neg", "x"))(np.ones(4)).tolist() == [-1] * 4
    with pytest.raises(ValueError, match='tensor "w" is a sparse initializer'):
        load(sketch.add("Add", "x", "w"))


def less(sketch, *margins):
    return sketch.add("Sub", sketch.add("Shape", "x"), sketch.ints(*margins))


def last(sketch, vector):
    return sketch.add("Slice", vector, sketch.ints(-1), sketch.ints(9))


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s.add("Resize", "x", "", "", less(s, 0, 0, 184, 184), mode="linear"),
        lambda s: s.add("Slice", "x", *(s.ints(i) for i in (0, 200, 3)), last(s, less(s, 128))),
        lambda s: s.add("ConvTranspose", "x", s.weights(1, 1, 3, 3), output_shape=[202, 202]),
        lambda s: s.add("MaxPool", s.add("Squeeze", "x"), kernel_shape=[2]),
    ],
)
def test_free_sizes_need_only_suit_the_call(tmp_path, write):
    sketch = Sketch(x=("n", 1, "h", "w"))
    x = sketch.random.normal(size=(2, 1, 200, 200)).astype("f")
    expect_same_results(sketch.save(tmp_path, write(sketch)), x)


def test_an_integer_that_does_not_fit_its_input_is_refused(tmp_path):
    sketch = Sketch(x=(3,), i=(1,))
    proto = sketch.model(sketch.add("Gather", "x", "i"))
    proto.graph.input[1].type.tensor_type.elem_type = onnx.TensorProto.INT32
    onnx.save(proto, tmp_path / "model.onnx")
    model = specconv.Model(tmp_path / "model.onnx")
    assert model([5, 6, 7], [2]) == 7
    with pytest.raises(ValueError, match='input "i" has values that do not fit in int32'):
        model([5, 6, 7], [2**32 + 2])


def test_external_data_loads_from_hugging_faces_cache(path, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(onnx.load(path), snapshot / "model.onnx", save_as_external_data=True, location="data")
    for name, blob in (("model.onnx", "1f"), ("data", "2e")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    expect_same_results(snapshot / "model.onnx", images(1, 5, 5))

    (blobs / "2e").symlink_to((blobs / "2e").rename(tmp_path / "elsewhere"))
    with pytest.raises(ValueError, match="outside the model's folder"):
        specconv.Model(snapshot / "model.onnx")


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


def test_an_empty_tensor_may_lie_in_an_empty_file(tmp_path):
    sketch, path = Sketch(x=(2,)), tmp_path / "model.onnx"
    model = sketch.model(sketch.add("Concat", "x", [], axis=0))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="data")
    assert (tmp_path / "data").stat().st_size == 0
    assert specconv.Model(path)([1, 2]).tolist() == [1, 2]


def test_names_that_are_not_utf_8_stay_distinct(tmp_path):
    sketch = Sketch(name_a=(1,), name_b=(1,))
    path = sketch.save(tmp_path, sketch.add("Sub", "name_a", "name_b"))
    whole = path.read_bytes().replace(b"name_a", b"name_\xe4").replace(b"name_b", b"name_\xf6")
    path.write_bytes(whole)
    model = specconv.Model(path)
    assert len(model.inputs) == 2
    assert model([5], [2]) == 3


@pytest.mark.parametrize("load", [specconv.Model, specconv.torch.load])
def test_a_file_that_does_not_open_raises_pythons_own_error(tmp_path, load):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        load(tmp_path)
