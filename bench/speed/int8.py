"""Times `specconv.Model` beside ONNX Runtime and OpenVINO on the same int8 files.

It also gives the most memory that a new process gains from loading a file and running it, and each
result's distance from the float32 file's. Exits with 1 if ours is further than ONNX Runtime's.
"""

import argparse
import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from bench.common import output, runtimes
from bench.common.quantized import quantize
from bench.common.timing import Contender, race
from bench.speed.large import megabytes

# Each rounds its near ties its own way, which moves the distance by a few percent.
SLACK = 1.1
DENSE = {"vgg16_bn": 8, "unet": 1, "edsr": 1}
PLAIN = dict.fromkeys(
    ("resnet18", "resnet50", "mobilenet_v3_large", "efficientnet_b0", "detector"), 1
)
PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}


def load(side: str, path: Path, threads: int) -> runtimes.Runner:
    return runtimes.PEERS.get(side, runtimes.with_specconv)(path, threads)


def peak_megabytes(side: str, path: Path, x: runtimes.Array, threads: int) -> float:
    """For a new process, once it has imported the runtime."""
    importlib.import_module(PEERS.get(side, side))
    before = megabytes("VmRSS")
    run = load(side, path, threads)
    run(x), run(x)
    return megabytes("VmHWM") - before


def distance(result: object, expected: object) -> float:
    got, wanted = (np.concatenate(runtimes.outputs_of(each), None) for each in (result, expected))
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def measure(name: str, batch: int, options: argparse.Namespace) -> output.Row:
    from onnxruntime.quantization import QuantType

    from bench.common import served  # it loads PyTorch, which the measuring processes must not

    x, real = (
        served.example(name, batch).numpy(),
        served.onnx_file(name, batch, options.out / "models"),
    )
    path = real.with_suffix(f".{options.activations}.onnx")
    if not path.exists():
        is_signed = options.activations == "int8"
        quantize(
            real,
            path,
            [{"x": x}],
            per_channel=True,
            activation_type=QuantType.QInt8 if is_signed else QuantType.QUInt8,
            extra_options={"ActivationSymmetric": is_signed},
        )
    expected = runtimes.with_onnx_runtime(real, options.threads)(x)
    peers = list(dict.fromkeys(["ONNX Runtime", *options.peer]))
    runners = {side: load(side, path, options.threads) for side in ("specconv", *peers)}
    errors = {side: distance(run(x), expected) for side, run in runners.items()}
    field = {
        side: Contender({"run": partial(run, x)}, runtimes.after_a_pause, turn_seconds=0.1)
        for side, run in runners.items()
    }
    race(field, options.budget)
    row: output.Row = {"network": name, "batch": batch}
    row |= {f"{side} ms": 1e3 * contender.seconds() for side, contender in field.items()}
    row["speed-up"] = min(field[peer].seconds() for peer in peers) / field["specconv"].seconds()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for side in runners:
            row[f"{side} MB"] = pool.submit(peak_megabytes, side, path, x, options.threads).result()
    row |= {f"{side} error": error for side, error in errors.items()}
    return row | {
        "correct": "yes" if errors["specconv"] <= SLACK * errors["ONNX Runtime"] else "no"
    }


def main() -> int:
    from bench.common import machine

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", nargs="+", choices=DENSE | PLAIN, default=list(DENSE | PLAIN))
    parser.add_argument("--peer", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--activations",
        choices=("uint8", "int8"),
        default="uint8",
        help="int8 is symmetric (%(default)s)",
    )
    parser.add_argument("--budget", type=float, default=4, help="seconds a row (default: 4)")
    output.add_common_options(parser)
    options = parser.parse_args()
    groups: dict[str, list[output.Row]] = {}
    for name in options.network:
        row = measure(name, (DENSE | PLAIN)[name], options)
        groups.setdefault("dense" if name in DENSE else "plain", []).append(row)
    return output.publish_groups(options.out / "int8", machine.describe(), "networks", groups)


if __name__ == "__main__":
    sys.exit(main())
