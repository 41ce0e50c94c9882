"""Lists the ways in which a result can be stored in a SkillRun's status, best first.

`output` is for kubectl and for older gateways, but Kubernetes sorts its keys and rounds its
numbers. An exact copy goes beside it, and takes its place if both do not fit.
"""

import base64
import gzip
import json
from collections.abc import Iterator
from decimal import Decimal

from skill_operator.api.run import MAX_STORED_TWICE, as_document, compact_json
from skill_operator.kube.kinds import Object

MAX_OBJECT = 3 * 2**19 - 2**13
"""The most bytes of a SkillRun: the 1.5 MiB that etcd takes, less what the API server adds."""


def encodings_of(text: bytes, room: int, *, keep_order: bool) -> Iterator[Object]:
    """Yields the sets of status fields that hold the result in at most `room` bytes.

    Without `keep_order`, `output` is never given up only for the sake of the order of its keys.
    """
    for encoding in _all_encodings(text, keep_order):
        if len(compact_json(encoding).encode()) <= room:
            yield encoding


def _all_encodings(text: bytes, keep_order: bool) -> Iterator[Object]:
    plain = {"output_text": text.decode()}
    document = as_document(text)
    if document is not None and len(text) <= MAX_STORED_TWICE:
        yield {"output": document} | plain
    compressed = {"output_gzip": base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()}
    if document is not None:
        yield {"output": document} | compressed
        if not keep_order and not _has_inexact_number(text):
            yield {"output": document}
    yield plain
    yield compressed


def _has_inexact_number(text: bytes) -> bool:
    """Says whether the JSON holds a number whose value would change if it became a float."""
    found = False

    def check(number: str) -> None:
        nonlocal found
        if Decimal(number) != Decimal(repr(float(number))):
            found = True

    try:
        json.loads(text, parse_float=check)
    except ArithmeticError:
        return True
    return found
