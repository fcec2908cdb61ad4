"""Simulates many cores on one thread: networks at batch 1, and the command's training.

simulated_cores.hpp has the method. Every result is checked against that of one core, and the exit
status is 1 if one differs.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.common import output, served

TOLERANCE = 1e-3
NETWORKS = [name for name, network in served.SERVED.items() if network.family != "unseen"]
TRAINED_MODEL = "lenet5"
STEPS_FOR_A_RUN = 20  # a training step is short, so it can be repeated more often

Simulation = dict[str, Any]  # a line that simulate_cores prints


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--network", nargs="*", choices=list(served.SERVED), default=NETWORKS)
    add("--batch", nargs="*", type=output.positive, default=[32, 128], help="of LeNet-5's training")
    add("--cores", nargs="+", type=output.positive, default=[2, 4, 8, 16, 64])
    add("--runs", type=output.positive, default=15, help="at each number of cores (%(default)s)")
    add("--steps", action="store_true", help="print each step's simulated time too")
    add("--build", type=Path, default=Path("build/release"), help="(%(default)s)")
    add("--out", type=Path, default=Path("build/bench"), help="results' folder (%(default)s)")
    return parser.parse_args()


def simulate(options: argparse.Namespace, *words: object) -> list[Simulation]:
    """On one core, and then on each number that was asked for."""
    command = options.build / "bench/speed/simulate_cores", *words, 1, *options.cores
    lines = subprocess.check_output(list(map(str, command)), text=True).splitlines()
    return [json.loads(line) for line in lines]


def speed_ups(name: str, kind: str, simulations: Sequence[Simulation]) -> output.Row:
    one, *many = simulations
    is_right = all(each["error"] is not None and each["error"] <= TOLERANCE for each in many)
    return {
        "network": name,
        "kind": kind,
        "one core, ms": 1e3 * one["seconds"],
        **{f"{each['cores']} cores": one["seconds"] / each["seconds"] for each in many},
        "correct": "yes" if is_right else "no",
    }


def step_table(simulations: Sequence[Simulation]) -> list[output.Row]:
    rows: dict[str, output.Row] = {}
    for simulation in simulations:
        column = f"µs on {simulation['cores']}"
        for step in simulation["steps"]:
            facts = {"step": step["name"], "work": step["work"], "shape": str(step["shape"])}
            row = rows.setdefault(step["name"], facts)
            row[column] = sum(output.numbers([row], column)) + 1e6 * step["seconds"]
    return list(rows.values())


def main() -> int:
    options = parse_arguments()
    rows = []
    for name in options.network:
        path = served.onnx_file(name, 1, options.out / "models")
        simulations = simulate(options, path, options.runs)
        rows.append(speed_ups(name, "inference", simulations))
        if options.steps:
            print(name, output.markdown(step_table(simulations)), sep="\n\n", end="\n\n")
    for batch in options.batch:
        words = "--train", TRAINED_MODEL, batch, STEPS_FOR_A_RUN * options.runs
        name = f"{TRAINED_MODEL}, a step of {batch}"
        rows.append(speed_ups(name, "training", simulate(options, *words)))
    note = "Simulated speed-ups over one core."
    output.publish(options.out / "cores", rows, note, output.markdown(rows))
    return 0 if all(row["correct"] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
