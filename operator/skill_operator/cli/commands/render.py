"""`skillctl render` prints the ConfigMaps that deploy skills to a cluster."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from skill_operator.cli import options
from skill_operator.cli.output import FAILED, USAGE_ERROR, fail, note


def render(
    folder: Annotated[Path, typer.Argument(exists=True, help="A skill, or a folder of them.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n")] = None,
    values: options.Values = None,
    commit: Annotated[
        str | None, typer.Option(metavar="SHA", help="Record this git commit on each ConfigMap.")
    ] = None,
) -> None:
    """Print a labelled ConfigMap for each skill, for `kubectl apply -f -`."""
    from skill_operator.cli.scaffold import configmaps
    from skill_operator.contract.text import TextError
    from skill_operator.loader.folder import discover
    from skill_operator.local.values.repository import as_deployed, real_path, without_hidden
    from skill_operator.runner.bundle.archive import BundleError

    skills = discover(folder)
    values_files = options.read_values(values, skills)
    try:
        from_registry = values_files.registry_skills(folder)
    except TextError as error:
        fail(str(error), USAGE_ERROR)
    if not skills and not from_registry:
        fail(f"there is no skill.md in or below {folder}")
    commit = commit or values_files.commit(folder)
    replaced = {skill.path for skill in from_registry}
    objects, faults = [], []
    first_paths: dict[str, Path] = {}

    def claim(name: str, path: Path) -> None:
        first = first_paths.setdefault(name, path)
        if first != path:
            raise BundleError(f"{first} has the name {name} too. Rename one of them.")

    for skill in map(as_deployed, without_hidden(folder, skills)):
        if real_path(skill) in replaced:
            continue
        # A broken skill is printed too, or else a prune would delete its serving revision.
        overrides = values_files.overrides(skill)
        loaded = overrides.load(skill)
        try:
            claim(loaded.name, skill.path)
            files = skill.read()
            objects.append(
                configmaps.config_map(loaded.name, namespace, files, overrides.settings, commit)
            )
        except BundleError as error:
            faults.append(f"{skill.path}: {error}")
            continue
        faults += list(map(skill.describe, loaded.errors))
        if configmaps.size(objects[-1]) > configmaps.CLIENT_SIDE_LIMIT:
            note(f"warning: {loaded.name} is large, so use `kubectl apply --server-side`")
    for line in from_registry:
        try:
            claim(line.name, line.path)
        except BundleError as error:
            faults.append(f"{line.path}: {error}")
            continue
        settings = line.overrides.settings | {"source": {"oci": line.reference}}
        objects.append(configmaps.config_map(line.name, namespace, {}, settings, commit))
        faults += [f"{at.file}:{at.line}: {message}" for at, message in line.overrides.errors]
    sys.stdout.buffer.write(configmaps.to_yaml(objects).encode())
    for fault in faults:
        note(f"error: {fault}")
    raise typer.Exit(FAILED if faults else 0)
