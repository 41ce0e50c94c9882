"""Describes the files that a lock names, and signs the URLs by which pods get them from a gateway.

A path is /SIGNATURE/PLACE/FILE. PLACE is the file's own URL without FILE, in base64, and has the
hash in its fragment. A pod can therefore fetch only what the controller has locked.
"""

import base64
import contextlib
import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from skill_operator.api import names
from skill_operator.api.lock import Lock, Wheel
from skill_operator.base.signing import is_signed, sign

_ALGORITHMS = ("sha256", "sha512", "sha384", "sha1", "md5")
_STRONG = _ALGORITHMS[:3]


@dataclass(frozen=True)
class Download:
    url: str
    algorithm: str = ""
    """It is empty if the index gave no hash."""
    digest: str = ""
    npm: bool = False

    @classmethod
    def of_wheel(cls, wheel: Wheel) -> Self:
        return cls(wheel.url.partition("#")[0], *_best(wheel.hashes))

    @classmethod
    def of_tarball(cls, entry: dict[str, Any]) -> Self:
        parts = (each.partition("-") for each in entry["integrity"].split())
        hashes = {algorithm: base64.b64decode(digest).hex() for algorithm, _, digest in parts}
        return cls(entry["resolved"].partition("#")[0], *_best(hashes), npm=True)

    @classmethod
    def from_path(cls, path: bytes, signing_keys: list[bytes]) -> Self | None:
        """Reads the path of a relay URL. Returns None unless its signature is right."""
        with contextlib.suppress(ValueError):
            _, signature, place, file = path.decode().split("/")
            folder, rest = _split_at_query(base64.urlsafe_b64decode(place).decode())
            signed = f"{folder}/{file}{rest}"
            if is_signed(signature.encode(), signing_keys, lambda key: _signature(key, signed)):
                url, _, fragment = signed.partition("#")
                fields = dict(parse_qsl(fragment))
                return cls(url, *_best(fields), npm="npm" in fields)
        return None

    def relay_url(self, signing_key: bytes, operator_namespace: str) -> str:
        fields = {self.algorithm: self.digest} if self.algorithm else {}
        if self.npm:
            fields["npm"] = "1"
        signed = f"{self.url}#{urlencode(fields)}"
        path, rest = _split_at_query(signed)
        folder, _, file = path.rpartition("/")
        place = base64.urlsafe_b64encode(f"{folder}{rest}".encode()).decode()
        service = f"http://{names.PACKAGES_SERVICE}.{operator_namespace}.svc:{names.PACKAGES_PORT}"
        return f"{service}/{_signature(signing_key, signed)}/{place}/{file}"

    @property
    def identity(self) -> str:
        """Names the content. A hash that could be forged counts only together with the URL."""
        if self.algorithm in _STRONG and self.digest.isalnum():
            return f"{self.algorithm}-{self.digest}"
        return "url-" + hashlib.sha256(f"{self.url}#{self.digest}".encode()).hexdigest()


def downloads(lock: Lock) -> list[Download]:
    wheels = [Download.of_wheel(wheel) for package in lock.packages for wheel in package.wheels]
    return wheels + [Download.of_tarball(entry) for entry in lock.tarballs]


def relayed(lock: Lock, signing_key: bytes, operator_namespace: str) -> Lock:
    """Points each file of a lock at the gateway's relay, since a pod cannot reach its source."""

    def through_relay(wheel: Wheel) -> Wheel:
        url = Download.of_wheel(wheel).relay_url(signing_key, operator_namespace)
        return wheel.model_copy(update={"url": url})

    lock = lock.model_copy(deep=True)
    for package in lock.packages:
        package.wheels[:] = map(through_relay, package.wheels)
    for entry in lock.tarballs:
        entry["resolved"] = Download.of_tarball(entry).relay_url(signing_key, operator_namespace)
    return lock


def _best(hashes: dict[str, str]) -> tuple[str, str]:
    return next(((name, hashes[name].lower()) for name in _ALGORITHMS if name in hashes), ("", ""))


def _split_at_query(url: str) -> tuple[str, str]:
    path = re.split(r"[?#]", url, maxsplit=1)[0]
    return path, url.removeprefix(path)


def _signature(signing_key: bytes, url: str) -> str:
    return sign(signing_key, f"wheel/{url}")[:32]
