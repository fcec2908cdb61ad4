"""No output costs the user a file, and no stored model is misread."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from command import (
    EXECUTABLE,
    bars,
    call,
    describe,
    idx,
    metadata,
    refusal,
    run,
    train,
    write_folders,
)


def survives(path, *words, status=1):
    before = path.read_bytes()
    assert "--force" in refusal(*words, status=status)
    assert path.read_bytes() == before
    run(*words, "--force")
    assert path.read_bytes() != before


def test_files_of_others_are_replaced_only_by_force(tmp_path, data, out, model):
    save_file({"weight": np.ones(4, "f")}, out)
    survives(out, "train", "--data", data, "--out", out, "--epochs", 1)
    page, program = tmp_path / "index.html", tmp_path / "main.c"
    page.write_text("<!doctype html>\n<p>mine")
    survives(page, "eval", model, "--data", data, "--report", page)
    program.write_text("int main(void) { return 0; }\n")
    survives(program, "convert", model, program)
    run("eval", out, "--data", data, "--report", page)  # now it is the command's own


def test_a_trained_model_is_replaced_only_by_force(tmp_path, data, out, model):
    shutil.copy(model, out)
    words = "train", "--data", data, "--out", out, "--epochs", 1
    assert "--resume" in refusal(*words)
    survives(out, *words)
    survives(out, "convert", model, out)
    run("convert", model, out)  # which changes nothing
    for seed, name in enumerate(("first.dat", "second.dat")):
        np.random.default_rng(seed).normal(size=51_902).astype("f").astype("d").tofile(
            tmp_path / name
        )
    survives(tmp_path / "second.dat", "convert", tmp_path / "first.dat", tmp_path / "second.dat")


@pytest.mark.parametrize("name", ["model.c", "model.onnx"])
def test_an_export_is_made_again_unless_it_was_edited(tmp_path, data, out, model, name):
    export = tmp_path / name
    train(data, out)
    run("convert", out, export)
    run("convert", model, export)
    export.write_bytes(export.read_bytes().replace(b'"0"', b'"x"'))
    survives(export, "convert", out, export)


def test_run_sh_takes_a_new_name_and_resumes_the_last(tmp_path, data):
    """A copy of it, with nothing to install or build."""
    for folder in ("scripts", "build/release"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "build/release/specconv").symlink_to(shutil.which(EXECUTABLE))
    idle = "".join(f"{name}() {{ :; }}\n" for name in ("require_packages", "configure", "build"))
    (tmp_path / "scripts/setup.sh").write_text(f"root={tmp_path}\n{idle}")
    script = shutil.copy(Path(__file__).parents[2] / "run.sh", tmp_path)
    for options in (["--epochs=1"], ["--epochs=2"], ["--epochs=3", "--resume"]):
        subprocess.run([script, "--data", data, *options], check=True)
    epochs = {path.stem: len(metadata(path, "run")["history"]) for path in tmp_path.glob("lenet*")}
    assert epochs == {"lenet5": 1, "lenet5-2": 3}


def test_a_suffix_never_names_another_format(tmp_path, data, out, model):
    training = "train", "--data", data, "--force", "--out"
    for words in (
        (*training, "pets.onnx"),
        (*training, "pets.PT"),
        (*training, out, "--report", "report.pdf"),
        ("convert", model, "pets.tflite", "--to", "onnx"),
    ):
        assert "end its name in" in refusal(*words, status=2, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == [data]


def test_a_run_has_its_output_alone_and_clears_what_a_dead_one_left(tmp_path, data, out, model):
    words = ["train", "--data", data, "--out", out, "--force", "--batch", 1, "--epochs"]
    with subprocess.Popen(map(str, [EXECUTABLE, *words, 9999]), stderr=subprocess.PIPE) as first:
        try:
            assert any(b"parameters" in line for line in first.stderr)
            (tmp_path / "link.safetensors").symlink_to(out)
            assert any(b"epoch 1/" in line for line in first.stderr)
            assert "another run" in refusal(*words, 1)
            assert "another run" in refusal("convert", model, tmp_path / "link.safetensors")
            run("convert", model, tmp_path / "beside.onnx")
        finally:
            first.kill()
    (lock,) = tmp_path.glob(".*.lock")
    lock.with_suffix(".0123abcd.partial").touch()
    (others := tmp_path / ".specconv-00000000.0123abcd.partial").touch()
    run(*words, 1)
    assert list(tmp_path.glob(".*")) == [others]


def test_commands_with_one_process_id_keep_their_outputs_apart(tmp_path, data, out, model):
    """As in containers that share a folder."""
    # A container also has its own /dev/shm, where LLVM's OpenMP names a file by the process id.
    alone = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount"]
    alone += ["sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no process namespaces")
    train(data, out)
    for attempt in range(10):
        copies = {
            path: tmp_path / f"{attempt}-{n}.safetensors" for n, path in enumerate((out, model))
        }
        jobs = [subprocess.Popen([*alone, EXECUTABLE, "convert", *pair]) for pair in copies.items()]
        assert [job.wait() for job in jobs] == [0, 0]
        assert all(path.read_bytes() == copy.read_bytes() for path, copy in copies.items())


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_inputs_are_replaced_only_by_force(tmp_path, data, out, model, link):
    first, alias = tmp_path / "first.safetensors", tmp_path / "alias"
    words = ["train", "--data", data, "--init", first, "--epochs", 1]
    for outputs in (["--out", alias], ["--out", out, "--report", alias]):
        shutil.copy(model, first)
        alias.unlink(missing_ok=True)
        link(alias, first)
        survives(alias, *words, *outputs, status=2)


def test_damage_to_any_part_of_a_checkpoint_is_noticed(data, out, model):
    whole = model.read_bytes()
    for damaged in (
        whole[:-4096] + bytes(4096),
        whole.replace(b'"standardize\\":true', b'"standardize\\":false').replace(
            b"lenet5", b"lenet"
        ),
        whole.replace(b'[\\"0\\",\\"1', b'[\\"1\\",\\"0'),
        whole.replace(b'"seed\\":0', b'"seed\\":1'),
    ):
        out.write_bytes(damaged)
        assert "checksum" in refusal("eval", out, "--data", data)


def test_resume_takes_only_the_init_that_the_run_began_from(tmp_path, data, out, model):
    other = tmp_path / "other.safetensors"
    train(data, other)
    words = "train", "--data", data, "--resume", "--epochs", 2, "--out"
    assert "leave --init out" in refusal(*words, other, "--init", model, status=2)
    train(data, out, "--init", model)
    for start in ([other], [out], [model, "--new-head"]):
        assert "leave --init out" in refusal(*words, out, "--init", *start, status=2)
    assert run(*words, out, "--init", model)[-1]["epoch"] == 2


def test_convert_keeps_the_recipe(tmp_path, data, out):
    net = describe(tmp_path / "net.json", training={"epochs": 3, "batch": 7, "optimizer": "sgd"})
    state, converted = tmp_path / "state.safetensors", tmp_path / "converted.safetensors"
    train(data, out, "--model", net)
    save_file(load_file(out), state)
    run("convert", state, converted, "--model", net, "--size", 28)
    run("train", "--data", data, "--out", out, "--init", converted, "--force")
    recipe = metadata(out, "run")["recipe"]
    assert (recipe["epochs"], recipe["batch"], recipe["optimizer"]) == (3, 7, "sgd")


def test_a_network_that_is_too_large_names_a_size(tmp_path, out):
    data = write_folders(tmp_path / "data", bars(6, 0))
    words = ["--data", data, "--out", out, "--model", "lenet5-1998", "--size", 768]
    assert "Give --size 576x576" in refusal("train", *words)
    train(data, out, "--size", 768)


def test_a_network_that_does_not_fit_is_named(tmp_path, data, out):
    net = describe(tmp_path / "net.json", {"type": "max_pool", "kernel": 99})
    message = refusal("train", "--data", data, "--out", out, "--model", net)
    assert all(words in message for words in ("net.json", "does not fit", "Change --size"))


def write_emnist(folder):
    for part in ("train", "test"):
        images = (np.arange(24 * 36) ** 2 % 251).astype(np.uint8).reshape(24, 6, 6)
        labels = np.arange(24, dtype=np.uint8) % 3
        (folder / f"emnist-digits-{part}-images-idx3-ubyte").write_bytes(idx(images))
        (folder / f"emnist-digits-{part}-labels-idx1-ubyte").write_bytes(idx(labels))


def write_scans(folder):
    for number in range(24):
        samples = (np.arange(36).reshape(6, 6) + number) ** 2 % 999 + 1030
        place = folder / "abc"[number % 3]
        place.mkdir(exist_ok=True)
        Image.fromarray(samples.astype(np.uint16)).save(place / f"{number:02}.png")
    Image.new("L", (6, 6)).save(folder / "a" / "extra.bmp")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("format-1", write_emnist),
        ("format-1-scans", write_scans),
        ("format-1-levels", write_scans),
    ],
)
def test_a_stored_run_sees_its_data_as_it_did(tmp_path, out, name, write):
    """Release 0.1.0 wrote the first two. It read EMNIST sideways, no BMP, and only high bytes."""
    shutil.copy(Path(__file__).parent / f"{name}.safetensors", out)
    write(tmp_path)
    stored = metadata(out, "run")["history"][0]["test_loss"]
    assert run("eval", out, "--data", tmp_path)[-1]["test_loss"] == pytest.approx(stored, rel=1e-5)
    for epochs in (2, 3):
        train(tmp_path, out, "--resume", "--epochs", epochs)


def test_a_stored_model_that_may_know_emnist_sideways_gives_no_answer(tmp_path, model):
    write_emnist(tmp_path)
    images = tmp_path / "emnist-digits-test-images-idx3-ubyte"
    stored = Path(__file__).parent / "format-1.safetensors"
    assert "sideways" in refusal("predict", stored, images)
    assert call("predict", model, images).stderr == ""
