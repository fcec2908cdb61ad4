"""Trains a network inside the enclave and outside it, in turns, and tests each model.

Each step is a new process, so the enclave's model is sealed, and opened again to predict.
Other options, such as --init and --size, go to both `train` commands.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from bench.common import output


def last_line(*words: object) -> Any:
    done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1]) if done.stdout.startswith("{") else None


def inside(options: argparse.Namespace, folder: Path) -> Any:
    owner, enclave = options.build / "specconv-owner", options.build / "specconv-enclave"
    key, public, identity, stream, model, query, answers = (
        folder / name
        for name in ("key", "public", "identity", "stream", "model", "query", "answers")
    )
    given = "--key", key, "--enclave", public, "--protect-nothing", "--data", options.data
    curve = "ec_paramgen_curve:P-256"
    last_line("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", curve, "-out", key)
    last_line(enclave, "init", "--identity", identity, "--public-key", public)
    last_line(owner, "train", *given, *options.recipe, "--out", stream)
    threads = "--threads", options.threads
    speed = last_line(enclave, "train", stream, "--identity", identity, "--out", model, *threads)
    last_line(owner, "query", *given, "--training", stream, "--out", query)
    last_line(enclave, "predict", model, query, "--out", answers)
    return speed | last_line(owner, "read", answers, *given, "--query", query)


def outside(options: argparse.Namespace, folder: Path) -> Any:
    files = "--data", options.data, "--out", folder / "model.safetensors", *options.recipe
    return last_line(
        options.build / "specconv", "train", *files, "--threads", options.threads, "--json"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="a data set with a test part")
    parser.add_argument("--build", type=Path, default=Path("build/release"), help="(%(default)s)")
    parser.add_argument("--rounds", type=output.positive, default=5, help="(default: 5)")
    output.add_common_options(parser)
    options, recipe = parser.parse_known_args()
    options.recipe = recipe
    rows: list[output.Row] = []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as folder:
            ours, plain = inside(options, Path(folder)), outside(options, Path(folder))
        speeds = [float(run["train_images_per_second"]) for run in (ours, plain)]
        rows.append(
            {
                "kernels": ours["isa"],
                "inside, images/s": speeds[0],
                "outside, images/s": speeds[1],
                "ratio": speeds[0] / speeds[1],
                "inside, test %": f"{100 * ours['test_accuracy']:.2f}",
                "outside, test %": f"{100 * plain['test_accuracy']:.2f}",
            }
        )
    summary = f"The median ratio is {median(output.numbers(rows, 'ratio')):.2f}."
    output.publish(options.out / "enclave", rows, output.markdown(rows), summary)


if __name__ == "__main__":
    main()
