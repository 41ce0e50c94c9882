"""Stands in for pip, uv and uvx. Its arguments are the tool, the real one's path, and the rest."""

from __future__ import annotations

import os
import sys

if __name__ == "__main__":  # No file of the skill or the caller may stand in for a module here.
    _HIDDEN = (os.environ.get("SKILL_DIR"), os.getcwd())  # noqa: PTH109
    sys.path[:] = [folder for folder in sys.path if folder not in _HIDDEN]

import re
import runpy
import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from requirements import is_met  # type: ignore[import-not-found]

_HAS_NETWORK = "SKILL_NETWORK" in os.environ
# These options change nothing when there is nothing to install.
_SWITCH = re.compile(
    r"-[qvUe]+|--(editable|quiet|verbose|upgrade|user|system|pre|prefer-binary|break-system-packages"
    r"|script|disable-pip-version-check|require-hashes|frozen|locked|offline|active|isolated"
    r"|no-(?!binary)[a-z-]+)"
)
_WITH_VALUE = re.compile(
    r"-[ifpc]|--((extra-)?index(-url)?|find-links|trusted-host|(default-)?timeout|retries|python"
    r"|only-binary|no-binary|progress-bar|root-user-action|upgrade-strategy|constraint|hash)"
)
_LISTS = ("-r", "--requirement", "--requirements", "--with-requirements")
_INSTALLERS = ("pip", "uv", "setuptools", "wheel")  # which a command often upgrades first


class NeedsRealTool(Exception):
    """Raised for work that only the real tool can do. The message is for a skill that lacks it."""


def read_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Returns the requirements that the leading options name, and the words after them."""
    words = words.copy()
    wanted: list[str] = []
    while words and words[0].startswith("-") and words[0] not in ("-m", "-"):
        option, equals, value = words.pop(0).partition("=")
        if option.startswith("-r") and option != "-r":
            option, equals, value = "-r", "=", option[2:]
        if option in (*_LISTS, "--with", "--from") or _WITH_VALUE.fullmatch(option):
            if not equals and words:
                value = words.pop(0)
            if option in _LISTS:
                wanted += listed_in(Path(value))
            elif option in ("--with", "--from"):
                wanted += re.split(r", *(?=[A-Za-z])(?![^\[]*\])", value)
        elif option != "--" and not _SWITCH.fullmatch(option):
            raise NeedsRealTool(f"The option {option} is not available in a skill.")
    return wanted, words


def listed_in(file: Path) -> Iterator[str]:
    for line in file.read_text("utf-8-sig", "replace").replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash\b.*", "", line).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            yield from listed_in(file.parent / included[1])
        elif line and (line.startswith(("-e", "--editable")) or not line.startswith("-")):
            yield line


def require(wanted: list[str]) -> None:
    missing = [
        each for each in wanted if each not in _INSTALLERS and not is_met(each.replace("\t", " "))
    ]
    if unnamed := [each for each in missing if re.search(r"^[-.]|/|\.whl$", each)]:
        raise NeedsRealTool(f"A skill takes packages by name, and not from {unnamed[0]}")
    if missing:
        lines = "this line" if len(missing) == 1 else "these lines"
        raise NeedsRealTool(
            "A skill's packages are installed before it starts, and no call can add one. "
            f"Add {lines} to the skill's requirements.txt:\n" + "\n".join(missing)
        )


def install(words: list[str]) -> None:
    wanted = []
    while words:
        listed, words = read_options(words)
        wanted += listed + words[:1]
        words = words[1:]
    require([each for each in wanted if not _is_the_skill(each)])
    if not any(re.fullmatch(r"-U?q+U?|--quiet", word) for word in sys.argv):
        for each in wanted:
            print(f"Requirement already satisfied: {each}")


def _is_the_skill(path: str) -> bool:
    """Says whether a path is the skill's own project, which is on the import path already."""
    project = Path(path.partition("[")[0], "pyproject.toml").resolve()
    return project.is_relative_to(os.environ.get("SKILL_DIR", "/")) and project.exists()


def pip(words: list[str]) -> None:
    command = next((word for word in words if not word.startswith("-")), None)
    if command == "install" and not {"-h", "--help"} & {*words}:
        words = words.copy()
        words.remove(command)
        install(words)
    else:
        real_pip(words)


def real_pip(words: list[str]) -> NoReturn:
    """Runs this Python's pip, or else the one from which it would seed a virtual environment."""
    sys.path += map(str, Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"))
    bare = Path(sysconfig.get_path("purelib"), "user-site.pth").exists()
    if bare and "install" in words and not any(word.startswith(("-t", "--t")) for word in words):
        # The environment that `serve` makes is read-only, and pip refuses --user in any such.
        words = [word for word in words if word != "--user"]
        os.environ.setdefault("PIP_PREFIX", str(Path.home() / ".local"))
    sys.argv[:] = ["pip", *words]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except ImportError as error:
        sys.exit(f"pip: This Python has no pip: {error}")
    sys.exit()


def uv(words: list[str]) -> None:
    if words == ["--version"]:
        print("uv 0.0.0 (a stand-in, which uses the skill's packages)")
        return
    command, *rest = read_options(words)[1] or [""]
    if command == "pip":
        if rest[:1] != ["install"]:
            raise NeedsRealTool("Of `uv pip`, a skill has only `install`. Use pip for the rest.")
        install(rest[1:])
    elif command == "add":
        install(rest)
    elif command == "sync":
        _check_project()
        read_options(rest)
    elif command == "run":
        _check_project()
        run(rest)
    elif command == "venv":
        folder = read_options(rest)[1] or [".venv"]
        _execute([sys.executable, "-m", "venv", "--without-pip", folder[0]])
    else:
        raise NeedsRealTool("A skill has only uv's run, sync, add, venv and pip install.")


def _check_project() -> None:
    """Checks the project in the current folder. The skill's own was installed with the skill."""
    project = Path("pyproject.toml")
    if project.exists() and not _is_the_skill("."):
        require(_dependencies(project.read_text("utf-8", "replace")))


def _dependencies(toml: str) -> list[str]:
    """Reads `dependencies = [...]`. Python before 3.11 has no parser for TOML."""
    string = r""""[^"\n]*"|'[^'\n]*'"""
    found = re.search(rf"(?m)^dependencies *= *\[((?:{string}|#.*|[\s,])*)\]", toml)
    items = re.findall(rf"#.*|({string})", found[1] if found else "")
    return [item[1:-1] for item in items if item]


def run(words: list[str]) -> NoReturn:
    wanted, words = read_options(words)
    if not words:
        raise NeedsRealTool("Name the script or the command to run.")
    is_script = words[0].endswith(".py") or "--script" in sys.argv[: -len(words)]
    if is_script:
        source = Path(words[0]).read_text("utf-8", "replace")
        if header := re.search(r"(?m)^# /// script\n((?:#.*\n)+?)# ///$", source):
            wanted += _dependencies(re.sub(r"(?m)^# ?", "", header[1]))
    require(wanted)
    _execute([sys.executable, *words] if is_script or words[0] in ("-m", "-") else words)


def uvx(words: list[str]) -> NoReturn:
    wanted, words = read_options(words)
    if not words:
        raise NeedsRealTool("Name the tool to run.")
    tool = words[0].removesuffix("@latest").replace("@", "==")
    require(wanted if "--from" in " ".join(sys.argv) else [*wanted, tool])
    _execute([re.split(r"[\[=<>~]", tool)[0], *words[1:]])


def _execute(command: list[str]) -> NoReturn:
    program = shutil.which(command[0])
    if not program:
        raise NeedsRealTool(f"The program {command[0]} is not installed.")
    os.execv(program, [program, *command[1:]])


def main(tool: str, real: str, *arguments: str) -> None:
    words = list(arguments)
    try:
        {"pip": pip, "uv": uv, "uvx": uvx}[tool](words)
    except NeedsRealTool as refusal:
        if not (_HAS_NETWORK and (real or tool == "pip")):
            sys.exit(f"{tool}: {refusal}")
    except OSError as error:
        sys.exit(f"{tool}: {error.filename}: {error.strerror}.")
    except RecursionError:
        sys.exit(f"{tool}: The requirements include each other.")
    else:
        return
    if tool == "pip":
        real_pip(words)
    os.execv(real, [real, *words])


if __name__ == "__main__":
    main(*sys.argv[1:])
