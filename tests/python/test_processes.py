"""Forks never hang, and the default count of threads suits a container."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import specconv
from graphs import Sketch
from support import run_python

FORKING = """
import os, signal, sys, threading, time, traceback
import numpy as np
x, w = np.ones((1, 16, 64, 64), "f"), np.ones((16, 16, 3, 3), "f")

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "the child hung or failed"

def load(**options):
    import specconv
    return specconv.Model(sys.argv[1], **options)

def convolve():
    import specconv
    assert np.allclose(specconv.conv(x, w), 144)

def expect_helpers(count, call):
    call()
    assert len(os.listdir("/proc/self/task")) == 1 + count
    start = time.process_time() - time.thread_time()
    while time.process_time() - time.thread_time() - start < 0.01:
        call()

def beside(serve, work):
    stop = threading.Event()
    def serve_on():
        while not stop.is_set():
            serve()
    thread = threading.Thread(target=serve_on)
    thread.start()
    try:
        for _ in range(20):
            time.sleep(0.003)
            in_child(work)
    finally:
        stop.set()
        thread.join()
"""

SCRIPTS = {
    "a worker imports specconv after its parent used PyTorch": """
import torch
torch.rand(1000, 1000).exp()
in_child(lambda: (load()(x), convolve(), in_child(convolve)))
""",
    "a worker uses specconv after its parent used PyTorch": """
import torch, specconv
torch.rand(1000, 1000).exp()
in_child(lambda: (load()(x), convolve()))
""",
    "a worker uses PyTorch after its parent used specconv": """
import torch
convolve()
in_child(lambda: torch.rand(1000, 1000).exp())
convolve()
""",
    "a worker gets the threads that it asks for": """
import specconv
def work():
    model = load(threads=3)
    expect_helpers(2, lambda: model(x))
in_child(work)
in_child(lambda: expect_helpers(1, convolve))
in_child(lambda: (convolve(), in_child(work)))
convolve()
in_child(work)
""",
    "another thread is planning": """
model, sizes = load(), np.random.default_rng(0)
expected = model(x)
def work():
    assert np.array_equal(model(x), expected)
    model(x[..., :33])
    model.report()
beside(lambda: (model(x), model(x[..., : sizes.integers(1, 64), : sizes.integers(1, 64)])), work)
""",
    "another thread is loading": """
import specconv
beside(load, lambda: load()(x))
""",
}


@pytest.mark.parametrize("case", SCRIPTS)
def test_forks(tmp_path, case):
    sketch, y = Sketch(x=(1, 16, "h", "w")), "x"
    for _ in range(20):
        y = sketch.conv(y, 16, 16)
    run_python("-c", FORKING + SCRIPTS[case], sketch.save(tmp_path, y), OMP_NUM_THREADS="2")


def test_the_default_count_of_threads_keeps_to_a_cpu_quota():
    """On a copy of the cgroups' files, which only this process sees."""
    alone = ["unshare", "--user", "--map-root-user", "--mount"]
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("there is only one core")
    mock = """
    mount -t tmpfs tmpfs /sys/fs/cgroup && grep -q ' - cgroup' /proc/self/mountinfo || exit 77
    for group in $(awk '/ - cgroup/ { print $5 }' /proc/self/mountinfo); do
      mkdir -p "$group" && cd "$group"
      echo 50000 100000 >cpu.max; echo 50000 >cpu.cfs_quota_us; echo 100000 >cpu.cfs_period_us
    done
    exec "$@"
    """
    if subprocess.run([*alone, "sh", "-c", mock, "-", "true"], capture_output=True).returncode:
        pytest.skip("this system has no cgroups, or no namespaces for its users")

    def threads(first="", **environment):
        script = f"from specconv import _core; {first}print(_core.machine()[1])"
        words = [*alone, "sh", "-c", mock, "-", sys.executable, "-c", script]
        path = str(Path(specconv.__file__).parents[1])
        return int(subprocess.check_output(words, env={"PYTHONPATH": path, **environment}))

    assert threads() == 1
    assert threads(OMP_NUM_THREADS="3") == 3
    assert threads("_core.set_thread_count(2); ") == 2


WAKINGS = """
import re, sys, threading, time
from pathlib import Path
import numpy as np, specconv

def wakings():
    time.sleep(0.05)  # until the others sleep
    others = set(Path("/proc/self/task").iterdir())
    others.remove(Path(f"/proc/self/task/{threading.get_native_id()}"))
    texts = ((task / "status").read_text() for task in others)
    return sum(int(re.search(r"\\nvoluntary_ctxt_switches:\\s*(\\d+)", text)[1]) for text in texts)

model = specconv.Model(sys.argv[1], threads=2)
for side in 4, 200:
    x = np.ones((1, 8, side, side), "f")
    model(x)
    before = wakings()
    model(x)
    print(wakings() > before)
"""


def test_only_a_model_with_work_to_share_wakes_another_thread(tmp_path):
    sketch = Sketch(x=(1, 8, "height", "width"))
    path = sketch.save(tmp_path, sketch.conv(sketch.conv("x", 8, 32), 32, 32))
    done = run_python("-c", WAKINGS, path, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    assert done.stdout.split() == ["False", "True"]
