"""The sample skills, and short ways to load them with an edit."""

from pathlib import Path

from skill_operator.loader.folder import discover
from skill_operator.loader.load import load

ROOT = Path(__file__).parents[3]
SAMPLES = {skill.path.name: skill.read() for skill in discover(ROOT / "tests/inputs")}


def edited(sample, old="", new="", file=None):
    files = dict(SAMPLES[sample])
    file = file or next(path for path in files if path.lower().startswith("skill."))
    text = files[file].decode()
    assert old in text
    return files | {file: text.replace(old, new, 1).encode()}


def typed(front_matter):
    return edited("contract-en", "scope: public", front_matter)


def script(front_matter="", body=""):
    text = f"---\ndescription: Does things.\n{front_matter}\n---\n{body}\n"
    return {"SKILL.md": text.encode(), "scripts/do.py": b"print()"}


def manifest(text):
    return {"skill.yaml": f"description: Does things.\n{text}\n".encode(), "run.py": b""}


def good(files, overrides=None):
    loaded = load(files, "fallback", overrides)
    assert loaded.errors == []
    return loaded.definition


def warnings(files):
    loaded = load(files, "fallback")
    assert loaded.errors == []
    return [found.message for found in loaded.diagnostics]


def error(files, overrides=None):
    loaded = load(files, "fallback", overrides)
    assert loaded.definition is None
    [found] = loaded.errors
    assert found.code != "internal"
    return found
