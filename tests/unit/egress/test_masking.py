"""A key is masked however a host spells it, and however its reply is cut up."""

import base64
import gzip
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.egress.masking import Inflater, KeyMask, hide_key

KEY = 'sk/Ab+9 "<é>"=secret'


def mask():
    return KeyMask(hide_key(KEY.encode(), b"placeholder"))


@pytest.mark.parametrize(
    "spelled",
    [
        KEY,
        quote(KEY),
        quote(KEY, safe="+=").replace("%2F", "%2f"),
        quote(quote(KEY, safe="")),
        quote_plus(KEY),
        json.dumps(KEY)[1:-1],
        json.dumps(KEY, ensure_ascii=False)[1:-1].replace("/", "\\/").replace("<", "\\u003c"),
        html.escape(KEY),
    ],
)
def test_each_usual_escape_is_masked_and_keeps_its_length(spelled):
    stars = b"*" * len(spelled.encode())
    assert mask().whole(f"a {spelled} b".encode()) == b"a " + stars + b" b"
    header = (b"Location", f"/next?key={spelled}&n=2".encode())
    assert mask().headers([header]) == [(b"Location", b"/next?key=placeholder&n=2")]


@pytest.mark.parametrize("name", ["", "a", "an", "ann"])
def test_a_key_is_masked_in_basic_authentication_with_any_name(name):
    encoded = base64.b64encode(f"{name}:{KEY}".encode())
    assert mask().whole(encoded).count(b"*") >= len(KEY.encode()) * 4 // 3 - 2


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from([KEY, KEY[:9], quote(KEY), "\n", "sk", "x" * 99])), st.integers(1, 70)
)
def test_a_stream_is_masked_as_if_it_had_come_whole(parts, size):
    data, streaming = "".join(parts).encode(), mask()
    pieces = [streaming.feed(data[at : at + size]) for at in range(0, len(data), size)]
    assert b"".join(pieces) + streaming.finish() == mask().whole(data)


def test_an_event_is_never_held_back_and_what_is_held_tells_nothing():
    assert mask().feed(b"data: sk\n\n") == b"data: sk\n\n"
    assert len({len(mask().feed(b"x" * 999 + guess)) for guess in (b"sk/A", b"sk/B", b"zzzz")}) == 1


def test_compressed_data_comes_out_in_bounded_pieces():
    packed, inflater = gzip.compress(bytes(20 << 20)) + gzip.compress(b"end"), Inflater()
    pieces = [piece for half in (packed[:9000], packed[9000:]) for piece in inflater.feed(half)]
    assert b"".join(pieces) == bytes(20 << 20) + b"end" and max(map(len, pieces)) <= 1 << 20
