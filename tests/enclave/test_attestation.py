"""From `init --quote` through specconv-verify to specconv-owner, and a quote from real hardware."""

import functools
import hashlib
import json
import os
import subprocess
import sys
import tarfile
import time
from datetime import datetime, timezone
from pathlib import Path

import dcap_qvl
import pytest

from authority import CRL_FORMS, END, START, Authority
from command import bars, write_idx
from enclave_programs import call, make_key, run
from specconv import attestation

PROGRAM = Path(os.environ["SPECCONV_ENCLAVE"])
BUILD = json.loads(PROGRAM.with_name("specconv-enclave.json").read_text())
SIGNER, MEASUREMENT = (("--" + name, BUILD[name]) for name in ("signer", "measurement"))
INIT = "init", "--identity", "identity", "--public-key", "enclave.pem"
# require_real_quote, in scripts/setup.sh, puts it there.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
REAL = CACHE / "specconv/dcap-qvl-0.7.0/dcap_qvl-0.7.0.tar.gz"

on_the_stand_in = pytest.mark.skipif("mode" in BUILD, reason="the SDK cannot pose as another CPU")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ["SPECCONV_DCAP"], prepend=os.pathsep)
    monkeypatch.setenv("SPECCONV_TEST_PLATFORM", "platform")
    monkeypatch.setenv("SPECCONV_STAND_IN", "hardware")


@pytest.fixture
def init(monkeypatch):
    """Makes a key and its quote under a test authority, which the verifier is patched to trust."""
    authority = Authority()

    def verify(quote, collateral, now):
        return dcap_qvl.verify_with_root_ca(quote, collateral, authority.root_der, now)

    def make(*words, **platform):
        authority.write_platform(Path("platform"), **platform)
        return run("enclave", *INIT, "--quote", "quote", *words).stdout.strip()

    monkeypatch.setattr(dcap_qvl, "verify", verify)
    return make


@pytest.fixture
def verify(capsys):
    """Returns the fingerprint, or else the message."""

    def run_verifier(*words, status=0, key="enclave.pem"):
        found = 0
        try:
            attestation.main(["quote", "--enclave", key, *words])
        except SystemExit as stop:
            found = stop.code
        out, message = capsys.readouterr()
        assert found == status, message
        assert bool(out) == (status == 0)
        return out.strip() or message

    return run_verifier


def set_clock(monkeypatch, moment, later_seconds=0):
    monkeypatch.setattr(time, "time", lambda: moment.timestamp() + later_seconds)


def change_quote(**fields):
    Path("quote").write_text(json.dumps(json.loads(Path("quote").read_text()) | fields))


def flip_bit(offset):
    quote = bytearray.fromhex(json.loads(Path("quote").read_text())["quote"])
    quote[offset] ^= 1
    change_quote(quote=quote.hex())


def test_the_whole_exchange(init, verify):
    init("--seal-to", "measurement")
    keys = "--key", "owner.pem", "--enclave", "enclave.pem", "--fingerprint", verify(*MEASUREMENT)
    make_key("owner.pem")
    write_idx(Path("data"), bars(300, 0), bars(30, 1))
    call("owner", "train", *keys, "--data", "data", "--epochs", 10, "--out", "training")
    call("enclave", "train", "training", "--identity", "identity", "--out", "model")
    call("owner", "query", *keys, "--training", "training", "--data", "data", "--out", "query")
    call("enclave", "predict", "model", "query", "--out", "answers")
    answers = call("owner", "read", *keys, "answers", "--query", "query")
    assert [answer["label"] for answer in answers] == bars(30, 1)[1].tolist()


@pytest.mark.parametrize("crl_form", CRL_FORMS)
def test_the_fingerprint_is_the_one_that_openssl_gives(init, verify, crl_form):
    printed = init(crl_form=crl_form)
    der = subprocess.check_output(
        ["openssl", "pkey", "-pubin", "-in", "enclave.pem", "-outform", "DER"]
    )
    assert verify(*SIGNER) == verify(*SIGNER, *MEASUREMENT) == hashlib.sha256(der).hexdigest()
    assert printed == ("" if BUILD.get("mode") == "SIM" else verify(*SIGNER))


@on_the_stand_in
def test_a_simulation_gives_no_fingerprint(monkeypatch):
    monkeypatch.delenv("SPECCONV_STAND_IN")
    done = run("enclave", *INIT)
    assert not done.stdout
    assert "--protect-nothing" in done.stderr


def test_another_key_is_refused(init, verify):
    init()
    run("enclave", "init", "--identity", "other", "--public-key", "other.pem")
    assert "for another key than other.pem" in verify(*SIGNER, key="other.pem", status=1)
    assert "identity is no key" in verify(*SIGNER, key="identity", status=1)
    assert "cannot read absent" in verify(*SIGNER, key="absent", status=1)


@pytest.mark.parametrize(
    "words",
    [
        ("train", "--data", "data", "--out", "no"),
        ("send", "any.onnx", "--out", "no"),
        ("query", "any.png", "--training", "any", "--out", "no"),
        ("read", "any", "--query", "any"),
        ("weights", "any", "--training", "any", "--out", "no.safetensors"),
    ],
    ids=lambda words: words[0],
)
def test_the_owner_uses_no_key_without_its_fingerprint(init, verify, words):
    init()
    make_key("owner.pem")
    Path("any").touch()
    owner = functools.partial(call, "owner", *words, "--key", "owner.pem", "--enclave")
    right = verify(*SIGNER)
    for given in ((), ("--fingerprint", ""), ("--fingerprint", right[:16])):
        assert "give --fingerprint" in owner("enclave.pem", *given, status=2)
    run("enclave", "init", "--identity", "other", "--public-key", "swapped.pem")
    assert "swapped.pem is another key" in owner("swapped.pem", "--fingerprint", right, status=1)
    assert not list(Path().glob("no*"))


def test_another_build_is_refused(init, verify):
    init("--seal-to", "measurement")
    other = "0" * 64
    assert "another measurement" in verify("--measurement", other, status=1)
    assert "another measurement" in verify("--measurement", other, *SIGNER, status=1)
    assert "another signer" in verify("--signer", other, *MEASUREMENT, status=1)
    assert "give --signer, --measurement or both" in verify(status=2)
    assert "64 hexadecimal digits" in verify("--signer", "", *MEASUREMENT, status=2)


def test_a_measurement_alone_does_not_vouch_for_a_key_that_its_signer_can_read(init, verify):
    init()
    assert "sealed to its signer" in verify(*MEASUREMENT, status=1)


@on_the_stand_in
def test_a_debug_enclave_is_refused(init, verify, monkeypatch):
    monkeypatch.setenv("SPECCONV_STAND_IN", "debug")
    init()
    assert "a debug enclave" in verify(*SIGNER, status=1)


@pytest.mark.parametrize(
    "how", [{"revoked": True}, {"status": "Revoked"}, {"qe_status": "Revoked"}]
)
def test_a_revoked_platform_is_refused(init, verify, how):
    init(**how)
    assert "the platform is revoked" in verify(*SIGNER, status=1)
    assert "invalid choice" in verify(*SIGNER, "--allow-status", "Revoked", status=2)


@pytest.mark.parametrize(
    ("part", "status"),
    [("status", "OutOfDate"), ("status", "SWHardeningNeeded"), ("qe_status", "OutOfDate")],
)
def test_any_other_status_must_be_allowed_by_name(init, verify, part, status):
    init(**{part: status})
    for others in ((), ("--allow-status", "ConfigurationNeeded")):
        assert f"TCB status is {status} (TEST-SA-1)" in verify(*SIGNER, *others, status=1)
    assert verify(*SIGNER, "--allow-status", status)


def test_collateral_counts_only_while_it_is_valid(init, verify, monkeypatch):
    init()
    set_clock(monkeypatch, END, 1)
    assert "has expired" in verify(*SIGNER, status=1)
    set_clock(monkeypatch, START, -1)
    assert "not valid yet" in verify(*SIGNER, status=1)


def test_a_missing_or_damaged_quote_is_refused(init, verify):
    assert "the quote is missing" in verify(*SIGNER, status=1)
    init()
    whole = Path("quote").read_text()
    for text in ("", "[]", "[" * 100_000, whole[:-100], Path("enclave.pem").read_text()):
        Path("quote").write_text(text)
        assert "the quote is missing or damaged" in verify(*SIGNER, status=1)
    for name, value in json.loads(whole).items():
        if name == "pck_crl_issuer_chain":
            continue  # dcap-qvl finds that issuer in the quote
        for damaged in (None, "", "30", str(value)[:200]):
            Path("quote").write_text(whole)
            change_quote(**{name: damaged})
            assert "is refused" in verify(*SIGNER, status=1)


def test_the_released_verifier_does_not_trust_the_test_authority(init):
    init()
    words = "-m", "specconv.attestation", "quote", "--enclave", "enclave.pem", *SIGNER
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "does not lead back to Intel's root" in done.stderr


def test_no_key_is_kept_if_it_cannot_be_quoted(monkeypatch):
    def failure():
        message = call("enclave", *INIT, "--quote", "quote", status=1)
        assert not any(Path(name).exists() for name in ("identity", "enclave.pem", "quote"))
        return message

    assert "sgx_qe_get_target_info failed with status 0xe011" in failure()
    Authority().write_platform(Path("platform"))
    Path("platform/tcb_info").unlink()
    assert "tee_qv_get_collateral failed with status 0xe01b" in failure()
    Path("platform/libsgx_dcap_ql.so.1").touch()  # which hides any that is installed
    monkeypatch.setenv("LD_LIBRARY_PATH", "platform", prepend=os.pathsep)
    assert "needs Intel's package libsgx-dcap-ql" in failure()


def write_real_quote():
    """In the form that Intel's library would have given its collateral."""
    with tarfile.open(REAL) as archive:
        quote = archive.extractfile("dcap_qvl-0.7.0/sample/sgx_quote").read()
        parts = json.load(archive.extractfile("dcap_qvl-0.7.0/sample/sgx_quote_collateral.json"))
    for name, key in (("tcb_info", "tcbInfo"), ("qe_identity", "enclaveIdentity")):
        signature = parts.pop(f"{name}_signature")
        parts[name] = f'{{"{key}":{parts[name]},"signature":"{signature}"}}'
    file = {name: f"{text}\0".encode().hex() for name, text in parts.items()}
    file |= {"specconv_quote": 1, "quote": quote.hex()}
    Path("quote").write_text(json.dumps(file))


def test_a_quote_from_real_hardware(verify, monkeypatch):
    """It is another program's, so the key's hash is the one check that it cannot pass."""
    assert REAL.exists(), "./test.sh fetches it"
    write_real_quote()
    run("enclave", *INIT)
    valid = datetime(2025, 7, 1, tzinfo=timezone.utc)
    status = "ConfigurationAndSWHardeningNeeded"
    report = attestation._verified_report(Path("quote"), [status], int(valid.timestamp()))
    assert report.user_data.startswith(b"Hello, world!")
    build = "--measurement", report.measurement, "--signer", report.signer
    allowed = *build, "--allow-status", status

    set_clock(monkeypatch, valid)
    assert "for another key" in verify(*allowed, status=1)
    assert f"TCB status is {status}" in verify(*build, status=1)
    set_clock(monkeypatch, valid, 30 * 24 * 3600)
    assert "has expired" in verify(*allowed, status=1)

    set_clock(monkeypatch, valid)
    for offset in range(48 + 384):  # the header and the report, which the quoting enclave signed
        flip_bit(offset)
        assert "it was changed" in verify(*allowed, status=1), offset
        flip_bit(offset)
