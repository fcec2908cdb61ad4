"""The runtimes that serve an ONNX file on a CPU, each at its best, in float32 unless asked."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import specconv

Array = NDArray[np.float32]
# Takes the inputs in order. Like `specconv.Model`, returns an array, or a tuple of several.
Runner = Callable[..., Any]
# ONNX Runtime's sigmoid is good to about 1e-7, so it cannot vouch for an output of tiny chances.
LEAST_SCALE = 1e-3
INT16_TOLERANCE = 1e-2


def outputs_of(result: Any) -> tuple[NDArray[Any], ...]:
    return result if isinstance(result, tuple) else (result,)


def error_of(result: Any, expected: Any) -> float:
    """The largest error in any output, over that output's largest value. NaN if it has a NaN."""
    pairs = list(zip(outputs_of(result), outputs_of(expected), strict=True))
    if any(got.size != wanted.size for got, wanted in pairs):
        return np.inf
    errors = [
        np.abs(got.ravel() - np.float64(wanted.ravel())).max()
        / max(np.abs(wanted).max(), LEAST_SCALE)
        for got, wanted in pairs
    ]
    return float(np.max(errors))


def _result_of(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@contextmanager
def after_a_pause(seconds: float = 0.03) -> Iterator[None]:
    time.sleep(seconds)  # for the last contender's threads to stop spinning
    yield


def with_specconv(
    path: Path, threads: int, precision: Literal["float32", "bfloat16", "int16"] = "float32"
) -> Runner:
    return specconv.Model(path, threads=threads, precision=precision)


def int16_columns(speed_up: float, error: float) -> dict[str, float | None]:
    """Too rough a result has no speed-up."""
    return {"int16 speed-up": speed_up if error <= INT16_TOLERANCE else None, "int16 error": error}


def with_onnx_runtime(path: Path, threads: int) -> Runner:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    # Its threads may spin within a run, but not on into the next contender's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return runner_of(onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"]))


def runner_of(session: Any) -> Runner:
    names = [given.name for given in session.get_inputs()]
    return lambda *inputs: _result_of(session.run(None, dict(zip(names, inputs, strict=True))))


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
    return lambda *inputs: _result_of(
        request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
    )


def with_ncnn(path: Path, threads: int) -> Runner:
    """`path` is for one sample, since ncnn has no batches."""
    import ncnn

    layers, weights = path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")
    if not layers.exists():
        with tempfile.TemporaryDirectory() as folder:  # for the converter's other files
            (Path(folder) / path.name).symlink_to(path.resolve())
            results = f"ncnnparam={layers.resolve()}", f"ncnnbin={weights.resolve()}"
            command = [
                str(distribution("pnnx").locate_file("pnnx/pnnx")),
                path.name,
                "fp16=0",
                *results,
            ]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(layers)) != 0 or net.load_model(str(weights)) != 0:
        raise RuntimeError(f"ncnn cannot load {layers.name}")
    names = [f"out{index}" for index in range(len(net.output_names()))]

    def run_one(*sample: Array) -> list[Array]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(sample):
                extractor.input(f"in{index}", ncnn.Mat(array))
            return [np.array(extractor.extract(name)[1]) for name in names]

    return lambda *inputs: _result_of(
        [np.stack(output) for output in zip(*map(run_one, *inputs), strict=True)]
    )


PEERS: dict[str, Callable[[Path, int], Runner]] = {
    "ONNX Runtime": with_onnx_runtime,
    "OpenVINO": with_openvino,
    "ncnn": with_ncnn,
}
