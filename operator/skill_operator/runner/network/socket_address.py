"""Converts between an address with its port and the kernel's `sockaddr`."""

import socket
import sys

from .addresses import Address, parse

LARGEST = 28


def unpack(data: bytes) -> tuple[Address, int] | None:
    """Returns None for an address that is not of IPv4 or IPv6."""
    family, port = int.from_bytes(data[:2], sys.byteorder), int.from_bytes(data[2:4])
    if family == socket.AF_INET and len(data) >= 16:
        return parse(data[4:8]), port
    if family == socket.AF_INET6 and len(data) >= 24:
        return parse(data[8:24]), port
    return None


def pack(family: int, host: str, port: int) -> bytes:
    head = family.to_bytes(2, sys.byteorder) + port.to_bytes(2)
    packed = socket.inet_pton(family, host.partition("%")[0])
    return head + (packed + bytes(8) if family == socket.AF_INET else bytes(4) + packed + bytes(4))


def as_text(family: int, address: Address) -> str:
    """Spells an address as a socket of this family takes it."""
    is_mapped = family == socket.AF_INET6 and address.version == 4
    return f"::ffff:{address}" if is_mapped else str(address)
