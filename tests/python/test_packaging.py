"""Installs the package as a user would. Run with: pytest -m packaging"""

import os
import re
import shutil
import subprocess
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_environment_runs_the_examples(tmp_path, build_folder, environment, source):
    def python(*arguments):
        command = [tmp_path / "env/bin/python", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    venv.create(tmp_path / "env", with_pip=True)
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", copy_of_the_sources(build_folder / "sources"))
        python("-m", "pip", "install", "--no-compile", *tmp_path.glob("specconv-*.whl"))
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
    assert "libz.so.1" in needed
    assert [name for name in needed if not re.fullmatch(SYSTEM_LIBRARIES, name)] == []

    # Borrows this environment's PyTorch, which is gigabytes to install.
    (package.parent / "pytorch.pth").write_text(sysconfig.get_path("purelib"))
    report = python(shutil.copy(ROOT / "examples/one_line.py", tmp_path))
    assert re.search(r" specconv .*7x7", report)
