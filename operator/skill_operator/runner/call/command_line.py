"""Reads a bash command just far enough to find the paths that it names, and the scripts it runs.

A SKILL.md writes `python scripts/x.py` as if it ran in the skill's folder. Only such a program's
path is rewritten; text in quotes and here-documents stays as it is.
"""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<heredoc><<-?\s*\\?(?P<quote>['"]?)(?P<end>\w+)(?P=quote))
    |(?P<comment>\#[^\n]*)
    |(?P<redirect>&?>[>&|]?)
    |(?P<separator>[;|&()`\n])
    |(?P<word>(?:'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[^\s;|&<>()`'"\\])++)""",
    re.VERBOSE | re.DOTALL,
)
_IN_TEXT = re.compile(r"[^\s'\"`;|&<>()=,:]+")
_BASE_DIR = re.compile(r"(?<!\$)\{baseDir\}")  # `${baseDir}` is a variable of the command's own
_BEFORE_A_PROGRAM = re.compile(r"\w+=.*|-.*|[!{]|if|then|else|do|while|until|time|env|exec", re.S)
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|zsh|tsx|ts-node|bun|run|ruby|perl|source|\.")
_PLAIN_WORD = r"""(?:[\w@%+=:,./-]|'[^']*+'|"[^"$`\\]*+")++"""
_PLAIN_COMMAND = re.compile(rf"[ \t\n]*+{_PLAIN_WORD}(?:[ \t]++{_PLAIN_WORD})*+[ \t\n]*+")


class BashCommand(NamedTuple):
    text: str  # with the skill's programs spelled out
    programs: list[str]  # those programs, by their paths in the skill
    arguments: list[str]  # words that it may read
    outputs: list[str]  # words that it writes or makes
    entered: list[str]  # words that follow `cd`
    quoted: list[str]  # words inside code or other text


def read(command: str, skill: str, how_to_run: Callable[[str], list[str] | None]) -> BashCommand:
    """`how_to_run` gives the command for a program of the skill, and None for any other word."""
    command = _BASE_DIR.sub(lambda _: skill, command)
    found = BashCommand("", [], [], [], [], [])
    pieces: list[str] = []
    before: list[str] = []  # the earlier words of this simple command, without options
    heredocs: list[str] = []
    position, copied, redirected = 0, 0, False
    while token := _TOKEN.search(command, position):
        position = token.end()
        if token["heredoc"]:
            heredocs.append(token["end"])
        elif token["separator"]:
            before = []
            while heredocs and token[0] == "\n":
                closing = re.compile(rf"^\t*{heredocs.pop(0)}$|\Z", re.MULTILINE)
                end = next(closing.finditer(command, position)).end()
                found.quoted.extend(words_in(command[position:end]))
                position = end
        elif token["word"]:
            word = re.sub(r"['\"]", "", token[0])
            if redirected or before[:1] == ["mkdir"]:
                found.outputs.append(word)
            elif _is_programs_place(before) and (words := how_to_run(word.removeprefix("./"))):
                pieces += (
                    command[copied : token.start()],
                    shlex.join(words[-1:] if before else words),
                )
                copied = position
                found.programs.append(word.removeprefix("./"))
            elif before == ["cd"]:
                found.entered.append(word)
            else:
                found.arguments.append(word.partition("=")[2] or word)
                found.quoted.extend(words_in(token[0]) if word != token[0] else ())
            if not redirected and not _BEFORE_A_PROGRAM.fullmatch(word):
                before.append(word)
        redirected = bool(token["redirect"])
    return found._replace(text="".join(pieces) + command[copied:])


def plain_words(command: str) -> list[str]:
    """Splits a command in which bash would do no more than remove quotes. Any other gives none."""
    return shlex.split(command) if _PLAIN_COMMAND.fullmatch(command) else []


def words_in(text: str) -> list[str]:
    return _IN_TEXT.findall(text)


def _is_programs_place(before: list[str]) -> bool:
    return not before or bool(_INTERPRETER.fullmatch(before[-1].rpartition("/")[2]))
