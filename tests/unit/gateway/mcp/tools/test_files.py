"""Pages of text end on whole characters, and an edit changes exactly one place."""

import pytest

from skill_operator.base.errors import Failure
from skill_operator.gateway.mcp.tools.files import edited, text_page

TEXT = "a中b".encode()


@pytest.mark.parametrize(
    ("data", "at_start", "at_end", "page"),
    [
        (TEXT, True, True, ("a中b", 5)),
        (TEXT[:3], True, False, ("a", 1)),
        (TEXT[2:], False, True, ("b", 3)),
        (b"", True, True, ("", 0)),
        (TEXT[:3], True, True, None),
        (TEXT[2:], True, True, None),
        (b"a\0b", True, True, None),
    ],
)
def test_a_page(data, at_start, at_end, page):
    assert text_page(data, at_start=at_start, at_end=at_end) == page


def test_an_edit_keeps_every_other_byte():
    assert edited(b"\xff one\r\ntwo\r\n", "two", "二") == b"\xff one\r\n\xe4\xba\x8c\r\n"


@pytest.mark.parametrize(
    ("data", "old", "words"),
    [
        (b"a b a", "a", "more than once"),
        (b"aaa", "aa", "more than once"),
        (b"a", "b", "not in the file"),
        (b"a\r\nb", "a\nb", r"\r\n"),
    ],
)
def test_an_edit_needs_one_match(data, old, words):
    with pytest.raises(Failure) as refused:
        edited(data, old, "x")
    assert words in refused.value.message + refused.value.hint
