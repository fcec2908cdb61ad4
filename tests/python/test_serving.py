"""What a server needs of `specconv.Model`: bytes, the file's notes, dicts, and pickles."""

import copy
import multiprocessing
import pickle
import types

import numpy as np
import onnx
import pytest

import specconv
from graphs import Sketch
from specconv import TensorType
from support import ROOT

CHECKPOINTS = sorted(ROOT.glob("tests/cli/*.safetensors"))
IMAGES = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)


@pytest.fixture
def proto():
    sketch = Sketch(x=("batch", 3, None, 8))
    proto = sketch.model(sketch.conv("x", 3, 64), sketch.add("Shape", "x"))
    proto.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("n0.0", 1, ["batch", 64, "h", 8])
    )
    proto.graph.output[1].ClearField("type")
    onnx.helper.set_model_props(proto, {"character": "a\n疗\n", "empty": ""})
    proto.producer_name, proto.model_version = "tests", 3
    return proto


def passing_on(element_type):
    sketch = Sketch(x=("n",))
    proto = sketch.model(sketch.add("Identity", "x"))
    proto.graph.input[0].type.tensor_type.elem_type = element_type
    return specconv.Model(proto.SerializeToString())


def images_for(model):
    (shape,) = model.inputs.values()
    return np.random.default_rng(0).random((2, *shape[1:]))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_from_bytes_does_not_need_them_afterwards(proto, tmp_path, kind):
    onnx.save(proto, tmp_path / "model.onnx")
    contents = bytearray(proto.SerializeToString())
    model = specconv.Model(contents if kind is bytearray else kind(contents))
    contents[:] = bytes(len(contents))
    assert np.array_equal(model(IMAGES)[0], specconv.Model(tmp_path / "model.onnx")(IMAGES)[0])
    assert model.report().startswith("a model from bytes: 1 call")


@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_a_checkpoint_loads_from_bytes_and_pickles(checkpoint):
    model = specconv.Model(checkpoint)
    x = images_for(model)
    assert model.input_types == {"input": TensorType(np.dtype("f"), ("batch", *x.shape[1:]))}
    assert model.output_types["logits"].shape == ("batch", len(model.classes))
    for other in (specconv.Model(checkpoint.read_bytes()), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other(x), model(x))
        assert other.classes == model.classes


def test_bytes_of_a_model_dats_size_are_either_kind(proto):
    size = 51902 * 8
    assert specconv.Model(bytes(size)).outputs == ["logits"]
    proto.doc_string = "x" * 100_000
    proto.doc_string += "x" * (size - proto.ByteSize())
    assert proto.ByteSize() == size
    assert specconv.Model(proto.SerializeToString()).outputs == ["n0.0", "n1.0"]


def test_bytes_name_no_external_data(proto, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(proto, "model.onnx", save_as_external_data=True, location="data")
    with pytest.raises(ValueError, match='another file, "data"; load the model by its path'):
        specconv.Model((tmp_path / "model.onnx").read_bytes())
    for contents in (b"", b"model.onnx"):
        with pytest.raises(ValueError, match="not an ONNX file"):
            specconv.Model(contents)


def test_a_files_notes_are_given(proto):
    model = specconv.Model(proto.SerializeToString())
    assert model.metadata == {"character": "a\n疗\n", "empty": ""}
    assert model.origin == {"producer": "tests", "model_version": "3", "graph_name": "g"}
    assert model.input_types == {"x": (np.float32, ("batch", 3, None, 8))}
    assert model.output_types == {"n0.0": (np.float32, ("batch", 64, "h", 8)), "n1.0": (None, None)}


def test_inputs_in_a_dict():
    sketch = Sketch(**{"a:0": (1,), "b": (1,)})
    model = specconv.Model(sketch.model(sketch.add("Sub", "a:0", "b")).SerializeToString())
    given = {"b": [2], "a:0": [5]}
    assert model(given) == model(types.MappingProxyType(given)) == 3
    assert passing_on(onnx.TensorProto.FLOAT)({"x": [4]}) == 4
    for wrong in ({"b": [2]}, {}):
        with pytest.raises(TypeError, match="inputs are a:0, b; give each once"):
            model(wrong)
    for wrong in ({"a": [5], "b": [2]}, given | {"a": [5]}):
        with pytest.raises(TypeError, match="inputs are a:0, b, and none is 'a';"):
            model(wrong)


def test_an_array_is_read_as_it_lies():
    model, x = passing_on(onnx.TensorProto.FLOAT), np.arange(6, dtype="f")
    unaligned = np.frombuffer(b"-" + x.tobytes(), "f", offset=1)
    for given in (x, x[::2], x[::-1], x[:0], x.astype(">f"), unaligned, np.broadcast_to(x[2], 4)):
        result = model(given)
        assert result.tolist() == given.tolist()
        assert result.flags.owndata


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"),
    [
        (np.int32, [[1, -2], [3.0], np.uint8([255]), [True]], [[0.5], [2**31], [np.nan]]),
        (np.int64, [np.uint64([2**63 - 1])], [np.uint64([2**63]), [2.0**63], [np.inf]]),
        (np.uint8, [[0, 255], np.float32([7])], [np.float32([0.5]), [256], [-1], np.int8([-1])]),
        (np.float16, [[0.1, np.inf, np.nan], [2049]], [[1e5], [70_000]]),
        (np.bool_, [[0, 1], [1.0]], [[2], [0.5]]),
    ],
)
def test_an_input_of_another_type_is_converted_only_if_its_values_fit(dtype, fitting, unfit):
    model = passing_on(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    for values in fitting:
        np.testing.assert_array_equal(model(values), np.asarray(values).astype(dtype), strict=True)
    for values in unfit:
        with pytest.raises(
            ValueError, match=f'"x" has values that do not fit in {np.dtype(dtype)}'
        ):
            model(values)
    with pytest.raises(TypeError, match='input "x" is <U1'):
        model(["1"])


def test_bfloat16_is_taken_and_given_as_float32():
    model = passing_on(onnx.TensorProto.BFLOAT16)
    assert model.input_types["x"].dtype == np.float32
    nan = np.uint32([0x7FFFFFFF]).view("f")[0]
    x = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -3.14159, nan, -np.inf])
    expected = x.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)).astype("f")
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each(x), expected, strict=True)
    assert model(np.uint16([3])) == 3


def test_a_pickle_runs_in_a_new_process_after_its_files_are_gone(proto, tmp_path):
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="data")
    model = specconv.Model(tmp_path / "model.onnx")
    for file in tmp_path.iterdir():
        file.unlink()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(model, [IMAGES])[0], model(IMAGES)[0])


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_keeps_the_options_and_the_notes(proto, again):
    model = specconv.Model(proto.SerializeToString(), algorithm="fft", prepared_cap_bytes=0)
    other = again(model)
    assert np.array_equal(other(IMAGES)[0], model(IMAGES)[0])
    assert " fft " in other.report()
    assert "with 0.0 MB" in other.report()
    assert (other.metadata, other.input_types) == (model.metadata, model.input_types)


def test_a_pickle_takes_the_weights_where_they_lie():
    sketch = Sketch(x=(1, 256))
    proto = sketch.model(sketch.add("MatMul", "x", sketch.weights(256, 256)))
    model, buffers = specconv.Model(proto.SerializeToString()), []
    for _ in range(2):
        assert len(pickle.dumps(model, 5, buffer_callback=buffers.append)) < 2000
    first, second = (np.asarray(buffer) for buffer in buffers)
    assert np.shares_memory(first, second)


def test_a_stored_pickle_still_runs():
    model = pickle.loads((ROOT / "tests/python/model-0.2.pickle").read_bytes())
    assert model([[1, 2]]).tolist() == [[7, 10]]
    assert model.metadata == {"key": "value"}
    assert model.input_types == {"x": (np.float32, ("batch", 2))}
