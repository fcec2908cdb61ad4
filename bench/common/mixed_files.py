"""ONNX files that have more than a CNN in them, with inputs under which their results repeat."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
import torchvision
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.common import served
from bench.common.published import Published, fetch_entry
from bench.common.quantized import quantize

Inputs = list[NDArray[Any]]


class Mixed(NamedTuple):
    file: Callable[[Path], Path]  # given a folder for what it makes
    inputs: Callable[[np.random.Generator], Inputs]
    has_boxes: bool = False  # its outputs are boxes, scores and labels
    tolerance: float | None = None  # in place of the usual one


VOICES = {
    "piper_ljspeech_medium": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "piper_john_medium": "en/en_US/john/medium/en_US-john-medium",
    "piper_cori_high": "en/en_GB/cori/high/en_GB-cori-high",
}
SILERO = Published(
    "other",
    "silero_vad==6.2.3",
    "silero_vad/data/silero_vad.onnx",
    "MIT",
    ((1, 576), (2, 1, 128)),
    "1a153a22f4509e292a94e67d6f9b85e8deb25b4988682b7e174c65279d8788e3",
)
BOXES = 10
IMAGE_SHAPE = (3, 320, 320)


def voice_file(name: str, _folder: Path | None = None) -> Path:
    """Its settings lie beside it."""
    hf_hub_download("rhasspy/piper-voices", f"{VOICES[name]}.onnx.json")
    return Path(hf_hub_download("rhasspy/piper-voices", f"{VOICES[name]}.onnx"))


def _voice_inputs(rng: np.random.Generator) -> Inputs:
    no_noise = np.array([0, 1, 0], np.float32)
    return [rng.integers(14, 60, (1, 80)), np.array([80]), no_noise]


def _kokoro_file(folder: Path) -> Path:
    """Kokoro takes the phases of its harmonic source's spectrum, even where that is almost zero.

    So its sound is chaotic: ONNX Runtime's changes by a third with the level of optimisation. This
    copy takes the spectrum of seeded noise instead, and has the source's pitch as a second output.
    """
    path = folder / "kokoro.onnx"
    if not path.exists():
        model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
        nodes = model.graph.node
        place, spectrum = next(each for each in enumerate(nodes) if each[1].op_type == "STFT")
        source, spectrum.input[0] = spectrum.input[0], "noise"
        noise = onnx.helper.make_node("RandomNormalLike", [source], ["noise"], scale=0.05, seed=1.0)
        nodes.insert(place, noise)
        model.graph.output.add(name="/encoder/F0_proj/Conv_output_0")
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
    return path


def _kokoro_inputs(rng: np.random.Generator) -> Inputs:
    style = 0.1 * rng.standard_normal((1, 256), np.float32)
    return [np.pad(rng.integers(43, 69, (1, 20)), ((0, 0), (1, 1))), style, np.ones(1, np.float32)]


def _images(rng: np.random.Generator) -> Inputs:
    return [rng.random((1, *IMAGE_SHAPE), np.float32)]


def _int8_file(folder: Path) -> Path:
    path = folder / "resnet18_int8.onnx"
    if not path.exists():
        examples = [{"x": served.example("resnet18", 1).numpy()}]
        quantize(served.onnx_file("resnet18", 1, folder), path, examples)
    return path


class _Detections(nn.Module):
    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (found,) = self.detector([images[0]])
        return found["boxes"], found["scores"], found["labels"]


def _detector_file(name: str, folder: Path, **settings: float) -> Path:
    """With made-up weights, scaled so that a few boxes stand out."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    torch.manual_seed(0)
    build = getattr(torchvision.models.detection, name)
    detector = build(weights_backbone=None, detections_per_img=BOXES, **settings).eval()
    images = torch.rand(2, *IMAGE_SHAPE)

    def standardize(layer: nn.Conv2d, _: Any, result: Tensor) -> Tensor:
        """Of a layer that serves several levels, the first sets the scale."""
        if layer not in scaled:
            scaled.add(layer)
            bias = 0 if layer.bias is None else layer.bias[:, None, None]
            layer.weight /= (deviation := (result - bias).std())
            return (result - bias) / deviation + bias
        return result

    scaled: set[nn.Conv2d] = set()
    layers = [each for each in detector.modules() if isinstance(each, nn.Conv2d)]
    hooks = [layer.register_forward_hook(standardize) for layer in layers]
    with torch.no_grad():
        detector(list(images))
    for hook in hooks:
        hook.remove()
    folder.mkdir(parents=True, exist_ok=True)
    partial_file = path.with_suffix(".part")
    return served.export(_Detections(detector).eval(), images[:1], partial_file).rename(path)


MIXED = {
    **{name: Mixed(partial(voice_file, name), _voice_inputs) for name in VOICES},
    "kokoro": Mixed(_kokoro_file, _kokoro_inputs),
    "silero_vad_with_if": Mixed(
        lambda _: fetch_entry("silero_vad_with_if", SILERO),
        lambda rng: [*SILERO.inputs(rng), np.array(16000)],
    ),
    "resnet18_int8": Mixed(
        _int8_file,
        lambda rng: [rng.standard_normal((1, 3, 224, 224), np.float32)],
        tolerance=0.03,  # a few of its output's 255 steps, since near ties round either way
    ),
    "ssdlite": Mixed(
        partial(_detector_file, "ssdlite320_mobilenet_v3_large", score_thresh=0.1), _images, True
    ),
    "retinanet": Mixed(
        partial(_detector_file, "retinanet_resnet50_fpn", min_size=320, max_size=320), _images, True
    ),
}
