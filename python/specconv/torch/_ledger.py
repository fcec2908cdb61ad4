"""Who ran what, and for how long: `report` and `stats`."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from specconv import _core, _report

MAX_ROWS = 1000


class Entry(NamedTuple):
    layer: str
    passes: str
    accelerated: bool
    how: str  # the algorithm and tile, or why PyTorch has the call
    place: str = ""  # the file and line of compiled code that is left to PyTorch


class Tally(NamedTuple):
    seconds: float = 0
    calls: int = 0


_UNLISTED = Entry("", "", False, "")  # sums the rows past MAX_ROWS
# A fused part is one graph of the core. This row gets its time, less that of its steps.
AROUND_PARTS = Entry("around fused parts", "both", True, "planning, views and copies")
_rows: dict[Entry, Tally] = {}
_totals = {"accelerated": 0, "fallback": 0}
_noted_seconds = 0.0
_models: weakref.WeakSet[_core.Model] = weakref.WeakSet()


def note(entry: Entry, seconds: float, times: int = 1) -> None:
    global _noted_seconds
    _noted_seconds += seconds
    if len(_rows) >= MAX_ROWS and entry not in _rows and entry != AROUND_PARTS:
        entry = _UNLISTED
    spent, calls = _rows.get(entry, (0, 0))
    _rows[entry] = Tally(spent + seconds, calls + times)


def count_convolution(entry: Entry, seconds: float) -> None:
    _totals["accelerated" if entry.accelerated else "fallback"] += 1
    note(entry, seconds)


def count_part(convolutions: int, seconds: float) -> None:
    """Counts one pass of a fused part."""
    _totals["accelerated"] += convolutions
    note(AROUND_PARTS, seconds)


def watch(model: _core.Model) -> None:
    """Adds the model's steps to the report. Call `retire` before dropping it, to keep them."""
    _models.add(model)


def retire(model: _core.Model) -> None:
    _models.discard(model)
    for tally, entry in _rows_of(model):
        note(entry, *tally)
        note(AROUND_PARTS, -tally.seconds, 0)


def _rows_of(model: _core.Model) -> Iterator[tuple[Tally, Entry]]:
    for step in _report.timings_of(model):
        if step.is_backward and step.seconds == 0:  # it has not run
            continue
        passes, how = "backward" if step.is_backward else "forward", f"{step.method} {step.work}"
        yield (
            Tally(step.seconds, step.calls),
            Entry(f"{step.layer}: {step.result}", passes, True, how.strip()),
        )


def rows() -> dict[Entry, Tally]:
    return dict(_rows)


def seconds() -> float:
    """All the time noted so far. An outer timer subtracts it, so that nothing counts twice."""
    return _noted_seconds


def stats() -> dict[str, int]:
    """Calls since `reset_stats`: {"accelerated": by specconv, "fallback": left to PyTorch}.

    A convolution's forward pass is one call, and its backward pass another.
    """
    return dict(_totals)


def reset_stats() -> None:
    """Empties `stats` and `report`."""
    _rows.clear()
    _totals.update(accelerated=0, fallback=0)
    for model in list(_models):
        model.reset_profiles()


def report() -> str:
    """A summary, then what ran since `reset_stats`, the longest first: on whom, and how or why.

    The time that compiled code left to PyTorch follows, by reason and by line of source.
    """
    seen = rows()
    unlisted = seen.pop(_UNLISTED, Tally())
    steps = [row for model in list(_models) for row in _rows_of(model)]
    if around := seen.get(AROUND_PARTS):
        rest = around.seconds - sum(tally.seconds for tally, _ in steps)
        seen[AROUND_PARTS] = Tally(max(rest, 0), around.calls)
    listed = [(tally, entry) for entry, tally in seen.items() if tally.calls] + steps
    if not listed:
        return "specconv has seen no convolution"
    total = unlisted.seconds + sum(tally.seconds for tally, _ in listed)
    ours = sum(tally.seconds for tally, entry in listed if entry.accelerated)
    table = [(*_report.TIME_HEADER, "calls", "ran on", "layer", "passes", "how or why")]
    for tally, (layer, passes, accelerated, how, _) in sorted(listed, reverse=True):
        runner = "specconv" if accelerated else "PyTorch"
        table.append(
            (*_report.time_cells(*tally, total), str(tally.calls), runner, layer, passes, how)
        )
    summary = (
        f"calls: {_totals['accelerated']} accelerated, {_totals['fallback']} fallback; "
        f"time: {1e3 * ours:.1f} ms on specconv, of the {1e3 * total:.1f} ms below"
    )
    more = [f"and {unlisted.calls} calls past the first {MAX_ROWS} rows"] if unlisted.calls else []
    return "\n".join([summary, *_report.aligned(table), *more, *_reasons(listed, total)])


def _reasons(listed: list[tuple[Tally, Entry]], total: float) -> list[str]:
    spent: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for tally, entry in listed:
        if entry.place:
            spent[entry.how][entry.place] += tally.seconds
    table = [("total ms", _report.TIME_HEADER[1], "not fused, and where")]
    for why, places in sorted(spent.items(), key=lambda pair: -sum(pair[1].values())):
        table.append((*_report.time_cells(sum(places.values()), 1, total), why))
        for place in sorted(places, key=places.__getitem__, reverse=True):
            table.append((*_report.time_cells(places[place], 1, total), f"  {place}"))
    return ["", *_report.aligned(table)] if spent else []
