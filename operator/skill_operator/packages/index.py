"""Reads the logins of the package index and the npm registry, and the CA that both may need.

The files are read each time anew, so that a rotation needs no restart.
"""

import base64
from collections.abc import Mapping
from pathlib import Path

from skill_operator.api.platform import Platform

_MOUNTS = Path("/etc/skill-index")
_SYSTEM_CAS = Path("/etc/ssl/certs/ca-certificates.crt")


def _read(path: str) -> str:
    try:
        return (_MOUNTS / path).read_text().strip()
    except FileNotFoundError:
        return ""


def corporate_ca() -> str:
    return _read("ca/ca.crt")


def authorization(*, npm: bool) -> str | None:
    """Returns the value of the Authorization header for the npm registry, or for the index."""
    folder = "npm-credentials" if npm else "credentials"
    if npm and (token := _read(f"{folder}/token")):
        return f"Bearer {token}"
    if password := _read(f"{folder}/password"):
        login = f"{_read(f'{folder}/username')}:{password}"
        return f"Basic {base64.b64encode(login.encode()).decode()}"
    return None


def registry_url(platform: Platform) -> str:
    """Returns the chart's npm registry, or an empty text for npm's own default."""
    url = platform.npm_registry.url
    return url and url.rstrip("/") + "/"


def resolver_variables(platform: Platform, folder: Path) -> Mapping[str, str]:
    """Returns the variables that lead uv and npm to the chart's sources, with files in `folder`."""
    index = platform.package_index
    variables = {
        "UV_CACHE_DIR": str(folder / "uv-cache"),
        "UV_NO_CONFIG": "1",
        "npm_config_cache": str(folder / "npm-cache"),
        "npm_config_userconfig": str(folder / "npmrc"),
        "NODE_OPTIONS": "--max-old-space-size=192",  # npm shares the controller's memory limit.
    }
    if registry := registry_url(platform):
        variables["npm_config_registry"] = registry
    if index.url:
        variables["UV_DEFAULT_INDEX"] = f"index={index.url}"
    if password := _read("credentials/password"):
        variables["UV_INDEX_INDEX_USERNAME"] = _read("credentials/username")
        variables["UV_INDEX_INDEX_PASSWORD"] = password
    if registry and (header := authorization(npm=True)):
        scheme, _, secret = header.partition(" ")
        setting = "_authToken" if scheme == "Bearer" else "_auth"
        place = registry.partition(":")[2]
        (folder / "npmrc").write_text(f"{place}:{setting}=${{NPM_LOGIN}}\n")
        variables["NPM_LOGIN"] = secret
    if index.proxy:
        variables |= {"HTTP_PROXY": index.proxy, "HTTPS_PROXY": index.proxy}
    if authority := corporate_ca():
        trusted = folder / "trusted.pem"
        trusted.write_text(f"{authority}\n{_SYSTEM_CAS.read_text()}")
        variables |= {"SSL_CERT_FILE": str(trusted), "NODE_EXTRA_CA_CERTS": str(trusted)}
    return variables
