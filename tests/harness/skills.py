"""Skills for tests, each a dict from relative path to text or bytes."""

import textwrap

import yaml

from tests.harness.commands import ROOT

ENTRYPOINT = """\
import json, os, subprocess, sys, time

def handle(request):
{body}

print(json.dumps(handle(json.load(sys.stdin))))
"""


def typed(body, inputs=None, outputs=None, examples=(), **settings):
    """A typed skill whose `body` reads `request` and returns the output.

    `inputs` and `outputs` map a field to its type, or to its whole declaration. The skill names
    nothing, so it takes the name that it is put under.
    """
    manifest = {
        "version": "1.0.0",
        "description": "A skill made by a test.",
        "timeout_seconds": 20,  # the tests share two cores with a cluster
        "inputs": _fields(inputs, required=True),
        "outputs": _fields(outputs),
        **({"examples": [{"input": example} for example in examples]} if examples else {}),
        **settings,
    }
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return {
        "skill.yaml": yaml.safe_dump(manifest, sort_keys=False),
        "run.py": ENTRYPOINT.format(body=body),
    }


def _fields(fields, **implied):
    return [
        {"name": name, **({"type": field, **implied} if isinstance(field, str) else field)}
        for name, field in (fields or {}).items()
    ]


def echo(edition=1, **settings):
    """Sleeps for `seconds`, then returns the call's `id` and which edition of the code ran."""
    return typed(
        f"""
        time.sleep(request["seconds"])
        return {{"id": request["id"], "edition": {edition}}}
        """,
        inputs={"id": "string", "seconds": {"type": "number", "default": 0}},
        outputs={"id": "string", "edition": "integer"},
        examples=[{"id": "example"}],
        **settings,
    )


def shipped(*names):
    """These skills of skills/, by name."""
    return {name: sample(ROOT / "skills" / name) for name in names}


def sample(folder):
    """A skill from tests/inputs/."""
    root = ROOT / "tests/inputs" / folder
    paths = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(root).as_posix(): path.read_text("utf-8") for path in paths}


def edited(files, path, old, new):
    """The skill with one replacement made, and the `file:line` of that place."""
    before, found, after = files[path].partition(old)
    assert found, f"{path} has no {old!r}"
    line = before.count("\n") + 1
    return {**files, path: before + new + after}, f"{path}:{line}"


def as_bytes(files):
    return {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}


def write(folder, files):
    """Makes `folder` hold exactly `files`, touching only those that differ."""
    for path, body in as_bytes(files).items():
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists() or target.read_bytes() != body:
            target.write_bytes(body)
    for target in list(folder.rglob("*")):
        if target.is_file() and target.relative_to(folder).as_posix() not in files:
            target.unlink()


def probe(**settings):
    """Evaluates `code`, so that a test can try many things from inside one skill."""
    return typed(
        """
        import pathlib, signal, socket, ssl, urllib.request

        def api(path):
            account = "/var/run/secrets/kubernetes.io/serviceaccount"
            token = open(f"{account}/token").read()
            url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}{path}"
            asked = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
            trust = ssl.create_default_context(cafile=f"{account}/ca.crt")
            try:
                return urllib.request.urlopen(asked, context=trust).status
            except urllib.error.HTTPError as error:
                return error.code

        try:
            return {"result": str(eval(request["code"], globals() | locals()))}
        except Exception as error:
            return {"result": type(getattr(error, "reason", error)).__name__}
        """,
        inputs={"code": "string", "id": {"type": "string", "default": ""}},
        outputs={"result": "string"},
        **{"timeout_seconds": 30, "confirm": False} | settings,
    )
