"""Settings from outside a skill's folder: a repository's values.yaml, --values, and --shell."""

import json
import subprocess

import pytest

from skill_operator.cli.scaffold.repository import chart_files
from tests.harness.commands import SKILLCTL
from tests.harness.serve import ServeSite
from tests.harness.site import refusal
from tests.harness.skills import typed, write
from tests.harness.waiting import wait_for

WORD = typed('return {"word": os.environ["WORD"]}', outputs={"word": "string"}, examples=[{}])
VENDORS = {"SKILL.md": "---\nname: vendors\ndescription: Has no script.\n---\nRun `ls`.\n"}


@pytest.fixture
def repository(tmp_path):
    root = tmp_path / "repository"
    write(root, chart_files())
    write(root / "sales/word", WORD)
    write(root / "other/word", WORD)
    say_word(root, "first")
    return root


def say_word(repository, word, more=""):
    (repository / "values.yaml").write_text(
        "defaults: {env: {WORD: default}}\n"
        f"skills:\n  other/word: {{}}\n  sales/word: {{env: {{WORD: {word}}}{more}}}\n"
    )


def skillctl(*args):
    return subprocess.run([SKILLCTL, *args], capture_output=True, text=True, input="")


def test_a_skill_gets_its_settings_on_either_site(site):
    site.deploy("word", WORD, {"env": {"WORD": "one"}})
    assert site.output("word", {}) == {"word": "one"}
    site.deploy("word", WORD, {"env": {"WORD": "two"}})
    assert site.output("word", {}) == {"word": "two"}


def test_run_test_and_lint_apply_the_values_to_a_part_of_a_repository(repository, tmp_path):
    assert json.loads(skillctl("run", repository / "sales/word").stdout) == {"word": "first"}
    prod = tmp_path / "prod.yaml"
    prod.write_text("skills:\n  sales/word:\n    env: {WORD: prod}\n")
    done = skillctl("run", repository / "sales/word", "--values", prod)
    assert json.loads(done.stdout) == {"word": "prod"}
    assert "1 of 1" in skillctl("test", repository / "other").stdout

    prod.write_text("skills:\n  sales/word:\n    scope: public\n    memoryLimit: lots\n")
    for command in ("lint", "test"):
        done = skillctl(command, repository / "sales", "--values", prod)
        assert done.returncode == 1
        assert f"{prod}:4: " in done.stdout and "memoryLimit" in done.stdout


@pytest.mark.parametrize("command", ["serve", "mcp", "run", "test", "lint", "render"])
def test_a_key_that_matches_no_skill_stops_every_command(repository, command):
    (repository / "values.yaml").write_text("skills:\n  sales/ward: {enabled: false}\n")
    done = skillctl(command, repository / "sales/word")
    assert done.returncode in (1, 2)
    assert "values.yaml:2: " in done.stdout + done.stderr
    assert "Did you mean 'sales/word'?" in done.stdout + done.stderr


def test_serve_follows_the_values_and_a_broken_edit_widens_nothing(repository, adopt, tmp_path):
    site = adopt(ServeSite(repository / "sales", tmp_path / "log", bare=True))
    values = repository / "values.yaml"
    assert site.output("word", {}) == {"word": "first"}

    values.write_text("skills: {sales/word: {env: {WORD: never}}")
    assert "values.yaml:1" in site.wait_stalled("word", "InvalidSource")["message"]
    assert site.output("word", {}) == {"word": "first"}

    say_word(repository, "second")
    wait_for(lambda: site.output("word", {}) == {"word": "second"})

    say_word(repository, "second", ", enabled: false")
    wait_for(lambda: site.call("word", {}).status_code != 200)
    disabled = refusal(site.call("word", {}))
    assert disabled[1] == "disabled"
    for cause, edit in {
        "is empty now": lambda: values.write_text(""),
        "cannot be read": values.unlink,
        "'enable' is not a setting": lambda: say_word(repository, "second", ", enable: false"),
        "Did you mean 'skills'": lambda: values.write_text("skill: {}"),
    }.items():
        edit()
        wait_for(lambda cause=cause: cause in site.log())
        assert refusal(site.call("word", {})) == disabled


def test_commands_need_both_the_setting_and_the_flag(adopt, tmp_path):
    folder, values = tmp_path / "vendor", tmp_path / "values.yaml"
    write(folder / "vendors", VENDORS)
    values.write_text("defaults: {shell: true}")

    site = adopt(ServeSite(folder, tmp_path / "flag.log", "--shell", bare=True))
    assert site.call("vendors", {"command": "true"}).status_code >= 400
    assert "defaults: {shell: true}" in site.log()

    site = adopt(ServeSite(folder, tmp_path / "setting.log", "--values", values, bare=True))
    assert site.call("vendors", {"command": "true"}).status_code >= 400
    assert "values.yaml:1: shell: true" in site.log() and "pass --shell" in site.log()

    (tmp_path / "keys.env").write_text("KEY=secret")
    options = "--values", values, "--shell", "--env-file", tmp_path / "keys.env"
    site = adopt(ServeSite(folder, tmp_path / "both.log", *options, bare=True))
    assert site.output("vendors", {"command": "echo ${KEY-unset}"})["stdout"] == "unset\n"

    values.write_text("defaults: {shell: false}")
    wait_for(lambda: site.call("vendors", {"command": "true"}).status_code >= 400)


def test_a_broken_edit_leaves_a_skill_on_that_only_the_values_enable(serve):
    files = typed('return {"word": "on"}', outputs={"word": "string"}, enabled=False)
    serve.deploy("word", files, {"enabled": True})
    serve.put("word", files, {"enabled": True, "scop": "public"})
    wait_for(lambda: "'scop' is not a setting" in serve.log())
    assert serve.output("word", {}) == {"word": "on"}


def test_a_rollback_outlasts_a_restart_with_its_settings_but_not_without_the_flag(adopt, tmp_path):
    def start(*options):
        log = tmp_path / f"{len(options)}.log"
        return adopt(ServeSite(tmp_path / "skills", log, "--values", values, *options, bare=True))

    values = tmp_path / "values.yaml"
    values.write_text("defaults: {shell: true, env: {WORD: old}}")
    script = {"script": "word.sh"}
    write(tmp_path / "skills/vendors", VENDORS | {"word.sh": "printf %s $WORD"})
    site = start("--shell")
    values.write_text("defaults: {env: {WORD: new}}")
    wait_for(lambda: site.output("vendors", script)["stdout"] == "new")
    site.skillctl("rollback", "vendors")
    site.close()

    site = start("--shell", "--verbose")
    assert site.output("vendors", script)["stdout"] == "old"
    site.close()
    assert start().call("vendors", {"command": "true"}).status_code >= 400
