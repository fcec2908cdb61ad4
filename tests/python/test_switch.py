"""accelerate, enable, disable, report and stats."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from specconv import _core
from specconv.torch import _ledger, accelerate, disable, enable, report, reset_stats, stats
from support import error, run_python


def convolve():
    return F.conv2d(torch.ones(1, 2, 8, 8), torch.ones(2, 2, 3, 3, requires_grad=True))


def who_runs(action=convolve):
    reset_stats()
    action()
    return next((entry.how.split()[0] for entry in _ledger.rows()), None)


def test_blocks_nest_and_survive_exceptions():
    with accelerate("fft"):
        with accelerate("direct"):
            assert who_runs() == "direct"
        with pytest.raises(KeyError), accelerate("phasor"):
            raise KeyError
        assert who_runs() == "fft"
    assert who_runs() is None


def test_enable_lasts_until_disable():
    enable("direct")
    enable("fft")
    with accelerate("phasor"):
        assert who_runs() == "phasor"
    assert who_runs() == "fft"
    with accelerate("phasor"):
        disable()
        assert who_runs() == "phasor"
    assert who_runs() is None


def test_accelerate_decorates_a_function():
    decorated = accelerate("fft")(convolve)
    assert [who_runs(decorated), who_runs(decorated), who_runs()] == ["fft", "fft", None]


def test_blocks_in_two_threads_may_end_in_any_order():
    first, second = accelerate("fft"), accelerate("direct")
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        assert other.submit(who_runs).result() == "fft"
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert who_runs() == "direct"
        other.submit(second.__exit__, None, None, None).result()
        assert who_runs() is None


def test_threads_convolve_while_others_switch():
    expected = convolve()

    def work(algorithm):
        for _ in range(50):
            with accelerate(algorithm):
                assert error(convolve(), expected) < 3e-5

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, ["fft", "direct", "phasor", "winograd"]))
    assert stats() == {"accelerated": 200, "fallback": 0}
    assert who_runs() is None


def test_backward_follows_the_setting_when_it_runs():
    with accelerate("fft"):
        inside = convolve()
    outside = convolve()
    assert who_runs(inside.sum().backward) is None
    with accelerate("phasor"):
        assert who_runs(outside.sum().backward) == "phasor"


@pytest.mark.parametrize("threads", [1, 3])
def test_every_thread_plans_for_pytorchs_thread_count(threads, monkeypatch):
    planned, make_plan = [], _core.Plan
    monkeypatch.setattr(
        _core, "Plan", lambda *given: planned.append(_core.machine()[1]) or make_plan(*given)
    )
    x, w = torch.ones(1, 1, 123), torch.ones(1, 1, 5)
    torch.set_num_threads(threads)
    with accelerate("fft"):
        worker = threading.Thread(target=F.conv1d, args=(x, w))
        worker.start()
        worker.join()
        F.conv1d(x, w)
    assert planned == [threads]


def test_pytorchs_thread_count_reaches_an_openmp_library_that_is_not_pytorchs():
    # As with a wheel that renames its OpenMP, setting PyTorch's count leaves ours as it was.
    script = """
import os, torch, specconv.torch
x, w = torch.ones(8, 4, 24, 24), torch.ones(4, 4, 5, 5)
torch.get_num_threads = lambda: 3
with specconv.torch.accelerate("fft"):
    before = len(os.listdir("/proc/self/task"))
    torch.conv2d(x, w)
print(specconv._core.machine()[1], len(os.listdir("/proc/self/task")) - before)
"""
    assert run_python("-c", script, OMP_NUM_THREADS="1").stdout.split() == ["3", "2"]


def test_switching_on_warns_of_nothing_and_lets_no_warning_repeat():
    script = """
import warnings, torch, specconv.torch
with warnings.catch_warnings():
    warnings.simplefilter("error")
    specconv.torch.enable()
    specconv.torch.disable()
    torch.set_warn_always(True)  # an import may have used up PyTorch's one warning
    specconv.torch.enable()
    specconv.torch.disable()
    torch.set_warn_always(False)
for _ in range(3):
    with specconv.torch.accelerate():
        warnings.warn("the user's own")
"""
    messages = run_python("-c", script).stderr
    assert messages.count("UserWarning: the user's own") == 1
    assert "Overriding" not in messages


def test_an_unknown_algorithm_changes_nothing():
    with pytest.raises(ValueError, match="choose from auto, direct"):
        enable("fastest")
    assert who_runs() is None


def test_report_says_who_ran_each_shape():
    with accelerate("fft"):
        convolve()
        convolve().sum().backward()
    summary, header, *rows = (line.split() for line in report().splitlines())
    assert " ".join(summary).startswith("calls: 3 accelerated, 0 fallback; time: ")
    assert " ".join(header) == "ms share calls ran on layer passes how or why"
    shares = [float(row[1].removesuffix("%")) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.11)
    backward, forward = sorted(" ".join(row[2:]) for row in rows)
    assert forward.startswith("2 specconv 1x2x8x8 * 2x2x3x3 forward fft ")
    assert backward.startswith("1 specconv 1x2x8x8 * 2x2x3x3 weight grad fft ")
    assert stats() == {"accelerated": 3, "fallback": 0}


def test_report_stops_growing(monkeypatch):
    monkeypatch.setattr(_ledger, "MAX_ROWS", 2)
    with accelerate("direct"):
        for length in range(5, 10):
            F.conv1d(torch.ones(1, 1, length), torch.ones(1, 1, 3))
    assert "and 3 calls past the first 2 rows" in report()


@pytest.mark.parametrize(
    ("algorithm", "batch", "taps", "dtype", "reason"),
    [
        ("auto", 2, 3, torch.int64, "int64"),
        ("fft", 0, 3, torch.float32, "empty"),
        ("winograd", 2, 9, torch.float32, "winograd"),
    ],
)
def test_a_fallback_gives_pytorchs_bits_and_a_reason(algorithm, batch, taps, dtype, reason):
    x, w = (torch.randn(n, 4, size, size).mul(3).to(dtype) for n, size in ((batch, 12), (4, taps)))
    with accelerate(algorithm):
        y = F.conv2d(x, w)
    assert torch.equal(y, F.conv2d(x, w))
    assert stats() == {"accelerated": 0, "fallback": 1}
    assert reason in report().partition("PyTorch")[2]


def test_auto_takes_a_large_kernel():
    with accelerate():
        F.conv2d(torch.randn(8, 32, 48, 48), torch.randn(32, 32, 9, 9))
    assert stats() == {"accelerated": 1, "fallback": 0}
