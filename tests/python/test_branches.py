"""If, on a condition that planning knows, and local functions."""

import numpy as np
import onnx
import pytest
import torch

import specconv
from graphs import expect_same_results
from nested import BRANCHES, FUNCTIONS, OWN_OPSETS, PASSED_ON, from_text, function


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f")


def load(text):
    return specconv.Model(from_text(text))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (3, 1), (3, 4)])
def test_only_the_branch_that_is_taken_need_suit_the_sizes(shape):
    expect_same_results(from_text(BRANCHES), numbers(*shape))


def test_an_input_may_choose_the_branch():
    model = load("""
        g (float[n] x, int64 rate) => (float[] y) <int64 high = {16000}, int64[1] one = {1}> {
          is_high = Equal(rate, high)
          y = If(is_high) <then_branch = a () => (float[] z) { z = Neg(x) },
                           else_branch = b () => (float[] z) { z = Unsqueeze(x, one) }>
        }""")
    x = numbers(5000)
    for rate, expected in ((16000, -x), (8000, x[:, None]), (16000, -x)):
        np.testing.assert_array_equal(model(x, rate), expected, strict=True)


def test_a_branch_that_is_not_taken_may_misuse_constants():
    model = load("""
        g (float[2] x, bool c) => (float[] y) <float[2] w = {1, 2}, int64[1] far = {7}> {
          y = If(c) <then_branch = a () => (float[] z) { z = Gather(w, far) },
                     else_branch = b () => (float[] z) { v = Neg(w) z = Add(x, v) }>
        }""")
    assert model([5, 5], False).tolist() == [4, 3]
    with pytest.raises(ValueError, match="Gather"):
        model([5, 5], True)


def test_a_branch_may_give_any_tensor_that_it_sees():
    assert np.array_equal(load(PASSED_ON)([1, 2]), [[1, 2], [-1, -2], [-1, -2]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_exported_squeeze_runs_at_either_size(tmp_path):
    class Squeezing(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(x).squeeze(2)

    path, free = tmp_path / "model.onnx", {"x": {2: "height"}}
    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": free}
    torch.onnx.export(Squeezing(2, 3, 3), (torch.ones(1, 2, 3, 5),), path, **options)
    assert "If" in [node.op_type for node in onnx.load(path).graph.node]
    for height in (3, 4):
        expect_same_results(path, numbers(1, 2, height, 5))


def test_functions_take_arguments_defaults_and_other_functions():
    x = numbers(2, 3)
    leaky, gentle, plain, same, clipped = load(FUNCTIONS)(x)
    for found, slope in ((leaky, 0.5**2), (gentle, 0.25**2), (plain, 0.01)):
        np.testing.assert_allclose(found, np.where(x < 0, slope * x, x), rtol=1e-6)
    assert np.array_equal(same, x)
    assert np.array_equal(clipped, np.minimum(x, 0))


def test_a_function_may_be_given_a_branch():
    text = """
        g (float[1] x, bool c) => (float[] y) {
          t = Neg(x)
          y = local.Choose <first = a () => (float[] z) { z = Add(t, t) }> (c, x)
        }""" + function("""Choose <first> (c, x) => (y) {
          t = Exp(x)
          y = If(c) <then_branch: graph = @first, else_branch = b () => (float[] z) { z = Neg(t) }>
        }""")
    assert load(text)([3], True) == -6
    assert load(text)([0], False) == -1


@pytest.mark.parametrize("opset", [17, None])
def test_a_function_has_its_own_opset(opset):
    x = numbers(2, 3, 4)
    old, new = specconv.Model(from_text(OWN_OPSETS, opset))(x)
    np.testing.assert_allclose(old, np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(new, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def test_overloads_are_different_functions():
    text = "g (float[1] x) => (float[] y) { t = local.F:a(x) y = local.F:b(t) }"
    for overload, op in (("a", "Neg"), ("b", "Exp")):
        text += function(f"F (x) => (y) {{ y = {op}(x) }}").replace(
            "<", f'<overload: "{overload}",'
        )
    assert load(text)([1]) == pytest.approx(np.exp(-1))


def chain(body, length, last="y = Neg(x)"):
    """Each function calls the next, whose name stands for NEXT."""
    bodies = [body.replace("NEXT", f"local.F{i + 1}") for i in range(length)] + [last]
    functions = (function(f"F{i} (x) => (y) {{ {each} }}") for i, each in enumerate(bodies))
    return "g (float[1] x) => (float[] y) { y = local.F0(x) }" + "".join(functions)


def branching(first, second="z = Neg(x)", after="", outputs="y"):
    return f"""g (float[n] x, bool[m] c) => (float[] y) {{
      {outputs} = If(c) <then_branch = a () => (float[] z) {{ {first} }},
                 else_branch = b () => (float[] z) {{ {second} }}> {after} }}"""


TWICE = "t = NEXT(x) y = NEXT(t)"
FAULTS = {
    "calls itself": chain("y = NEXT(x)", 2, "y = local.F1(x)"),
    "nest over 64 deep": chain("y = NEXT(x)", 70),
    "nodes are over the limit of 16384": chain(TWICE, 40),
    "over 1048576 nodes, names and attributes": chain("= NEXT(x) = NEXT(x)", 40, ""),
    "expand to over 32 MiB": chain(TWICE, 12, f'y = Neg <note = "{"x" * 20_000}"> (x)'),
    "more inputs or outputs": chain("y = NEXT(x, x)", 1),
    'function "F0" twice': chain("", 0) + function("F0 (x) => (y) { y = Abs(x) }"),
    'reads "t", which nothing defines': chain("t = Neg(x) y = NEXT(x)", 1, "y = Neg(t)"),
    'reads "u", which nothing defines': branching("u = Abs(x) z = Neg(u)", "z = Neg(u)"),
    'reads "z", which nothing defines': branching("z = Abs(x)", after="y = Neg(z)", outputs="t"),
    "as many from each branch": branching("z = Abs(x)", outputs="y, t"),
    "has no then_branch": "g (bool c) => (float[] y) { y = If(c) }",
    "no operator for a file": "g (bool c) => (float[] y) { y = specconv.Else(c) }",
    "opset 99": chain("", 0).replace('"": 17', '"": 99'),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_or_boundless_file_is_refused(message):
    with pytest.raises(ValueError, match=message):
        load(FAULTS[message])


def test_a_condition_is_one_value():
    with pytest.raises(ValueError, match="If needs one truth value, not 2"):
        load(branching("z = Abs(x)"))([1], [True, False])
