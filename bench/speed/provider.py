"""Times ONNX Runtime with the provider and without, and `specconv.Model` where it runs the file.

Sessions have their default settings. Each call has other values than the last, and every output is
checked against that of ONNX Runtime alone. Exits with 1 if one differs.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

import onnxruntime_ep_specconv
import specconv
from bench.common import machine, output, runtimes
from bench.common.mixed_files import BOXES, MIXED, Mixed
from bench.common.published import PUBLISHED, fetch
from bench.common.timing import race
from bench.speed.published import INPUT_SETS, TOLERANCE, contender

ALONE, PROVIDER, MODEL = "ONNX Runtime", "with the provider", "Model"
PAUSE_SECONDS = 0.08  # by default, a session's threads spin for up to 50 ms after a call
LEAST_SCORE_GAP = 1e-5  # boxes that are closer could change places by rounding alone


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*PUBLISHED, *MIXED]
    parser.add_argument("--network", nargs="+", choices=names, default=names)
    parser.add_argument("--files", type=Path, help="a folder of the files that are in no wheel")
    parser.add_argument("--budget", type=float, default=6, help="seconds a row (default: 6)")
    parser.add_argument("--report", action="store_true", help="print what the provider took")
    output.add_common_options(parser)
    return parser.parse_args()


def with_session(path: Path, threads: int, providers: Sequence[str]) -> runtimes.Runner:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, settings, providers, enable_fallback=False)
    return runtimes.runner_of(session)


def published_case(name: str, files: Path | None) -> Mixed:
    return Mixed(lambda _: fetch(name, files), PUBLISHED[name].inputs)


def has_distinct_boxes(result: Any) -> bool:
    scores = result[1]
    return len(scores) == BOXES and bool(np.diff(-scores).min() > LEAST_SCORE_GAP)


def measure(name: str, case: Mixed, options: argparse.Namespace) -> output.Row:
    path, rng = case.file(options.out / "models"), np.random.default_rng(0)
    cpu = ["CPUExecutionProvider"]
    runners = {
        ALONE: with_session(path, options.threads, cpu),
        PROVIDER: with_session(path, options.threads, onnxruntime_ep_specconv.get_ep_names() + cpu),
    }
    input_sets = [case.inputs(rng) for _ in range(INPUT_SETS)]
    with contextlib.suppress(specconv.UnsupportedError):
        runners[MODEL] = runtimes.with_specconv(path, options.threads)
    results = {side: [run(*inputs) for inputs in input_sets] for side, run in runners.items()}
    error = float(np.max(list(map(runtimes.error_of, results[PROVIDER], results[ALONE]))))
    is_correct = error <= (case.tolerance or TOLERANCE)
    if case.has_boxes and not all(map(has_distinct_boxes, results[ALONE])):
        print(f"{name}: too few boxes, or a tie, so the check proves nothing", file=sys.stderr)
        is_correct = False
    field = {side: contender(run, input_sets) for side, run in runners.items()}
    for each in field.values():
        each.context = partial(runtimes.after_a_pause, PAUSE_SECONDS)
    race(field, options.budget)
    seconds = {side: each.seconds() for side, each in field.items()}
    row: output.Row = {"network": name}
    row |= {f"{side} ms": 1e3 * value for side, value in seconds.items()}
    row["speed-up"] = seconds[ALONE] / seconds[PROVIDER]
    row["over Model"] = seconds[MODEL] / seconds[PROVIDER] if MODEL in seconds else None
    return row | {"error": error, "correct": "yes" if is_correct else "no"}


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    onnxruntime_ep_specconv.register()
    kinds: dict[str, list[output.Row]] = {}
    for name in options.network:
        if name in PUBLISHED:
            kind, case = "published", published_case(name, options.files)
        else:
            kind, case = "mixed", MIXED[name]
        kinds.setdefault(kind, []).append(measure(name, case, options))
    if options.report:
        print(onnxruntime_ep_specconv.report(), file=sys.stderr)
    title = f"{machine.describe()}, ONNX Runtime {onnxruntime.__version__}"
    return output.publish_groups(options.out / "provider", title, "kind", kinds)


if __name__ == "__main__":
    sys.exit(main())
