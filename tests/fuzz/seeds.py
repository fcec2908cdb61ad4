"""Writes a few valid inputs for each fuzz target into FOLDER/TARGET."""

import gzip
import io
import runpy
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
NESTED = runpy.run_path(str(ROOT / "tests/python/nested.py"))
ONNX_CASES = Path("/usr/share/libonnx-testdata/data/node")


def picture(mode, file_format, **options):
    exif = Image.Exif()
    exif[0x112] = 6
    file = io.BytesIO()
    image = Image.radial_gradient("L").resize((9, 12)).convert(mode)
    image.save(file, file_format, exif=exif, **options)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


images = struct.pack(">4I", 0x803, 2, 2, 2) + bytes(range(8))
labels = struct.pack(">2I", 0x801, 2) + bytes(range(2))
rows = b'\xef\xbb\xbflabel;a;b;c;d\r\n1;0;"2";3.0;255\r\n\r\n0;1;2;3;4'
seeds = {
    "idx": [bytes([len(labels)]) + first + labels for first in (images, gzip.compress(images))],
    "cifar": [bytes(3073), b"\1" * 3074],
    "csv": [rows, rows.replace(b";", b","), gzip.compress(rows)],
    "image": [
        *(picture(mode, "PNG") for mode in ("P", "RGBA", "I;16")),
        *(picture(mode, "JPEG", progressive=mode == "RGB") for mode in ("L", "RGB", "CMYK")),
        *(picture(mode, "BMP") for mode in ("1", "P", "RGBA")),
        *(picture(mode, "TIFF") for mode in ("P", "RGBA", "I;16", "F")),
        picture("RGB", "TIFF", compression="tiff_lzw"),
        *(picture("RGBA", "WEBP", lossless=lossless) for lossless in (False, True)),
        picture("P", "GIF", transparency=0),
        b"II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0",
    ],
    "description": [path.read_bytes() for path in ROOT.glob("src/io/models/built_in/*.json")],
    "model": [path.read_bytes() for path in ROOT.glob("tests/cli/**/*.safetensors")],
    "onnx": [
        *(path.read_bytes() for path in ONNX_CASES.glob("*/model.onnx")),
        *(NESTED["from_text"](text) for name, text in NESTED.items() if name.isupper()),
    ],
    "stream": [
        path.read_bytes()
        for name in ("training", "query", "answers", "weights")
        for path in ROOT.glob(f"tests/enclave/format-*/*{name}")
    ],
    "records": [(ROOT / "tests/enclave/format-3/graph-records").read_bytes()],
    "npy": [npy(np.ones((2, 3), kind, order)) for kind in ("f2", ">f8", "u1") for order in "CF"],
}
for target, inputs in seeds.items():
    folder = Path(sys.argv[1]) / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(content)
