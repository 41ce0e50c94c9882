"""Reads and writes JSON without changing it. `json` alone rounds 12345678901234567.89."""

import functools
import json
import math
import os
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import jiter

_MAX_DIGITS = 4300
"""Python has the same limit for integers."""
_SHORT_TEXT = 2**16
_PLACEHOLDER = os.urandom(12).hex()
"""Stands for a value that `json` cannot write, until `dumps` puts in its text."""
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789E", b"000000000e")
_TOO_FINE, _TOO_LONG = b"0" * 16, b"0" * 200
_FEW_VALUES, _BYTES_PER_VALUE = 4, 200
"""Looking at one value for a float takes as long as searching that much text for numbers."""
_LONG_EXPONENT = re.compile(rb"e000+(?:[\s,\]}]|$)")
_REPEATED_KEY = re.compile(r'Detected duplicate key "(.*)"', re.DOTALL)
_LONE_SURROGATE = "a string holds a lone surrogate"
_CAUSES = {
    "unexpected end of hex escape": _LONE_SURROGATE,
    "lone leading surrogate in hex escape": _LONE_SURROGATE,
    "recursion limit exceeded": "it is nested over 200 levels deep",
    "number out of range": f"a number has more than {_MAX_DIGITS} digits",
}
"""Plain words for those of jiter's errors that do not name their cause."""
NOT_FINITE = "a number is NaN or past ±1.8e308"


class RepeatedKey(ValueError):
    """An object has two values for one key, and parsers differ on which of them counts."""


@dataclass(slots=True)
class Text:
    """A value that is still JSON text. `dumps` writes it as it is."""

    json: bytes


def number(text: str) -> float | Decimal:
    """Returns a float where that loses no digit. A number past a float's range is infinite."""
    value = float(text)
    if repr(value) == text or math.isinf(value):
        return value
    if len(text) > _MAX_DIGITS:
        raise ValueError(f"a number has more than {_MAX_DIGITS} digits")
    try:
        exact = Decimal(text)
    except ArithmeticError:
        raise ValueError("a number's exponent is out of range") from None
    if "e" in text.lower() and exact == Decimal(repr(value)):
        return value
    return exact


_DECODER = json.JSONDecoder(parse_float=number)


def loads(text: bytes | str, *, unique_keys: bool = False) -> Any:
    """Parses JSON, with a Decimal for each number that a float would change. Raises ValueError.

    Set `unique_keys` for text that nothing has checked, so that a repeated key is refused too.
    """
    try:
        if unique_keys:
            return json.loads(text, parse_float=functools.cache(number), object_pairs_hook=_unique)
        if (
            isinstance(text, bytes)
            and len(text) < _SHORT_TEXT
            and json.detect_encoding(text) == "utf-8"
        ):
            return _DECODER.decode(text.decode())  # making a decoder costs more than this
        # The cache keeps a long list of one short number from taking fifty times its size.
        return json.loads(text, parse_float=functools.cache(number))
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None


def with_number_texts(text: bytes | str) -> Any:
    """Parses JSON, but leaves each number with a fraction or an exponent as its `Text`."""
    return json.loads(text, parse_float=functools.cache(lambda digits: Text(digits.encode())))


def skim(text: bytes) -> tuple[Any, bool]:
    """Parses text that may be passed on as it is, several times faster than `loads`.

    Returns a value that has floats, and whether these are sure to have lost no digit. Raises
    ValueError if the text is not strict JSON, or if parsers could disagree on it: it repeats a
    key, or may hold a number beyond a float's range.
    """
    value = jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    if _has_no_float(value, _FEW_VALUES + len(text) // _BYTES_PER_VALUE):
        return value, True
    zeros = text.translate(_DIGITS_AS_ZEROS, b"+-.")
    is_exact = _TOO_FINE not in zeros
    if (not is_exact and _TOO_LONG in zeros) or _LONG_EXPONENT.search(zeros):
        raise ValueError("a number may be out of range")
    return value, is_exact


def _has_no_float(value: object, most: int) -> bool:
    """Returns False if it finds one, or would have to look at more than `most` values."""
    values = [value]
    for each in values:
        if type(each) is dict or type(each) is list:
            if len(values) + len(each) > most:
                return False
            values += each.values() if type(each) is dict else each
        elif type(each) is float:
            return False
    return True


def check_strict(text: bytes) -> None:
    """Raises ValueError for bad JSON, NaN, a lone surrogate, a repeated key or deep nesting."""
    try:
        jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        cause, at, place = str(error).rpartition(" at line ")
        if key := _REPEATED_KEY.fullmatch(cause):
            cause = _repeats(key[1])
        raise ValueError(_CAUSES.get(cause, cause) + at + place) from None


def has_unique_keys(text: bytes) -> bool:
    """Says whether no object repeats a key. False too if `check_strict` would refuse the text."""
    try:
        jiter.from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError:
        return False
    return True


def check_unique_keys(text: bytes) -> None:
    """Raises RepeatedKey if an object has one, and ValueError if the text is not JSON.

    Unlike `check_strict`, it accepts lone surrogates and deep nesting.
    """
    if has_unique_keys(text):
        return
    try:
        json.loads(text.decode(), parse_float=len, parse_int=len, object_pairs_hook=_unique)
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise RepeatedKey(_repeats(key))
        members[key] = value
    return members


def _repeats(key: str) -> str:
    return f"the key {key[:80]!r} appears twice"


def may_hold_huge_integer(text: bytes) -> bool:
    """Looks for more digits in a row than Python reads. They would fill one of these blocks."""
    block = _MAX_DIGITS // 2
    if len(text) <= _MAX_DIGITS:
        return False
    return any(text[at : at + block].isdigit() for at in range(0, len(text) - block + 1, block))


def dumps(value: object, *, spaced: bool = False, indent: int | None = None) -> bytes:
    """Writes UTF-8, with a lone surrogate as its escape. Raises ValueError for NaN or infinity."""
    verbatim: list[bytes] = []

    def set_aside(part: object) -> str:
        if isinstance(part, Text):
            verbatim.append(part.json)
        elif isinstance(part, Decimal):
            verbatim.append(format(part, "f" if -40 < part.adjusted() < 40 else "g").encode())
        else:
            raise TypeError(f"{type(part).__name__} is not a JSON value")
        return _PLACEHOLDER

    separators = None if spaced or indent else (",", ":")
    try:
        text = json.dumps(
            value,
            ensure_ascii=False,
            allow_nan=False,
            indent=indent,
            separators=separators,
            default=set_aside,
        ).encode(errors="backslashreplace")
    except ValueError as error:
        if str(error).startswith("Out of range float"):
            raise ValueError(NOT_FINITE) from None
        raise
    if not verbatim:
        return text
    parts = iter(verbatim)
    return re.sub(b'"%b"' % _PLACEHOLDER.encode(), lambda _: next(parts), text)


def weight(text: bytes) -> int:
    """Estimates the bytes that the text takes once parsed and checked: `[{},{}]` grows most."""
    return 3 * len(text) + 200 * (text.count(b"{") + text.count(b"[")) + 40 * text.count(b",")


def unescaped(text: bytes) -> bytes:
    """Writes `\\u4e2d` as its character without parsing, in text that holds only ASCII."""
    if b"\\u" not in text or not text.isascii():
        return text
    # Escapes of ASCII characters and of backslashes must stay, so their backslashes are escaped.
    text = re.sub(rb"\\(?=u00[0-7])", rb"\\u005c", text.replace(b"\\\\", b"\0"))
    halves = text.replace(b"\0", rb"\u005c" * 2).decode("raw_unicode_escape")
    whole = halves.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return whole.encode(errors="backslashreplace")


def without_lone_surrogates(text: bytes) -> bytes:
    """Replaces each escape of a lone surrogate with U+FFFD, for parsers that refuse them."""
    if not _SURROGATE.search(text):
        return text
    # The group takes a pair, and also an escaped backslash, since a `u` after that is a letter.
    escape = rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f].."
    return re.sub(escape, lambda found: found[1] or rb"\ufffd", text, flags=re.IGNORECASE)
