"""Every subcommand and flag of `specconv-owner` and `specconv-enclave`."""

import subprocess

KEYS = ["--key", "owner.pem", "--enclave", "enclave.pem", "--protect-nothing"]


def test_help_and_exit_status(owner, enclave):
    for program, names in ((owner, "train query read"), (enclave, "init train predict")):
        for name in names.split():
            assert name in program.text("--help")
        program.text("train", "--no-such-option", status=2)


def test_a_whole_run(owner, enclave, data, pictures):
    curve = ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"]
    subprocess.run(["openssl", "genpkey", *curve, "-out", "owner.pem"], check=True)
    enclave.text("init", "--identity", "identity", "--public-key", "enclave.pem")
    owner.text("train", *KEYS, "--data", data, "--epochs", 30, "--out", "training")
    options = ["--identity", "identity", "--out", "model", "--threads", 2]
    (run,) = enclave.lines("train", "training", *options)
    assert (run["images"], run["epochs"], run["threads"]) == (36, 30, 2)
    assert run["isa"]
    assert run["train_images_per_second"] > 0

    owner.text("query", *KEYS, "--training", "training", "--data", data, "--out", "all")
    enclave.text("predict", "model", "all", "--out", "all-answers", "--threads", 1)
    *answers, last = owner.lines("read", "all-answers", "--query", "all", "--data", data, *KEYS)
    assert [answer["image"] for answer in answers] == list(range(12))
    assert last["test_accuracy"] > 0.6

    owner.text("query", *KEYS, "--training", "training", *pictures, "--out", "few")
    enclave.text("predict", "model", "few", "--out", "few-answers")
    few = owner.lines("read", "few-answers", "--query", "few", *KEYS)
    assert [answer["label"] for answer in few] == [answer["label"] for answer in answers[:3]]
    assert all(0.1 <= answer["probability"] <= 1 for answer in few)
    owner.text("read", "few-answers", "--query", "all", *KEYS, status=1)
