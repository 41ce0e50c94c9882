"""Cuts a text at the strongest break in the second half of each chunk."""

from collections.abc import Iterator

BREAKS = ("\n\n", "\n", ". ", "。", " ")


def chunks(text: str, size: int) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            found = ((text.rfind(mark, start + size // 2, end), mark) for mark in BREAKS)
            end = next((at + len(mark) for at, mark in found if at >= 0), end)
        if chunk := text[start:end].strip():
            yield chunk
        start = end
