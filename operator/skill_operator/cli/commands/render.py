"""`skillctl render` prints the ConfigMaps that deploy skills to a cluster."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from skill_operator.cli import options
from skill_operator.cli.output import FAILED, fail, note


def render(
    folder: Annotated[Path, typer.Argument(exists=True, help="A skill, or a folder of them.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n")] = None,
    values: options.Values = None,
) -> None:
    """Print a labelled ConfigMap for each skill, for `kubectl apply -f -`."""
    from skill_operator.cli.scaffold import configmaps
    from skill_operator.contract.layout import BundleError
    from skill_operator.loader.folder import discover

    skills = discover(folder)
    if not skills:
        fail(f"there is no skill.md in or below {folder}")
    values_files = options.read_values(values, skills)
    objects, faults = [], []
    first_paths: dict[str, Path] = {}
    for skill in skills:
        # A broken skill is printed too, or else a prune would delete its serving revision.
        overrides = values_files.overrides(skill)
        loaded = overrides.load(skill)
        try:
            first = first_paths.setdefault(loaded.name, skill.path)
            if first != skill.path:
                raise BundleError(f"{first} has the name {loaded.name} too. Rename one of them.")
            objects.append(
                configmaps.config_map(loaded.name, namespace, skill.read(), overrides.settings)
            )
        except BundleError as error:
            faults.append(f"{skill.path}: {error}")
            continue
        faults += list(map(skill.describe, loaded.errors))
        if configmaps.size(objects[-1]) > configmaps.CLIENT_SIDE_LIMIT:
            note(f"warning: {loaded.name} is large, so use `kubectl apply --server-side`")
    sys.stdout.buffer.write(configmaps.to_yaml(objects).encode())
    for fault in faults:
        note(f"error: {fault}")
    raise typer.Exit(FAILED if faults else 0)
