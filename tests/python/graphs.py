"""Small ONNX files, written node by node."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import specconv


class Sketch:
    def __init__(self, seed=0, opset=20, **inputs):
        self.random = np.random.default_rng(seed)
        self.opset, self.inputs = opset, inputs
        self.nodes, self.constants = [], []

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape):
        return self.constant(self.random.normal(size=shape) / np.prod(shape[1:]) ** 0.5)

    def add(self, op, *inputs, outputs=None, **attributes):
        names = [f"n{len(self.nodes)}.{i}" for i in range(outputs or 1)]
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs else names[0]

    def conv(self, x, inputs, outputs, taps=3, **attributes):
        attributes = {"pads": [taps // 2] * 4} | attributes
        weights = self.weights(outputs, inputs, taps, taps)
        return self.add("Conv", x, weights, self.weights(outputs), **attributes)

    def model(self, *outputs):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        inputs = [declare(*item) for item in self.inputs.items()]
        graph = helper.make_graph(self.nodes, "g", inputs, map(declare, outputs), self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, folder, *outputs):
        onnx.save(self.model(*outputs), folder / "model.onnx")
        return folder / "model.onnx"

    def examples(self):
        return [self.random.normal(size=shape).astype("f") for shape in self.inputs.values()]


def by_onnx_runtime(path, *arrays):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def expect_same_results(path, *arrays, **options):
    """As ONNX Runtime's, within 1e-4 of each output's largest value. Returns the model."""
    model = specconv.Model(path, **options)
    results = model(*arrays)
    results = results if isinstance(results, tuple) else [results]
    for result, expected in zip(results, by_onnx_runtime(path, *arrays), strict=True):
        limit = 1e-4 * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(result, expected, rtol=0, atol=limit, strict=True)
    return model


def steps_of(model):
    """What each step does, without the copies to the outputs."""
    works = (line.split()[2] for line in model.report().splitlines()[2:])
    return sorted(work for work in works if work != "Output")
