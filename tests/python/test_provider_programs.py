"""Whole programs under the provider: its launcher, and the examples."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import ROOT
from test_provider import CPU, NAME, Part, parts_in, plain_model, provider, session_of

PROGRAM = """
import sys
import numpy as np
from onnxruntime import InferenceSession, SessionOptions

saving = SessionOptions()
saving.optimized_model_filepath = "optimized.onnx"
cpu = "CPUExecutionProvider"
for arguments in (
    (),
    (None, [cpu]),
    (None, [(cpu, {"arena_extend_strategy": "kSameAsRequested"})]),
    (None, (cpu,), [{}]),
    (None, ["SpecconvExecutionProvider", cpu]),
    (None, [cpu, "SpecconvExecutionProvider"]),
    (None, [cpu, "SpecconvExecutionProvider"], [{}, {}]),
    (saving, [cpu]),
):
    session = InferenceSession(sys.argv[1], *arguments)
    session.run(None, {"x": np.ones((1, 4, 8, 8), "f")})
    print(*session.get_providers())
session = InferenceSession(sys.argv[1])
session.set_providers([cpu])
session.run(None, {"x": np.ones((1, 4, 8, 8), "f")})
"""


def launch(folder, *arguments):
    command = [sys.executable, "-m", "onnxruntime_ep_specconv", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_an_unchanged_program_gets_the_provider(tmp_path, program):
    onnx.save(plain_model(), tmp_path / "plain.onnx")
    (tmp_path / "program.py").write_text(PROGRAM)
    run = launch(tmp_path, "--report", "--algorithm", "fft", *program, "plain.onnx")
    assert run.stdout.splitlines() == [f"{NAME} {CPU}"] * 7 + [CPU], run.stderr
    assert run.stderr.count("plain.onnx: specconv took 1 part") == 9
    assert parts_in(run.stderr.strip()) == [Part(3, 2, 1, 0)]


def test_the_launcher_stops_at_bad_arguments(tmp_path):
    assert "cannot open absent.py" in launch(tmp_path, "absent.py").stderr
    run = launch(tmp_path, "--precision", "half", "-m", "this")
    assert (run.returncode, run.stdout) == (1, "")
    assert "choose one of float32" in run.stderr


def test_the_python_example(tmp_path):
    onnx.save(plain_model(), tmp_path / "plain.onnx")
    command = [sys.executable, ROOT / "examples/provider.py", tmp_path / "plain.onnx"]
    assert parts_in(subprocess.check_output(command, text=True).strip()) == [Part(3, 2, 1, 0)]


def test_the_c_example(tmp_path):
    prefix = Path(os.environ["SPECCONV_ONNXRUNTIME"])
    headers = next(prefix.glob("include/**/onnxruntime_c_api.h")).parent
    flags = "-std=c11", "-Wall", "-Wextra", "-Werror", "-isystem", headers, f"-L{prefix}/lib"
    libraries = "-lonnxruntime", "-ldl", f"-Wl,-rpath,{prefix}/lib", "-Wl,--allow-shlib-undefined"
    source, program = ROOT / "examples/c/provider.c", tmp_path / "provider"
    subprocess.run(["cc", *flags, source, *libraries, "-o", program], check=True)
    onnx.save(plain_model(), tmp_path / "plain.onnx")
    command = [program, provider.get_library_path(), tmp_path / "plain.onnx"]
    first, report = subprocess.check_output(command, text=True).split("\n", 1)
    (expected,) = session_of(plain_model()).run(None, {"x": np.ones((1, 4, 64, 64), "f")})
    assert float(first) == pytest.approx(expected.flat[0], abs=1e-4)
    assert parts_in(report.strip()) == [Part(3, 2, 1, 0)]
