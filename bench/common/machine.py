"""What the machine is, and the most that it can do."""

import ctypes
import gc
import os
import platform
import re
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

import specconv
from specconv import _core

ISA_FLAGS = {"avx512": ["-mavx512f"], "avx2": ["-mavx2", "-mfma"]}


class Peak(NamedTuple):
    float32_flops: float | None  # None without a C compiler that has OpenMP
    bytes_per_second: float

    def __str__(self) -> str:
        fma = f"{self.float32_flops / 1e9:.0f} GFLOP/s" if self.float32_flops else "not measured"
        return f"float32 FMA peak {fma}, memory copy {self.bytes_per_second / 1e9:.0f} GB/s"


def describe() -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    isa, _, has_bfloat16 = _core.machine()
    name = facts.get("model name", platform.machine())
    if name.startswith("AMD"):  # a virtual machine may give no more than "AMD EPYC"
        name += {"25": ", Zen 4" if isa == "avx512" else ", Zen 3", "26": ", Zen 5"}.get(
            facts["cpu family"], ""
        )
    isa += "+bf16" if has_bfloat16 else ""
    return (
        f"{name} ({isa}), {torch.get_num_threads()} threads, "
        f"specconv {specconv.__version__}, PyTorch {torch.__version__}"
    )


def measure_peak() -> Peak:
    source, target = torch.ones(32 << 20), torch.ones(32 << 20)
    seconds = min(timeit.repeat(lambda: target.copy_(source), number=1, repeat=5))
    return Peak(_fma_peak(), 2 * source.nbytes / seconds)


def with_peak_bytes(action: Callable[[], Any]) -> tuple[Any, int]:
    """The action's result, and how far memory rose while it ran, our workspace included."""
    gc.collect()  # or an earlier model might be freed meanwhile, and hide the rise
    specconv.release_workspace()
    ctypes.CDLL(None).malloc_trim(0)  # or reusing freed memory would seem to cost none
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    before = proc_bytes("/proc/self/status", "VmRSS")
    return action(), proc_bytes("/proc/self/status", "VmHWM") - before


def proc_bytes(path: str, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path(path).read_text())[0])


def _fma_peak() -> float | None:
    flags = ["-O2", "-fopenmp", "-ffp-contract=fast", *ISA_FLAGS.get(_core.machine()[0], [])]
    environment = {**os.environ, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/peak"
        try:
            source = str(Path(__file__).with_name("peak.c"))
            subprocess.run(["cc", *flags, source, "-o", program], check=True, capture_output=True)
            return float(subprocess.check_output([program], env=environment))
        except (OSError, subprocess.CalledProcessError):
            return None
