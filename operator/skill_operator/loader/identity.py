"""Works out what a skill is called, its version and its description."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.limits import MAX_DESCRIPTION
from skill_operator.contract.names import VERSION, kubernetes_name, split_title
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.configuration import report_disagreement
from skill_operator.loader.documents import Documents
from skill_operator.loader.formats.markdown import bare
from skill_operator.loader.formats.sections import Outline
from skill_operator.loader.formats.vocabulary import refuse_placeholder


@dataclass(frozen=True)
class Identity:
    name: str | None
    version: str | None
    description: str


def identify(
    documents: Documents, outline: Outline, report: Report, *, typed: bool, in_markdown: bool
) -> Identity:
    """`in_markdown` says that the contract is the document's sections."""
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
            version = version or (Node(number, title.at) if number else None)
    if name and typed:
        refuse_placeholder(re.sub(r".*?([<{].*[>}]).*", r"\1", name.text[:200]), name.at, report)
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
    blocks = documents.document.blocks if documents.document and not in_markdown else []
    start = Place(documents.main)
    fix = "Add a '## Description' (描述) section." if in_markdown else "Add a 'description:' key."
    if first := next((b for b in blocks if b.kind == "text"), next(iter(blocks), None)):
        report.warning(start, "description", f"The first paragraph serves as description. {fix}")
        return " ".join(first.text.split())[:MAX_DESCRIPTION]
    report.error(start, "missing-part", f"The skill has no description. {fix}")
    return ""
