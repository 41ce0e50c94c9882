"""Notes on a skill's record what its source gave, so that a new leader need not read it again.

A note counts only for the very objects that it was made from, and for the very same program.
"""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

import skill_operator
from skill_operator.api.names import GROUP
from skill_operator.contract.base_model import Model
from skill_operator.kube.cached.skill import CachedRecord
from skill_operator.kube.kinds import fingerprint
from skill_operator.rollout.model import Source

SOURCE_ANNOTATION = f"{GROUP}/source"
_LONGEST = 32 * 2**10
"""A longer note is not kept, since all of an object's annotations share 256 KiB."""


@cache
def program_hash() -> str:
    """Hashes all that could change how files load: our code and data, the libraries and Python."""
    root = Path(skill_operator.__file__).parent
    files = {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in root.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    libraries = sorted(f"{each.name} {each.version}" for each in distributions())
    return fingerprint([files, libraries, sys.version])


class SourceNote(Model):
    version: Literal[1]
    inputs: str
    """A hash of the program, and of the versions of the objects that were read."""
    source: Source


def hash_of(*inputs: object) -> str:
    return fingerprint([program_hash(), *inputs])


def write_note(inputs: str, source: Source) -> str | None:
    try:
        note = SourceNote(version=1, inputs=inputs, source=source)
        text = note.model_dump_json(exclude_defaults=True)
    except ValueError:  # A message may quote text that is not Unicode.
        return None
    return text if len(text.encode()) <= _LONGEST else None


def noted_source(records: Iterable[CachedRecord], inputs: str) -> Source | None:
    """Returns what these inputs gave, if a record says so."""
    for record in records:
        try:
            note = SourceNote.model_validate_json(record.annotation(SOURCE_ANNOTATION) or "")
        except ValidationError:
            continue
        if note.inputs == inputs:
            return note.source
    return None
