"""Resolves Python requirements with uv, for one environment at a time. No package's code runs."""

import os
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from skill_operator.api.lock import ARCHITECTURES, LockedPackage
from skill_operator.packages.programs import IndexUnreachable, NoSolution, run_program

Solution = dict[str, LockedPackage]
"""Packages that go together, by name."""

_REQUIRED_SECONDS = 600
_OPTIONAL_SECONDS = 90
_IMPATIENT = {"UV_HTTP_RETRIES": "1", "UV_HTTP_CONNECT_TIMEOUT": "5", "UV_HTTP_TIMEOUT": "20"}
"""A skill waits for its lock, and must not wait long for packages that it may do without."""


class TargetPython(NamedTuple):
    """A Python on a Linux node. With no fields it is the Python that runs this program."""

    python: str = ""
    """Its version, such as `3.13`."""
    architecture: str = ""
    glibcs: tuple[int, ...] = ()
    """The minor versions of glibc to try, in order."""

    def options(self) -> list[list[str]]:
        """Returns uv's options for each try."""
        return [
            [
                f"--python-version={self.python}",
                f"--python-platform={ARCHITECTURES[self.architecture]}-manylinux_2_{minor}",
            ]
            for minor in self.glibcs
        ] or [[]]


class Uv:
    """Asks the index for one lock."""

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        """`folder` is an empty one, so that uv takes the settings of no project."""
        self._folder, self._variables = folder, variables
        self.unreachable: IndexUnreachable | None = None
        """Once it is set, the index is not asked for optional packages again."""

    async def compile(
        self,
        environment: TargetPython,
        requirements: list[str],
        versions: Solution,
        *,
        optional: bool = False,
    ) -> Solution:
        """Resolves to wheels that fit. A package that is in `versions` keeps that version."""
        if not requirements:
            return {}
        if optional and self.unreachable:
            raise self.unreachable
        pins = [f"{package.name}=={package.version}" for package in versions.values()]
        (self._folder / "requirements.in").write_text("\n".join(requirements))
        (self._folder / "constraints.txt").write_text("\n".join(pins))
        *earlier, last = environment.options()
        for options in earlier:
            try:
                return await self._run(options, optional)
            except NoSolution:
                continue
        return await self._run(last, optional)

    async def _run(self, options: list[str], optional: bool) -> Solution:
        command = [find_uv_bin(), "pip", "compile", "requirements.in", "--quiet", "--color=never"]
        command += ["--constraints=constraints.txt", "--format=pylock.toml", "--only-binary=:all:"]
        command += [f"--python={sys.executable}", "--no-python-downloads", *options]
        variables, seconds = self._variables, _REQUIRED_SECONDS
        if optional:
            variables, seconds = {**_IMPATIENT, **os.environ, **variables}, _OPTIONAL_SECONDS
        try:
            (self._folder / "pylock.toml").unlink(missing_ok=True)
            command.append("--output-file=pylock.toml")
            await run_program(command, self._folder, variables, seconds)
        except IndexUnreachable as error:
            self.unreachable = error
            raise
        solution = {}
        for package in tomllib.loads((self._folder / "pylock.toml").read_text()).get(
            "packages", []
        ):
            wheels = package["wheels"] if options else []
            kept = {"name": package["name"], "version": package["version"], "wheels": wheels}
            solution[package["name"]] = LockedPackage.model_validate(kept, extra="ignore")
        return solution
