"""An edit that breaks a script never goes live, and a script that was always broken may stay."""

import json
import shutil
import subprocess

from tests.harness.commands import SKILLCTL
from tests.harness.skills import write

SKILL = {
    "SKILL.md": "---\nname: tools\ndescription: Runs a few scripts.\n---\nUse them.\n",
    "scripts/hello.py": "import _words\nprint(_words.HELLO)\n",
    "scripts/_words.py": "HELLO = 'hello'\n",
    "scripts/list.sh": "shopt -s extglob\nls !(x)\n",
    "scripts/legacy.py": "print 'for Python 2'\n",
    "templates/page.py": "{% block code %}\n",
}
BREAKS = {
    "scripts/hello.py": ("import _words\nprint(_words.HELLO\n", 2),
    "scripts/_words.py": ("HELLO = 'hello'\n\nreturn\n", 3),
    "scripts/list.sh": ("ls\nfi\n", 2),
    "scripts/new.py": ("def (:\n", 1),
}
BROKEN = {path: text for path, (text, _) in BREAKS.items()}


def test_the_old_revision_serves_on_and_status_gives_each_line(site):
    serving = site.deploy("tools", SKILL)["traffic"]

    site.put("tools", SKILL | BROKEN)
    health = site.wait_stalled("tools", "CheckFailed")

    for path, (_, line) in BREAKS.items():
        assert f"{path}:{line}: " in health["message"]
    assert "legacy" not in health["message"]
    assert health["traffic"] == serving
    assert site.output("tools", {"script": "scripts/hello.py"})["stdout"] == "hello\n"

    harmless = {
        "scripts/_words.py": "\ufeffHELLO = 'hi'\r\n",
        "scripts/list.sh": "\ufeffif true; then\r\n  ls\r\nfi\r\n",
        "scripts/legacy.py": "print 'still for Python 2'\n",
        "templates/other.py": "{% endblock %}\n",
    }
    site.deploy("tools", SKILL | harmless)
    assert site.output("tools", {"script": "scripts/hello.py"})["stdout"] == "hi\n"


def test_lint_gives_each_line(tmp_path):
    files = SKILL | BROKEN
    expected = {(path, line) for path, (_, line) in BREAKS.items()} | {("scripts/legacy.py", 1)}
    if shutil.which("node"):
        files |= {"lib/package.json": '{"type": "module"}', "lib/good.js": "export let a = 1\n"}
        files |= dict.fromkeys(["lib/bad.js", "untyped.js"], "export let a\nlet = = 2\n")
        expected |= {("lib/bad.js", 2), ("untyped.js", 2)}
    write(tmp_path, files)

    done = subprocess.run([SKILLCTL, "lint", "--json", tmp_path], capture_output=True)

    assert done.returncode == 1
    [skill] = json.loads(done.stdout)
    found = [each for each in skill["diagnostics"] if each["code"] == "syntax"]
    assert {(each["file"], each["line"]) for each in found} == expected
