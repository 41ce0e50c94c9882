"""Writes the files of a new skill, from a template or around an existing argparse script."""

import ast
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from skill_operator.cli.scaffold import argparse_inputs, argparse_source
from skill_operator.contract.names import major, split_title
from skill_operator.contract.settings import SCRIPT_TIMEOUT_SECONDS
from skill_operator.loader.load import load

_SETTINGS = {
    "python": {"entrypoint": "run.py"},
    "shell": {"entrypoint": "run.sh"},
    "node": {"entrypoint": "run.js"},
}


def from_template(name: str, language: str) -> dict[str, bytes]:
    templates = resources.files("skill_operator.cli.scaffold") / "templates"
    settings = _SETTINGS[language]
    head = f"---\n{_yaml(_identity(name) | settings)}---\n# {name}\n"
    return {
        "skill.md": head.encode() + (templates / "skill.md.tmpl").read_bytes(),
        settings["entrypoint"]: (templates / f"{settings['entrypoint']}.tmpl").read_bytes(),
    }


def from_script(name: str, script: Path, subcommand: str | None) -> dict[str, bytes]:
    source = script.read_bytes()
    command = argparse_source.read(source, subcommand)
    entrypoint = script.name.removesuffix(".py") + ".py"
    manifest = _identity(name) | {
        "description": argparse_inputs.prose(command.description) or f"Runs {entrypoint}.",
        "entrypoint": entrypoint,
        "timeout_seconds": SCRIPT_TIMEOUT_SECONDS,
        "inputs": argparse_inputs.inputs(command.arguments),
    }
    files = {"manifest.yaml": _yaml(manifest).encode(), entrypoint: source}
    _add_imports(source, script.parent, files)
    if errors := load(files, name).errors:
        raise argparse_source.UnsupportedScript(1, f"The skill would not load: {errors[0]}")
    return files


def _add_imports(source: bytes, folder: Path, files: dict[str, bytes]) -> None:
    """Adds the modules and packages in `folder` that the source imports, and theirs in turn."""
    for node in ast.walk(argparse_source.parse(source)):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        else:
            continue
        for top in (module.partition(".")[0] for module in modules):
            for path in sorted([*folder.glob(f"{top}.py"), *folder.glob(f"{top}/**/*.py")]):
                name = path.relative_to(folder).as_posix()
                if name in files:
                    continue
                files[name] = path.read_bytes()
                try:
                    _add_imports(files[name], folder, files)
                except argparse_source.UnsupportedScript as error:
                    message = f"It imports {name}, line {error.line}: {error}"
                    raise argparse_source.UnsupportedScript(node.lineno, message) from None


def _identity(name: str) -> dict[str, Any]:
    return {"name": name, "version": f"{major(split_title(name)[1] or '1')}.0.0"}


def _yaml(value: dict[str, Any]) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=100)
