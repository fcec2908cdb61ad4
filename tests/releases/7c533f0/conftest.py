"""SPECCONV_CLI, SPECCONV_OWNER and SPECCONV_ENCLAVE name the programs under test."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).resolve().parent / "stored"


def program(variable, *always):
    """A function that runs the program, and returns its JSON lines."""

    def call(*words, status=0):
        line = [os.environ[variable], *map(str, words), *always]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return list(map(json.loads, done.stdout.splitlines()))

    return call


@pytest.fixture
def command():
    return program("SPECCONV_CLI", "--json")


@pytest.fixture
def owner():
    return program("SPECCONV_OWNER")


@pytest.fixture
def enclave():
    return program("SPECCONV_ENCLAVE")


@pytest.fixture
def stored():
    return STORED


@pytest.fixture
def pets():
    """Colour 8x8 pictures: 14 cats, which are reddish, and 6 dogs, which are bluish."""
    return STORED / "pets"


@pytest.fixture
def pictures(pets):
    return sorted(pets.glob("*/*"))


@pytest.fixture
def logits():
    return np.loadtxt(STORED / "logits.txt")


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("SPECCONV_TUNING_DIR", str(tmp_path / "tuning"))
    monkeypatch.chdir(tmp_path)
