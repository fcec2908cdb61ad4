"""Times each operator alone, beside ONNX Runtime, and lists the worst first.

An image is timed in two layouts. `first` is the plain file. In `last`, specconv's arrays have their
channels last, as between its convolutions, while ONNX Runtime keeps the plain file: so neither side
pays for a transpose. Every result is checked against ONNX Runtime's. Exits with 1 if one differs.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import specconv
from bench.common import machine, output
from bench.common.operator_cases import CASES
from bench.common.operator_files import Array, Case, to_channels_last
from bench.common.timing import MIN_ROUNDS, Contender, race

TOLERANCE = 1e-4
PEER = "ONNX Runtime"


class Peer:
    """Its threads spin between calls, as ours do. So a session lasts only for a turn."""

    def __init__(self, model: onnx.ModelProto, feeds: Mapping[str, Array], threads: int) -> None:
        self._file, self._feeds = model.SerializeToString(), feeds
        self._settings = onnxruntime.SessionOptions()
        self._settings.intra_op_num_threads, self._settings.log_severity_level = threads, 3

    @contextmanager
    def turn(self) -> Iterator[None]:
        time.sleep(0.008)  # for our threads to stop spinning
        providers = ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(self._file, self._settings, providers)
        self.run()
        yield
        del self._session

    def run(self) -> Any:
        return self._session.run(None, self._feeds)


def agree(results: Array | tuple[Array, ...], expected: Sequence[Array]) -> bool:
    def is_near(result: Array, exact: Array) -> bool:
        if result.shape != exact.shape or result.dtype != exact.dtype:
            return False
        if exact.dtype.kind != "f":
            return np.array_equal(result, exact)
        return bool(np.abs(result - exact).max() <= TOLERANCE * np.abs(exact).max())

    results = results if isinstance(results, tuple) else (results,)
    return len(results) == len(expected) and all(map(is_near, results, expected))


def measure(case: Case, threads: int, budget_seconds: float, path: Path) -> list[output.Row]:
    random = np.random.default_rng(0)
    feeds = {name: fed.draw(random) for name, fed in case.inputs.items()}
    layouts = ["first", "last"] if case.has_layouts() else ["first"]
    turn_seconds = budget_seconds / (1 + len(layouts)) / MIN_ROUNDS
    peer = Peer(case.model(), feeds, threads)
    field = {PEER: Contender({"run": peer.run}, peer.turn, turn_seconds)}
    expected, is_correct = field[PEER].warm_up()["run"], {}
    for layout in layouts:
        onnx.save(case.model(expected, channels_last=layout == "last"), path)
        if layout == "last":
            expected = list(map(to_channels_last, expected))
            images = (name for name, fed in case.inputs.items() if fed.is_image)
            feeds = feeds | {name: to_channels_last(feeds[name]) for name in images}
        run = partial(specconv.Model(path, threads=threads), *feeds.values())
        field[layout] = Contender({"run": run}, turn_seconds=turn_seconds)
        is_correct[layout] = agree(field[layout].warm_up()["run"], expected)
    race(field, budget_seconds)
    return [
        {
            "operator": case.name,
            "case": str(case),
            "channels": layout if len(layouts) > 1 else None,
            f"{PEER} µs": 1e6 * field[PEER].seconds(),
            "specconv µs": 1e6 * field[layout].seconds(),
            "speed-up": field[PEER].seconds() / field[layout].seconds(),
            "correct": "yes" if is_correct[layout] else "no",
        }
        for layout in layouts
    ]


def summary(rows: Sequence[output.Row]) -> output.Row:
    ratios = output.numbers(rows, "speed-up")
    return {
        "cases": len(ratios),
        **output.geometric_means(rows, ["speed-up"]),
        "the least": min(ratios),
        "under 1": sum(ratio < 1 for ratio in ratios),
        "under 0.5": sum(ratio < 0.5 for ratio in ratios),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = sorted({case.name for case in CASES})
    parser.add_argument("--operator", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds a case (default: 0.1)")
    output.add_common_options(parser)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows: list[output.Row] = []
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in CASES if case.name in options.operator):
            rows += measure(case, options.threads, options.budget, Path(folder) / "case.onnx")
    rows.sort(key=lambda row: output.numbers([row], "speed-up"))
    output.publish(
        options.out / "operators",
        rows,
        f"{machine.describe()}, {PEER} {onnxruntime.__version__}.",
        output.markdown(rows),
        output.markdown([summary(rows)]),
    )
    return 0 if all(row["correct"] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
