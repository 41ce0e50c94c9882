"""The forms in which a result can be stored in a SkillRun, best first. Pure.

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
"""What etcd takes, less what the API server adds."""


def _rounds(text: bytes) -> bool:
    rounded: list[bool] = []

    def note(number: str) -> None:
        if Decimal(number) != Decimal(repr(float(number))):
            rounded.append(True)

    try:
        json.loads(text, parse_float=note)
    except ArithmeticError:
        return True
    return bool(rounded)


def encodings_of(text: bytes, room: int, *, keep_order: bool) -> Iterator[Object]:
    """Yields changes to a status, of at most `room` bytes.

    Without `keep_order`, `output` is never given up only for the sake of the order of its keys.
    """
    for form in _forms(text, keep_order):
        if len(compact_json(form).encode()) <= room:
            yield form


def _forms(text: bytes, keep_order: bool) -> Iterator[Object]:
    plain = {"output_text": text.decode()}
    document = as_document(text)
    if document is not None and len(text) <= MAX_STORED_TWICE:
        yield {"output": document} | plain
    packed = {"output_gzip": base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()}
    if document is not None:
        yield {"output": document} | packed
        if not keep_order and not _rounds(text):
            yield {"output": document}
    yield plain
    yield packed
