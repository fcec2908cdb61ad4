"""The runtimes that serve an ONNX file on a CPU, each at its best, in float32 unless asked."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import specconv

Array = NDArray[np.float32]
Runner = Callable[[Array], Any]


def with_specconv(
    path: Path, threads: int, precision: Literal["float32", "bfloat16"] = "float32"
) -> Runner:
    return specconv.Model(path, threads=threads, precision=precision)


def with_onnx_runtime(path: Path, threads: int) -> Runner:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    # Its threads may spin within a run, but not on into the next contender's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def with_openvino(path: Path, threads: int, precision: str = "f32") -> Runner:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": precision,  # or it would pick bfloat16 where it can
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # a virtual machine's cores may look like one
        "ENABLE_CPU_PINNING": False,  # it would pin the thread that all contenders share
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]


def with_ncnn(path: Path, threads: int) -> Runner:
    """`path` is for one sample, since ncnn has no batches."""
    import ncnn

    layers, weights = path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")
    if not layers.exists():
        with tempfile.TemporaryDirectory() as folder:  # for the converter's other files
            (Path(folder) / path.name).symlink_to(path.resolve())
            results = f"ncnnparam={layers.resolve()}", f"ncnnbin={weights.resolve()}"
            command = [str(Path(sys.executable).with_name("pnnx")), path.name, "fp16=0", *results]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(layers)) != 0 or net.load_model(str(weights)) != 0:
        raise RuntimeError(f"ncnn cannot load {layers.name}")

    def run_one(sample: Array) -> Array:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(sample))
            return np.array(extractor.extract("out0")[1])

    return lambda x: np.stack([run_one(sample) for sample in x])


PEERS: dict[str, Callable[[Path, int], Runner]] = {
    "ONNX Runtime": with_onnx_runtime,
    "OpenVINO": with_openvino,
    "ncnn": with_ncnn,
}
