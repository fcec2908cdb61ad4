"""A refusal names every obstacle at once, and nothing else."""

import pytest

import specconv
from nested import from_text, function


def obstacles(text):
    with pytest.raises(specconv.UnsupportedError) as caught:
        specconv.Model(from_text(text))
    return str(caught.value).removeprefix("a model from bytes: ").split(". Also, ")


@pytest.mark.parametrize("sizes", ["1, 2, 8, 8", "n, 2, h, w"])
def test_every_kind_is_named_wherever_it_lies(sizes):
    text = f"""
        g (float[{sizes}] x, string[1] words, bool c) => (float[] y) <uint16[1] small = {{1}}> {{
          a = com.example.Fused(x, small, words)
          [first] b = Relu <leak = 1> (a)
          [second] d = Relu <leak = 2> (b)
          e = If(c) <
            then_branch = one () => (float[] z) {{ z = local.Shuffle(d) }},
            else_branch = two () => (float[] z) {{
              z = Loop(, c, d) <body = body (int64 i, bool go, float[] v) => (bool on, float[] u) {{
                on = Identity(go)
                u = NonZero(v)
              }}>
            }}>
          sum = ReduceSum(x)
          is_bright = Greater(sum, sum)
          [choice] y = If(is_bright) <then_branch = one () => (float[] z) {{ z = Det(e) }},
                                      else_branch = two () => (float[] z) {{ z = Neg(e) }}>
          sizes = Cast <to = 7> (x)
          [reshape] unused = Reshape(x, sizes)
        }}"""
    text += function('Shuffle (x) => (y) { y = DepthToSpace <blocksize = 1, mode = "XYZ"> (x) }')
    data = "to follow from constants and shapes, but it depends on the data"
    assert obstacles(text) == [
        "the model needs operators that specconv lacks: Det, Loop, NonZero, com.example.Fused",
        'tensor "small" has ONNX\'s element type 4, which specconv lacks',
        'tensor "words" has ONNX\'s element type 8, which specconv lacks',
        'layer "first" (and 1 more): Relu with the attribute "leak" is not supported',
        'layer "z": DepthToSpace with mode "XYZ" is not supported',
        f'layer "choice": If needs input 0 {data}',
        f'layer "reshape": Reshape needs input 1 {data}',
    ]


def test_what_follows_from_an_obstacle_is_none():
    text = """
        g (int64[3] x) => (float[] y) <int64[1] two = {2}> {
          real = com.example.Embed(x)
          sizes = Shape(real)
          t = Reshape(real, two)
          y = Softmax(t)
        }"""
    assert obstacles(text) == ["the model needs operators that specconv lacks: com.example.Embed"]


CHOICE = """
    g (float[{size}] x) => (float[] y) <int64[1] two = {{2}}> {{
      size = Shape({measured})
      c = Less(size, two)
      y = If(c) <then_branch = one () => (float[] z) {{ z = Neg(x) }},
                 else_branch = two () => (float[] z) {{ t = Det(two) z = Relu <leak = 1> (x) }}>
    }}"""


def test_a_branch_that_no_call_can_take_may_hold_anything():
    for size, measured in ((1, "x"), ("n", "two")):
        assert specconv.Model(from_text(CHOICE.format(size=size, measured=measured)))([3]) == -3
    assert len(obstacles(CHOICE.format(size="n", measured="x"))) == 2


def test_an_input_that_decides_shapes_hides_no_obstacle_and_makes_none():
    text = "g (float[4] x, int64[2] s, bool on) => (float[] y) { t = Reshape(x, s) y = LAST }"
    assert "leak" in obstacles(text.replace("LAST", "Relu <leak = 1> (t)"))[0]
    model = specconv.Model(from_text(text.replace("LAST", "Dropout(t, , on)")))
    assert model([1, 2, 3, 4], [2, 2], False).tolist() == [[1, 2], [3, 4]]


def test_a_stand_in_that_is_empty_hides_no_shape_from_the_data():
    text = """
        g (int64[0] x) => (int64[] y) <int64 one = {1}> {
          lengths = com.example.Predict(x)
          longest = ReduceMax <keepdims = 0> (lengths)
          y = Range(one, longest, one)
        }"""
    assert "depends on the data" in "".join(obstacles(text))
