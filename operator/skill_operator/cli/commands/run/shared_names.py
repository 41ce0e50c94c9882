"""Reads the options of `run` whose names a skill may use too, such as --file and --values.

Before the skill's name they are always `run`'s. After it they are the skill's if it has such an
input, which is known only once its contract is. So the parser is made to pass them on, with a mark.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperOption

from skill_operator.cli.output import USAGE_ERROR, fail, note

_FLAGS = ("--file", "--workspace", "--values", "--shell", "--connect-to", "--learn", "--models")
_SWITCHES = ("--shell", "--learn")
_MARK = "\0"
"""No word of a command line can hold it."""


@dataclass(frozen=True)
class SharedOptions:
    files: tuple[str, ...] = ()
    workspace: str | None = None
    values: tuple[Path, ...] = ()
    shell: bool = False
    connect_to: tuple[str, ...] = ()
    learn: bool = False
    models: Path | None = None

    def _with(self, flag: str, value: str) -> "SharedOptions":
        if flag == "--file":
            return replace(self, files=(*self.files, value))
        if flag == "--values":
            return replace(self, values=(*self.values, Path(value)))
        if flag == "--connect-to":
            return replace(self, connect_to=(*self.connect_to, value))
        if flag == "--models":
            return replace(self, models=Path(value))
        if flag == "--shell":
            return replace(self, shell=True)
        if flag == "--learn":
            return replace(self, learn=True)
        return replace(self, workspace=value)

    def take_from(
        self, words: Sequence[str], schema: dict[str, Any] | None
    ) -> "tuple[SharedOptions, list[str]]":
        """Adds the marked options that are not the skill's. Returns them, and the skill's words."""
        inputs = (schema or {}).get("properties", {})
        scripts = inputs.get("script", {}).get("enum", [])
        options, kept, pending = self, list[str](), iter(words)
        for word in pending:
            flag, has_value, value = word.replace(_MARK, "").partition("=")
            name = flag.removeprefix("--")
            if word == _MARK:
                continue
            if _MARK not in word or {name, name.replace("-", "_")} & inputs.keys():
                kept.append(word.replace(_MARK, ""))
            elif kept and kept[0] in scripts and _MARK not in words:
                note(f"note: {flag} goes to the script. For skillctl, put it before {kept[0]}.")
                kept.append(word.replace(_MARK, ""))
            elif flag in _SWITCHES:
                if has_value:
                    fail(f"{flag} takes no value", USAGE_ERROR)
                options = options._with(flag, "")
            else:
                value = value if has_value else next(pending, _MARK)
                if _MARK in value:
                    fail(f"{flag} needs a value", USAGE_ERROR)
                options = options._with(flag, value)
        return options, kept


def has_marks(words: Sequence[str]) -> bool:
    return any(_MARK in word for word in words)


class RunCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Marks those options between the skill and `--`. A mark alone stands for that `--`."""
        valued = [
            each for each in self.params if isinstance(each, TyperOption) and not each.is_flag
        ]
        take_a_value = {flag for option in valued for flag in option.opts}
        marked: list[str] = []
        after_skill, pending = False, iter(args)
        for word in pending:
            if word == "--":
                marked += [word, _MARK] if after_skill else [word]
                marked += pending
            elif after_skill and word.partition("=")[0] in _FLAGS:
                marked.append(f"--{_MARK}{word[2:]}")
            elif word in take_a_value:
                marked += [word, *islice(pending, 1)]
            else:
                marked.append(word)
                after_skill = after_skill or not word.startswith("-")
        return super().parse_args(ctx, marked)
