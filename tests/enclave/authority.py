"""A test authority in Intel's place. Its keys are new in each run, so nothing can trust them."""

import hashlib
import json
import struct
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

START = datetime.now(timezone.utc).replace(microsecond=0) - timedelta(days=1)
END = START + timedelta(days=30)
INTEL_VENDOR_ID = bytes.fromhex("939a7233f79c4ca9940a0db3957f0607")
FMSPC = bytes(range(6))  # the platform's family
SVN = 5  # of each of its components
CRL_FORMS = {
    "der": lambda crl: crl.public_bytes(Encoding.DER),
    "hex": lambda crl: crl.public_bytes(Encoding.DER).hex().encode(),
    "pem": lambda crl: crl.public_bytes(Encoding.PEM),
}


def der(tag, contents):
    size = bytes([len(contents)]) if len(contents) < 128 else bytes([0x81, len(contents)])
    return bytes([tag]) + size + contents


def sgx_extension():
    """The fields of Intel's extension of a platform's certificate that a verifier reads."""
    oid, oid_bytes = "1.2.840.113741.1.13.1", bytes.fromhex("2a864886f84d010d01")

    def field(path, tag, value):
        return der(0x30, der(6, oid_bytes + bytes(path)) + der(tag, value))

    versions = field([2, 17], 2, bytes([SVN])) + field([2, 18], 4, bytes([SVN] * 16))
    fields = field([1], 4, bytes(16)) + field([2], 0x30, versions) + field([3], 4, bytes(2))
    fields += field([4], 4, FMSPC) + field([5], 0x0A, bytes(1))
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), der(0x30, fields))


class Holder:
    """A key, and its certificate from `issuer` or else from itself."""

    def __init__(self, name, issuer=None, *, is_authority=False, extension=None):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN=specconv test {name}")
        signer = issuer or self
        draft = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), x509.random_serial_number(), START, END
        ).add_extension(x509.BasicConstraints(is_authority, None), critical=True)
        if extension:
            draft = draft.add_extension(extension, critical=False)
        self.certificate = draft.sign(signer.key, hashes.SHA256())
        self.chain = self.certificate.public_bytes(Encoding.PEM) + (issuer.chain if issuer else b"")

    def sign(self, message):
        signature = self.key.sign(message, ec.ECDSA(hashes.SHA256()))
        return b"".join(n.to_bytes(32, "big") for n in utils.decode_dss_signature(signature))

    def revoke(self, *holders):
        draft = x509.CertificateRevocationListBuilder(self.name, START, END)
        for holder in holders:
            entry = x509.RevokedCertificateBuilder(holder.certificate.serial_number, START)
            draft = draft.add_revoked_certificate(entry.build())
        draft = draft.add_extension(x509.CRLNumber(1), critical=False)
        return draft.sign(self.key, hashes.SHA256())


class Authority:
    def __init__(self):
        self.root = Holder("root", is_authority=True)
        self.platforms = Holder("platforms", self.root, is_authority=True)
        self.ratings = Holder("ratings", self.root)
        self.root_der = self.root.certificate.public_bytes(Encoding.DER)

    def rating(self, key, versions, status, **fields):
        level = {"tcb": versions, "tcbDate": START.isoformat(), "tcbStatus": status}
        level["advisoryIDs"] = [] if status == "UpToDate" else ["TEST-SA-1"]
        dates = {"issueDate": START.isoformat(), "nextUpdate": END.isoformat()}
        text = json.dumps(fields | dates | {"tcbEvaluationDataNumber": 1, "tcbLevels": [level]})
        return f'{{"{key}":{text},"signature":"{self.ratings.sign(text.encode()).hex()}"}}'.encode()

    def write_platform(
        self, folder, status="UpToDate", qe_status="UpToDate", revoked=False, crl_form="hex"
    ):
        """Writes what stand_in/dcap.cpp reads. `qe_status` is the quoting enclave's."""
        platform = Holder("platform", self.platforms, extension=sgx_extension())
        key = ec.generate_private_key(ec.SECP256R1())
        versions = {"sgxtcbcomponents": [{"svn": SVN}] * 16, "pcesvn": SVN}
        family = {"id": "SGX", "version": 3, "fmspc": FMSPC.hex(), "pceId": "0000", "tcbType": 0}
        quoting = {"id": "QE", "version": 2, "isvprodid": 0, "mrsigner": "00" * 32}
        for name, size in (("miscselect", 4), ("attributes", 16)):
            quoting |= {name: "00" * size, f"{name}Mask": "ff" * size}
        as_served = CRL_FORMS[crl_form]
        files = {
            "attestation_key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            "blank_quote": blank_quote(platform, key),
            "root_ca_crl": as_served(self.root.revoke()),
            "pck_crl": as_served(self.platforms.revoke(*[platform] * revoked)),
            "pck_crl_issuer_chain": self.platforms.chain,
            "tcb_info": self.rating("tcbInfo", versions, status, **family),
            "tcb_info_issuer_chain": self.ratings.chain,
            "qe_identity": self.rating("enclaveIdentity", {"isvsvn": 0}, qe_status, **quoting),
            "qe_identity_issuer_chain": self.ratings.chain,
        }
        folder.mkdir(exist_ok=True)
        for name, contents in files.items():
            (folder / name).write_bytes(contents)


def blank_quote(platform, key):
    """A quote of version 3, with zeros for the enclave's report and for `key`'s signature of it."""
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)[1:]
    extra = bytes(32)
    qe_report = bytes(320) + hashlib.sha256(point + extra).digest() + bytes(32)
    rest = bytes(64) + point + qe_report + platform.sign(qe_report)
    rest += struct.pack("<H32sHI", len(extra), extra, 5, len(platform.chain)) + platform.chain
    header = struct.pack("<HHIHH16s20x", 3, 2, 0, 0, SVN, INTEL_VENDOR_ID)
    return header + bytes(384) + struct.pack("<I", len(rest)) + rest
