"""Times a model's first answer, and its speed and memory when the input's size keeps changing."""

import argparse
import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import specconv

SIDES = (224, 192, 256, 160, 288, 208, 240, 320)


def resident_megabytes() -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def seconds_of(model: specconv.Model, side: int) -> float:
    images = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    start = time.perf_counter()
    model(images)
    return time.perf_counter() - start


def measure(path: Path, threads: int, rounds: int) -> dict[str, str | float | None]:
    """For a new process, so that nothing is loaded yet."""
    before, start = resident_megabytes(), time.perf_counter()
    model = specconv.Model(path, threads=threads)
    seconds_of(model, SIDES[0])
    first, one = time.perf_counter() - start, resident_megabytes() - before
    for side in SIDES:
        seconds_of(model, side)
    eight = resident_megabytes() - before

    # Each size is set against a model that has seen no other.
    alone = {side: specconv.Model(path, threads=threads) for side in SIDES}
    ratios = []
    for _ in range(rounds + 1):
        times = [(seconds_of(model, side), seconds_of(alone[side], side)) for side in SIDES]
        ratios.append(sum(shared for shared, _ in times) / sum(own for _, own in times))
    return {
        "first answer s": first,
        "MB, one size": one,
        "MB, eight": eight,
        "memory": eight / one,
        "time": statistics.median(ratios[1:]),
    }


def main() -> None:
    # These load PyTorch, which the measuring processes must not.
    import torch

    from bench.common import machine, output, served

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--network",
        nargs="+",
        default=["resnet50", "vgg16_bn"],
        choices=["resnet18", "resnet50", "vgg16_bn"],
    )
    parser.add_argument("--rounds", type=output.positive, default=5)
    output.add_common_options(parser)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    options.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in options.network:
        model, path = served.build(name), options.out / "any_size.onnx"
        # The exporter cannot write VGG's pooling to 7x7 for a free size.
        if name == "vgg16_bn":
            model.avgpool = torch.nn.Upsample((7, 7), mode="bilinear")
        served.export(model, served.example(name, 1), path, free_axes=[2, 3])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(
                {"network": name}
                | process.submit(measure, path, options.threads, options.rounds).result()
            )
        path.unlink()
    output.publish(options.out / "serving", rows, f"{machine.describe()}.", output.markdown(rows))


if __name__ == "__main__":
    main()
