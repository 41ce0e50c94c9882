"""Builds the environment variables of calls.

Those from `env` and from Secrets never enter the runner's own environment.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from ..config import Config
from ..errors import Problem
from ..mask import Mask
from .shims import SITE

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_FROM_THE_SHELL = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+|TZ")


class Environment:
    def __init__(
        self, config: Config, skill: Path, secrets: Path | None, packages: Path | None, local: bool
    ) -> None:
        self._config, self._secrets = config, secrets
        self._mask = Mask()
        self.shims = skill.with_name("tools") / "shims"
        # On a cluster the runner's environment is the image's ENV; under `serve` it is a user's.
        self.inherited = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"} | {
            name: value
            for name, value in os.environ.items()
            if not local or _FROM_THE_SHELL.fullmatch(name)
        }
        self.shared = {"CLAUDE_SKILL_DIR": str(skill)} | self.inherited | config.env
        self.shared["SKILL_DIR"] = str(skill)
        if config.network:  # The shims may then leave the work to the real tools.
            self.shared["SKILL_NETWORK"] = "shell" if config.shell else "scripts"
        for folder in (packages, skill, SITE):
            self.prepend("PYTHONPATH", folder)

    @property
    def path(self) -> str:
        """Where the real programs are. The PATH of a call has the shims before these folders."""
        return self.shared["PATH"].removeprefix(f"{self.shims}:")

    def add(self, variables: dict[str, str]) -> None:
        """Sets those of the variables that the skill's own `env` does not."""
        self.shared |= {name: self._config.env.get(name, variables[name]) for name in variables}

    def names(self) -> set[str]:
        """Returns the names of the variables that calls have so far."""
        with suppress(Problem):  # each call reports a missing Secret
            return {*self.shared, *self.secrets()}
        return set(self.shared)

    def prepend(self, name: str, folder: Path | None) -> None:
        if folder:
            self.shared[name] = ":".join(filter(None, [str(folder), self.shared.get(name)]))

    def append(self, name: str, folder: Path) -> None:
        self.shared[name] = ":".join(filter(None, [self.shared.get(name), str(folder)]))

    def per_call(self, home: Path, variables: dict[str, str]) -> dict[str, str]:
        """Returns the variables that differ from one call to the next."""
        folders = {"HOME": str(home), "TMPDIR": str(home)}
        return {name: self._config.env.get(name, folders[name]) for name in folders} | variables

    def secrets(self) -> dict[str, str]:
        """Reads the variables from Secrets anew, and adds every Secret's value to the mask."""
        variables: dict[str, str] = {}
        for name, keys in self._config.secrets.items():
            if not self._secrets or not (self._secrets / name).is_dir():
                raise Problem(f"The Secret {name} is not available to the skill.")
            variables |= _read_secret(self._secrets / name, keys)
        for name, value in variables.items():
            self._mask.learn(name, os.fsencode(value))
        self.mask()
        return variables

    def mask(self) -> Mask:
        """Returns the mask. It first reads the mounted Secrets, which may change during a call."""
        for path in self._config.secret_paths:
            for file in _mounted_files(Path(path)):
                with suppress(OSError):
                    self._mask.learn(str(file), file.read_bytes(), in_parts=True)
        return self._mask


def _mounted_files(path: Path) -> list[Path]:
    try:
        return [file for file in path.iterdir() if not file.name.startswith("..")]
    except OSError:
        return [path]


def _read_secret(volume: Path, keys: dict[str, str]) -> dict[str, str]:
    # `..data` is one version of a Secret volume, so that a rotation cannot mix two.
    version = volume / "..data"
    while True:
        folder = version.resolve() if version.is_symlink() else volume
        try:
            names = keys
            if not keys:  # every key that can be a variable's name
                names = {f.name: f.name for f in folder.iterdir() if _NAME.fullmatch(f.name)}
            values = {name: (folder / key).read_bytes() for name, key in names.items()}
        except FileNotFoundError as error:
            if folder in (volume, version.resolve()):  # otherwise it was rotated, so try again
                key = Path(error.filename).name
                raise Problem(f"The Secret {volume.name} has no key {key}.") from None
        else:
            break
    for name, value in values.items():
        if keys and b"\0" in value:
            raise Problem(f"{name} cannot hold the binary key {keys[name]} of {volume.name}.")
    return {name: os.fsdecode(value) for name, value in values.items() if b"\0" not in value}
