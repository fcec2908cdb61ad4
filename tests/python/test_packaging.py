"""Installs the package as a user would. Run with: pytest -m packaging"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import ROOT

pytestmark = pytest.mark.packaging

RUN_STORED_FILES = """
import os, sys
import numpy as np, specconv
os.chdir(sys.argv[1])
images = np.fromfile("pets.bytes", np.uint8).reshape(20, 3, 8, 8) / 255
for name in ("whole.onnx", "whole.safetensors"):
    np.testing.assert_allclose(specconv.Model(name)(images), np.loadtxt("logits.txt"), atol=1e-3)
"""
TRYING = """
import onnxruntime_ep_specconv as ep
try:
    {}
except Exception as error:
    print(error)
"""
TRY_TO_REGISTER = TRYING.format("ep.register()")
TRY_THE_LIBRARY = TRYING.format(
    "import onnxruntime; onnxruntime.register_execution_provider_library('a', "
    "ep.get_library_path())"
)
SYSTEM_LIBRARIES = r"(ld-linux.*|lib(c|m|gcc_s|stdc\+\+|g?omp|z))\.so\.\d+"


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture(scope="module")
def environment(build_folder):
    """Where there is ccache, the core is compiled once, or not at all after `.ci/run gcc`."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if shutil.which("ccache"):
        # Below a base, and with each build in the same place within its sources, paths agree.
        variables |= {
            "CCACHE_BASEDIR": str(build_folder),
            "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
            "CXX": "c++",
            "SKBUILD_BUILD_DIR": "build/release",
            "TMPDIR": str(build_folder),
        }
    return variables


def copy_of_the_sources(folder):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def repaired_wheel(folder, environment, package):
    """Of the package in that part of the sources, as cibuildwheel's settings there repair it."""
    sources, out = (
        copy_of_the_sources(folder / "sources"),
        folder / f"wheel-of-{Path(package).name}",
    )
    variables = environment | {
        "PATH": f"{Path(sys.executable).parent}:{environment['PATH']}",
        "SKBUILD_BUILD_DIR": str(sources / "build/release"),
    }
    shutil.rmtree(sources / "build", ignore_errors=True)
    building = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", out, sources / package]
    subprocess.run(building, env=variables, check=True)
    settings = (ROOT / package / "pyproject.toml").read_text()
    repair = shlex.split(re.search(r'repair-wheel-command = "(.*)"', settings)[1])
    places = {"wheel": next(out.glob("*.whl")), "dest_dir": out / "repaired"}
    subprocess.run([word.format(**places) for word in repair], env=variables, check=True)
    (wheel,) = (out / "repaired").glob("*manylinux*.whl")
    return wheel


def new_python(folder, environment, has_compiler):
    """Makes an environment, and returns a function that runs its Python."""
    venv.create(folder / "env", with_pip=True)
    variables = environment if has_compiler else environment | {"PATH": str(folder / "env/bin")}

    def python(*arguments):
        command = [folder / "env/bin/python", *arguments]
        return subprocess.check_output(command, cwd=folder, env=variables, text=True)

    return python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_environment_runs_the_examples(tmp_path, build_folder, environment, source):
    python = new_python(tmp_path, environment, has_compiler=source == "git")
    if source == "wheel":
        python(
            "-m", "pip", "install", "--no-compile", repaired_wheel(build_folder, environment, ".")
        )
    else:
        python("-m", "pip", "install", "--no-compile", f"git+{ROOT.as_uri()}")
    package = Path(python("-c", "import specconv; print(specconv.__path__[0], end='')"))
    assert package.is_relative_to(tmp_path)
    assert (package / "py.typed").exists()
    assert "after 0.0" in python(shutil.copy(ROOT / "examples/numpy_filter.py", tmp_path))

    installed = set(re.findall(r"(?m)^[\w-]+", python("-m", "pip", "list", "--format=freeze")))
    assert installed - {"pip", "setuptools"} == {"numpy", "specconv"}
    python("-c", RUN_STORED_FILES, ROOT / "tests/releases/7c533f0/stored")
    linking = subprocess.check_output(["readelf", "-d", *package.glob("_core*.so")], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", linking)
    assert {"libgomp.so.1", "libz.so.1"} <= set(needed)
    assert [name for name in needed if not re.fullmatch(SYSTEM_LIBRARIES, name)] == []

    # Borrows this environment's PyTorch, which is gigabytes to install.
    (package.parent / "pytorch.pth").write_text(sysconfig.get_path("purelib"))
    report = python(shutil.copy(ROOT / "examples/one_line.py", tmp_path))
    assert re.search(r" specconv .*7x7", report)


def test_the_providers_wheel_from_the_oldest_runtime_on(tmp_path, build_folder, environment):
    if "SPECCONV_ONNXRUNTIME" not in environment:
        pytest.skip("SPECCONV_ONNXRUNTIME is not set: see docs/provider.md")
    python = new_python(tmp_path, environment, has_compiler=False)
    install = "-m", "pip", "install", "--no-compile"
    python(*install, repaired_wheel(build_folder, environment, "provider"))
    assert python("-c", TRY_TO_REGISTER).endswith("1.25 or later: pip install onnxruntime\n")

    python(*install, "--no-deps", "numpy", "onnxruntime==1.23.2")
    assert "1.25 or later, but this is 1.23.2" in python("-c", TRY_TO_REGISTER)
    assert "1.24 or later, but this is 1.23.2" in python("-c", TRY_THE_LIBRARY)

    python(*install, "--no-deps", "onnxruntime==1.25.0")
    model = ROOT / "tests/releases/7c533f0/stored/whole.onnx"
    assert "specconv took 1 part" in python(ROOT / "examples/provider.py", model)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-k",
        "not node_cases",
        "tests/python/test_provider.py",
        "tests/python/test_provider_programs.py",
    ]
    path = f"{packages}:{os.environ.get('PYTHONPATH', '')}"
    subprocess.run(tests, cwd=ROOT, env=environment | {"PYTHONPATH": path}, check=True)
