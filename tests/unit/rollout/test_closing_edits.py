"""An edit that disables a skill or narrows its scope does so, whatever else is wrong with it."""

import pytest

from skill_operator.loader.load import load
from skill_operator.rollout.source import source_of
from tests.harness.skills import as_bytes, sample
from tests.harness.world import World

GOOD = sample("contract-en")
FAULTS = {
    "a syntax error": ("", {"run.py": "def broken(:\n"}),
    "a bad setting": ("timeout: soon\n", {}),
    "a bad live setting": ("canary: {enabled: true}\n", {}),
    "broken YAML": ("tags: [one\n", {}),
    "a broken manifest": ("", {"manifest.yaml": "timeout: [\n"}),
    "an unsafe path": ("", {"../x": ""}),
}


def after_edit(lines, fault="a syntax error", before=None, spec=None, saved=str):
    more, extra = FAULTS[fault]
    document = saved(GOOD["skill.md"].replace("scope: public\n", lines + more))
    files = as_bytes(GOOD | extra | {"skill.md": document})
    source = source_of("skill", load(files, "skill", spec), files, spec or {})
    world = World().edit("a", before or {"scope": "public"}).see(source=source)
    assert (world.reason, world.traffic) == ("InvalidSource", {"a": 100})
    return world.status.live.enabled, world.status.live.scope


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("lines", "live"),
    [
        ("scope: public\n", (True, "public")),
        ("scope: public\nenabled: false\n", (False, "public")),
        ("scope: 'public'\nenabled: No # for now\n", (False, "public")),
        ("scope: team-a\n", (True, "team-a")),
        ("scope: Private\n", (True, "private")),
    ],
)
def test_beside_any_other_error(fault, lines, live):
    assert after_edit(lines, fault) == live


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_in_a_broken_file_with_other_line_endings(ending):
    def saved(text):
        return "\ufeff" + text.replace("\n", ending)

    assert after_edit("enabled: false\nscope: a\n", "broken YAML", saved=saved) == (False, "a")


def test_a_removed_scope_is_private():
    assert after_edit("version: 1\n") == (True, "private")


def test_prose_is_no_setting():
    def saved(text):
        return text + "\nenabled: false\n"

    assert after_edit("scope: public\n", "broken YAML", saved=saved) == (True, "public")


@pytest.mark.parametrize(("lines", "scope"), [("scope: public\n", "a"), ("scope: b\n", "private")])
def test_a_broken_edit_opens_nothing(lines, scope):
    assert after_edit(lines, before={"scope": "a", "enabled": False}) == (False, scope)


def test_the_spec_wins_over_broken_files():
    spec = {"scope": "public", "enabled": True}
    assert after_edit("scope: private\nenabled: false\n", spec=spec) == (True, "public")
