"""A small U-Net with two inputs and two outputs, as an ONNX file and as the C program runs it."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

SIDE = 16
INPUTS = {
    "image": np.random.default_rng(0).normal(size=(1, 2, SIDE, SIDE)).astype("f"),
    "gain": np.float32([[[[0.5]], [[2]], [[-1]]]]),
}
AWKWARD_NAME = '*/ "}; int x; ??/ \\ {0} caf\u00e9'


def write_unet(path, **saving):
    numbers, nodes, constants = np.random.default_rng(1), [], []

    def add(op, *inputs, output=None, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                constants.append(numpy_helper.from_array(each, f"c{len(constants)}"))
            names.append(each if isinstance(each, str) else constants[-1].name)
        outputs = [output or f"t{len(nodes)}"]
        nodes.append(helper.make_node(op, names, outputs, outputs[0], **attributes))
        return outputs[0]

    def noise(*shape):
        return numbers.normal(0, 0.3, shape).astype("f")

    def block(x, inputs, outputs):
        x = add("Conv", x, noise(outputs, inputs, 3, 3), pads=[1] * 4)
        statistics = noise(outputs), 1 + noise(outputs) ** 2
        return add(
            "Relu", add("BatchNormalization", x, 1 + noise(outputs), noise(outputs), *statistics)
        )

    def halve(x):
        return add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])

    top = block("image", 2, 4)
    middle = block(halve(top), 4, 6)
    x = add(
        "ConvTranspose", block(halve(middle), 6, 8), noise(8, 6, 2, 2), noise(6), strides=[2, 2]
    )
    x = block(add("Concat", x, middle, axis=1, output=AWKWARD_NAME), 12, 4)
    scales = add("Constant", value_floats=[1.0, 1.0, 2.0, 2.0])
    x = add("Concat", add("Resize", x, "", scales, mode="linear"), top, axis=1)
    x = add("Mul", add("Conv", x, add("Transpose", noise(8, 3, 1, 1), perm=[1, 0, 2, 3])), "gain")
    add("ReduceMean", add("Sigmoid", x, output="mask"), axes=[1], output="mean")

    def declare(name, *shape):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    inputs = declare("image", "n", 2, "rows", "columns"), declare("gain", 1, 3, 1, 1)
    outputs = declare("mask", "n", 3, "rows", "columns"), declare("mean", "n", 1, "rows", "columns")
    graph = helper.make_graph(nodes, "unet", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {"licence": "none"})
    onnx.save(model, path, **saving)
    return path


def answers(path):
    """All outputs for INPUTS, in one row."""
    return np.concatenate(onnxruntime.InferenceSession(path).run(None, INPUTS), None)


def program_input():
    """For exported_graph.c."""
    return b"".join(np.int64(each.shape).tobytes() + each.tobytes() for each in INPUTS.values())


def program_answers(output):
    return np.frombuffer(bytes.fromhex(output), "f")
