"""The cases of the operators' benchmark. Each line of CASES is one kind, at several sizes."""
# ruff: noqa: E501

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto

from bench.common.operator_files import Array, Case, Fed, Writer


def image(*shape: int) -> Fed:
    return Fed(shape, is_image=True)


def positive(x: Fed) -> Fed:
    return replace(x, low=0.1)


def typed(x: Fed, dtype: DTypeLike, low: int = 0, high: int = 100) -> Fed:
    return replace(x, dtype=dtype, low=low, high=high)


def indices(size: int, *shape: int) -> Fed:
    return Fed(shape, np.int64, 0, size)


def weights(*shape: int) -> Array:
    return np.random.default_rng(0).uniform(0.5, 1.5, shape) / np.prod(shape[1:])


def by_channel(x: Fed, count: int = 1) -> list[Array]:
    return [weights(x.shape[1])] * count


def shuffled(size: int) -> Array:
    return np.random.default_rng(0).permutation(size)


def window(x: Fed, taps: int, stride: int, pad: int = 0) -> dict[str, Any]:
    rank = len(x.shape) - 2
    return {"kernel_shape": [taps] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}


def scales(x: Fed, scale: float) -> list[float]:
    return [1.0, 1.0] + [scale] * (len(x.shape) - 2)


def borders(x: Fed, width: int) -> list[int]:
    return [0, 0, *[width] * (len(x.shape) - 2)] * 2


def spelt_gelu(add: Writer, x: str) -> str:
    """The tanh form, as TensorFlow's exports have it."""
    cubic = add("Add", x, add("Mul", add("Mul", add("Mul", x, x), x), 0.044715))
    gate = add("Mul", add("Add", add("Tanh", add("Mul", cubic, 0.7978846)), 1.0), 0.5)
    return add("Mul", x, gate)


def spelt_layer_norm(add: Writer, x: str, scale: Array, axis: int) -> str:
    """As TensorFlow's exports have it."""
    mean = add("ReduceMean", x, [axis])
    centred = add("Sub", x, mean)
    variance = add("ReduceMean", add("Mul", centred, centred), [axis])
    factor = add("Mul", add("Reciprocal", add("Sqrt", add("Add", variance, 1e-5))), scale)
    return add("Add", add("Mul", x, factor), add("Sub", scale, add("Mul", mean, factor)))


def attention(add: Writer, q: str, k: str, v: str) -> str:
    """Each operand is samples, positions, heads, features."""
    q, v = (add("Transpose", each, perm=[0, 2, 1, 3]) for each in (q, v))
    scores = add("Mul", add("MatMul", q, add("Transpose", k, perm=[0, 2, 3, 1])), 0.125)
    return add("Transpose", add("MatMul", add("Softmax", scores), v), perm=[0, 2, 1, 3])


def recurrent(op: str, steps: int, samples: int, units: int, directions: int, **how: Any) -> Case:
    rows, draw = (4 if op == "LSTM" else 3) * units, np.random.default_rng(0).standard_normal
    matrices = (draw((directions, rows, units)) / units**0.5 for _ in range(2))
    how |= {"hidden_size": units, "direction": "bidirectional" if directions > 1 else "forward"}
    x, state = Fed((steps, samples, units)), Fed((directions, samples, units), low=-1, high=1)
    return Case(op, x, *matrices, draw((directions, 2 * rows)), None, state, **how)


def integer_layer(op: str, x: Fed, *shape: int, **how: Any) -> Case:
    """Weights have 7 bits, or ONNX Runtime's sums would saturate without VNNI."""
    x, zero = typed(x, np.uint8, 0, 256), np.uint8(120)
    filters = np.random.default_rng(0).integers(-64, 64, shape, np.int8)
    if op.endswith("Integer"):
        return Case(op, x, filters, zero, **how)
    return Case(op, x, 1 / 16, zero, filters, 1 / 1024, np.int8(0), 1 / 8, zero, **how)


def grid(x: Fed, *sizes: int) -> Fed:
    return Fed((x.shape[0], *sizes, len(sizes)), low=-1.1, high=1.1)


TINY, DEEP = image(1, 3, 16, 16), image(1, 256, 8, 8)
PHOTO, FEATURES, HEAT_MAP = image(1, 3, 384, 512), image(1, 96, 80, 80), image(1, 1, 480, 640)
SIGNAL, SEQUENCE = image(1, 1, 200_000), image(1, 64, 4000)
VOLUME = image(1, 2, 48, 64, 64)
SMALL_AND_LARGE = TINY, FEATURES
IMAGES = TINY, DEEP, PHOTO, FEATURES
EVERY_RANK = *IMAGES, HEAT_MAP, SIGNAL, SEQUENCE, VOLUME
TOKENS, SCORES, PAIRS = Fed((1, 1500, 384)), Fed((1, 2, 500, 1500)), Fed((1, 100_000, 2))
ROWS = Fed((1, 1000)), TOKENS, SCORES, PAIRS, Fed((1, 8400, 21))

POOLS = "MaxPool", "AveragePool"
FUNCTIONS = "Abs Ceil Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Selu"
FUNCTIONS += " Sigmoid Softplus Softsign Tanh Sin Cos Round IsNaN Dropout Identity Flatten"
COMPARISONS = "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
MASKS = [typed(x, np.bool_) for x in SMALL_AND_LARGE]
# Steps, samples, units, directions: a voice detector's, text recognisers', and wide ones.
SEQUENCES = [(1, 1, 128, 1), (4, 1, 64, 1), (25, 1, 48, 2), (200, 16, 48, 2), (80, 6, 96, 2)]
SEQUENCES += [(100, 1, 128, 1), (25, 1, 256, 2), (100, 1, 256, 1), (50, 16, 256, 2)]
SEQUENCES += [(25, 3, 250, 1), (20, 1, 1024, 1), (20, 32, 512, 1)]
CORRELATIONS = image(3000, 1, 46, 62)  # as RAFT looks them up
REDUCED = [1], [2], [3], [2, 3], [0, 1, 2, 3]

# fmt: off
CASES = [
    # Windows
    *(Case(op, x, **window(x, 2, 2)) for op in POOLS for x in EVERY_RANK),
    *(Case(op, x, **window(x, 3, 2, 1)) for op in POOLS for x in (*IMAGES, SIGNAL)),
    *(Case(op, x, **window(x, 3, 1, 1)) for op in POOLS for x in (DEEP, PHOTO, VOLUME)),
    *(Case(op, x, **window(x, 9, 1, 4)) for op in POOLS for x in (DEEP, HEAT_MAP, SEQUENCE)),
    *(Case(op, x, **window(x, 16, 16)) for op in POOLS for x in (PHOTO, FEATURES)),
    *(Case(op, SIGNAL, **window(SIGNAL, 400, 160)) for op in POOLS),
    *(Case(op, x) for op in ("GlobalAveragePool", "GlobalMaxPool") for x in IMAGES),
    *(Case("Conv", x, weights(16, x.shape[1], 3, 3), pads=[1] * 4) for x in IMAGES),
    *(Case("Conv", x, weights(x.shape[1], x.shape[1], 1, 1)) for x in IMAGES),
    *(Case("Conv", x, weights(x.shape[1], 1, 3, 3), group=x.shape[1]) for x in IMAGES),
    *(Case("Conv", x, weights(8, x.shape[1], 9), strides=[4]) for x in (SIGNAL, SEQUENCE)),
    Case("Conv", VOLUME, weights(4, 2, 3, 3, 3)),
    *(Case("ConvTranspose", x, weights(x.shape[1], 3, 2, 2), strides=[2, 2]) for x in IMAGES),
    # Products
    *(Case("Gemm", Fed((rows, 512)), weights(1000, 512), weights(1000), transB=1) for rows in (1, 64)),
    *(Case("MatMul", x, weights(x.shape[2], 64)) for x in (TOKENS, PAIRS)),
    Case("MatMul", Fed((256, 256)), Fed((256, 256))),
    Case("MatMul", TOKENS, Fed((384,))),
    *(Case("MatMul", Fed((n, m, k)), Fed((n, k, m))) for n, m, k in ((6, 500, 64), (8, 40, 15), (192, 49, 32), (4096, 3, 3))),
    *(Case("MatMul", Fed((n, m, k)), Fed((n, k, 64))) for n, m, k in ((6, 500, 500), (8, 1, 1500))),
    *(Case(attention, *[Fed(shape)] * 3) for shape in ((1, 500, 6, 64), (6, 40, 8, 15))),
    # Recurrence
    *(recurrent("LSTM", *sizes) for sizes in SEQUENCES),
    *(recurrent("GRU", *sizes, linear_before_reset=1) for sizes in SEQUENCES[::2]),
    *(recurrent("GRU", *sizes) for sizes in SEQUENCES[1::2]),
    # Normalisation
    *(Case("BatchNormalization", x, *by_channel(x, 4)) for x in IMAGES),
    *(Case("InstanceNormalization", x, *by_channel(x, 2)) for x in (*IMAGES, SEQUENCE)),
    *(Case("GroupNormalization", x, *by_channel(x, 2), num_groups=32) for x in (DEEP, FEATURES)),
    *(Case("LayerNormalization", x, *[weights(x.shape[-1])] * 2) for x in (*ROWS, FEATURES)),
    Case("LayerNormalization", FEATURES, weights(96, 80, 80), axis=1),
    *(Case(spelt_layer_norm, x, weights(x.shape[2]), axis=2) for x in (TOKENS, Fed((1, 40, 120)))),
    Case(spelt_layer_norm, FEATURES, weights(96, 1, 1), axis=1),
    *(Case("LRN", x, size=5) for x in (DEEP, image(1, 64, 28, 28))),
    *(Case(op, x) for op in ("Softmax", "LogSoftmax") for x in ROWS),
    *(Case("Softmax", x, axis=axis) for x in IMAGES for axis in (1, 2)),
    *(Case("LogSoftmax", x, axis=1) for x in (PHOTO, FEATURES)),
    # Activations and arithmetic
    *(Case(op, x) for op in FUNCTIONS.split() for x in SMALL_AND_LARGE),
    *(Case(op, positive(x)) for op in ("Log", "Reciprocal", "Sqrt") for x in SMALL_AND_LARGE),
    *(Case("Swish", x, opset=24) for x in SMALL_AND_LARGE),
    *(Case("Gelu", x, approximate="tanh") for x in SMALL_AND_LARGE),
    *(Case(spelt_gelu, x) for x in SMALL_AND_LARGE),
    *(Case("Clip", x, 0.0, 6.0) for x in SMALL_AND_LARGE),
    *(Case("Pow", positive(FEATURES), exponent) for exponent in (2.0, 3.0, 0.5, 1.7)),
    *(Case("PRelu", x, weights(x.shape[1], 1, 1)) for x in IMAGES),
    *(Case(op, x, positive(x)) for op in ("Add", "Sub", "Mul", "Div", "Max", "Min") for x in SMALL_AND_LARGE),
    *(Case(op, x, x, x) for op in ("Sum", "Mean") for x in SMALL_AND_LARGE),
    *(Case("Mul", x, image(1, x.shape[1], 1, 1)) for x in IMAGES),
    *(Case("Mul", x, image(1, 1, *x.shape[2:])) for x in IMAGES),
    *(Case("Add", x, Fed(x.shape[-1:])) for x in (PHOTO, TOKENS, PAIRS)),
    *(Case("Sub", Fed((n, 1, k)), Fed((1, n, k))) for n, k in ((500, 1), (500, 2), (100, 64))),
    # Reductions
    *(Case(op, x, axes) for op in ("ReduceSum", "ReduceMax") for x in (DEEP, PHOTO, FEATURES) for axes in REDUCED),
    *(Case(op, x, [-1]) for op in ("ReduceMean", "ReduceMin", "ReduceL2", "ReduceSumSquare") for x in (TINY, TOKENS, PAIRS)),
    *(Case(op, Fed((64, 96, 100)), axes) for op in ("ReduceMean", "ReduceMin") for axes in ([0], [0, 2])),
    # Movement
    *(Case("Concat", x, x, axis=axis) for x in IMAGES for axis in (1, 3)),
    Case("Concat", PAIRS, PAIRS, axis=2),
    *(Case("Split", x, outputs=3, num_outputs=3, axis=axis) for x in (PHOTO, FEATURES) for axis in (1, 3)),
    *(Case("Slice", x, [1, 1], [-1, -1], [2, 3], [step] * 2) for x in IMAGES for step in (1, 2)),
    *(Case("Slice", PHOTO, [-1], [-9999], [axis], [-1]) for axis in (1, 3)),
    *(Case("Transpose", Fed(x.shape), perm=[0, 2, 3, 1]) for x in IMAGES),
    *(Case("Transpose", Fed((1, 384, 256, channels)), perm=[0, 3, 1, 2]) for channels in (2, 3, 6, 32)),
    *(Case("Transpose", Fed((1, 1500, 6, 64)), perm=perm) for perm in ([0, 2, 1, 3], [0, 2, 3, 1])),
    *(Case("DepthToSpace", x, blocksize=2, mode=mode) for x in (DEEP, image(1, 12, 192, 256), FEATURES) for mode in ("DCR", "CRD")),
    *(Case("SpaceToDepth", x, blocksize=2) for x in IMAGES),
    *(Case("Expand", image(1, 1, 80, 80), [1, channels, 80, 80]) for channels in (3, 96)),
    Case("Expand", image(1, 96, 1, 1), [1, 96, 80, 80]),
    *(Case("Tile", x, counts) for x in (TINY, PHOTO) for counts in ([1, 2, 1, 1], [1, 1, 2, 2])),
    *(Case("Gather", x, shuffled(x.shape[axis]), axis=axis) for x in (DEEP, PHOTO, FEATURES) for axis in (1, 2, 3)),
    Case("Gather", SIGNAL, np.arange(400) + 160 * np.arange(1000)[:, None], axis=2),
    *(Case("Pad", x, borders(x, 3), mode=mode) for mode in ("constant", "reflect") for x in EVERY_RANK),
    *(Case("Pad", x, borders(x, 3), mode=mode) for mode in ("edge", "wrap") for x in (DEEP, PHOTO, SIGNAL)),
    *(Case("Resize", x, None, scales(x, 2.0), mode=mode) for mode in ("nearest", "linear") for x in EVERY_RANK),
    *(Case("Resize", x, None, scales(x, 0.6), mode=mode) for mode in ("nearest", "linear") for x in (PHOTO, FEATURES, SIGNAL)),
    *(Case("Resize", x, None, scales(x, scale), mode="cubic") for x in (DEEP, HEAT_MAP) for scale in (0.6, 1.5)),
    Case("Resize", PHOTO, None, scales(PHOTO, 0.25), mode="linear", antialias=1),
    *(Case("GridSample", x, grid(x, *x.shape[2:])) for x in (*IMAGES, HEAT_MAP, VOLUME)),
    *(Case("GridSample", x, grid(x, 80, 80), mode=mode, padding_mode=padding) for x in (PHOTO, FEATURES) for mode, padding in (("nearest", "border"), ("cubic", "reflection"))),
    Case("GridSample", CORRELATIONS, grid(CORRELATIONS, 9, 9), align_corners=1),
    Case("Upsample", FEATURES, scales(FEATURES, 2.0), opset=9),
    *(Case("Reshape", x, [1, x.shape[1], -1]) for x in SMALL_AND_LARGE),
    *(Case(op, TOKENS, [0]) for op in ("Squeeze", "Unsqueeze")),
    *(Case("AffineGrid", Fed((n, 2, 3)), [n, 3, side, side]) for n, side in ((1, 16), (4, 224))),
    # Types and logic
    *(Case("Cast", typed(x, dtype), to=TensorProto.FLOAT) for dtype in (np.uint8, np.int64, np.bool_, np.float16) for x in (TINY, PHOTO)),
    *(Case("Cast", positive(PHOTO), to=to) for to in (TensorProto.UINT8, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT16)),
    Case("CastLike", typed(FEATURES, np.int32), 1.0),
    *(Case(op, x, other) for op in COMPARISONS for x in SMALL_AND_LARGE for other in (x, 0.5)),
    *(Case(op, x, x) for op in ("And", "Or", "Xor") for x in MASKS),
    *(Case("Not", x) for x in MASKS),
    *(Case("Where", typed(x, np.bool_), x, other) for x in SMALL_AND_LARGE for other in (x, 0.5)),
    *(Case(op, typed(x, dtype), typed(x, dtype, 1)) for op in ("Add", "Div", "Mod") for x in SMALL_AND_LARGE for dtype in (np.int32, np.int64)),
    *(Case("Transpose", Fed(shape, np.uint8, 0, 256), perm=perm) for shape, perm in (((1, 384, 512, 3), [0, 3, 1, 2]), ((1, 3, 384, 512), [0, 2, 3, 1]), ((1, 80, 80, 96), [0, 3, 1, 2]))),
    *(Case("ReduceSum", typed(x, np.int64), [axis]) for x in SMALL_AND_LARGE for axis in (1, 3)),
    # Quantised
    *(Case("QuantizeLinear", x, 1 / 32, np.uint8(120)) for x in (TINY, PHOTO, FEATURES)),
    *(Case("DequantizeLinear", typed(x, np.int8), 1 / 32, np.int8(3)) for x in (TINY, PHOTO, FEATURES)),
    *(Case("DynamicQuantizeLinear", x, outputs=3) for x in SMALL_AND_LARGE),
    *(integer_layer(op, x, 32, x.shape[1], 3, 3, pads=[1] * 4) for op in ("ConvInteger", "QLinearConv") for x in SMALL_AND_LARGE),
    *(integer_layer(op, x, x.shape[-1], 256) for op in ("MatMulInteger", "QLinearMatMul") for x in (Fed((1, 1000)), TOKENS)),
    # Positions and indices
    *(Case(op, x, axis=1) for op in ("ArgMax", "ArgMin") for x in (*IMAGES, image(1, 21, 256, 256))),
    *(Case("ArgMax", x, axis=-1) for x in ROWS),
    *(Case("TopK", x, [k], outputs=2) for x, k in ((Fed((1, 1000)), 5), (Fed((1, 672_000)), 300), (Fed((1, 8400, 21)), 3), (TOKENS, 1), (TOKENS, 384))),
    *(Case("CumSum", positive(x), np.int64(axis)) for x in (TINY, PHOTO, FEATURES, SIGNAL) for axis in (1, -1)),
    *(Case("ReduceProd", replace(x, low=0.9, high=1.1), [axis]) for x in SMALL_AND_LARGE for axis in (1, 3)),
    *(Case("Gather", weights(5000, width), indices(5000, 4, count)) for width, count in ((1, 50_000), (16, 8), (16, 2048), (384, 512))),
    Case("Gather", TOKENS, indices(384, 200), axis=2),
    *(Case("GatherElements", x, indices(x.shape[axis], *x.shape), axis=axis) for x in (Fed((1, 30, 4)), TOKENS, PAIRS) for axis in (1, 2)),
    *(Case("GatherND", Fed((300, 300, width)), indices(300, count, 2)) for width, count in ((1, 50_000), (4, 100), (32, 5000))),
    *(Case("ScatterND", Fed((300, 300, width)), indices(300, count, 2), Fed((count, width)), reduction="max") for width, count in ((1, 50_000), (4, 100), (32, 5000))),
    *(Case("ScatterElements", x, indices(x.shape[1], *x.shape), x, axis=1, reduction="add") for x in (Fed((1, 30, 4)), TOKENS)),
]
# fmt: on
