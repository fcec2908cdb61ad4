"""Under `auto`, the choice between specconv and PyTorch's own kernel.

It rests on the shape alone: the planner's estimate of our cycles against one of PyTorch's.
"""

from math import ceil, prod
from typing import NamedTuple

import numpy as np

from specconv._plans import Passes, Problem

# A near tie goes to PyTorch where the prices are rough. Only AVX2's were fitted to every family.
ROUGH_PRICE_MARGIN = 1.15
# Prices are fitted to repeated calls. In a model, PyTorch's dispatch code has left the caches too.
COLD_CALL_CYCLES = 1.5e5
VECTOR_BYTES = {"avx512": 64, "avx2": 32}
LINE_BYTES = 64
CACHED_BYTES = 16 << 20
FRESH_BYTES = 32 << 20  # glibc's malloc never keeps a block this large
PRICED_PASSES = (Passes.FORWARD, Passes.INPUT_GRAD, Passes.WEIGHT_GRAD)


class Prices(NamedTuple):
    """Cycles. `bench/calibration/peer_prices.py` fits them to timings."""

    operation: float  # a vector's multiply-add or, for specconv, a cycle of the planner's estimate
    line: float  # a cache line of a tensor
    copied_line: float  # reordered from channels first, or unfolded by im2col
    fresh_line: float  # extra, for a tensor so large that the system must clear its pages
    call: float


Table = dict[str, list[tuple[float, float, float, float, float]]]

# For each kind of kernel that PyTorch runs, by pass. The planner prices a warm run at its best, so
# specconv has an entry too: in a model, caches are cold and results are fresh.
# AVX-512's were fitted without plain layers; its "thin" is a copy of "dense", and its "matrix" of
# "im2col". SSE2 and NEON were never timed, and take AVX2's.
AVX512_PRICES: Table = {
    "dense": [(1, 44, 45, 0, 5e5), (1.1, 30, 100, 0, 4.4e5), (1.1, 65, 90, 0, 4e5)],
    "thin": [(1, 44, 45, 0, 5e5), (1.1, 30, 100, 0, 4.4e5), (1.1, 65, 90, 0, 4e5)],
    "depthwise": [(2.1, 22, 110, 0, 7e5), (2.2, 32, 150, 0, 9e5), (40, 9, 900, 0, 2e5)],
    "narrow depthwise": [(3, 15, 70, 0, 2e5), (3, 20, 150, 0, 2e5), (4, 15, 50, 0, 2e5)],
    "im2col": [(1.2, 14, 80, 10, 1e5), (1.2, 12, 80, 10, 1e5), (1.4, 25, 80, 10, 1e5)],
    "matrix": [(1.2, 14, 80, 10, 1e5), (1.2, 12, 80, 10, 1e5), (1.4, 25, 80, 10, 1e5)],
    "specconv": [(1.6, 0, 0, 0, 3e5)],
}
AVX2_PRICES: Table = {
    "dense": [(0.97, 3.4, 75, 550, 5.5e5), (1.1, 6.8, 59, 180, 6.4e5), (1.4, 1.5, 27, 150, 6.5e5)],
    "thin": [(1.3, 4.8, 1, 160, 1.5e6), (0.12, 430, 290, 81, 2.4e6), (1.2, 7.6, 340, 180, 6.4e5)],
    "depthwise": [(2.6, 5.5, 12, 320, 5.4e5), (2.4, 5, 31, 290, 6.7e5), (14, 16, 1700, 82, 5.8e5)],
    "narrow depthwise": [
        (2.8, 12, 27, 430, 5.1e5),
        (0.16, 30, 69, 140, 6.7e5),
        (0.3, 47, 33, 140, 6e5),
    ],
    "im2col": [(0.068, 44, 420, 10, 6.8e4), (0.34, 73, 80, 10, 1.9e5), (0.086, 62, 410, 10, 1.6e5)],
    "matrix": [(1.9, 12, 1, 10, 1.7e5), (2.1, 8.6, 1, 10, 2.4e5), (2, 7.5, 1, 10, 2e5)],
    "specconv": [(1.3, 1.1, 0.77, 4.4, 2.1e5)],
}


class Work(NamedTuple):
    """One call. A transposed convolution's passes are those of the one that it transposes."""

    problem: Problem
    passes: Passes
    channels_last: bool
    on_onednn: bool
    isa: str
    threads: int
    has_bfloat16: bool = False


def objection_to_plan(work: Work, planned_cycles: float) -> str | None:
    """Why PyTorch should run the call, or None."""
    prices = price_list(work.isa)
    theirs = COLD_CALL_CYCLES + sum(
        _cost(each, count_work(work, one))
        for one, each in zip(PRICED_PASSES, prices[kernel_kind(work)], strict=True)
        if one in work.passes
    )
    gain = theirs / _cost(prices["specconv"][0], count_our_work(work, planned_cycles))
    required = 1 if work.isa == "avx2" else ROUGH_PRICE_MARGIN
    return None if gain >= required else f"no faster by estimate ({gain:.2f}x)"


def price_list(isa: str) -> dict[str, list[Prices]]:
    table = AVX512_PRICES if isa == "avx512" else AVX2_PRICES
    return {kind: [Prices(*each) for each in entry] for kind, entry in table.items()}


def _cost(prices: Prices, counts: tuple[float, ...]) -> float:
    return sum(price * count for price, count in zip(prices, counts, strict=True))


def is_depthwise(problem: Problem) -> bool:
    return problem.groups > 1 and problem.weight_shape[:2] == (problem.groups, 1)


def kernel_kind(work: Work) -> str:
    problem = work.problem
    if not work.on_onednn:
        return "matrix" if prod(problem.weight_shape[2:]) == 1 else "im2col"
    if not is_depthwise(problem):
        group_channels = min(problem.weight_shape[1], problem.weight_shape[0] // problem.groups)
        return "dense" if group_channels >= 8 else "thin"
    return "depthwise" if problem.weight_shape[-1] > 3 else "narrow depthwise"


def count_work(work: Work, one_pass: Passes) -> tuple[float, ...]:
    """How many of each thing in `Prices` fall to one thread."""
    problem = work.problem
    lanes = VECTOR_BYTES.get(work.isa, 16) // max(problem.item_bytes, 4)
    out_channels, group_inputs, *_ = problem.weight_shape
    in_lanes = group_inputs if one_pass == Passes.INPUT_GRAD else out_channels // problem.groups
    if kernel_kind(work).endswith("depthwise"):
        in_lanes = problem.groups
    products = problem.output_shape[0] * out_channels * group_inputs * _taps_within_image(problem)
    vectors = products * ceil(in_lanes / lanes) / in_lanes
    is_bfloat16 = problem.item_bytes == 2 and not problem.is_float16
    if is_bfloat16 and work.has_bfloat16 and kernel_kind(work) == "dense":
        vectors /= 2  # an instruction takes two terms
    lines, copied_lines, fresh_lines = _lines(work, one_pass)
    if kernel_kind(work) == "im2col":
        unfolded_bytes = products * problem.groups / out_channels * problem.item_bytes
        copied_lines = unfolded_bytes / LINE_BYTES / work.threads
    return vectors / work.threads, lines, copied_lines, fresh_lines, 1


def count_our_work(work: Work, planned_cycles: float) -> tuple[float, ...]:
    passes = [_lines(work, one) for one in PRICED_PASSES if one in work.passes]
    return planned_cycles, *map(sum, zip(*passes, strict=True)), 1


def _lines(work: Work, one_pass: Passes) -> tuple[float, float, float]:
    problem = work.problem
    results = (problem.output_shape, problem.input_shape, problem.weight_shape)
    sizes = [prod(shape) * problem.item_bytes for shape in results]
    allocated = [sizes[PRICED_PASSES.index(one_pass)], *([] if work.channels_last else sizes)]
    moved_bytes = sum(sizes) * min(1, 0.3 + sum(sizes) / CACHED_BYTES)
    fresh_bytes = sum(size for size in allocated if size >= FRESH_BYTES)
    lines, fresh_lines = (each / LINE_BYTES / work.threads for each in (moved_bytes, fresh_bytes))
    return lines, 0 if work.channels_last else lines, fresh_lines


def _taps_within_image(problem: Problem) -> float:
    """Pairs of an output position and a tap, less those in the padding, which oneDNN skips."""
    pairs = 1.0
    for axis, taps in enumerate(problem.weight_shape[2:]):
        stride, outputs = problem.stride[axis], problem.output_shape[2 + axis]
        offsets = np.arange(taps, dtype=float) * problem.dilation[axis]
        starts = offsets - problem.padding_before[axis]
        first, end = (
            np.ceil((edge - starts) / stride).clip(0, outputs)
            for edge in (0, problem.input_shape[2 + axis])
        )
        pairs *= max(float((end - first).sum()), outputs)
    return pairs
