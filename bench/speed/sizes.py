"""Times `specconv.Model` with an input size in every call that it has never seen.

That is set beside its time at the same sizes when they are repeated, and beside ONNX Runtime's at
new ones. Every result at a new size is checked against ONNX Runtime's. Exits with 1 if one differs.
"""

import argparse
import itertools
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.common import machine, output, runtimes, served
from bench.common.published import PUBLISHED, fetch

TOLERANCE = 1e-3
SIZES_IN_TURN = 20  # of one side, before the next has its turn


class Sizes(NamedTuple):
    heights: range
    widths: range

    def __str__(self) -> str:
        return " x ".join(
            f"{axis[0]}-{axis[-1]}" if len(axis) > 1 else str(axis[0]) for axis in self
        )

    def images(self, count: int, rng: np.random.Generator) -> list[runtimes.Array]:
        """Each of another size, in no order."""
        sizes = rng.permutation(list(itertools.product(*self)))[:count]
        return [rng.standard_normal((1, 3, *size), np.float32) for size in sizes]


LINES = Sizes(range(48, 49), range(100, 401))
PHOTOS = Sizes(range(160, 321), range(160, 321))
# Detectors take multiples of 32.
CROPS = Sizes(range(64, 321, 32), range(64, 385, 32))
FRAMES = Sizes(range(320, 641, 32), range(480, 801, 32))
PAGES = Sizes(range(640, 993, 32), range(640, 993, 32))
NETWORKS = {
    "ppocr4_det": (CROPS, PAGES),
    "ppocr6_det": (CROPS, PAGES),
    "ppocr4_rec": (LINES,),
    "ppocr_cls": (LINES,),
    "yunet": (CROPS, FRAMES),
    "mobilenet_v3_large": (LINES, PHOTOS),
    "resnet18": (LINES, PHOTOS),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--network", nargs="+", choices=list(NETWORKS), default=list(NETWORKS))
    parser.add_argument("--files", type=Path, help="a folder of the files that are in no wheel")
    parser.add_argument("--sizes", type=output.positive, default=80, help="a round (default: 80)")
    parser.add_argument("--rounds", type=output.positive, default=3, help="each with a new model")
    output.add_common_options(parser)
    return parser.parse_args()


def file_of(name: str, options: argparse.Namespace) -> Path:
    if name in PUBLISHED:
        return fetch(name, options.files)
    path: Path = options.out / "models" / f"{name}_any_size.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    return served.export(served.build(name), served.example(name, 1), path, free_axes=[2, 3])


class Call(NamedTuple):
    ms: float
    result: Any


def timed(run: runtimes.Runner, image: runtimes.Array) -> Call:
    image = image.copy()  # so that each call finds it in the same caches
    start = time.perf_counter()
    result = run(image)
    return Call(1e3 * (time.perf_counter() - start), result)


def one_round(path: Path, images: Sequence[runtimes.Array], threads: int) -> dict[str, float]:
    """Means over all images but the first, whose call also prepares the weights."""
    changing, repeating = (runtimes.with_specconv(path, threads) for _ in range(2))
    peer = runtimes.with_onnx_runtime(path, threads)
    new, repeated, theirs = [], [], []
    for start in range(0, len(images), SIZES_IN_TURN):
        turn = images[start : start + SIZES_IN_TURN]
        with runtimes.after_a_pause():
            theirs += [timed(peer, image) for image in turn]
        with runtimes.after_a_pause():
            for image in turn:
                repeating(image)
                repeating(image)
                repeated.append(timed(repeating, image))
            new += [timed(changing, image) for image in turn]
    errors = [runtimes.error_of(a.result, b.result) for a, b in zip(new, theirs, strict=True)]
    calls = {"repeated ms": repeated, "new ms": new, "ONNX Runtime ms": theirs}
    means = {name: fmean(call.ms for call in some[1:]) for name, some in calls.items()}
    return means | {"error": float(np.max(errors))}


def measure(path: Path, sizes: Sizes, options: argparse.Namespace) -> output.Row:
    rng = np.random.default_rng(0)
    rounds = [
        one_round(path, sizes.images(options.sizes + 1, rng), options.threads)
        for _ in range(options.rounds)
    ]
    repeated, peer = (
        median(each[key] for each in rounds) for key in ("repeated ms", "ONNX Runtime ms")
    )
    extra = median(each["new ms"] - each["repeated ms"] for each in rounds)
    error = float(np.max([each["error"] for each in rounds]))
    return {
        "sizes": str(sizes),
        "repeated ms": repeated,
        "new ms": repeated + extra,
        "new over repeated": (repeated + extra) / repeated,
        "ONNX Runtime ms": peer,
        "speed-up": peer / (repeated + extra),
        "error": error,
        "correct": "yes" if error <= TOLERANCE else "no",
    }


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    try:
        paths = {name: file_of(name, options) for name in options.network}
    except (FileNotFoundError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    rows: list[output.Row] = [
        {"network": name, **measure(path, sizes, options)}
        for name, path in paths.items()
        for sizes in NETWORKS[name]
    ]
    output.publish(options.out / "sizes", rows, f"{machine.describe()}.", output.markdown(rows))
    return 0 if all(row["correct"] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
