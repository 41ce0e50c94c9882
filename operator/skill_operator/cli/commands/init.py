"""`skillctl init` creates a new skill, or a skills repository."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from skill_operator.cli.options import Json
from skill_operator.cli.output import USAGE_ERROR, fail, note, say, say_json


class Language(StrEnum):
    PYTHON = "python"
    SHELL = "shell"
    NODE = "node"


def init(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="NAME", help="The skill's name, or a path that ends in it."),
    ] = None,
    language: Annotated[
        Language, typer.Option("--language", "-l", help="What the skill is written in.")
    ] = Language.PYTHON,
    from_script: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="Make a typed skill of this argparse script, without running or changing it.",
        ),
    ] = None,
    subcommand: Annotated[
        str | None, typer.Option(help="Which of the script's subcommands the skill runs.")
    ] = None,
    gitops: Annotated[
        bool,
        typer.Option(
            "--gitops",
            help="Instead, make the folder NAME (default: this one) a skills repository.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Create a working skill in a new folder."""
    from skill_operator.cli.scaffold import new_skill
    from skill_operator.cli.scaffold.argparse_source import UnsupportedScript

    if gitops:
        _init_repository(folder or Path(), as_json)
        return
    if not folder:
        fail("give the skill a NAME", USAGE_ERROR)
    if from_script and language != Language.PYTHON:
        fail("--from-script reads Python, so leave out --language", USAGE_ERROR)
    if subcommand and not from_script:
        fail("--subcommand needs --from-script", USAGE_ERROR)
    name = _skill_name(folder)
    try:
        if from_script:
            files = new_skill.from_script(name, from_script, subcommand)
        else:
            files = new_skill.from_template(name, language)
        _create(folder, files)
    except UnsupportedScript as error:
        fail(f"{from_script}:{error.line}: {error}")
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}")
    if as_json:
        say_json({"name": name, "path": str(folder), "files": list(files)})
        return
    say(f"Created {name} in {folder}: {', '.join(files)}")
    if from_script:
        say("Add to manifest.yaml some examples, and any dependencies and permissions it needs.")
    say(f"Next: skillctl {'lint' if from_script else 'test'} {shlex.quote(str(folder))}")


def _skill_name(folder: Path) -> str:
    from skill_operator.contract.names import kubernetes_name

    name = folder.resolve().name
    valid = kubernetes_name(name)
    if name != valid:
        rule = "up to 63 lowercase letters, digits and '-'"
        fail(f"{name!r} cannot name a skill. Use {rule}, such as {valid}", USAGE_ERROR)
    return name


def _create(folder: Path, files: dict[str, bytes]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        fail(f"{folder} already exists and is not an empty folder. Choose another name")
    _write(folder, files)


def _init_repository(folder: Path, as_json: bool) -> None:
    from skill_operator.cli.scaffold.repository import chart_files, ci_job

    files = chart_files()
    if taken := [path for path in files if (folder / path).exists()]:
        fail(f"{folder} already has {', '.join(taken)}")
    job, content = ci_job(folder)
    if (folder / job).resolve().exists():
        note(f"warning: {job} exists, so no CI job was written. Run skillctl lint and test there.")
    else:
        files[job] = content
    try:
        _write(folder, files)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}")
    if as_json:
        say_json({"path": str(folder), "files": list(files)})
        return
    say(f"Created {', '.join(files)} in {folder}")
    if job in files:
        say(f"Set SKILLCTL_SOURCE for the CI job, as the top of {Path(job).name} explains.")
    say("Next: add skills with `skillctl init NAME`, push, and point an Argo CD Application here.")


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (folder / path).open("xb") as file:
            file.write(content)
