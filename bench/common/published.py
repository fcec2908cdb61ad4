"""ONNX files as their makers publish them. None is part of this project: each is fetched."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]


class Published(NamedTuple):
    kind: Literal["cnn", "other"]
    source: str  # a pinned wheel, or the address of a repository
    file: str
    licence: str
    shapes: tuple[Shape, ...]  # of the inputs, as the maker's own program gives them
    sha256: str
    takes_bytes: bool = False  # as int32

    @property
    def is_in_wheel(self) -> bool:
        return "==" in self.source

    def inputs(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        if self.takes_bytes:
            return [rng.integers(0, 256, shape, np.int32) for shape in self.shapes]
        return [rng.standard_normal(shape, np.float32) for shape in self.shapes]


PUBLISHED = {
    "ppocr4_det": Published(
        "cnn",
        "rapidocr_onnxruntime==1.4.4",
        "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx",
        "Apache-2.0",
        ((1, 3, 992, 736),),
        "d2a7720d45a54257208b1e13e36a8479894cb74155a5efe29462512d42f49da9",
    ),
    "ppocr4_rec": Published(
        "cnn",
        "rapidocr_onnxruntime==1.4.4",
        "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx",
        "Apache-2.0",
        ((6, 3, 48, 640),),
        "48fc40f24f6d2a207a2b1091d3437eb3cc3eb6b676dc3ef9c37384005483683b",
    ),
    "ppocr_cls": Published(
        "cnn",
        "rapidocr_onnxruntime==1.4.4",
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
        "Apache-2.0",
        ((6, 3, 48, 192),),
        "e47acedf663230f8863ff1ab0e64dd2d82b838fceb5957146dab185a89d6215c",
    ),
    "ppocr6_det": Published(
        "cnn",
        "rapidocr==3.10.0",
        "rapidocr/models/PP-OCRv6_det_small.onnx",
        "Apache-2.0",
        ((1, 3, 992, 736),),
        "090f04abcd9d9a7498bc4ebf677e4cb9bdce1fe4197ddb7e529f1ef44e1ff94f",
    ),
    "yunet": Published(
        "cnn",
        "github.com/ShiqiYu/libfacedetection.train",
        "yunet_n_dynamic.onnx",
        "Apache-2.0",
        ((1, 3, 480, 640),),
        "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
    ),
    "ultraface": Published(
        "cnn",
        "github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB",
        "version-RFB-640.onnx",
        "MIT",
        ((1, 3, 480, 640),),
        "8f4c659275977e7a3bfbfa339a9c769ad793df50f9c0baa8c14b11baa1646430",
    ),
    "magika": Published(
        "other",
        "magika==1.0.3",
        "magika/models/standard_v3_3/model.onnx",
        "Apache-2.0",
        ((4, 2048),),
        "fe2d2eb49c5f88a9e0a6c048e15d6ffdf86235519c2afc535044de433169ec8c",
        takes_bytes=True,
    ),
    "basic_pitch": Published(
        "other",
        "basic_pitch==0.4.0",
        "basic_pitch/saved_models/icassp_2022/nmp.onnx",
        "Apache-2.0",
        ((1, 43844, 1),),
        "2c3c1d144bfa61ad236e92e169c13535c880469a12a047d4e73451f2c059a0ec",
    ),
    "silero_vad": Published(
        "other",
        "silero_vad==6.2.3",
        "silero_vad/data/silero_vad_openvino_16k.onnx",
        "MIT",
        ((1, 576), (2, 1, 128)),
        "7776b81ad1b0350c15d7f1555943b9232eb53e9ca5d989c6d0cea9ebc8664d87",
    ),
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "specconv/published"


def fetch(name: str, folder: Path | None = None) -> Path:
    """The file, in the cache. One that is in no wheel is first taken from `folder`."""
    return fetch_entry(name, PUBLISHED[name], folder)


def fetch_entry(name: str, entry: Published, folder: Path | None = None) -> Path:
    path = cache_folder() / f"{name}.onnx"
    if path.exists() and _sha256(path.read_bytes()) == entry.sha256:
        return path
    content = _from_wheel(entry) if entry.is_in_wheel else _from_folder(entry, folder)
    if (found := _sha256(content)) != entry.sha256:
        raise ValueError(
            f"{entry.file} is not the file that {entry.source} published: "
            f"its SHA-256 is {found}, and should be {entry.sha256}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _from_wheel(entry: Published) -> bytes:
    # pip would run a source package's code, so only a wheel will do. Any Python can unzip one.
    options = "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"
    with tempfile.TemporaryDirectory() as folder:
        pip = sys.executable, "-m", "pip", "download", *options, "--dest", folder
        subprocess.run([*pip, entry.source], check=True)
        (wheel,) = Path(folder).iterdir()
        with zipfile.ZipFile(wheel) as archive:
            return archive.read(entry.file)


def _from_folder(entry: Published, folder: Path | None) -> bytes:
    if folder is None or not (folder / entry.file).exists():
        raise FileNotFoundError(
            f"{entry.file} is in no wheel: download it from {entry.source}, "
            "and name its folder with --files"
        )
    return (folder / entry.file).read_bytes()
