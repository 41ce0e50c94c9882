"""Which settings a skill on disk gets from outside its folder, and which values are refused."""

import pytest

from skill_operator.cli.scaffold.repository import chart_files
from skill_operator.loader.folder import discover
from skill_operator.local.mounts import Mounts
from skill_operator.local.values.files import ValuesFiles
from tests.harness.skills import echo, write

GUIDE = "---\nname: one\ndescription: Has no script.\n---\nRun `ls`.\n"
FOLDERS = {"vendor/skills/one/SKILL.md": GUIDE, "vendor/skills/two/SKILL.md": GUIDE}


def overrides(root, values, path="vendor"):
    write(root, FOLDERS | {"values.yaml": values})
    return ValuesFiles([root / "values.yaml"]).overrides(discover(root / path)[0])


@pytest.mark.parametrize("prefix", ["vendor/skills/", "skills/", ""])
@pytest.mark.parametrize("path", ["skills", "skills/one", "skills/one/SKILL.md"])
def test_one_file_serves_a_plain_folder_and_each_part_of_it(tmp_path, prefix, path):
    values = f"skills: {{{prefix}one: {{shell: true}}, {prefix}two: {{enabled: false}}}}"
    found = overrides(tmp_path, values, f"vendor/{path}")
    assert (found.settings, found.errors) == ({"shell": True}, ())


@pytest.mark.parametrize(
    ("values", "line", "told"),
    [
        ("skills:\n  one: {}", 2, "Did you mean 'skills/one'?"),
        ("skills:\n  skills/one/: {}", 2, "Did you mean 'skills/one'?"),
        ("skills:\n  ../vendor/skills/one: {}", 2, "matches no skill"),
        ("skills:\n  skills: {}", 2, "matches no skill"),
        ("skills:\n  " + "x" * 300 + ": {}", 2, "matches no skill"),
        ("skills:\n  skills/one: true", 2, "must hold lines of the form 'key: value'"),
        ("skills: [skills/one]", 1, "must hold lines of the form 'key: value'"),
        ("namespaces:\n  skill: prod", 2, "Did you mean 'skills'?"),
        ("\nshell: true", 2, "Put it under 'defaults:'"),
        ("\nskills/one: {shell: true}", 2, "Put it under 'skills:'"),
        ("defaults: {}\n---\nskills: {}", 3, "A second document"),
        ("- shell", 1, "Expected lines"),
        ("defaults:\n\tshell: true", 2, "tabs"),
        ("skills:\n  skills/one: {enabled:false}", 2, "Put a space after the colon"),
        ("\ndefaults: {shell:true}", 2, "'shell:true' is a key with no value"),
        ("defaults:\n  env: {A:b}", 2, "Put a space"),
        ("defaults:\n  permissions:\n    secrets: [{name:login}]", 3, "Put a space"),
        ("\nnamespaces: {skills:prod}", 2, "Put a space"),
        ("skills:\n  skills/one:\n    enabld:", 3, "Did you mean 'enabled'?"),
        ("defaults:\n  scaling: {mni: null}", 2, "'scaling.mni' is not a setting"),
        ("skills:\n  skills/on:", 2, "matches no skill"),
        ("namespaces:\n  skill:", 2, "matches no team"),
        ("\ndefault:", 2, "has no effect here"),
        # The loader would take these three, but the API server does not.
        ("defaults:\n  timeout_seconds: 9", 2, "Did you mean 'timeoutSeconds'?"),
        ("defaults:\n  env:\n    PORT: 80", 3, 'env.PORT: 80 is not of type "string"'),
        ("defaults:\n  network: true", 2, "'network' is not a setting"),
    ],
)
def test_a_fault_is_told_with_its_line(tmp_path, values, line, told):
    [(at, message)] = overrides(tmp_path, values).errors
    assert (at.file, at.line) == (str(tmp_path / "values.yaml"), line)
    assert told in message


@pytest.mark.parametrize(
    ("entry", "holds_others"),
    [("skills/two: {enabld: false}", False), ("skills/tow: {enabled: false}", True)],
)
def test_a_misspelt_setting_holds_one_skill_and_a_misspelt_path_all(tmp_path, entry, holds_others):
    values = f"skills: {{skills/one: {{shell: null}}, {entry}}}"
    assert bool(overrides(tmp_path, values, "vendor/skills/one").errors) == holds_others
    assert overrides(tmp_path, values, "vendor/skills/two").errors


def test_a_repository_is_found_from_above_and_outlasts_its_chart(tmp_path):
    files = chart_files() | {"one/SKILL.md": GUIDE, "values.yaml": "defaults: {enabled: false}"}
    write(tmp_path / "repository", files)
    [skill], values = discover(tmp_path), ValuesFiles()
    assert values.overrides(skill).settings == {"enabled": False}
    (tmp_path / "repository/Chart.yaml").unlink()
    values.refresh()
    assert values.overrides(skill).settings == {"enabled": False}
    assert ValuesFiles().overrides(skill).settings == {}


def test_a_chart_in_a_folder_that_all_users_share_makes_no_repository(tmp_path):
    files = chart_files() | {"one/SKILL.md": GUIDE, "values.yaml": "defaults: {enabled: false}"}
    write(tmp_path / "shared", files)
    (tmp_path / "shared").chmod(0o1777)
    assert ValuesFiles().overrides(discover(tmp_path)[0]).settings == {}


def test_a_shell_skill_gets_no_variable_of_the_env_file(tmp_path):
    def load(values):
        write(tmp_path, FOLDERS | {"values.yaml": values})
        files = ValuesFiles([tmp_path / "values.yaml"])
        mounts = Mounts(variables={"KEY": "secret"}, values=files, allow_shell=True)
        return mounts, mounts.load(discover(tmp_path)[0])

    mounts, loaded = load("defaults: {shell: true}")
    assert mounts.variables_for(loaded.definition.settings.permissions) == {}
    _, loaded = load("defaults: {shell: true, permissions: {secrets: [{name: login}]}}")
    assert loaded.definition is None
    assert "Secret" in loaded.errors[0].message


def test_a_default_of_shell_leaves_a_typed_skill_alone(tmp_path):
    write(tmp_path / "skills/echo", echo())
    (tmp_path / "values.yaml").write_text("defaults: {shell: true}")
    [skill] = discover(tmp_path)
    loaded = Mounts(values=ValuesFiles([tmp_path / "values.yaml"])).load(skill)
    assert loaded.definition.digest == skill.load().definition.digest
