"""Opens the files that describe a skill, and gathers their keys into one place."""

import re
from dataclasses import dataclass, field

from pydantic.alias_generators import to_snake

from skill_operator.contract import layout
from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.limits import MAX_DOCUMENT, MAX_LINE, MAX_LINES
from skill_operator.contract.settings import COMPOSITION_SETTINGS
from skill_operator.contract.text import TextError, decode
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats import json_manifest, lenient_yaml, manifest, markdown
from skill_operator.loader.settings.configuration import SETTING_KEYS
from skill_operator.runner.bundle.text_files import is_manifest

_IDENTITY_KEYS = ("name", "version", "description", "when_to_use", "when_not_to_use")
_KNOWN_KEYS = {*_IDENTITY_KEYS, *manifest.KEYS, *SETTING_KEYS, "metadata", "model"}
_SUGGESTED_KEYS = {*_KNOWN_KEYS, *COMPOSITION_SETTINGS}
_GUARDS = ("confirm", "canary", "concurrency", "allowed_paths", "precheck")
"""Without one of these a skill does more than its author meant, so a misspelt one is an error."""
_MAX_MANIFESTS = 4
_LINE_START = re.compile(r"(?m)^(?=.*\xa0)[-# \xa0]*+(?:[\w-]+:[ \xa0]*)?")
"""The start of a line, where a no-break space copied from a web page would change the structure."""


@dataclass
class Documents:
    """The parsed skill.md and manifests of one skill."""

    main: str
    """The path of skill.md or, without one, of the first manifest."""
    document: markdown.Document | None = None
    keys: dict[str, dict[str, Node]] = field(default_factory=dict)
    """The top-level keys of each file, in snake_case. The document comes first."""
    complete: bool = True
    """False if a file could not be parsed, so that any key may be missing."""

    @property
    def is_workflow(self) -> bool:
        return self.main in layout.WORKFLOWS

    @property
    def blocks(self) -> list[markdown.Block]:
        """The blocks of skill.md, and none if the skill has only manifests."""
        return self.document.blocks if self.document else []

    def all(self, key: str) -> list[Node]:
        """Returns a top-level key's value from each file in which it is not empty."""
        return [keys[key] for keys in self.keys.values() if key in keys and keys[key].text]

    def text(self, key: str) -> str | None:
        """Returns the first value of a top-level key, as text."""
        return next((node.text for node in self.all(key)), None)


def read_documents(files: Files, report: Report) -> Documents | None:
    """Parses skill.md and the manifests. Returns None if it is unclear what they are or say."""
    skill_mds = [path for path in files if layout.is_document(path)]
    manifests = [path for path, data in files.items() if is_manifest(path, data)]
    most_manifests = _MAX_MANIFESTS
    if not skill_mds and not manifests:
        manifests, most_manifests = [path for path in layout.WORKFLOWS if path in files], 1
    if len(skill_mds) > 1 or len(manifests) > most_manifests:
        rivals = skill_mds if len(skill_mds) > 1 else manifests[: _MAX_MANIFESTS + 1]
        message = f"{' and '.join(rivals)} are in one folder. Keep one."
        report.error(Place(rivals[0]), "two-documents", message)
        return None
    if not skill_mds and not manifests and layout.JSON_MANIFEST in files:
        return _read_json(layout.JSON_MANIFEST, files[layout.JSON_MANIFEST], report)
    if not skill_mds and not manifests:
        held = ", ".join(map(quote, list(files)[:5])) or "no files"
        message = f"There is no skill.md or manifest.yaml (found {held}). Add a skill.md."
        report.error(Place("skill.md"), "no-document", message)
        return None
    documents = Documents((skill_mds + manifests)[0])
    for path in skill_mds + manifests:
        text, start = read_text(path, files[path], report), Place(path)
        if text is None:
            return None
        if path in skill_mds:
            documents.document = markdown.parse(text, path, report)
            text, start = documents.document.front_matter, documents.document.front_matter_at
        is_strict = _is_strict_in_a_workflow if documents.is_workflow else _is_strict
        root = None if text is None else lenient_yaml.parse(text, start, is_strict, report)
        if root is None:
            documents.complete = False
        else:
            documents.keys[path] = _top_level(root, report)
    return documents


def _read_json(path: str, data: bytes, report: Report) -> Documents | None:
    # JSON is often written as one line, so only the limit on YAML's size applies.
    try:
        root = json_manifest.parse(decode(data, path), Place(path), report)
    except TextError as error:
        report.error(error.at, "encoding", error.message)
        return None
    return Documents(path, keys={path: _top_level(root, report)}) if root else None


def _is_strict(key: str) -> bool:
    """Tells the keys whose broken YAML is an error, and is never read as prose."""
    return to_snake(key) in SETTING_KEYS or key in ("inputs", "outputs", "errors")


def _is_strict_in_a_workflow(key: str) -> bool:
    return _is_strict(key) or key in ("steps", "examples", "mocks")


def read_text(path: str, data: bytes, report: Report) -> str | None:
    """Decodes a text file within the limits, or returns None after an error.

    Line ends become LF, and spaces at the end of a line are dropped.
    """
    if len(data) > MAX_DOCUMENT:
        message = f"The file is over {MAX_DOCUMENT >> 20} MiB. Move detail into other files."
        report.error(Place(path), "limit", message)
        return None
    try:
        text = decode(data, path)
    except TextError as error:
        report.error(error.at, "encoding", error.message)
        return None
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if len(lines) > MAX_LINES:
        message = f"The file has over {MAX_LINES} lines. Move detail into other files."
        report.error(Place(path), "limit", message)
        return None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            report.error(Place(path, number), "encoding", "The file is not text. Save it as UTF-8.")
            return None
        if len(line) > MAX_LINE:
            message = f"The line is over {MAX_LINE} characters. Break it up."
            report.error(Place(path, number), "limit", message)
            return None
    text = "\n".join(line.rstrip() for line in lines)
    return _LINE_START.sub(lambda start: start[0].replace("\xa0", " "), text)


def _near_miss(key: str) -> str:
    is_read = key in _KNOWN_KEYS or key == "logs" or to_snake(key) in COMPOSITION_SETTINGS
    return "" if is_read else suggestion(key, _SUGGESTED_KEYS)


def _top_level(root: Node, report: Report) -> dict[str, Node]:
    """Returns a file's keys with the known ones in snake_case, and warns of likely typos."""
    keys: dict[str, Node] = {}
    for index, (written, node) in enumerate(root.entries.items()):
        key = to_snake(written)
        # `Name` beside `name` is left to other tools, but two spellings of a setting are an error.
        if key not in _KNOWN_KEYS or (key in root.entries and key not in SETTING_KEYS):
            key = written
        if key in keys:
            lines = f"lines {keys[key].at.line} and {node.at.line}"
            report.error(node.at, "yaml", f"The key {quote(key)} is on {lines}. Keep one.")
        elif key == "input" and node.text.lower() in ("stdin", "argv"):
            pass  # It is a setting, and no misspelling of `inputs`.
        # Looking for near misses is slow, and no real file has this many keys.
        elif index < 200 and (hint := _near_miss(key)):
            guards = _GUARDS if node.text.lower() == "true" else (*_GUARDS, "enabled")
            message = f"The key {quote(written)} is not read.{hint}"
            report.unknown_key(node.at, key, guards, message)
        keys[key] = node
    return keys
