"""Turns a file's bytes into text, and defines the error for a text that cannot be read."""

from skill_operator.contract.diagnostics import Place


class TextError(ValueError):
    """A fault at one line of a text. The message gives the cause, then the fix."""

    def __init__(self, at: Place, message: str) -> None:
        super().__init__(f"{at.file}, line {at.line}: {message}")
        self.at = at
        self.message = message


def decode(data: bytes, file: str, encoding: str = "utf-8-sig") -> str:
    """Decodes a file and drops its byte order mark. Raises TextError."""
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        at = Place(file, data.count(b"\n", 0, error.start) + 1)
        raise TextError(at, "The file is not UTF-8. Save it as UTF-8.") from None
