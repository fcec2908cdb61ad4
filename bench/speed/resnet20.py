"""Trains ResNet-20 on CIFAR-10 with the `specconv` command, and by the same recipe in PyTorch.

PyTorch is at its best: in-place ReLU, fused AdamW, its faster layout, and the time that it spends
on augmentation and standardisation left out. The command's time includes both.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.common import machine, models, output
from bench.common.layer_contenders import LAYOUTS
from specconv.torch._checkpoint import Classifier, standardize

SHIFT = 4  # both sides also mirror, as is usual for CIFAR


class Images(NamedTuple):
    pixels: Tensor
    labels: Tensor


class Run(NamedTuple):
    speed: float  # training images a second
    accuracy: float


def load(folder: Path, pattern: str) -> Images:
    paths = sorted(folder.rglob(pattern))
    if not paths:
        sys.exit(f"{folder} has no file like {pattern}")
    records = torch.tensor(np.concatenate([np.fromfile(path, np.uint8) for path in paths]))
    records = records.reshape(-1, 3073)
    return Images(records[:, 1:].reshape(-1, 3, 32, 32).float(), records[:, 0].long())


def augment(pixels: Tensor, shift: int, flip: bool) -> Tensor:
    padded = F.pad(pixels, (shift,) * 4)
    corners = torch.randint(2 * shift + 1, (len(pixels), 2)).tolist()
    moved = torch.stack(
        [p[:, y : y + 32, x : x + 32] for p, (y, x) in zip(padded, corners, strict=True)]
    )
    return torch.where(torch.rand(len(pixels), 1, 1, 1) < 0.5 * flip, moved.flip(3), moved)


def build(description: dict[str, Any], layout: str) -> nn.Module:
    unscaled = description | {"input": description["input"] | {"standardize": False}}
    model = Classifier(unscaled, [], {}).to_empty(device="cpu")
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.BatchNorm2d):
            module.reset_parameters()
        elif isinstance(module, nn.ReLU):
            module.inplace = True
    return models.in_layout(model, layout)


def run_pytorch(description: dict[str, Any], train: Images, test: Images, layout: str) -> Run:
    recipe = description["training"]
    model = build(description, layout)
    orders = [torch.randperm(len(train.labels)) for _ in range(recipe["epochs"])]
    batches = [batch for order in orders for batch in order.split(recipe["batch"])]
    optimiser = torch.optim.AdamW(
        model.parameters(), weight_decay=recipe["weight_decay"], fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe["learning_rate"], len(batches), cycle_momentum=False
    )
    seconds = 0.0
    for batch in batches:
        pixels = standardize(augment(train.pixels[batch], recipe["shift"], recipe["flip"]))
        pixels = models.images_in_layout(pixels, layout)
        start = time.perf_counter()
        optimiser.zero_grad()
        F.cross_entropy(model(pixels), train.labels[batch]).backward()
        optimiser.step()
        schedule.step()
        seconds += time.perf_counter() - start
    model.eval()
    with torch.inference_mode():
        guesses = torch.cat([model(standardize(part)).argmax(1) for part in test.pixels.split(64)])
    accuracy = (guesses == test.labels).float().mean().item()
    return Run(sum(map(len, batches)) / seconds, accuracy)


def fastest_layout(description: dict[str, Any], train: Images) -> str:
    brief = description | {"training": description["training"] | {"epochs": 1}}
    few = Images(train.pixels[:512], train.labels[:512])
    trials = [(run_pytorch(brief, few, few, layout).speed, layout) for layout in [*LAYOUTS] * 2]
    return max(trials)[1]


def last_line(options: argparse.Namespace, *arguments: object) -> dict[str, Any]:
    words = [options.specconv, *arguments, "--threads", options.threads, "--json"]
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def run_specconv(options: argparse.Namespace, epochs: int, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        line = last_line(
            options,
            *("train", "--model", "resnet20", "--data", options.data, "--epochs", epochs),
            *("--flip", "--shift", SHIFT),
            *("--seed", seed, "--out", f"{folder}/resnet20.safetensors"),
        )
    return Run(line["train_images_per_second"], line["test_accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of CIFAR-10's binary files")
    parser.add_argument("--specconv", default="specconv", help="the command's path")
    parser.add_argument("--epochs", type=output.positive, help="default: the built-in recipe's")
    parser.add_argument("--rounds", type=output.positive, default=1, help="runs, with other seeds")
    output.add_common_options(parser)
    options = parser.parse_args()
    if shutil.which(options.specconv) is None:
        parser.error(f"cannot run {options.specconv}: give the command's path with --specconv")
    torch.set_num_threads(options.threads)
    train, test = load(options.data, "data_batch_?.bin"), load(options.data, "test_batch.bin")
    description = last_line(options, "info", "resnet20", "--description", "--channels", 3)
    epochs = description["training"]["epochs"] = options.epochs or description["training"]["epochs"]
    description["training"] |= {"flip": True, "shift": SHIFT}
    layout = fastest_layout(description, train)

    ours, theirs = [], []
    for seed in range(options.rounds):
        torch.manual_seed(seed)
        ours.append(run_specconv(options, epochs, seed))
        theirs.append(run_pytorch(description, train, test, layout))
    rows: list[output.Row] = [
        {
            "side": side,
            "training images/s": (speed := median(run.speed for run in runs)),
            "speed-up": speed / median(run.speed for run in theirs),
            "accuracy %": 100 * mean(run.accuracy for run in runs),
        }
        for side, runs in (("specconv", ours), (f"PyTorch {layout}", theirs))
    ]
    heading = (
        f"{machine.describe()}; {len(train.labels)} images, {epochs} epochs, "
        f"{options.rounds} runs a side."
    )
    output.publish(options.out / "resnet20", rows, heading, output.markdown(rows))


if __name__ == "__main__":
    main()
