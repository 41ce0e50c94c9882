"""The skills in skills/ are served from the checkout, a built wheel, a git URL and a cluster."""

import shutil

import pytest
import yaml

from tests.harness import commands
from tests.harness.cluster import SKILL_LABEL
from tests.harness.commands import ROOT, skillctl, uv
from tests.harness.serve import ServeSite
from tests.harness.skills import echo

EXAMPLES = ROOT / "skills"


def assert_serves_examples(site):
    """A typed skill is ready only once its own examples have passed."""
    rendered = yaml.safe_load_all(skillctl("render", EXAMPLES))
    names = {configmap["metadata"]["labels"][SKILL_LABEL] for configmap in rendered}
    for name in names:
        site.wait_ready(name)
    catalog = site.catalog()
    assert catalog.keys() == names
    assert {skill["shape"] for skill in catalog.values()} == {"typed", "script", "instructions"}


def test_from_the_checkout(adopt, tmp_path):
    assert_serves_examples(adopt(ServeSite(EXAMPLES, tmp_path / "serve.log")))


def test_on_a_cluster(cluster):
    rendered = skillctl("render", EXAMPLES, "-n", cluster.namespace)
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=rendered)
    assert_serves_examples(cluster)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.skipif(bool(commands.node_folder()), reason="the testbed reaches no package index")
@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_outside_the_checkout(adopt, tmp_path, source):
    uv("venv", "venv", cwd=tmp_path)
    uv("pip", "install", "--python", "venv", source(tmp_path), cwd=tmp_path)
    folder = shutil.copytree(EXAMPLES, tmp_path / "skills")

    site = adopt(ServeSite(folder, tmp_path / "serve.log", program=tmp_path / "venv/bin/skillctl"))

    assert_serves_examples(site)
    site.deploy("echo", echo())
    assert site.output("echo", {"id": "a"}) == {"id": "a", "edition": 1}
