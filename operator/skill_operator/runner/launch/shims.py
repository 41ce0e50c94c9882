"""Writes the small programs that come first on a call's PATH, so that commands work as written.

Each is a shell script that starts a real program with more settings, or one of the stand-ins in
`inside/shims/`.
"""

import shlex
import shutil
from pathlib import Path

from .. import inside
from .interpreter import TYPESCRIPT

_STAND_INS = Path(inside.__file__).with_name("shims")
SITE = _STAND_INS / "site"  # it holds the sitecustomize.py of every Python in a call
PYTHONS = ("python", "python3")
# A command reaches a script through a link, and the script may compare argv[1] with its own URL.
_FOLLOW_LINKS = """\
case $1 in [!-/]*.js | [!-/]*.mjs)
    file=$(realpath "$1" 2>/dev/null) && shift && set -- "$file" "$@" ;;
esac
"""
_GIT_CONFIG = """\
[user]
name = skill
email = skill@localhost
[advice]
defaultBranchName = false
[include]
path = /etc/gitconfig
"""


def write(folder: Path, path: str, python: str | None, python_path: str) -> None:
    """Writes a shim for each tool that the programs on `path` make possible."""
    folder.mkdir()
    if not Path("/bin/sh").exists():
        return
    scripts = _for_node(path)
    if python:
        scripts |= _for_python(path, python, python_path)
    if git := shutil.which("git", path=path):
        # A commit needs a name. As the system's setting, this one gives way to any other.
        config = folder.with_name("gitconfig")
        config.write_text(_GIT_CONFIG)
        default = f'[ -n "$GIT_CONFIG_SYSTEM" ] || export GIT_CONFIG_SYSTEM={_words(config)}'
        scripts["git"] = f"{default}\n{_start(git)}"
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


def _for_python(path: str, python: str, python_path: str) -> dict[str, str]:
    # `PYTHONPATH=. python ...` means to add a folder, and not to lose the skill's packages.
    keep_packages = (
        f'case ":$PYTHONPATH:" in *:{_words(SITE)}:*) ;;\n'
        f'*) export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{_words(python_path)} ;; esac\n'
    )
    scripts = {
        name: keep_packages + _start(shutil.which(name, path=path) or python) for name in PYTHONS
    }
    for name, tool in {"pip": "pip", "pip3": "pip", "uv": "uv", "uvx": "uvx"}.items():
        real = shutil.which(name, path=path) or ""
        scripts[name] = keep_packages + _start(python, _STAND_INS / "python_tools.py", tool, real)
    return scripts


def _for_node(path: str) -> dict[str, str]:
    node = shutil.which("node", path=path)
    if not node:
        return {}
    typescript = _start(node, *TYPESCRIPT)
    scripts = {
        # The real tsx listens on a socket, which the sandbox refuses.
        "tsx": typescript,
        "ts-node": typescript,
        "node": (
            f"{_FOLLOW_LINKS}for word; do case $word in *.ts | *.tsx | *.[cm]ts) {typescript} ;;\n"
            f"*.js | *.[cm]js) break ;; esac; done\n{_start(node)}"
        ),
    }
    for name in ("npm", "npx", "bun", "bunx"):
        real = shutil.which(name, path=path) or ""
        if not (real and name.startswith("bun")):
            scripts[name] = _start(node, _STAND_INS / "node_tools.cjs", name, real)
    return scripts


def _start(*command: str | Path) -> str:
    return f'exec {_words(*command)} "$@"'


def _words(*words: str | Path) -> str:
    return shlex.join(map(str, words))
