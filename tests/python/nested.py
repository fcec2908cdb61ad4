"""ONNX files with branches, functions and lists of texts, in ONNX's own notation."""

import onnx.parser


def from_text(text, opset=17):
    own = "" if opset is None else f'"": {opset}, '
    header = f'<ir_version: 10, opset_import: [{own}"local": 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def function(text, opset=17):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]> {text}\n'


# Each Squeeze suits only the sizes that reach it. The branches share names, read outer ones, and
# give one result that decides a shape beside one that is data.
BRANCHES = """
g (float[rows, columns] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
  rows = Shape <end = 1> (x)
  is_row = Equal(rows, one)
  t, sizes = If(is_row) <
    then_branch = row () => (float[] t1, int64[] s) <float[1] w = {2}, int64[1] s0 = {-1}> {
      a = Squeeze(x, zero)
      t1 = Mul(a, w)
      s = Identity(s0)
    },
    else_branch = matrix () => (float[] t1, int64[] s) <float[1] w = {3}> {
      columns = Shape <start = 1> (x)
      is_column = Equal(columns, one)
      a = If(is_column) <
        then_branch = column () => (float[] b) { b = Squeeze(x, one) },
        else_branch = other () => (float[] b) {
          v = Constant <value = float[2, 1, 1] {4, 5}> ()
          u = Add(v, w)
          b = Mul(x, u)
        }>
      t1 = Add(a, w)
      s = Shape(t1)
    }>
  y = Reshape(t, sizes)
}"""

FUNCTIONS = """
g (float[2, 3] x) => (float[] a, float[] b, float[] c, float[] d, float[] e) <float zero = {0}> {
  a = local.Twice <slope = 0.5> (x)
  b = local.Twice(x)
  c, d = local.Leak(x)
  e = local.Limit(x, , zero)
}""" + "".join(
    map(
        function,
        [
            """Twice <slope: float = 0.25> (x) => (y) {
                 a = local.Leak <rate: float = @slope> (x)
                 y = local.Leak <rate: float = @slope> (a)
               }""",
            "Leak <rate> (x) => (y, x) { y = LeakyRelu <alpha: float = @rate> (x) }",
            "Limit (x, low, high, more) => (y) { y = Clip(x, low, high) }",
        ],
    )
)

OWN_OPSETS = (
    "g (float[2, 3, 4] x) => (float[] y, float[] z) { y = local.Old(x) z = local.New(x) }"
    + function("Old (x) => (y) { y = Softmax <axis = 1> (x) }", opset=11)
    + function("New (x) => (y) { y = Softmax <axis = 1> (x) }")
)

# Its first branch gives an outer tensor, and one of its own twice. Its second is invalid.
PASSED_ON = """
g (float[2] x) => (float[] a, float[] b, float[] c) <bool yes = {1}, int64[1] far = {7}> {
  a, b, c = If(yes) <
    then_branch = one () => (float[] x, float[] t, float[] t) { t = Neg(x) },
    else_branch = two () => (float[] x, float[] x, float[] u) { t = Gather(far, far) u = Abs(x) }>
}"""

# Its attributes are a list of texts, and a list of one number.
RECURRENT = """
g (float[3, 1, 1] x) => (float[] y)
<float[1, 3, 1] w = {0.5, -1, 2}, float[1, 3, 1] r = {1, 0.25, -0.5},
 float[1, 2, 1, 2] grid = {-0.3, 0, 0.8, 0}, int64[4] row = {1, 1, 1, 3}> {
  states = GRU <hidden_size = 1, activations = ["Sigmoid", "LeakyRelu"], activation_alpha = [0.2]>
    (x, w, r)
  image = Reshape(states, row)
  y = GridSample(image, grid)
}"""
