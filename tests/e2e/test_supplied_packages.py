"""Skills get the packages of their imports, pyproject.toml and package.json, with no change."""

import json

import pytest

from tests.harness import index
from tests.harness.cluster import SYSTEM
from tests.harness.commands import kubectl, testbed
from tests.harness.skills import sample
from tests.harness.waiting import wait_for

MS = """
const seconds = {hours: 3600, days: 86400};
module.exports = (text) => text.split(" ")[0] * seconds[text.split(" ")[1]] * 1000;
"""
VERSIONS = """\
import sys

def version(name):
    try:
        return __import__(name).VERSION
    except ImportError:
        return None

def later():
    import bs4, defusedxml, openpyxl, from_the_project, nobody_knows

print(*map(version, sys.argv[1:]))
"""
MIXED = {
    "SKILL.md": "---\ndescription: Prints the versions of packages.\n---\nRun a script.\n",
    "pyproject.toml": '[project]\nname = "mixed"\ndependencies = ["from-the-project<2"]\n',
    "package.json": '{"dependencies": {"leaf": "^1.0.0"}}',
    "scripts/versions.py": VERSIONS,
    "scripts/leaf.js": 'console.log(require("leaf"));\n',
}


def printed(site, name, script, *args, **more):
    output = site.output(name, {"script": f"scripts/{script}", "args": args, **more})
    assert output["exit_code"] == 0, output
    return output["stdout"].strip()


def status(site, name):
    return json.loads(site.skillctl("status", name, "--json"))[0]


def test_packages_are_supplied_and_status_says_what_is_missing(site_with_index):
    site, packages = site_with_index
    if not hasattr(site, "log"):
        testbed("load", "localhost/node:testbed")
    packages.files |= index.installed("pyyaml") | index.tarball("ms", "2.1.3", MS)
    packages.files |= index.wheel("from_the_project", "1.0") | index.wheel("from_the_project", "2")
    packages.files |= index.wheel("beautifulsoup4", "4.0", module="bs4")
    packages.files |= index.wheel("openpyxl", "3.0", tag="py3-none-macosx_11_0_arm64")
    packages.files |= index.wheel("defusedxml", "0.7") | index.tarball("leaf", "1.2.0")
    site.provide({"mixed": MIXED} | {name: sample(name) for name in ("edit-archive", "to-millis")})

    modules = "bs4", "defusedxml", "openpyxl", "from_the_project"
    assert printed(site, "mixed", "versions.py", *modules) == "4.0 0.7 None 1.0"
    assert printed(site, "mixed", "leaf.js") == "1.2.0"
    assert printed(site, "to-millis", "main.ts", "2 days") == "172800000"
    parts = {"parts/meta.yaml": "title: Notes\n"}
    assert (
        printed(site, "edit-archive", "pack.py", "parts", "out.zip", files=parts) == "packed Notes"
    )
    call = {"script": "scripts/versions.py", "args": ["bs4"]}
    assert site.run(site.submit("mixed", call))["output"]["stdout"] == "4.0\n"

    shown = status(site, "mixed")
    assert sorted(shown["packages"]["installed"]) == [
        "beautifulsoup4 4.0 (inferred)",
        "defusedxml 0.7 (inferred)",
        "from-the-project 1.0 (pyproject.toml)",
        "leaf 1.2.0 (npm)",
    ]
    unknown, no_wheel = sorted(shown["packages"]["missing"])
    assert unknown.startswith(
        "scripts/versions.py:10: `nobody_knows` is imported but not installed"
    )
    assert "Add the line `openpyxl` to requirements.txt. Cause: " in no_wheel
    assert {unknown, no_wheel} <= set(shown["warnings"])
    if hasattr(site, "log"):
        wait_for(lambda: f"mixed: warning: {no_wheel}" in site.log())


def importing(modules, front_matter=""):
    later = "bs4, defusedxml, openpyxl, from_the_project, nobody_knows"
    return {
        "SKILL.md": MIXED["SKILL.md"].replace("---\n", f"---\n{front_matter}", 1),
        "scripts/versions.py": VERSIONS.replace(later, modules),
    }


def test_with_the_index_down_a_skill_serves_and_an_edit_loses_no_package(site_with_index):
    """On the cluster, the edit's pod gets its wheel from the store."""
    site, packages = site_with_index
    packages.files |= index.wheel("defusedxml", "0.7")
    site.deploy("served", importing("defusedxml"))
    packages.close()
    site.put("fresh", importing("bs4"))
    site.deploy("served", importing("defusedxml  # edited"))
    assert printed(site, "served", "versions.py", "defusedxml") == "0.7"
    site.wait_ready("fresh")
    assert printed(site, "fresh", "versions.py", "bs4") == "None"
    [missing] = status(site, "fresh")["packages"]["missing"]
    assert "`beautifulsoup4`" in missing and "refused" in missing


@pytest.mark.cluster
@pytest.mark.parametrize("site_with_index", ["cluster"], indirect=True)
def test_custom_images_with_and_without_python_and_a_lock_made_anew(site_with_index):
    cluster, packages = site_with_index
    packages.files |= index.wheel("defusedxml", "0.8") | index.wheel("a", "1")
    cluster.grant(images=["localhost/*"])
    own_image = kubectl("get", "-n", SYSTEM, "deployment/skill-gateway", "-o", "jsonpath={..image}")
    shell_script = {"scripts/hello.sh": "echo hello\n"}
    cluster.provide(
        {
            "bare": importing("defusedxml", "image: localhost/busybox:testbed\n") | shell_script,
            "custom": importing("defusedxml", f"image: {own_image}\n") | {"requirements.txt": "a"},
            "late": importing("bs4"),
        }
    )
    assert printed(cluster, "custom", "versions.py", "a", "defusedxml") == "1 0.8"
    assert printed(cluster, "bare", "hello.sh") == "hello"
    [missing] = status(cluster, "bare")["packages"]["missing"]
    assert "python3 cannot be started" in missing

    packages.files |= index.wheel("beautifulsoup4", "4.1", module="bs4")
    revision = status(cluster, "late")["latestRevision"]
    cluster.kubectl("annotate", "skillrevision", revision, "skill-operator.dev/lock-")
    wait_for(lambda: status(cluster, "late").get("packages", {}).get("installed"))
    assert printed(cluster, "late", "versions.py", "bs4") == "4.1"
