"""specconv-owner and specconv-enclave, from keys to answers. Each call is a new enclave."""

import os
import signal
import subprocess

import numpy as np
import pytest

from command import bars, describe, write_folders, write_idx
from enclave_programs import KEYS, call, make_key, run

BOUND = "--training", "training"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("enclave"))
        write_idx(folder / "data", bars(300, 0), bars(130, 1))
        make_key("owner.pem")
        call("enclave", "init", "--identity", "identity", "--public-key", "enclave.pem")
        call("owner", "train", *KEYS, "--data", "data", "--epochs", 10, "--out", "training")
        call("enclave", "train", "training", "--identity", "identity", "--out", "model")
        call("owner", "query", *KEYS, *BOUND, "--data", "data", "--out", "query")
        call("enclave", "predict", "model", "query", "--out", "answers", "--threads", 3)
        yield folder


def test_a_sealed_model_has_learnt_and_answers_after_a_restart():
    *answers, last = call("owner", "read", "answers", *KEYS, "--query", "query", "--data", "data")
    assert [answer["label"] for answer in answers] == bars(130, 1)[1].tolist()
    assert last == {"accuracy": 1, "balanced_accuracy": 1, "test_accuracy": 1}


def test_image_files_keep_their_order(folder):
    write_folders(folder / "pictures", bars(3, 2, side=56))
    files = sorted(folder.glob("pictures/*/*"), reverse=True)
    call("owner", "query", *KEYS, *BOUND, *files, "--out", "few")
    call("enclave", "predict", "model", "few", "--out", "few-answers")
    answers = call("owner", "read", "few-answers", *KEYS, "--query", "few")
    assert [answer["label"] for answer in answers] == [2, 1, 0]
    assert "another query" in call("owner", "read", "answers", *KEYS, "--query", "few", status=1)


def test_the_host_sees_no_pixels(folder):
    assert bars(300, 0)[0][0, 0].tobytes() not in (folder / "training").read_bytes()
    assert bars(130, 1)[0][0, 0].tobytes() not in (folder / "query").read_bytes()


def test_a_model_answers_only_its_owner(folder):
    make_key("host.pem")
    keys = "--key", "host.pem", *KEYS[2:]
    words = *keys, "--data", "data"
    assert "not the keys" in call("owner", "query", *words, *BOUND, "--out", "no", status=1)
    call("owner", "train", *words, "--out", "other")
    call("owner", "query", *words, "--training", "other", "--out", "prying")
    prying = bytearray((folder / "prying").read_bytes())
    prying[32:48] = (folder / "training").read_bytes()[16:32]  # the id of the model's stream
    (folder / "prying").write_bytes(prying)
    assert "other keys" in call("enclave", "predict", "model", "prying", "--out", "no", status=1)
    assert "not the keys" in call("owner", "read", "answers", *keys, "--query", "query", status=1)


@pytest.mark.parametrize("name", ["training", "identity"])
def test_a_changed_file_trains_nothing(folder, name):
    contents = bytearray((folder / name).read_bytes())
    contents[-20] ^= 1
    (folder / "changed").write_bytes(contents)
    files = {"training": "training", "identity": "identity", name: "changed"}
    words = files["training"], "--identity", files["identity"], "--out", "no"
    message = call("enclave", "train", *words, status=1)
    assert {"training": "of the training stream was changed", "identity": "damaged"}[
        name
    ] in message
    assert not (folder / "no").exists()


def test_no_file_is_replaced(folder):
    before = (folder / "identity").read_bytes()
    words = "init", "--identity", "identity", "--public-key", "new.pem"
    assert "identity exists" in call("enclave", *words, status=1)
    assert (folder / "identity").read_bytes() == before


def test_wrong_keys_and_options_are_named():
    make_key("wide.pem", "P-384")
    rest = "--data", "data", "--out", "no"
    for key in ("wide.pem", "enclave.pem"):
        words = "--key", key, *KEYS[2:], *rest
        assert "private key of P-256" in call("owner", "train", *words, status=1)
    assert "unknown model" in call("owner", "train", *KEYS, *rest, "--model", "vgg", status=2)
    for words in (("query", *rest), ("weights", "any", "--out", "no.safetensors")):
        assert "--training is required" in call("owner", *words, *KEYS, status=2)
    assert "--threads" in call(
        "enclave", "predict", "a", "b", "--out", "c", "--threads", 17, status=2
    )


def answers_of(model, training, *images):
    call("owner", "query", *KEYS, "--training", training, *images, "--out", f"{model}.query")
    call("enclave", "predict", model, f"{model}.query", "--out", f"{model}.answers")
    data = images if images[0] == "--data" else ()
    words = f"{model}.answers", *KEYS, "--query", f"{model}.query", "--logits", *data
    return call("owner", "read", *words)


def take_home(model, training):
    call("enclave", "export", model, "--out", f"{model}.weights")
    words = f"{model}.weights", *KEYS, "--training", training, "--out", f"{model}.safetensors"
    call("owner", "weights", *words)
    return f"{model}.safetensors"


def test_a_model_goes_in_is_fine_tuned_and_comes_home(folder):
    write_folders(folder / "shapes", bars(60, 3, side=20))
    first = "--data", "shapes", "--model", "resnet20", "--channels", 3, "--epochs", 2, "--batch", 16
    call("cli", "train", *first, "--out", "first.safetensors", "--json")
    call("cli", "convert", "first.safetensors", "first.onnx", "--json")
    recipe = "--epochs", 12, "--batch", 16, "--lr", 0.003, "--no-flip"
    call(
        "owner",
        "train",
        *KEYS,
        "--data",
        "shapes",
        "--init",
        "first.onnx",
        *recipe,
        "--out",
        "tune",
    )
    call("enclave", "train", "tune", "--identity", "identity", "--out", "tuned")
    last = answers_of("tuned", "tune", "--data", "shapes")[-1]
    assert last["accuracy"] > 0.9
    assert "test_accuracy" not in last, "it trained on all of them"

    call("owner", "send", *KEYS, take_home("tuned", "tune"), "--out", "sent")
    call("enclave", "train", "sent", "--identity", "identity", "--out", "kept")
    files = sorted(folder.glob("shapes/*/*"))[::7]
    inside = answers_of("kept", "sent", *files)
    outside = call("cli", "predict", "tuned.safetensors", *files, "--json")
    assert [row["class"] for row in inside] == [row["label"] for row in outside]
    chances = [[row["probability"] for row in rows] for rows in (inside, outside)]
    np.testing.assert_allclose(*chances, rtol=1e-4)

    words = "tuned.weights", *KEYS, "--training", "sent", "--out", "no"
    assert "not from sent" in call("owner", "weights", *words, status=1)
    words = "tuned", "kept.query", "--out", "no"
    assert "for another model" in call("enclave", "predict", *words, status=1)


def test_the_owner_hears_of_skipped_steps():
    recipe = "--epochs", 2, "--lr", 1e8
    call("owner", "train", *KEYS, "--data", "data", *recipe, "--out", "steep")
    done = run("enclave", "train", "steep", "--identity", "identity", "--out", "lost")
    assert "skipped" not in done.stdout + done.stderr
    call("enclave", "export", "lost", "--out", "lost.weights")
    words = "lost.weights", "--training", "steep", "--out", "lost.safetensors"
    (told,) = call("owner", "weights", *KEYS, *words)
    assert 0 < told["skipped_steps"] < told["steps"] == 6
    assert told["bad_labels"] == 0
    call("owner", "query", *KEYS, "--training", "steep", "--data", "data", "--out", "lost.query")
    call("enclave", "predict", "lost", "lost.query", "--out", "lost.answers")
    done = run("owner", "read", *KEYS, "lost.answers", "--query", "lost.query")
    assert f"skipped {told['skipped_steps']} steps" in done.stderr
    assert "skipped" not in run("owner", "read", *KEYS, "answers", "--query", "query").stderr


def test_classes_are_balanced_and_only_new_images_are_a_test(folder):
    """A standardised image's mean is 0, so the network learns only how common each class is."""
    noise = np.random.default_rng(0).integers(0, 256, (200, 4, 4), np.uint8)
    labels = (np.arange(200) % 10 == 0).astype(np.uint8)
    write_folders(folder / "uneven", (noise[:100], labels[:100]))
    network = describe(folder / "mean.json", {"type": "global_avg_pool"})
    recipe = "--model", network, "--epochs", 100, "--lr", 0.05
    call("owner", "train", *KEYS, "--data", "uneven", *recipe, "--out", "drawn")
    call("enclave", "train", "drawn", "--identity", "identity", "--out", "even")
    write_folders(folder / "uneven", (noise, labels))
    *answers, last = answers_of("even", "drawn", "--data", "uneven")
    assert max(answer["probability"] for answer in answers) < 0.65
    outside = call("cli", "eval", take_home("even", "drawn"), "--data", "uneven", "--json")[-1]
    assert outside["images"] == 100
    assert last["test_accuracy"] == pytest.approx(outside["test_accuracy"], abs=0.01)


def test_a_stopped_run_resumes_to_the_same_bits(folder):
    words = "train", "training", "--identity", "identity", "--out", "resumed"
    program = [os.environ["SPECCONV_ENCLAVE"], *words, "--save-every", "0"]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True) as training:
        assert any("is sealed" in line for line in training.stderr)
        training.terminate()
        assert training.wait() == 128 + signal.SIGTERM
    assert "--resume" in call("enclave", *words, status=1)
    call("enclave", *words, "--resume")
    assert not (folder / "resumed.progress").exists()
    files = [folder / take_home(model, "training") for model in ("model", "resumed")]
    assert files[0].read_bytes() == files[1].read_bytes()
