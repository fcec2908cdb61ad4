"""Exact sums of integers, from convolutions in float64."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# For sums below 2 ** SUM_BITS, a transform's error in float64 is far below 0.5, and rounds away.
SUM_BITS = 40


def are_integers(*arrays: Array) -> bool:
    return all(array.dtype.kind in "biu" for array in arrays)


def largest_magnitude(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def exact_sums(convolve: Callable[[Array, Array], Array], a: Array, b: Array, terms: int) -> Array:
    """`convolve(a, b)`, whose results have at most `terms` terms each.

    Returns whole numbers in float64 if the operands are small, or else int64 or, where only that
    holds them, uint64. Raises OverflowError if neither does.
    """
    a_bits, b_bits = (max(largest_magnitude(array).bit_length(), 1) for array in (a, b))
    room = max(SUM_BITS - terms.bit_length(), 2)
    if a_bits + b_bits <= room:
        sums = convolve(a.astype(np.float64), b.astype(np.float64))
        return np.rint(sums, out=sums)

    def digits_needed(a_width: int) -> int:
        return -(a_bits // -a_width) * -(b_bits // -(room - a_width))

    a_width = min(range(1, room), key=digits_needed)
    b_digits = _digits(b, b_bits, room - a_width)
    by_place: defaultdict[int, Any] = defaultdict(int)
    for a_place, a_digit in _digits(a, a_bits, a_width).items():
        for b_place, b_digit in b_digits.items():
            by_place[a_place + b_place] += np.rint(convolve(a_digit, b_digit)).astype(np.int64)
    return _joined(by_place)


def _digits(integers: Array, bits: int, width: int) -> dict[int, Array]:
    """Digits of `width` bits, keyed by the place of their lowest bit. Only the top is signed."""
    wide = integers.astype(np.uint64 if integers.dtype.kind == "u" else np.int64)
    *low, high = range(0, bits, width)
    digits = {place: (wide >> place) & ((1 << width) - 1) for place in low} | {high: wide >> high}
    return {place: digit.astype(np.float64) for place, digit in digits.items()}


def _joined(by_place: dict[int, Array]) -> Array:
    """Adds the places up twice, in int64 and in float64. The two differ if the first overflows."""
    above = max(by_place)
    wrapped: Any = 0
    rough: Any = 0.0
    for place in sorted(by_place, reverse=True):
        wrapped = (wrapped << (above - place)) + by_place[place]
        rough = rough * 2.0 ** (above - place) + by_place[place]
        above = place
    for sums in (np.asarray(wrapped), wrapped.view(np.uint64)):
        if np.all(np.abs(rough - sums) < 2.0**63):
            return sums
    raise OverflowError("the sums do not fit in 64 bits: convert the arrays to float64")
