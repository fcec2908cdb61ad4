"""Under Valgrind, which cannot run AVX-512, no branch or address depends on a secret."""

import re
import subprocess
from pathlib import Path

import pytest

from builds import CORE, HERE, ROOT

REPORTED = 42


@pytest.fixture(scope="module")
def run(native_x86, compiler, tmp_path_factory):
    program = tmp_path_factory.mktemp("oblivious") / "oblivious"
    sources = [*HERE.glob("oblivious/*.cpp"), ROOT / "src/host/model/owned_graph.cpp"]
    # As one file, they compile in a third of the time.
    text = "".join(f'#include "{source}"\n' for source in sources)
    flags = "-std=c++20", "-DSPECCONV_ISA=sse2", f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"
    words = *flags, "-x", "c++", "-", "-x", "none", CORE, "-lstdc++", "-o", program
    subprocess.run([*compiler, *words], input=text, text=True, check=True)
    stop = "--exit-on-first-error=yes", f"--error-exitcode={REPORTED}"
    command = ["valgrind", "--quiet", "--num-callers=40", *stop, program]
    return lambda *words: subprocess.run([*command, *words], capture_output=True, text=True)


def numbers_of(header, enum):
    """Those of a C++ enum whose enumerators count from 0."""
    text = re.sub("//.*", "", (ROOT / "src" / header).read_text())
    return range(
        len(re.findall(r"\w+", re.search(rf"enum class {enum}\b.*?{{(.*?)}}", text, re.S)[1]))
    )


def all_that_must_run():
    """It is read from the engine's headers, so it grows with them."""
    texts = (path.read_text() for path in ROOT.glob("src/ops/primitives/*.hpp"))
    headers = "".join(text for text in texts if "no oblivious plan holds one" not in text)
    declarations = re.findall(r"extern const Operator (.*?);", headers, re.S)
    primitives = re.findall(r"\bk(\w+)", " ".join(declarations))
    layers = re.findall(r"SC_LAYER_\w+ = (\d+)", (ROOT / "include/specconv/net.h").read_text())
    assert "Map" in primitives
    assert "21" in layers
    reductions = numbers_of("kernels/strided.hpp", "Reduction")
    kinds = numbers_of("ops/primitives/primitives.hpp", "Kind")
    return {
        *primitives,
        *(f"layer {kind}" for kind in layers),
        *(f"Action {action}" for action in numbers_of("kernels/instructions.hpp", "Action")),
        *(f"{way}Reduction {kind}" for way in ("", "shared ") for kind in reductions),
        *(f"{op} Kind {kind}" for op in ("Conv", "ConvGradient") for kind in kinds),
        *(f"{op} of {kind}" for op in ("Pool", "PoolGradient") for kind in ("maxima", "means")),
        *("micro-batches", "dealt micro-batches", "shards", "a fixed number of samples"),
        "statistics of a short batch",
    }


@pytest.mark.parametrize("isa", ["avx2", "sse2"])
def test_every_primitive_runs_and_valgrind_reports_nothing(run, isa):
    if isa not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU has no {isa}")
    done = run(isa, "all")
    assert (done.returncode, done.stderr) == (0, "")
    missing = all_that_must_run() - set(done.stdout.splitlines())
    assert not missing, "add a case to tests/freestanding/oblivious that runs these"


@pytest.mark.parametrize(
    ("variant", "report"),
    [
        ("ordinary-net", "sc_net_train"),
        ("ordinary-graph", "sc_graph_run"),
        ("planted-branch", "Conditional jump"),
        ("planted-index", "Use of uninitialised value"),
    ],
)
def test_valgrind_reports_what_is_not_oblivious(run, variant, report):
    done = run("sse2", variant)
    assert done.returncode == REPORTED
    assert report in done.stderr
