"""ONNX's own node cases, for each operator and type that docs/models.md lists."""

import copy
import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import specconv
from graphs import by_onnx_runtime
from specconv._graph import DTYPES
from support import ROOT

TABLE = (ROOT / "docs/models.md").read_text().partition("## Operators")[2].partition("\n## ")[0]
ROWS = {
    row[1]: re.findall(r"`(\w+)`", row[2]) for row in re.finditer(r"\| (.*?) \| (`.*) \|", TABLE)
}
OPERATORS = sorted({op for ops in ROWS.values() for op in ops})

# Each limit that the page names, with the cases that it keeps out.
REFUSED = {
    r"test_training_dropout.*": "training mode",
    r"test_maxpool_with_argmax.*": "optional output",
    r"test_mod_.*float.*": "integers only",
    r"test_scatter.*mean.*int.*": "real numbers only",
    r"test_logsoftmax_(.*float64.*|tied_maxima)": "computes in float32",
}
# This case counts the cells that ceil_mode adds beyond the padding. PyTorch and ONNX Runtime do
# not, and nor do ONNX's other cases.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)
    by_operator = defaultdict(list)
    for case in every:
        graph = case.model.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        if len(graph.node) == 1 and graph.node[0].domain == "" and types <= DTYPES.keys():
            by_operator[graph.node[0].op_type].append(case)
    return by_operator


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def as_given(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def check(case, path, as_constants):
    inputs, outputs = (list(map(as_array, part)) for part in case.data_sets[0])
    model = copy.deepcopy(case.model)
    model.opset_import[0].version = min(max(model.opset_import[0].version, 7), 29)
    model.ir_version = min(model.ir_version, 10)
    for value in model.graph.input if as_constants else []:
        model.graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(0), value.name))
    onnx.save(model, path)
    for pattern, message in REFUSED.items():
        if re.fullmatch(pattern, case.name):
            with pytest.raises(specconv.UnsupportedError, match=message):
                specconv.Model(path)(*inputs)
            return
    if case.name == DISPUTED:
        outputs = by_onnx_runtime(path, *inputs)
    inputs, outputs = (list(map(as_given, part)) for part in (inputs, outputs))
    results = specconv.Model(path)(*inputs)
    for result, expected in zip(results if len(outputs) > 1 else [results], outputs, strict=True):
        np.testing.assert_allclose(
            result, expected, case.rtol, case.atol, err_msg=case.name, strict=True
        )


@pytest.mark.parametrize("op", OPERATORS)
def test_node_cases(cases, tmp_path, op):
    assert cases[op]
    for case in cases[op]:
        check(case, tmp_path / "case.onnx", as_constants=True)
        # Planning checks that an integer's real exponent is whole.
        if not re.fullmatch(r"test_pow_types_int.._float32", case.name):
            check(case, tmp_path / "case.onnx", as_constants=False)


def test_the_page_lists_every_operator():
    sources = "".join(path.read_text() for path in ROOT.glob("src/ops/onnx/*.cpp"))
    assert sorted(re.findall(r'\{"(\w+)", \d, \w+, ', sources)) == OPERATORS
