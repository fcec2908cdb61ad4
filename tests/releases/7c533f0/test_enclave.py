"""What the release added to `specconv-owner` and `specconv-enclave`."""

import subprocess

import numpy as np
import pytest

KEYS = ["--key", "owner.pem", "--enclave", "enclave.pem", "--protect-nothing"]


@pytest.fixture(autouse=True)
def keys(enclave):
    enclave("init", "--identity", "identity", "--public-key", "enclave.pem")
    key = "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", "owner.pem"
    subprocess.run(["openssl", "genpkey", *key], check=True)


@pytest.fixture
def answers(owner, enclave, pictures):
    """Has the enclave take the stream "training", and returns its answers for the pictures."""

    def ask():
        saving = "--resume", "--save-every", 30
        enclave("train", "training", "--identity", "identity", "--out", "model", *saving)
        owner("query", *KEYS, "--training", "training", *pictures, "--out", "query")
        enclave("predict", "model", "query", "--out", "answers")
        return owner("read", *KEYS, "answers", "--query", "query", "--logits")

    return ask


def test_a_stored_model_is_sent(owner, answers, stored, logits):
    owner("send", *KEYS, stored / "whole.onnx", "--out", "training")
    np.testing.assert_allclose([line["logits"] for line in answers()], logits, atol=1e-3)


def test_a_model_is_fine_tuned_and_comes_home(owner, enclave, command, answers, stored, pets):
    start = "--init", stored / "whole.safetensors", "--new-head", "--epochs", 100, "--lr", 0.02
    owner("train", *KEYS, "--data", pets, *start, "--out", "training")
    inside = [line["class"] for line in answers()]
    assert inside == ["cat"] * 14 + ["dog"] * 6
    enclave("export", "model", "--out", "weights")
    owner("weights", *KEYS, "weights", "--training", "training", "--out", "m.safetensors")
    assert [line["label"] for line in command("predict", "m.safetensors", pets)] == inside
