"""What the command's reader of ONNX files takes and refuses, as Python's does."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from command import refusal, run


def classifier(opsets=(("", 13),)):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"]),
        helper.make_node("GlobalAveragePool", ["a"], ["b"]),
        helper.make_node("Flatten", ["b"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 6, 6])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    weights = numpy_helper.from_array(np.ones((2, 3, 1, 1), "f"), "w")
    graph = helper.make_graph(nodes, "g", [x], [y], [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*each) for each in opsets])


@pytest.mark.parametrize(
    ("opsets", "message"),
    [
        ([], "names no opset"),
        ([("com.example", 13)], "names no opset"),
        ([("", 99)], "opset is 99"),
        ([("ai.onnx", 99), ("", 13)], "opset is 99"),
    ],
)
def test_a_missing_or_unknown_opset_is_refused(tmp_path, opsets, message):
    onnx.save(classifier(opsets), tmp_path / "m.onnx")
    assert message in refusal("info", tmp_path / "m.onnx")
    assert message in refusal("convert", tmp_path / "m.onnx", tmp_path / "m.safetensors")


def test_external_data_loads_from_hugging_faces_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    saving = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(classifier(), snapshot / "m.onnx", **saving)
    for name, blob in (("m.onnx", "1f"), ("data", "2e")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    assert run("info", snapshot / "m.onnx")

    (blobs / "2e").symlink_to((blobs / "2e").rename(tmp_path / "elsewhere"))
    assert "outside the model's folder" in refusal("info", snapshot / "m.onnx")


def test_a_sparse_initializer_is_named_if_it_is_needed(tmp_path):
    model, path = classifier(), tmp_path / "m.onnx"
    values, places = map(numpy_helper.from_array, (np.float32([1]), np.int64([4])))
    values.name = "unused"
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3, 1, 1]))
    onnx.save(model, path)
    assert run("info", path)

    model.graph.sparse_initializer[0].values.name = model.graph.initializer.pop().name
    onnx.save(model, path)
    assert 'tensor "w" is a sparse initializer' in refusal("info", path)
