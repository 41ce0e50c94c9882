"""Makes a call's programs trust the proxy, beside all that they trusted before."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# Most of these replace a program's own list, so the file that they name has to be complete.
VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "DENO_CERT", "HTTPLIB2_CA_CERTS", "PIP_CERT"),
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_USUAL_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def of_the_image(variables: Mapping[str, str]) -> str:
    """Returns the certificates that an image with these variables trusts."""
    texts = []
    for path in (*_USUAL_FILES, *filter(None, map(variables.get, VARIABLES))):
        with suppress(OSError):
            texts.append(Path(path).read_text(errors="replace"))
    return "".join(texts)


def write(file: Path, certificates: str) -> dict[str, str]:
    """Writes each certificate once, and returns the variables that name the file."""
    file.write_text("\n".join(dict.fromkeys(_CERTIFICATE.findall(certificates))) + "\n")
    return dict.fromkeys(VARIABLES, str(file))
