"""Shows a call's progress events on stderr, as they happen."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from skill_operator.cli.output import note, plain


@contextlib.contextmanager
def progress_display(title: str, *, as_json: bool) -> Iterator[Callable[[str, Any], None]]:
    """Yields a function that shows one event: in a spinner on a terminal, and else as a line."""

    def line(name: str, data: Any) -> str:
        if as_json:
            return json.dumps({"event": name, "data": data})
        return f"{name} {json.dumps(data, ensure_ascii=False)}"

    if as_json or not sys.stderr.isatty():
        yield lambda name, data: note(line(name, data))
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(title)) as status:
        yield lambda name, data: status.update(Text(plain(f"{title}: {line(name, data)}")))
