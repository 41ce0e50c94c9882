"""Gives skills on this computer what a cluster would.

--workdir stands in for volumes, --env-file for Secrets, --values for a Skill's spec, --shell for a
policy's `shell: true`, --connect-to for a cluster's DNS, and --models for the chart's `models`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from os import devnull
from pathlib import Path

from skill_operator.api.revision import Revision
from skill_operator.contract.definition import Definition, Loaded, Shape
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.grants.permissions import Permissions, Volume
from skill_operator.loader.folder import SkillFolder
from skill_operator.local.models import EVERY_MODEL, LocalModels
from skill_operator.local.packages import PackageCache
from skill_operator.local.values.document import Overrides
from skill_operator.local.values.files import ValuesFiles
from skill_operator.policy.addresses import INTERNET
from skill_operator.policy.confinement import inside
from skill_operator.policy.connections import credential_rule, local_rules
from skill_operator.policy.models import why_no_model
from skill_operator.runner.network.rules import ConnectTo, PeerRule, Rules


def _key_variables(asked: Permissions) -> list[str]:
    """Lists the variables of --env-file that hold a skill's credentials."""
    rules = map(credential_rule, asked.credentials)
    return list(dict.fromkeys(name for rule in rules for name in rule.variables.values()))


def _wants_folder(asked: Permissions) -> bool:
    """Tells whether a skill asks for files. If not, it starts in its workspace, as in a pod."""
    changes = asked.filesystem.write or asked.filesystem.delete
    return bool(asked.volumes or asked.allowed_paths or asked.workdir or changes)


@dataclass(frozen=True)
class Mounts:
    workdir: Path | None = None
    variables: dict[str, str] = field(default_factory=dict)
    packages: PackageCache = field(default_factory=PackageCache)
    pass_all_variables: bool = False
    """True for `skillctl run`, where the user names one skill and its variables together."""
    values: ValuesFiles = field(default_factory=ValuesFiles)
    allow_shell: bool = False
    """Skills whose settings say `shell: true` may run. It turns commands on for none."""
    env_file: Path | None = None
    connect_to: tuple[ConnectTo, ...] = ()
    models: LocalModels = field(default_factory=LocalModels)
    needs_keys: bool = True
    """False for `skillctl test`, where mocks take the place of hosts."""
    learn: bool = False
    """A skill may reach every public host and address, whatever it asks for."""
    on_connection: Callable[[dict[str, object]], object] = lambda _: None
    """Gets what a runner logs of each destination."""

    def rules_for(self, revision: Revision) -> Rules:
        rules = local_rules(revision, has_models=bool(self.models.endpoints))
        rules = replace(rules, connect_to=list(self.connect_to))
        if not self.learn:
            return rules
        internet = [PeerRule([], str(peer.cidr)) for peer in INTERNET]
        return replace(rules, any_host=True, peers=rules.peers + internet)

    def variables_for(self, asked: Permissions) -> dict[str, str]:
        """Returns the variables that a skill names, or all of them if it takes a whole Secret.

        It never gets those of its credentials.
        """
        takes_whole_secret = any(not use.env and not use.path for use in asked.secrets)
        named = {name for use in asked.secrets for name in use.env}
        if self.pass_all_variables or takes_whole_secret:
            named = set(self.variables)
        named -= set(_key_variables(asked))
        return {name: value for name, value in self.variables.items() if name in named}

    def load(self, folder: SkillFolder, overrides: Overrides | None = None) -> Loaded:
        """Loads a skill with `overrides`, which by default are those that the values give it."""
        overrides = overrides or self.values.overrides(folder)
        loaded = self.apply(overrides.load(folder))
        diagnostics = [overrides.located(found, folder) for found in loaded.diagnostics]
        return replace(loaded, diagnostics=diagnostics)

    def apply(self, loaded: Loaded) -> Loaded:
        """Rewrites a skill's permissions for this computer, and warns of what it will lack here.

        No path that a skill names is opened to it. Only `workdir` is.
        """
        definition = loaded.definition
        if not definition or definition.contract.shape == Shape.INSTRUCTIONS:
            return loaded
        if message := self._refusal(definition):
            refusal = Diagnostic("error", "not-permitted", "spec", 1, message)
            return Loaded(loaded.name, None, [*loaded.diagnostics, refusal])
        if definition.contract.workflow:
            return loaded
        asked = definition.settings.permissions
        changes: dict[str, object] = {"permissions": self._local_permissions(asked)}
        if self.workdir and not _wants_folder(asked) and definition.settings.smoke_test is None:
            # The folder counts as a volume, which would switch the examples off.
            are_mocked = definition.contract.is_mocked
            changes["smoke_test"] = are_mocked or not definition.settings.has_effects
        warnings = [
            Diagnostic("warning", "local", definition.contract.document, 1, message)
            for message in self._warnings(definition)
        ]
        return replace(
            loaded,
            definition=replace(definition, settings=definition.settings.model_copy(update=changes)),
            diagnostics=loaded.diagnostics + warnings,
        )

    def _refusal(self, definition: Definition) -> str | None:
        if definition.settings.shell and not self.allow_shell:
            return "shell: true lets callers run any command in it. To allow that, pass --shell."
        if self.env_file and definition.settings.permissions.credentials:
            fix = "so the skill could read its keys. Move the file."
            if self.workdir and self.env_file.resolve().is_relative_to(self.workdir.resolve()):
                return f"--env-file lies in --workdir, {fix}"
            content = self.env_file.read_bytes() if self.env_file.is_file() else b""
            if content and content in definition.files.values():
                return f"--env-file is one of the skill's own files, {fix}"
        return None

    def _warnings(self, definition: Definition) -> Iterator[str]:
        asked = definition.settings.permissions
        keys = _key_variables(asked)
        withheld = [
            name
            for name in sorted(self.variables.keys() - self.variables_for(asked).keys() - set(keys))
            if any(name.encode() in content for content in definition.files.values())
        ]
        if withheld:
            yield (
                f"It mentions {', '.join(withheld)}, but gets from --env-file only what it "
                "declares, as in `secrets: [{name: login, env: {VARIABLE: key}}]`."
            )
        lacking = [name for use in asked.secrets for name in use.env if name not in self.variables]
        if self.needs_keys:
            lacking += [name for name in keys if name not in self.variables]
        if not self.variables:
            lacking += [f"Secret {use.name}" for use in asked.secrets if not use.env]
        if lacking:
            yield f"It needs {', '.join(lacking)}. Pass --env-file."
        if any(use.path for use in asked.secrets):
            yield "Secrets are mounted as files only on a cluster."
        if any(peer.namespace for peer in asked.peers) and not self.connect_to:
            yield "Its peers are in a cluster. Pass --connect-to NAME:PORT:ADDRESS:PORT for each."
        if asked.volumes and not self.workdir:
            yield "It uses volumes. Pass --workdir to lend it a folder."
        if (wanted := definition.settings.model_requirements) and self.needs_keys:
            yield from filter(None, [why_no_model(wanted, EVERY_MODEL, self.models.endpoints)])
        if definition.settings.image:
            yield "It runs on this machine's programs, not in its image."

    def _local_permissions(self, asked: Permissions) -> Permissions:
        """Replaces a skill's volumes with `workdir`, and each Secret's path with /dev/null."""
        secrets = [
            use.model_copy(update={"path": devnull}) if use.path else use for use in asked.secrets
        ]
        if not self.workdir:
            return asked.model_copy(update={"volumes": [], "workdir": None, "secrets": secrets})
        root = self.workdir.resolve()

        def local_path(path: str) -> str:
            for volume in asked.volumes:
                if inside(path, volume.path):
                    return str(root / Path(path).relative_to(volume.path))
            return path

        start = local_path(asked.workdir or str(root))
        if not inside(start, str(root)):
            start = str(root)
        read_only = bool(asked.volumes) and all(volume.read_only for volume in asked.volumes)
        changes = {
            "volumes": [
                Volume.model_construct(claim="workdir", path=str(root), read_only=read_only)
            ],
            "allowed_paths": [local_path(path) for path in asked.allowed_paths],
            "workdir": start if _wants_folder(asked) else None,
            "secrets": secrets,
        }
        return asked.model_copy(update=changes)
