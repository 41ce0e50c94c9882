"""Works out what a skill is called, its version and its description."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.limits import MAX_DESCRIPTION
from skill_operator.contract.names import VERSION, kubernetes_name, split_title
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.documents import Documents
from skill_operator.loader.formats.markdown import bare
from skill_operator.loader.formats.sections import Outline
from skill_operator.loader.formats.vocabulary import refuse_placeholder
from skill_operator.loader.settings.configuration import report_disagreement


@dataclass(frozen=True)
class Identity:
    name: str | None
    version: str | None
    description: str


def identify(
    documents: Documents, outline: Outline, report: Report, *, typed: bool, in_markdown: bool
) -> Identity:
    """Reads the name, version and description from the keys, and else from the Markdown.

    `in_markdown` says that the contract is written as the sections of skill.md.
    """
    name = _agreed("name", documents, kubernetes_name, report)
    version = _agreed("version", documents, _without_v, report)
    for metadata in documents.all("metadata"):
        version = version or metadata.entries.get("version")
    title = outline.title
    if title:
        stem, number = split_title(bare(title.text))
        # Outside a contract, "Migrating to v2" is a heading like any other.
        if in_markdown or (number and " " not in title.text):
            name = name or Node(stem, title.at)
            if number and not version:
                version = Node(number, title.at)
    if name and typed:
        # A name such as `<name>-v1` is checked by its part in brackets.
        bracketed = re.sub(r".*?([<{].*[>}]).*", r"\1", name.text[:200])
        refuse_placeholder(bracketed, name.at, report)
    if in_markdown and documents.complete and not (name and version):
        report.error(
            title.at if title else Place(documents.main),
            "version",
            "The contract needs a title with a version number, such as '# risk-score-v1'.",
        )
    return Identity(
        kubernetes_name(name.text) if name else None,
        _version(version, report, typed=typed),
        _description(documents, outline, report, typed=typed, in_markdown=in_markdown),
    )


def _agreed(
    key: str, documents: Documents, form: Callable[[str], str], report: Report
) -> Node | None:
    """Returns a key's first value, and reports each other that differs from it after `form`."""
    nodes = documents.all(key)
    for other in nodes[1:]:
        if form(other.text) != form(nodes[0].text):
            report_disagreement(key, nodes[0], other, report)
    return nodes[0] if nodes else None


def _without_v(version: str) -> str:
    return version.lstrip("vV")


def _version(node: Node | None, report: Report, *, typed: bool) -> str | None:
    if node is None:
        return None
    if len(node.text) <= 63 and re.fullmatch(VERSION, _without_v(node.text)):
        return _without_v(node.text)
    add = report.error if typed else report.warning
    add(node.at, "version", f"{quote(node.text)} is not a version. Use numbers, such as 1.2.0.")
    return None


def _description(
    documents: Documents, outline: Outline, report: Report, *, typed: bool, in_markdown: bool
) -> str:
    found = documents.all("description")
    if prose := outline.prose("description"):
        found.append(Node(prose, outline.sections["description"][0].at))
    if found:
        if typed:
            refuse_placeholder(found[0].text, found[0].at, report)
        return found[0].text
    if not documents.complete:
        return ""
    blocks = [] if in_markdown else documents.blocks
    start = Place(documents.main)
    fix = "Add a '## Description' (描述) section." if in_markdown else "Add a 'description:' key."
    if blocks:
        first = next((block for block in blocks if block.kind == "text"), blocks[0])
        report.warning(start, "description", f"The first paragraph serves as description. {fix}")
        return " ".join(first.text.split())[:MAX_DESCRIPTION]
    report.error(start, "missing-part", f"The skill has no description. {fix}")
    return ""
