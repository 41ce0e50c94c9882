"""Runs bash lines in a real runner, beside a folder of packages such as an install leaves."""

import json
import textwrap

import pytest


def python_package(name, version, *requires):
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    return {
        f"{name}.py": f"version = {version!r}",
        f"{name}-{version}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *fields]),
    }


def npm_package(name, files, **fields):
    manifest = json.dumps({"name": name, "version": "2.1.0", **fields})
    files = files | {"package.json": manifest}
    return {f"node_modules/{name}/{path}": text for path, text in files.items()}


PACKAGES = {
    **python_package("declared", "1.4.2", 'guessed; extra == "all"', 'absent; extra == "gpu"'),
    **{f".inferred/{path}": text for path, text in python_package("guessed", "3.0").items()},
    ".inferred/declared.py": "version = 'inferred'",
    ".inferred/colorsys.py": "raise SystemExit('it hid the standard library')",
    **npm_package(
        "legacy",
        {
            "index.js": "for (const name of ['twice']) exports[name] = (n) => 2 * n;",
            "deep.js": "exports.__esModule = true; exports.default = 'deep';",
        },
    ),
    **npm_package(
        "@acme/modern",
        {
            "index.js": "export default 'modern';",
            "cli.js": "#!/usr/bin/env node\nconsole.log('cli')",
        },
        type="module",
        exports={"import": "./index.js"},
        bin={"acme": "cli.js"},
    ),
}


@pytest.fixture
def packages(tmp_path):
    folder = tmp_path / "packages"
    for path, text in PACKAGES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    (folder / "node_modules/@acme/modern/cli.js").chmod(0o755)
    (folder / "node_modules/.bin").mkdir()
    (folder / "node_modules/.bin/acme").symlink_to("../@acme/modern/cli.js")
    return folder


@pytest.fixture
def scripts(start, packages):
    """Starts a script skill. Returns a function that runs one of its files, or a line of bash."""

    def scripts(files, *, local=True, **settings):
        files = files | {"line.sh": 'eval "$1"'}
        flags = [f"--packages={packages}", *(["--local"] if local else [])]
        runner = start(
            files, flags=flags, shape="script", entrypoint=None, scripts=[*files], **settings
        )

        def run(line, sent=None):
            call = {"script": line} if line in files else {"script": "line.sh", "args": [line]}
            sent = {name: textwrap.dedent(text) for name, text in (sent or {}).items()}
            return runner.output(call | {"files": sent})

        run.runner = runner
        return run

    return scripts
