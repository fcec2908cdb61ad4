"""What training reaches, and that no run is lost."""

import gzip
import os
import random
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

from command import (
    EXECUTABLE,
    FASHION,
    bars,
    call,
    describe,
    full_size,
    metadata,
    refusal,
    run,
    shared,
    train,
    write_idx,
)


@full_size
def test_the_defaults_learn_fashion_mnist(out):
    if not FASHION.exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    last = run("train", "--data", FASHION, "--out", out)[-1]
    assert last["test_accuracy"] >= 0.895
    assert last["train_images_per_second"] > 0
    assert run("eval", out, "--data", FASHION)[-1]["test_accuracy"] == last["test_accuracy"]


@full_size
def test_the_defaults_learn_mnist(out):
    assert run("train", "--data", shared("mnist"), "--out", out)[-1]["test_accuracy"] >= 0.99


@full_size
def test_mnist_trains_in_150_megabytes(out):
    words = ["train", "--data", shared("mnist"), "--out", out, "--epochs", "1", "--threads", "2"]
    _, status, usage = os.wait4(os.spawnlp(os.P_NOWAIT, EXECUTABLE, EXECUTABLE, *words), 0)
    assert status == 0
    assert usage.ru_maxrss * 1024 < 150e6


@pytest.mark.parametrize("algorithm", ["auto", "direct", "fft", "phasor"])
def test_the_classic_recipe_repeats_the_original_batch(tmp_path, out, algorithm):
    def first(name, header, count):
        with gzip.open(shared("mnist") / name) as file:
            return np.frombuffer(file.read(header + count)[header:], np.uint8)

    part = (
        first("train-images-idx3-ubyte.gz", 16, 300 * 784).reshape(300, 28, 28),
        first("train-labels-idx1-ubyte.gz", 8, 300),
    )
    classic = shared("lenet5-classic")
    options = ["--recipe", "classic", "--init", classic / "initial.dat", "--algorithm", algorithm]
    train(write_idx(tmp_path / "first", part), out, *options)
    run("convert", out, tmp_path / "after.dat")
    expected = np.fromfile(classic / "after-one-batch.dat")
    assert np.abs(np.fromfile(tmp_path / "after.dat") - expected).max() < 1e-10


@pytest.mark.parametrize("name", ["lenet5", "lenet5-1998", "resnet20"])
def test_built_in_models_follow_the_data(tmp_path, out, name):
    data = write_idx(tmp_path / "small", bars(48, 0, side=12), bars(12, 1, side=12))
    train(data, out, "--model", name, "--epochs", 8, "--batch", 12)
    [found] = run("info", out)
    assert found["input"] == ([1, 12, 12] if name == "resnet20" else [1, 28, 28])
    assert found["classes"] == ["0", "1", "2"]
    assert metadata(out, "run")["history"][-1]["test_accuracy"] == 1


def test_a_run_depends_on_its_seed_and_recipe_alone(data, out):
    first = train(data, out)
    assert train(data, out) == first
    weights = load_file(out)["c1.weight"]
    for options in (["--seed", 1], ["--shift", 2], ["--flip"], ["--optimizer", "sgd"]):
        train(data, out, *options)
        assert not np.array_equal(load_file(out)["c1.weight"], weights), options


def test_the_first_thread_does_the_shares_of_absent_ones(data, out, monkeypatch):
    expected = train(data, out, "--threads", 3, "--batch", 16)
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    assert train(data, out, "--threads", 3, "--batch", 16) == expected


def test_blank_images_train_like_any_other(tmp_path, out):
    images, labels = bars(60, 0)
    images[:6] = np.array([0, 0, 0, 255, 255, 77])[:, None, None]
    train(write_idx(tmp_path / "blank", (images, labels)), out, "--epochs", 5, "--batch", 16)
    assert metadata(out, "run")["history"][-1]["test_accuracy"] == 1


class Restartable:
    """A run with every kind of state: moments, statistics, shuffling, augmentation and dropout."""

    def __init__(self, folder):
        layers = [
            {"type": "conv", "outputs": 4, "kernel": 3},
            {"type": "batch_norm"},
            {"type": "dropout", "rate": 0.2},
        ]
        self.out = folder / "run.safetensors"
        self.words = [
            *("train", "--data", write_idx(folder / "data"), "--epochs", 100, "--batch", 7),
            *("--model", describe(folder / "net.json", *layers), "--shift", 2, "--flip"),
        ]
        run(*self.words, "--out", folder / "alone.safetensors")
        self.left_alone = (folder / "alone.safetensors").read_bytes()

    def start(self, *options):
        """Returns once the run is under way."""
        words = [EXECUTABLE, *self.words, "--out", self.out, "--resume", *options]
        process = subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True)
        assert any("parameters" in line for line in process.stderr)
        return process

    def finish(self):
        run("train", "--data", self.words[2], "--out", self.out, "--resume")
        return self.out.read_bytes()


@full_size
def test_killed_twenty_times_a_run_ends_with_the_same_bits(tmp_path):
    runs, moments, killed = Restartable(tmp_path), random.Random(0), 0
    steps = set()
    while killed < 20:
        with runs.start("--save-every", 0) as process:
            time.sleep(moments.uniform(0, 0.04))
            process.kill()
        if process.returncode == 0:  # it finished first, so go round again
            assert runs.out.read_bytes() == runs.left_alone
            runs.out.unlink()
            continue
        killed += 1
        if runs.out.exists():
            steps.add(metadata(runs.out, "run")["step"])
    assert len(steps) > 1
    assert runs.finish() == runs.left_alone


@full_size
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_saves_first(tmp_path, number):
    runs = Restartable(tmp_path)
    with runs.start() as process:
        assert process.stderr.readline().startswith("epoch 1/")
        process.send_signal(number)
        last = process.stderr.readlines()[-1]
    assert process.returncode == 128 + number
    assert f"stopped at step {metadata(runs.out, 'run')['step']} of 900" in last
    assert runs.finish() == runs.left_alone


def test_resuming_refuses_another_recipe_or_other_data(tmp_path, data, out):
    before = train(data, out)
    words = ["train", "--out", out, "--resume", "--data"]
    assert "another batch" in refusal(*words, data, "--batch", 5, status=2)
    assert "another seed" in refusal(*words, data, "--seed", 5, status=2)
    assert "another model" in refusal(*words, data, "--model", "resnet20", status=2)
    assert "not the data" in refusal(*words, write_idx(tmp_path / "other", bars(60, 9)))
    assert out.read_bytes() == before
    assert run(*words, data, "--epochs", 3)[-1]["epoch"] == 3


def test_a_run_that_diverges_keeps_its_last_good_checkpoint(tmp_path, data, out):
    recipe = ["--optimizer", "sgd", "--lr", 1e4, "--weight-decay", 1, "--schedule", "constant"]
    words = ["--data", data, "--out", out, "--model", describe(tmp_path / "net.json")]
    message = refusal("train", *words, *recipe, "--epochs", 100)
    assert "not finite" in message
    assert f"last good checkpoint, from step {metadata(out, 'run')['step']}" in message
    assert all(np.isfinite(tensor).all() for tensor in load_file(out).values())
    assert np.isfinite(run("eval", out, "--data", data)[-1]["test_loss"])


def test_a_write_that_runs_out_of_room_leaves_the_earlier_checkpoint(data, out):
    before = train(data, out)

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    words = ["train", "--data", data, "--out", out, "--resume", "--epochs", 2]
    assert f"cannot write {out}" in refusal(*words, preexec_fn=little_room)
    assert out.read_bytes() == before
    assert sorted(out.parent.iterdir()) == [data, out]


def test_a_bad_output_path_is_refused_before_the_data_is_read(tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    words = ["train", "--data", tmp_path / "absent"]
    assert "cannot write" in refusal(*words, "--out", tmp_path / "no" / "model.safetensors")
    assert "not an ordinary file" in refusal(*words, "--out", tmp_path)
    assert "would be lost" in refusal(*words, "--out", tmp_path / "notes.txt")
    assert "cannot write" in refusal(*words, "--out", out, "--report", tmp_path / "no" / "r.html")
    assert "own file" in refusal(*words, "--out", out, "--report", out, status=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--epochs", 0], "epochs"),
        (["--lr", "nan"], "learning_rate"),
        (["--batch", "many"], "--batch"),
        (["--optimizer", "adam"], "sgd, adamw"),
        (["--algorithm", "magic"], "--algorithm"),
        (["--model", "lenet"], "lenet5-1998"),
        (["--size", "3x"], "--size"),
        (["--threads", 0], "--threads"),
        (["--recipe", "classic", "--model", "resnet20"], "lenet5"),
    ],
)
def test_a_bad_call_exits_with_2(data, out, options, words):
    assert words in refusal("train", "--data", data, "--out", out, *options, status=2)


@pytest.mark.parametrize("command", [[], ["train"], ["eval"], ["predict"], ["convert"], ["info"]])
def test_help_has_examples(command):
    done = call(*command, "--help")
    assert done.returncode == 0
    assert "Example" in done.stdout


def test_bfloat16_rounds_a_little_and_resumes_as_it_began(data, out, monkeypatch):
    monkeypatch.setenv(
        "SPECCONV_ISA", "neon+bf16" if os.uname().machine == "aarch64" else "sse2+bf16"
    )
    options = (
        "--data",
        data,
        "--out",
        out,
        "--epochs",
        1,
        "--model",
        "resnet20",
        "--size",
        8,
        "--force",
    )
    full = run("train", *options)[-1]["train_loss"]
    rounded = run("train", *options, "--precision", "bfloat16")[-1]["train_loss"]
    assert rounded != full
    assert rounded == pytest.approx(full, rel=0.02)
    run("train", "--data", data, "--out", out, "--resume", "--epochs", 2)
    assert metadata(out, "run")["bfloat16"]
