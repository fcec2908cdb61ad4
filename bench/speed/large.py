"""Sets a network's time for each pixel of a very large image beside that for a small one.

It also gives the most memory that a process gains from loading the model to its last call, with the
result and without the input, beside ONNX Runtime's. Exits with 1 if their results differ.
"""

import argparse
import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from bench.common import runtimes

TOLERANCE = 1e-3
SHRINK = 8  # along each side of the small image
SAMPLED = 997  # of so many results, one is checked


class Figures(NamedTuple):
    small_ns: float
    large_ns: float
    megabytes: float
    sample: runtimes.Array


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def nanoseconds_a_pixel(run: runtimes.Runner, image: runtimes.Array, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run(image)
    return 1e9 * (time.perf_counter() - start) / calls / float(image[0, 0].size)


def measure(
    is_ours: bool, path: Path, shape: tuple[int, ...], options: argparse.Namespace
) -> Figures:
    """For a new process, so that its peak is this model's."""
    large = np.random.default_rng(0).standard_normal(shape, np.float32)
    height, width = (side // SHRINK // 8 * 8 for side in shape[2:])  # as a U-Net needs
    small = large[..., :height, :width].copy()
    before = megabytes("VmRSS")
    run = (runtimes.with_specconv if is_ours else runtimes.with_onnx_runtime)(path, options.threads)
    sample = run(large).ravel()[::SAMPLED].copy()
    run(small)
    rounds = [
        (nanoseconds_a_pixel(run, small, 2 * SHRINK), nanoseconds_a_pixel(run, large, 1))
        for _ in range(options.rounds if is_ours else 1)
    ]
    small_ns, large_ns = map(median, zip(*rounds, strict=True))
    return Figures(small_ns, large_ns, megabytes("VmHWM") - before, sample)


def main() -> int:
    # These load PyTorch, which the measuring processes must not.
    import torch

    from bench.common import machine, models, output, served, zoo

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=output.positive, nargs=2, default=(2160, 3840))
    parser.add_argument("--rounds", type=output.positive, default=5)
    output.add_common_options(parser)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    networks = {
        "thin U-Net": (zoo.UNet(2, (8, 16, 32, 64)), 1),
        "thin EDSR": (zoo.SuperResolver(width=16, blocks=4), 3),
    }
    options.out.mkdir(parents=True, exist_ok=True)
    rows: list[output.Row] = []
    for name, (model, channels) in networks.items():
        example, path = torch.randn(1, channels, 64, 64), options.out / "any_size.onnx"
        models.calibrate(model, example)
        served.export(model.eval(), example, path, free_axes=[2, 3])
        spawn, shape = multiprocessing.get_context("spawn"), (1, channels, *options.size)
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as process:
            ours, peer = (
                process.submit(measure, is_ours, path, shape, options).result()
                for is_ours in (True, False)
            )
        path.unlink()
        rows.append(
            {
                "network": name,
                "small ns": ours.small_ns,
                "large ns": ours.large_ns,
                "large over small": ours.large_ns / ours.small_ns,
                "ONNX Runtime ns": peer.large_ns,
                "MB": ours.megabytes,
                "ONNX Runtime MB": peer.megabytes,
                "correct": "yes"
                if runtimes.error_of(ours.sample, peer.sample) <= TOLERANCE
                else "no",
            }
        )
    output.publish(options.out / "large", rows, f"{machine.describe()}.", output.markdown(rows))
    return int(any(row["correct"] == "no" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
