"""Each table of the page: the benchmarks behind it, and what it shows of their results."""

import csv
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch

from bench.common import machine, models, served
from bench.common.features import FEATURES
from bench.common.layer_contenders import LAYOUTS
from bench.common.output import Row, geometric_means, markdown, numbers
from bench.speed.operators import summary
from bench.speed.training import BATCHES

FASHION = Path("/usr/share/datasets/fashion-mnist")
MOBILE = ("mobilenet_v3_large", "regnet_y_800mf", "shufflenet_v2_x1_0", "efficientnet_b3")
SERVING_SIDES = "ONNX Runtime", "OpenVINO", "ncnn", "specconv"
INT16_COLUMNS = "int16 speed-up", "int16 error"
UNSEEN_SEED = 20261229  # no price or schedule was fitted to it


def output_of(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), text=True)


@dataclass
class Bench:
    build: Path
    out: Path
    charts: Path
    mnist: Path
    cifar: Path
    files: Path | None  # the published ones that are in no wheel

    @property
    def command(self) -> Path:
        return self.build / "specconv"

    @property
    def files_option(self) -> tuple[object, ...]:
        return ("--files", self.files) if self.files else ()

    def run(self, module: str, *words: object, stem: str = "") -> list[Row]:
        """The rows of a benchmark, which has a process of its own. A wrong result stops all."""
        script = sys.executable, "-m", f"bench.speed.{module}"
        print(output_of(*script, *words, "--out", self.out), file=sys.stderr)
        with (self.out / f"{stem or module}.csv").open(encoding="utf-8") as file:
            return [
                {key: _parsed(text) for key, text in row.items()} for row in csv.DictReader(file)
            ]

    def shapes(self, stem: str, *words: object) -> Path:
        path = self.out / "lists" / f"{stem}_shapes.csv"
        generator = sys.executable, "-m", "bench.calibration.shapes", "--seed", UNSEEN_SEED
        path.parent.mkdir(exist_ok=True)
        path.write_text(output_of(*generator, *words))
        return path


def _parsed(text: str) -> str | float | None:
    with suppress(ValueError):
        return float(text)
    return text or None


def columns(rows: Sequence[Row], *names: str) -> list[Row]:
    return [{name: row.get(name) for name in names} for row in rows]


def grouped(rows: Sequence[Row], *keys: str) -> Mapping[tuple[object, ...], list[Row]]:
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def with_mean(rows: Sequence[Row]) -> list[Row]:
    means = geometric_means(rows, ["speed-up", "int16 speed-up"])
    return [*rows, {"network": "**Geometric mean**", **means}]


def hardware(_: Bench) -> str:
    torch.set_num_threads(2)
    return f"{machine.describe()}; {machine.measure_peak()}."


def inference(bench: Bench) -> str:
    rows = bench.run("inference", "--budget", 5)
    shown: list[Row] = []
    for (family, _), members in grouped(rows, "family", "batch").items():
        shown += with_mean(members) if family in ("six", "unseen") else members
    times = (f"{side} ms" for side in SERVING_SIDES)
    return markdown(columns(shown, "network", "batch", *times, "speed-up", *INT16_COLUMNS))


def compiled(bench: Bench) -> str:
    networks = [name for name, network in served.SERVED.items() if network.family != "unseen"]
    sides = "--peer", "--compiled", "compile", "Inductor"
    rows = bench.run("inference", "--budget", 3, "--batch", 1, *sides, "--network", *networks)
    return markdown(columns(rows, "network", "compile ms", "Inductor ms"))


def published(bench: Bench) -> str:
    rows = bench.run("published", *bench.files_option)
    shown = [row for members in grouped(rows, "kind").values() for row in with_mean(members)]
    times = (f"{side} ms" for side in SERVING_SIDES)
    return markdown(columns(shown, "network", "inputs", *times, "speed-up", *INT16_COLUMNS))


def sizes(bench: Bench) -> str:
    times = "repeated ms", "new ms", "new over repeated", "ONNX Runtime ms", "speed-up"
    return markdown(columns(bench.run("sizes", *bench.files_option), "network", "sizes", *times))


def serving(bench: Bench) -> str:
    return markdown(bench.run("serving"))


def large(bench: Bench) -> str:
    times = "small ns", "large ns", "large over small", "ONNX Runtime ns"
    return markdown(columns(bench.run("large"), "network", *times, "MB", "ONNX Runtime MB"))


def operators(bench: Bench) -> str:
    rows = bench.run("operators")
    shown = "operator", "case", "channels", "ONNX Runtime µs", "specconv µs", "speed-up"
    return f"{markdown([summary(rows)])}\n\n{markdown(columns(rows[:10], *shown))}"


def training(bench: Bench) -> str:
    rows = []
    for name in BATCHES:
        # Inductor turns a CPU's convolutions channels last, whatever it is given.
        peers = ("--peer", "eager") if name in served.TRAINED else ("--layout", "nhwc")
        (row,) = bench.run("training", "--budget", 6, *peers, "--network", name)
        row["eager ms"] = min(numbers([row], f"eager {each} ms")[0] for each in LAYOUTS)
        row["Inductor ms"], row["specconv ms"] = (
            row.get("Inductor nhwc ms"),
            row["specconv nchw ms"],
        )
        rows.append(row)
    six = [row for row in rows if row["network"] in models.NETWORKS]
    shown = with_mean(six) + [row for row in rows if row not in six]
    times = "eager ms", "Inductor ms", "specconv ms", "speed-up", "first step s"
    return markdown(columns(shown, "network", "batch", *times, "eager MB", "specconv MB"))


def features(bench: Bench) -> str:
    rows = bench.run("training", "--budget", 30, "--feature", *FEATURES, stem="features")
    times = "eager with ms", "specconv with ms"
    return markdown(
        columns(rows, "feature", *times, "speed-up with", "speed-up without", "share kept")
    )


def layers(bench: Bench) -> str:
    rows = bench.run("layers", "--budget", 1)
    shutil.copy(bench.out / "layers.png", bench.charts)
    ratios = "speed-up", "nchw", "forward", "PyTorch % FMA", "% FMA", "% memory"
    families = grouped(rows, "family").items()
    return markdown(
        [
            {"family": f"`{name}`", **geometric_means(members, ratios)}
            for (name,), members in families
        ]
    )


def _spread(label: str, rows: Sequence[Row]) -> Row:
    ratios = numbers(rows, "speed-up")
    return {
        "layers": label,
        **geometric_means(rows, ["speed-up"]),
        "the least": min(ratios),
        "under 0.95": f"{sum(ratio < 0.95 for ratio in ratios)} of {len(ratios)}",
    }


def plain(bench: Bench) -> str:
    direct = "--algorithm", "direct", "--budget", 0.6
    listed = bench.run("layers", "--family", "plain", *direct)
    shapes = bench.shapes("plain", "--count", 50, "--only", "plain")
    unseen = bench.run("layers", shapes, *direct, stem=shapes.stem)
    return markdown([_spread("The `plain` family", listed), _spread("Generated shapes", unseen)])


def unseen(bench: Bench) -> str:
    shapes = bench.shapes("other", "--count", 40, "--without", "plain", "mobile")
    rows = bench.run("layers", shapes, "--budget", 0.4, "--libraries", stem=shapes.stem)
    return markdown([_spread("Generated shapes of the other families", rows)])


def epilogue(bench: Bench) -> str:
    lines = output_of(bench.build / "bench/speed/time_epilogue").splitlines()
    print(*lines, sep="\n", file=sys.stderr)
    rows: list[Row] = [
        {"batch": line.split()[0], "ratio": float(line.split()[-1])} for line in lines[1:]
    ]
    return markdown(
        [
            {
                "batch": str(batch),
                "median": median(ratios := numbers(members, "ratio")),
                "the most": max(ratios),
            }
            for (batch,), members in grouped(rows, "batch").items()
        ]
    )


def hook(bench: Bench) -> str:
    shown: list[Row] = []
    for batch in (1, 16):
        rows = bench.run(
            "networks", "--network", "resnet18", *MOBILE, "--batch", batch, "--budget", 4
        )
        shown += (
            {
                "network": trained["network"],
                "batch": batch,
                "training": trained["speed-up"],
                "inference": served["speed-up"],
                "`freeze`": served["frozen"],
            }
            for trained, served in grouped(rows, "network").values()
        )
    return markdown(shown)


def command(bench: Bench) -> str:
    lenet5 = bench.run("lenet5", "--specconv", bench.command)
    resnet20 = bench.run("resnet20", bench.cifar, "--specconv", bench.command, "--epochs", 2)
    races = (
        ("LeNet-5, training", numbers(lenet5, "training images/s")),
        ("LeNet-5, inference", numbers(lenet5, "inference images/s")),
        ("ResNet-20, training", numbers(resnet20, "training images/s")),
    )
    return markdown(
        [
            {
                "images a second": name,
                "PyTorch": max(theirs),
                "specconv": ours,
                "speed-up": ours / max(theirs),
            }
            for name, (ours, *theirs) in races
        ]
    )


def busy(bench: Bench) -> str:
    rows = bench.run("busy", "--specconv", bench.command)
    return markdown(columns(rows, "busy processes", "threads", "median images/s"))


def accuracy(bench: Bench) -> str:
    runs = [("Fashion-MNIST", FASHION, ""), ("MNIST", bench.mnist, "")]
    runs += [
        ("MNIST", bench.mnist, flags) for flags in ("--algorithm phasor", "--model lenet5-1998")
    ]
    rows: list[Row] = []
    for name, data, flags in runs:
        words = (
            "train",
            "--data",
            data,
            "--out",
            bench.out / "last.safetensors",
            "--force",
            "--json",
        )
        last = json.loads(output_of(bench.command, *words, *flags.split()).splitlines()[-1])
        options = f"`{flags}`" if flags else "None"
        rows.append(
            {"data": name, "options": options, "test accuracy": f"{last['test_accuracy']:.2%}"}
        )
    return markdown(rows)


def scaling(bench: Bench) -> str:
    return markdown(bench.run("scaling", "--budget", 3))


def cores(bench: Bench) -> str:
    kinds = grouped(bench.run("cores", "--build", bench.build), "kind")
    served, trained = kinds["inference",], kinds["training",]
    counts = [name for name in served[0] if name.endswith(" cores")]
    mean: Row = {"network": "**Geometric mean**", **geometric_means(served, counts)}
    return markdown(columns([*served, mean, *trained], "network", "one core, ms", *counts))


def overhead(bench: Bench) -> str:
    return markdown(bench.run("overhead"))


SECTIONS: dict[str, Callable[[Bench], str]] = {
    section.__name__: section
    for section in (
        hardware,
        inference,
        compiled,
        published,
        sizes,
        serving,
        large,
        operators,
        layers,
        plain,
        epilogue,
        hook,
        training,
        features,
        command,
        unseen,
        accuracy,
        busy,
        scaling,
        cores,
        overhead,
    )
}
