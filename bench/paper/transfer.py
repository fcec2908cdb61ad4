"""The phasor paper's Tables III and IV and Figures 2 and 3: transfer learning on CIFAR.

With stock convolution, the new last layer trains alone, then the whole network does. One more
epoch then runs from those weights under each method. The defaults are the paper's. Run the same
command again to resume, or to add a method or a network.
"""

import argparse
import copy
import hashlib
import itertools
import json
import sys
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from bench.common import models, output
from bench.common.layer_contenders import LAYOUTS
from bench.paper import cifar, methods, pretrained
from bench.paper.methods import METHODS, Footprint
from bench.paper.training import History, Trainer

# Those that a stored run must share with the one that resumes it.
SETTINGS = ("weights", "classifier_epochs", "network_epochs", "rate", "last_rate", "seed", "layout")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--dataset", choices=cifar.CLASSES, default="cifar10")
    add("--data", type=Path, help="a folder or tar archive (default: download into --out)")
    add(
        "--weights",
        default="torchvision",
        help="torchvision, random, a file or a Hugging Face name",
    )
    add("--batch", type=output.positive, help="in place of the paper's")
    add("--train-images", type=output.positive, help="use only the first so many")
    add("--test-images", type=output.positive, help="use only the first so many")
    add("--classifier-epochs", type=int, default=2, help="(default: 2)")
    add("--network-epochs", type=int, default=2, help="(default: 2)")
    add("--rate", type=float, default=1e-4, help="Adam's, in those epochs (default: 1e-4)")
    add("--last-rate", type=float, default=1e-5, help="in the compared epoch (default: 1e-5)")
    add("--layout", choices=LAYOUTS, default="nchw")
    add("--seed", type=int, default=0)
    methods.add_options(parser, list(METHODS))
    options = parser.parse_args()
    if min(options.classifier_epochs, options.network_epochs, options.seed) < 0:
        parser.error("epochs and the seed cannot be negative")
    return options


def claim(folder: Path, settings: dict[str, object]) -> None:
    """Starts a run's folder, or checks that it holds this same run."""
    path = folder / "settings.json"
    if any(folder.glob("*.pt")):
        stored = json.loads(path.read_text())
        if changed := [name for name in settings if stored.get(name) != settings[name]]:
            raise ValueError(f"{folder} holds a run with other {', '.join(changed)}: change --out")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings, indent=2))


def fine_tune(
    name: str, train: cifar.Images, test: cifar.Images, options: argparse.Namespace
) -> tuple[int, dict[str, History]]:
    """The batch size, and the last epoch of each method that fits in memory."""
    network, classes = models.NETWORKS[name], cifar.CLASSES[options.dataset]
    batch = options.batch or network.table_batches[2 if classes == 10 else 3]
    pixels = options.pixels or network.pixels
    footprint, limit = Footprint.of(name, pixels), methods.memory_limit_bytes(options)
    fitting = [each for each in options.method if footprint.training_bytes(each, batch) <= limit]
    for method in (each for each in options.method if each not in fitting):
        print(f"{name}: {method} does not fit in memory at batch {batch}", file=sys.stderr)
    if not fitting:
        return batch, {}

    folder = options.out / f"paper_{options.dataset}" / name
    images = hashlib.sha256(torch.cat([train.pixels, test.pixels]).numpy().data).hexdigest()
    settings = {key: vars(options)[key] for key in SETTINGS}
    claim(folder, settings | {"batch": batch, "pixels": pixels, "images": images})
    torch.manual_seed(options.seed)
    model = pretrained.load(name, options.weights, classes)
    model = models.in_layout(model, options.layout).to(options.device)
    transform = pretrained.transform(name, pixels)

    def prepare(stored: Tensor) -> Tensor:
        return models.images_in_layout(transform(stored.to(options.device)), options.layout)

    trainer = Trainer(model, model, train, test, prepare, batch, options.seed)
    thawed, last = options.classifier_epochs, options.classifier_epochs + options.network_epochs
    model.requires_grad_(False).get_submodule(pretrained.last_layer_name(model)).requires_grad_()
    if options.classifier_epochs:
        trainer.run(folder / "classifier.pt", options.rate, range(thawed))
    model.requires_grad_()
    if options.network_epochs:
        trainer.run(folder / "network.pt", options.rate, range(thawed, last))
    start, histories = copy.deepcopy(model.state_dict()), {}
    for method in fitting:
        model.load_state_dict(start)
        torch.compiler.reset()
        trainer.forward = methods.forward_of(model, method)
        with METHODS[method]():
            path = folder / f"{method}.pt"
            histories[method] = trainer.run(path, options.last_rate, range(last, last + 1))
    return batch, histories


def summary(history: History, histories: dict[str, History], images: int) -> output.Row:
    first = next(iter(histories.values()))
    row: output.Row = {
        "training loss": f"{fmean(history.losses):.5f}",
        "training %": f"{100 * sum(history.correct) / images:.2f}",
        "test loss": f"{history.test['loss']:.5f}",
        "test %": f"{100 * history.test['accuracy']:.2f}",
        "loss gap": (torch.tensor(history.losses) - torch.tensor(first.losses)).abs().max().item(),
        "training s": sum(history.seconds),
        "test s": history.test["seconds"],
    }
    if baseline := histories.get("paper-rectangular"):
        row["training speed-up"] = sum(baseline.seconds) / sum(history.seconds)
        row["test speed-up"] = baseline.test["seconds"] / history.test["seconds"]
    return row


def draw_losses(path: Path, title: str, histories: dict[str, History]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    by_step, by_time = figure.subplots(1, 2, sharey=True)
    for index, (method, history) in enumerate(histories.items()):
        # Ever thinner lines keep equal curves visible.
        width = 0.8 * (len(histories) - index)
        by_step.plot(range(1, len(history.losses) + 1), history.losses, lw=width, label=method)
        by_time.plot(list(itertools.accumulate(history.seconds)), history.losses, lw=1)
    by_step.set(xlabel="step", ylabel="training loss")
    by_time.set(xlabel="seconds")
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, dpi=100)


def run(options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    source = options.data or cifar.download(options.dataset, options.out / "data")
    train, test = cifar.load(options.dataset, source)
    train, test = train.first(options.train_images), test.first(options.test_images)
    stem, rows = options.out / f"paper_{options.dataset}", []
    for name in options.network:
        batch, histories = fine_tune(name, train, test, options)
        for method in options.method:
            row: output.Row = {"network": name, "weights": options.weights, "batch": batch}
            row["method"] = method
            if method in histories:
                rows.append(row | summary(histories[method], histories, len(train.labels)))
            else:
                rows.append(row | {"note": "does not fit in memory"})
        if histories:
            title = f"{name} on {options.dataset}, from {options.weights} weights"
            draw_losses(stem / f"{name}.png", title, histories)
    output.publish(
        stem,
        rows,
        f"{methods.describe(options)}; {len(train.labels)} training and "
        f"{len(test.labels)} test images of {options.dataset}.",
        output.markdown(rows),
        "The loss gap is the largest difference from the first method's loss at any step.",
    )


def main() -> None:
    try:
        run(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("stopped: the same command resumes")


if __name__ == "__main__":
    main()
