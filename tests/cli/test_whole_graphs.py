"""`convert` keeps a network that is no classifier whole."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from command import refusal, run
from tests.python import nested
from unet import answers, write_unet


@pytest.fixture
def unet(tmp_path):
    return write_unet(tmp_path / "unet.onnx", save_as_external_data=True, size_threshold=512)


@pytest.mark.parametrize("through", [[], ["a.safetensors"], ["a.safetensors", "b.safetensors"]])
def test_a_copy_has_the_same_answers_names_and_metadata(tmp_path, unet, through):
    (tmp_path / "elsewhere").mkdir()
    copy = unet
    for name in [*through, "copy.onnx"]:
        run("convert", copy, copy := tmp_path / "elsewhere" / name)
    onnx.checker.check_model(copy, full_check=True)
    assert answers(copy) == pytest.approx(answers(unet), abs=1e-6)
    found, expected = onnx.load(copy), onnx.load(unet)
    assert (found.graph.input, found.graph.output) == (expected.graph.input, expected.graph.output)
    assert expected.metadata_props[0] in found.metadata_props


def through_a_checkpoint(contents, out):
    (source := out.with_name("source.onnx")).write_bytes(contents)
    run("convert", source, out)
    run("convert", out, copy := out.with_name("copy.onnx"))
    return copy


def by_onnx_runtime(model, x):
    return onnxruntime.InferenceSession(model).run(None, {"x": x})


def test_a_copy_keeps_a_recurrent_layers_lists_of_names_and_numbers(out):
    contents = nested.from_text(nested.RECURRENT)
    x = np.float32([[[1]], [[-2]], [[3]]])
    found = by_onnx_runtime(through_a_checkpoint(contents, out), x)
    np.testing.assert_equal(found, by_onnx_runtime(contents, x))


@pytest.mark.parametrize(
    ("text", "shapes"),
    [(nested.BRANCHES, [(1, 5), (3, 1), (3, 4)]), (nested.FUNCTIONS, [(2, 3)])],
    ids=["branches", "functions"],
)
def test_a_copy_keeps_branches_and_what_functions_do(out, text, shapes):
    copy = through_a_checkpoint(contents := nested.from_text(text), out)
    for x in (np.random.default_rng(0).standard_normal(shape, "f") for shape in shapes):
        found = by_onnx_runtime(copy, x)
        if text == nested.FUNCTIONS:
            assert found[1] == pytest.approx(np.where(x < 0, x / 16, x))
        else:
            np.testing.assert_equal(found, by_onnx_runtime(contents, x))


def test_a_copys_branches_make_their_own_outputs(out):
    copy = through_a_checkpoint(nested.from_text(nested.PASSED_ON), out)
    assert np.array_equal(by_onnx_runtime(copy, np.float32([1, 2])), [[1, 2], [-1, -2], [-1, -2]])


def test_a_copy_keeps_a_functions_own_opset(out):
    copy = onnx.load(through_a_checkpoint(nested.from_text(nested.OWN_OPSETS), out))
    (function,) = copy.functions
    assert (function.opset_import[0].version, function.node[0].op_type) == (11, "Softmax")
    assert [node.op_type for node in copy.graph.node] == [function.name, "Softmax"]


def test_its_checkpoint_is_taken_as_the_file_is(tmp_path, unet, out):
    run("convert", unet, out)
    first = numpy_helper.to_array(onnx.load(unet).graph.initializer[0])
    assert (load_file(out)["network.c0"] == first).all()
    assert run("info", out)[0]["inputs"] == run("info", unet)[0]["inputs"]
    assert "model.dat can hold only" in refusal("convert", out, tmp_path / "model.dat")


def test_a_stored_graph_gives_its_answers(tmp_path, unet):
    run(
        "convert",
        Path(__file__).parent / "graphs/format-4.safetensors",
        copy := tmp_path / "a.onnx",
    )
    assert answers(copy) == pytest.approx(answers(unet), abs=1e-6)


def test_a_faulty_checkpoint_is_refused(tmp_path, unet, out):
    run("convert", unet, out)
    with safe_open(out, "np") as file:
        tensors, notes = load_file(out), file.metadata()

    def message(changes, **metadata):
        save_file(tensors | changes, tmp_path / "bad.safetensors", notes | metadata)
        return refusal("info", tmp_path / "bad.safetensors")

    assert "checksum" in message({"network.c0": tensors["network.c0"] + 1})
    assert "version is 99" in message({}, specconv_format="99")
    del notes["tensors_crc32"]
    assert "needs 4x2x3x3" in message({"network.c0": tensors["network.c0"][1:]})
    assert "cut short" in message({"onnx:network": tensors["onnx:network"][:99]})
    with_external_data = memoryview(unet.read_bytes())
    assert "cannot be read" in message({"onnx:network": np.array(with_external_data)})
