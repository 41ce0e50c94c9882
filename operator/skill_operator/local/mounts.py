"""What the user lends to skills on their own machine, in the place of volumes and Secrets."""

from dataclasses import dataclass, field, replace
from os import devnull
from pathlib import Path

from skill_operator.contract.definition import Loaded, Shape
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.permissions import Permissions, Volume
from skill_operator.loader.folder import SkillFolder
from skill_operator.local.packages import PackageCache
from skill_operator.policy.confinement import inside


def _wants_folder(asked: Permissions) -> bool:
    """A skill that asks for no files starts in its workspace, as it does on a cluster."""
    changes = asked.filesystem.write or asked.filesystem.delete
    return bool(asked.volumes or asked.allowed_paths or asked.workdir or changes)


@dataclass(frozen=True)
class Mounts:
    workdir: Path | None = None
    variables: dict[str, str] = field(default_factory=dict)
    packages: PackageCache = field(default_factory=PackageCache)
    pass_all_variables: bool = False
    """The user named one skill and its variables together, so it need not declare them."""

    def variables_for(self, asked: Permissions) -> dict[str, str]:
        """As on a cluster: those that it names, or all if it takes every key of a Secret."""
        if self.pass_all_variables or any(not (use.env or use.path) for use in asked.secrets):
            return self.variables
        named = {name for use in asked.secrets for name in use.env}
        return {name: value for name, value in self.variables.items() if name in named}

    def load(self, folder: SkillFolder) -> Loaded:
        return self.apply(folder.load())

    def apply(self, loaded: Loaded) -> Loaded:
        """No path that a skill names is opened to it: only `workdir` is."""
        if not (definition := loaded.definition) or definition.contract.shape == Shape.INSTRUCTIONS:
            return loaded
        asked = definition.settings.permissions
        lacking = [name for use in asked.secrets for name in use.env if name not in self.variables]
        lacking += [
            f"Secret {use.name}" for use in asked.secrets if not use.env and not self.variables
        ]
        withheld = [
            name
            for name in sorted(self.variables.keys() - self.variables_for(asked).keys())
            if any(name.encode() in content for content in definition.files.values())
        ]
        wants = {
            f"It mentions {', '.join(withheld)}, but gets from --env-file only what it declares, "
            "as in `secrets: [{name: login, env: {VARIABLE: key}}]`.": withheld,
            f"It needs {', '.join(lacking)}. Pass --env-file.": lacking,
            "Secrets are mounted as files only on a cluster.": any(u.path for u in asked.secrets),
            "It uses volumes. Pass --workdir to lend it a folder.": asked.volumes
            and not self.workdir,
            "It runs on this machine's programs, not in its image.": definition.settings.image,
        }
        document = definition.contract.document
        notes = [Diagnostic("warning", "local", document, 1, text) for text in wants if wants[text]]
        settings = definition.settings.model_copy(
            update={"permissions": self._local_permissions(asked)}
        )
        if self.workdir and not _wants_folder(asked) and settings.smoke_test is None:
            # The folder counts as a volume, which would switch the examples off.
            smoke_test = not definition.settings.has_effects
            settings = settings.model_copy(update={"smoke_test": smoke_test})
        return replace(
            loaded,
            definition=replace(definition, settings=settings),
            diagnostics=loaded.diagnostics + notes,
        )

    def _local_permissions(self, asked: Permissions) -> Permissions:
        secrets = [use.model_copy(update={"path": use.path and devnull}) for use in asked.secrets]
        if not self.workdir:
            return asked.model_copy(update={"volumes": [], "workdir": None, "secrets": secrets})
        root = self.workdir.resolve()

        def moved(path: str) -> str:
            volume = next((volume for volume in asked.volumes if inside(path, volume.path)), None)
            return str(root / Path(path).relative_to(volume.path)) if volume else path

        start = moved(asked.workdir or str(root))
        start = start if inside(start, str(root)) else str(root)
        read_only = bool(asked.volumes) and all(volume.read_only for volume in asked.volumes)
        changes = {
            "volumes": [
                Volume.model_construct(claim="workdir", path=str(root), read_only=read_only)
            ],
            "allowed_paths": [moved(path) for path in asked.allowed_paths],
            "workdir": start if _wants_folder(asked) else None,
            "secrets": secrets,
        }
        return asked.model_copy(update=changes)
