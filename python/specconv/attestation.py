"""Checks that an SGX enclave of your build made a key, and prints the key's fingerprint.

The quote brings its own collateral, so this makes no network call. It trusts Intel's root alone.
"""

import argparse
import base64
import hashlib
import json
import re
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_QUOTE_VERSION = 1
# Intel's other ratings of a platform. UpToDate always passes, and Revoked never does.
_ALLOWABLE_STATUSES = (
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
)
# What dcap-qvl's messages mean. The first pattern that is found counts.
_CAUSES = {
    "Debug mode": "it is from a debug enclave, whose memory the host can read",
    "Revoked": "the platform is revoked",
    "[Ee]xpired": "its collateral has expired; have the host run `init --quote` again",
    "in the future|NotValidYet": "its collateral is not valid yet; check this machine's clock",
    "No matching TCB level|below minimum": "the platform is older than any that Intel still rates",
    "": "it was changed, or does not lead back to Intel's root",
}
# The report's user data after the fingerprint: KeyClaims, in enclave/formats/formats.hpp.
_SEALED_TO = {bytes([0]) + bytes(31): "signer", bytes([1]) + bytes(31): "measurement"}


class _RefusedError(Exception):
    pass


class _Report(NamedTuple):
    """What Intel's chain of signatures vouches for."""

    status: str
    measurement: str
    signer: str
    user_data: bytes


def _pem_contents(pem: bytes, label: str) -> bytes:
    block = re.search(rf"-----BEGIN {label}-----([^-]+)-----END".encode(), pem)
    if not block:
        raise ValueError(f"it has no {label} in PEM form")
    return base64.b64decode(block[1])


def _revocation_list(data: bytes) -> bytes:
    """Its DER. A certificate service may give that, PEM or hexadecimal, and a zero byte follows."""
    if data.startswith(b"-----"):
        return _pem_contents(data, "X509 CRL")
    if data.startswith(b"30"):
        return bytes.fromhex(data.rstrip(b"\0").decode())
    start = 2 + (data[1] & 0x7F)  # DER may end in a zero of its own, so go by its length
    return data[: start + int.from_bytes(data[2:start], "big")]


def _signed_part(text: str, key: str) -> tuple[str, bytes]:
    """The very characters of `key`'s value, which are what was signed, and their signature."""
    before = re.search(rf'"{key}"\s*:\s*', text)
    if not before:
        raise ValueError(f"it has no {key}")
    _, end = json.JSONDecoder().raw_decode(text, before.end())
    return text[before.end() : end], bytes.fromhex(json.loads(text)["signature"])


def _collateral(file: dict[str, str]) -> dict[str, Any]:
    """From the form that Intel's library gives to the one that dcap-qvl takes."""

    def text(name: str) -> str:
        return bytes.fromhex(file[name]).rstrip(b"\0").decode()

    parts: dict[str, Any] = {}
    for name in ("root_ca_crl", "pck_crl"):
        parts[name] = _revocation_list(bytes.fromhex(file[name]))
    for name in ("pck_crl", "tcb_info", "qe_identity"):
        parts[f"{name}_issuer_chain"] = text(f"{name}_issuer_chain")
    for name, key in (("tcb_info", "tcbInfo"), ("qe_identity", "enclaveIdentity")):
        parts[name], parts[f"{name}_signature"] = _signed_part(text(name), key)
    return parts


def _read_quote(path: Path) -> tuple[bytes, dict[str, Any]]:
    try:
        file = json.loads(path.read_bytes())
        if file["specconv_quote"] != _QUOTE_VERSION:
            raise _RefusedError("it is in a later release's format; upgrade specconv")
        return bytes.fromhex(file["quote"]), _collateral(file)
    except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else "is missing or damaged"
        raise _RefusedError(
            f"the quote {cause}; get the file that `specconv-enclave init --quote` wrote"
        ) from error


def _verified_report(path: Path, allowed_statuses: Collection[str], now_seconds: int) -> _Report:
    import dcap_qvl

    quote, collateral = _read_quote(path)
    try:
        # This refuses a debug enclave and a revoked platform, but leaves other statuses to us.
        verdict = dcap_qvl.verify(quote, dcap_qvl.QuoteCollateralV3(**collateral), now_seconds)
    except ValueError as error:
        said = " ".join(str(error).removeprefix("Verification failed:").split())
        cause = next(cause for pattern, cause in _CAUSES.items() if re.search(pattern, said))
        raise _RefusedError(f"{cause} (dcap-qvl: {said!r})") from error
    report = dcap_qvl.parse_quote(quote).report
    if not isinstance(report, dcap_qvl.SgxEnclaveReport):
        raise _RefusedError("it is from a TDX machine, and not from an SGX enclave")
    status = f"{verdict.status} ({', '.join(verdict.advisory_ids) or 'no advisories'})"
    if verdict.status not in ("UpToDate", *allowed_statuses):
        raise _RefusedError(
            f"the platform's TCB status is {status}. Have the host update it and run `init` again, "
            f"or, if you accept those advisories, give --allow-status {verdict.status}"
        )
    return _Report(status, report.mr_enclave.hex(), report.mr_signer.hex(), report.report_data)


def _key_fingerprint(path: Path) -> str:
    try:
        return hashlib.sha256(_pem_contents(path.read_bytes(), "PUBLIC KEY")).hexdigest()
    except ValueError as error:
        raise _RefusedError(f"{path} is no key from `specconv-enclave init`: {error}") from error


def _check_claims(report: _Report, options: argparse.Namespace) -> str:
    """Returns the key's fingerprint. No refusal shows a value that could be pasted to pass it."""
    if options.measurement not in (None, report.measurement):
        raise _RefusedError("the enclave has another measurement, so it is not that build")
    if options.signer not in (None, report.signer):
        raise _RefusedError("the enclave has another signer")
    fingerprint, sealed_to = report.user_data[:32].hex(), _SEALED_TO.get(report.user_data[32:])
    if fingerprint != _key_fingerprint(options.enclave) or sealed_to is None:
        raise _RefusedError(f"it is for another key than {options.enclave}")
    if sealed_to == "signer" and options.signer is None:
        raise _RefusedError(
            "the key is sealed to its signer, who could sign a program that reads it. Give "
            "--signer if that is you, or have the host run `init --seal-to measurement`"
        )
    return fingerprint


def _sha256_digits(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise argparse.ArgumentTypeError("give the 64 hexadecimal digits in specconv-enclave.json")
    return text.strip().lower()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("specconv-verify", description=__doc__, allow_abbrev=False)
    parser.add_argument("quote", type=Path, help="from `specconv-enclave init --quote`")
    parser.add_argument("--enclave", type=Path, required=True, help="the enclave's public key")
    for name in ("--measurement", "--signer"):
        parser.add_argument(
            name, type=_sha256_digits, help="as in specconv-enclave.json of your own build"
        )
    parser.add_argument(
        "--allow-status",
        action="append",
        default=[],
        choices=_ALLOWABLE_STATUSES,
        metavar="STATUS",
        help="also accept a platform with this TCB status, beside UpToDate: %(choices)s",
    )
    options = parser.parse_args(arguments)
    if options.measurement is None and options.signer is None:
        parser.error("give --signer, --measurement or both, from your own build")
    try:
        report = _verified_report(options.quote, options.allow_status, int(time.time()))
        fingerprint = _check_claims(report, options)
    except ImportError as error:
        parser.exit(1, f"{parser.prog}: {error}; run `pip install 'specconv[attest]'`\n")
    except OSError as error:
        parser.exit(1, f"{parser.prog}: cannot read {error.filename}: {error.strerror}\n")
    except _RefusedError as error:
        parser.exit(1, f"{parser.prog}: {options.quote} is refused: {error}\n")
    print(f"{options.enclave} is verified, on a platform that is {report.status}", file=sys.stderr)
    print(fingerprint)


if __name__ == "__main__":
    main()
