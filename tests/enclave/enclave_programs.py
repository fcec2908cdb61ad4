"""Calls specconv-owner, specconv-enclave and the command, which the environment names."""

import json
import os
import subprocess

KEYS = "--key", "owner.pem", "--enclave", "enclave.pem", "--protect-nothing"


def run(program, *words, status=0):
    words = [os.environ[f"SPECCONV_{program.upper()}"], *map(str, words)]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def call(program, *words, status=0):
    done = run(program, *words, status=status)
    return [json.loads(line) for line in done.stdout.splitlines()] if status == 0 else done.stderr


def make_key(path, curve="P-256"):
    words = ["openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", f"ec_paramgen_curve:{curve}"]
    subprocess.run([*words, "-out", path], check=True)
