"""int8 files, from ONNX Runtime's quantiser."""

import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


def quantize(
    source: Path, path: Path, examples: Iterable[Mapping[str, NDArray[Any]]], **options: Any
) -> Path:
    """Calibrates on the examples. The options are those of `quantize_static`."""
    from onnxruntime import quantization

    batches = iter(examples)
    reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
    logging.disable(logging.WARNING)  # its advice on speed
    try:
        with tempfile.TemporaryDirectory() as folder:
            folded = Path(folder) / source.name
            quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
            quantization.quantize_static(folded, path, reader, **options)
    finally:
        logging.disable(logging.NOTSET)
    return path
