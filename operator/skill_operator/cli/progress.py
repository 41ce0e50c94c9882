"""Shows on stderr the progress of a call, or of a copy."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from skill_operator.cli.output import note, one_line, plain
from skill_operator.contract import exact_json


@contextlib.contextmanager
def progress_display(title: str, *, as_json: bool) -> Iterator[Callable[[str, Any], None]]:
    """Yields a function that shows one event: in a spinner on a terminal, and else as a line."""

    def line(name: str, data: Any) -> str:
        text = exact_json.unescaped(exact_json.dumps(data, spaced=True)).decode()
        return f'{{"event": {json.dumps(name)}, "data": {text}}}' if as_json else f"{name} {text}"

    if as_json or not sys.stderr.isatty():
        yield lambda name, data: note(line(name, data))
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(title)) as status:
        yield lambda name, data: status.update(Text(plain(f"{title}: {line(name, data)}")))


@contextlib.contextmanager
def progress_bar(title: str, size: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts bytes. Only a terminal is shown the bar."""
    if not sys.stderr.isatty():
        yield lambda _count: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(one_line(title)[:40], total=size)
        yield lambda count: bar.advance(task, count)
