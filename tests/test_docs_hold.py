"""The docs' links lead somewhere, their tables are whole, and the README lists every page."""

import re

import pytest

from skill_operator.base.errors import ErrorKind
from tests.harness.commands import ROOT

README = ROOT / "README.md"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda p: p.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_path_in_the_architecture_exists():
    text = (ROOT / "docs/contributors/architecture.md").read_text("utf-8")
    paths = set(re.findall(r"`([a-z_]+/[\w/]*(?:\.py)?)`", text)) - {"operator/skill_operator/"}
    assert len(paths) > 50
    folders = ROOT / "operator/skill_operator", ROOT
    assert [path for path in paths if not any((f / path).exists() for f in folders)] == []


def test_every_error_is_listed_with_its_status_and_code():
    text = (ROOT / "docs/callers/http.md").read_text("utf-8")
    listed = re.findall(r"(?m)^\| `(\w+)` \| (\d+) \|[^|]*`(E_SKILL_\d+)`", text)
    assert set(listed) == {(kind, str(kind.status), kind.code) for kind in ErrorKind}


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", README.read_text("utf-8")))
    assert {str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")} - linked == set()
