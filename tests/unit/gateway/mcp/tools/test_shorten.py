"""A JSON value is shortened to a size, and keeps what a reader needs most."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skill_operator.gateway.mcp.tools.shorten import shorten, size_of

long_texts = st.builds(lambda text, times: text * times, st.text(max_size=3), st.integers(0, 900))
values = st.recursive(
    st.none() | st.integers() | long_texts,
    lambda part: st.lists(part) | st.dictionaries(long_texts, part),
    max_leaves=12,
)


@given(values, st.integers(100, 3000))
def test_the_result_fits_and_what_fits_is_unchanged(value, size):
    shortened = shorten(value, size)
    assert size_of(shortened) <= size
    assert (shortened == value) == (size_of(value) <= size)


@pytest.mark.parametrize("filler", ["x", "中", "\x01", '"'])
def test_a_string_keeps_both_ends_and_counts_the_rest(filler):
    text = f"start{filler * 100_000}end"
    head, mark, tail = shorten(text, 1000).split("\n")
    assert head.startswith("start") and tail.endswith("end")
    assert mark == f"[... {len(text) - len(head + tail)} characters cut ...]"
    assert size_of(head + tail) > 900


def test_small_fields_stay_whole_beside_large_ones():
    price = Decimal("12345678901234567.89")
    value = {"rows": list(range(10_000)), "log": "x" * 10_000, "price": price, "note": "n" * 300}
    shortened = shorten(value, 2000)
    assert list(shortened) == list(value)
    assert (shortened["price"], shortened["note"]) == (price, value["note"])
    assert shortened["rows"] == list(range(len(shortened["rows"]))) and len(shortened["rows"]) > 200


def test_a_table_keeps_its_first_fields():
    shortened = shorten({f"key{n}": n for n in range(10_000)}, 1000)
    assert list(shortened.values()) == list(range(len(shortened))) and len(shortened) > 50
