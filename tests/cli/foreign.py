"""Small classifiers as other programs write them, and pictures for them. It has fixtures too."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from command import run, write_folders

UNIT = "--mean", 0, "--deviation", 1
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8) // np.uint8([1, 2, 4])
PLANES = np.float32(PIXELS).transpose(2, 0, 1)[None]


def step(op, *constants, **attributes):
    """A node that reads the one before it, and then constants or, by name, other tensors."""
    return op, constants, attributes


def body(classes=3, **convolution):
    numbers = np.random.default_rng(1)
    return [
        step("Conv", numbers.normal(0, 0.4, (4, 3, 3, 3)).astype("f"), **convolution),
        step("Relu"),
        step("GlobalAveragePool"),
        step("Flatten"),
        step("Gemm", numbers.normal(size=(4, classes)).astype("f"), np.zeros(classes, "f")),
    ]


F = np.float32
TO_PLANES = step("Transpose", perm=[0, 3, 1, 2])
CONV, RELU, POOL, FLATTEN, GEMM = body()
SPELT_SOFTMAX = [step("Exp"), step("ReduceSum", np.int64([1])), step("Div", inputs=["t6", "t7"])]


@pytest.fixture
def write(tmp_path):
    def save(*steps, shape=(1, 3, 12, 12), outputs=1, element=TensorProto.FLOAT):
        nodes, constants = [], []
        for number, (op, operands, attributes) in enumerate(steps):
            inputs = [f"t{number}"]
            for operand in operands:
                if not isinstance(operand, str):
                    constants.append(
                        numpy_helper.from_array(np.asarray(operand), f"c{len(constants)}")
                    )
                inputs.append(operand if isinstance(operand, str) else constants[-1].name)
            inputs = attributes.get("inputs", inputs)
            results = attributes.get("outputs", [f"t{number + 1}"])
            given = {key: attributes[key] for key in attributes.keys() - {"inputs", "outputs"}}
            nodes.append(helper.make_node(op, inputs, results, **given))
        x = helper.make_tensor_value_info("t0", element, shape)
        ys = [helper.make_empty_tensor_value_info(f"t{len(steps) - n}") for n in range(outputs)]
        graph = helper.make_graph(nodes, "foreign", [x], ys, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(model, tmp_path / "foreign.onnx")
        return tmp_path / "foreign.onnx"

    return save


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.fixture
def colours(tmp_path):
    labels = np.arange(60) % 2
    images = np.random.default_rng(0).integers(0, 50, (60, 12, 12, 3), np.uint8)
    images[np.arange(60), ..., 2 * labels] += 200
    return write_folders(tmp_path / "data", (images, labels))


def by_onnx_runtime(path, x):
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    dtype = {"tensor(uint8)": "B", "tensor(float16)": "e"}.get(given.type, "f")
    return session.run(None, {given.name: x.astype(dtype)})[0].ravel()


def probabilities(model, picture, *options):
    (line,) = run("predict", model, picture, "--top", 9, *options)
    return [guess["probability"] for guess in sorted(line["top"], key=lambda each: each["label"])]
