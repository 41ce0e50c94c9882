"""Issues the certificates with which the proxy answers for a host.

Only the calls of one pod trust its authority. That is kept in a folder, so that a warm process
which has loaded it goes on working after the proxy restarts.
"""

import ssl
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_PEM = serialization.Encoding.PEM
_ISSUER = x509.Name.from_rfc4514_string("CN=skill-operator proxy")
_KEPT_HOSTS = 128
_OTHER_USAGES = """digital_signature content_commitment key_encipherment data_encipherment
    key_agreement crl_sign encipher_only decipher_only"""


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder, file = folder, folder / "authority.pem"
        if not file.exists():
            self._key = ec.generate_private_key(ec.SECP256R1())
            file.with_suffix(".new").write_bytes(self._with_key(self._own_certificate()))
            file.with_suffix(".new").replace(file)
        key = serialization.load_pem_private_key(file.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self.certificate = x509.load_pem_x509_certificate(file.read_bytes()).public_bytes(_PEM)
        self.context_for = lru_cache(_KEPT_HOSTS)(self._context_for)

    def _context_for(self, host: str) -> ssl.SSLContext:
        certificate = self._signed(
            x509.Name([]),
            (x509.SubjectAlternativeName([x509.DNSName(host)]), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        )
        file = self._folder / "host.pem"  # ssl reads a certificate only from a file
        file.write_bytes(self._with_key(certificate))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        return context

    def _own_certificate(self) -> x509.Certificate:
        signs_only_certificates = x509.KeyUsage(
            key_cert_sign=True,
            **dict.fromkeys(_OTHER_USAGES.split(), False),
        )
        return self._signed(
            _ISSUER,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (signs_only_certificates, True),
            (x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()), False),
        )

    def _signed(
        self, subject: x509.Name, *extensions: tuple[x509.ExtensionType, bool]
    ) -> x509.Certificate:
        """Each extension comes with whether it is critical. One key serves all certificates."""
        now, public_key = datetime.now(UTC), self._key.public_key()
        builder = x509.CertificateBuilder(
            issuer_name=_ISSUER,
            subject_name=subject,
            public_key=public_key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=3650),
        )
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(public_key)
        for extension, critical in (*extensions, (authority, False)):
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256())

    def _with_key(self, certificate: x509.Certificate) -> bytes:
        plain = serialization.NoEncryption()
        key = self._key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain)
        return key + certificate.public_bytes(_PEM)
