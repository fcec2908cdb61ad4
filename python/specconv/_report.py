"""The tables of `report()`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specconv import _core

TIME_HEADER = ("      ms", " share")


class Timing(NamedTuple):
    seconds: float
    calls: int
    work: str
    method: str
    result: str
    layer: str
    is_backward: bool


def timings_of(model: _core.Model) -> list[Timing]:
    return [
        Timing(seconds, runs, work, method, shape_text(shape), name, is_backward)
        for runs, steps in model.profiles()
        for name, work, method, shape, seconds, is_backward in steps
        if runs > 0
    ]


def timings_over_sizes(model: _core.Model) -> list[Timing]:
    """Each step once, with the method and the result that it had at the latest size."""
    merged: dict[tuple[str, str, int], Timing] = {}
    for runs, steps in model.profiles():
        seen: Counter[tuple[str, str]] = Counter()
        for name, work, method, shape, seconds, is_backward in steps if runs > 0 else ():
            seen[name, work] += 1
            key = name, work, seen[name, work]
            sums = merged.get(key, Timing(0, 0, work, method, shape_text(shape), name, is_backward))
            merged[key] = sums._replace(seconds=sums.seconds + seconds, calls=sums.calls + runs)
    return list(merged.values())


def shape_text(shape: Iterable[object]) -> str:
    return "x".join(map(str, shape)) or "1"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def time_cells(seconds: float, calls: int, total: float) -> tuple[str, str]:
    """The time of one call, and the share of all calls."""
    return f"{1e3 * seconds / calls:8.3f}", f"{seconds / (total or 1):6.1%}"
