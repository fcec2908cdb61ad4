"""Times `specconv.Model` beside ONNX Runtime, OpenVINO and ncnn on the same ONNX files.

The speed-up is over the fastest of the three. Every result is checked against ONNX Runtime's, and
a peer whose result differs, or that cannot run the file, is left out. Exits with 1 if ours differs.
"""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch

from bench.common import machine, output, runtimes, served
from bench.common.runtimes import after_a_pause, error_of
from bench.common.timing import Contender, race

TOLERANCE = 1e-4
PEER_TOLERANCE = 1e-2
BATCHES = {"six": (1, 8), "plain": (1,), "dense": (1,), "unseen": (1,)}
COMPILED = {"compile": "specconv", "Inductor": "inductor"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names, peers = list(served.SERVED), list(runtimes.PEERS)
    parser.add_argument("--network", nargs="+", choices=names, default=names)
    parser.add_argument("--peer", nargs="*", choices=peers, default=peers)
    parser.add_argument("--batch", type=output.positive, help="in place of the usual sizes")
    parser.add_argument("--budget", type=float, default=6, help="seconds a row (default: 6)")
    parser.add_argument(
        "--compiled",
        nargs="+",
        choices=COMPILED,
        default=[],
        help="at batch 1, also time torch.compile with freezing, on specconv or on Inductor",
    )
    parser.add_argument("--bfloat16", action="store_true", help="for specconv and OpenVINO")
    parser.add_argument("--report", action="store_true", help="print each step's time")
    output.add_common_options(parser)
    return parser.parse_args()


def compiled(name: str, backend: str) -> runtimes.Runner:
    fast = torch.compile(served.build(name), backend=backend, options={"freezing": True})
    return torch.no_grad()(lambda x: fast(torch.from_numpy(x)).numpy())


def line_up(
    name: str, x: runtimes.Array, options: argparse.Namespace
) -> dict[str, runtimes.Runner]:
    def file_for(batch: int) -> Path:
        return served.onnx_file(name, batch, options.out / "models")

    torch.compiler.reset()
    if options.bfloat16:  # ONNX Runtime then only gives the expected result
        path = file_for(len(x))
        return {
            "specconv": runtimes.with_specconv(path, options.threads, "bfloat16"),
            "int16": runtimes.with_specconv(path, options.threads, "int16"),
            "OpenVINO": runtimes.with_openvino(path, options.threads, "bf16"),
            "ONNX Runtime": runtimes.with_onnx_runtime(path, options.threads),
        }
    runners = {
        "specconv": runtimes.with_specconv(file_for(len(x)), options.threads),
        "int16": runtimes.with_specconv(file_for(len(x)), options.threads, "int16"),
    }
    for peer in dict.fromkeys(["ONNX Runtime", *options.peer]):
        try:
            path = file_for(1 if peer == "ncnn" else len(x))
            runners[peer] = runtimes.PEERS[peer](path, options.threads)
        except (RuntimeError, subprocess.CalledProcessError) as error:
            print(f"{name}: {peer} is left out: {error}", file=sys.stderr)
    return runners | {
        side: compiled(name, COMPILED[side]) for side in options.compiled if len(x) == 1
    }


def measure(name: str, batch: int, options: argparse.Namespace) -> output.Row:
    x = served.example(name, batch).numpy()
    runners = line_up(name, x, options)
    expected = runners["ONNX Runtime"](x)
    errors = {side: error_of(run(x), expected) for side, run in runners.items()}
    allowed, allowed_to_peers = TOLERANCE, PEER_TOLERANCE
    if options.bfloat16:
        del runners["ONNX Runtime"]
        allowed, allowed_to_peers = 2 * errors["OpenVINO"], 1
    field = {}
    for side, run in runners.items():
        if side in runtimes.PEERS and not errors[side] <= allowed_to_peers:
            print(f"{name}: {side} is left out: its error is {errors[side]:.2g}", file=sys.stderr)
        else:
            field[side] = Contender({"run": partial(run, x)}, after_a_pause, turn_seconds=0.1)
    race(field, options.budget)
    if options.report:
        print(runners["specconv"].report(), file=sys.stderr)  # type: ignore[attr-defined]
    seconds = {side: contender.seconds() for side, contender in field.items()}
    best_peer = min(value for side, value in seconds.items() if side in runtimes.PEERS)
    error = max(errors["specconv"], errors.get("compile", 0))
    row: output.Row = {"network": name, "family": served.SERVED[name].family, "batch": batch}
    row |= {f"{side} ms": 1e3 * value for side, value in seconds.items()}
    row["speed-up"] = best_peer / seconds["specconv"]
    row |= runtimes.int16_columns(best_peer / seconds["int16"], errors["int16"])
    return row | {"error": error, "correct": "yes" if error <= allowed else "no"}


def main() -> int:
    options = parse_arguments()
    torch.set_num_threads(options.threads)
    groups: dict[str, list[output.Row]] = {}
    for name in options.network:
        family = served.SERVED[name].family
        for batch in [options.batch] if options.batch else BATCHES[family]:
            row = measure(name, batch, options)
            groups.setdefault(f"{family}, batch {batch}", []).append(row)
            print(f"{name}, batch {batch}: {output.cell(row['speed-up'])}x", file=sys.stderr)
    return output.publish_groups(options.out / "inference", machine.describe(), "networks", groups)


if __name__ == "__main__":
    sys.exit(main())
