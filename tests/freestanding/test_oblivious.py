"""Under Valgrind, which cannot run AVX-512, no branch or address depends on a secret."""

import subprocess
from pathlib import Path

import pytest

from builds import CORE, HERE, ROOT

REPORTED = 42


@pytest.fixture(scope="module")
def run(native_x86, compiler, tmp_path_factory):
    program = tmp_path_factory.mktemp("oblivious") / "oblivious"
    sources = [HERE / "oblivious.c", CORE]
    subprocess.run([*compiler, f"-I{ROOT / 'include'}", *sources, "-o", program], check=True)
    command = ["valgrind", "--quiet", f"--error-exitcode={REPORTED}", program]
    return lambda *words: subprocess.run([*command, *words], capture_output=True, text=True)


@pytest.mark.parametrize("isa", ["avx2", "sse2"])
def test_valgrind_reports_nothing(run, isa):
    if isa not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU has no {isa}")
    done = run(isa)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("variant", "report"),
    [
        ("ordinary", "sc_net_train"),
        ("planted-branch", "Conditional jump"),
        ("planted-index", "Use of uninitialised value"),
    ],
)
def test_valgrind_reports_what_is_not_oblivious(run, variant, report):
    done = run("sse2", variant)
    assert done.returncode == REPORTED
    assert report in done.stderr


def test_valgrind_reports_nothing_of_augmentation(native_x86, compiler, tmp_path):
    flags = "-std=c++20", "-fno-exceptions", f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"
    sources = HERE / "oblivious_augmentation.cpp", CORE
    subprocess.run([*compiler, *flags, *sources, "-o", tmp_path / "program"], check=True)
    command = "valgrind", "--quiet", f"--error-exitcode={REPORTED}", tmp_path / "program"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
