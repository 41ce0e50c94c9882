"""Reads and fills templates: JSON in whose strings `${{ ... }}` stands for an expression.

A string that is one expression becomes that expression's value. In any other, values become text.
"""

import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from skill_operator.contract import exact_json
from skill_operator.contract.diagnostics import quote
from skill_operator.contract.expressions import inference
from skill_operator.contract.expressions.evaluation import Evaluation, Scope
from skill_operator.contract.expressions.functions import MAX_TEXT, type_of
from skill_operator.contract.expressions.syntax import ExpressionError, ExpressionNode, parse
from skill_operator.contract.schema.json_schema import Schema

OPEN = "${{"
_TOKEN = re.compile(r"""r"[^"]*+"|r'[^']*+'|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[{}]""")
_Part = tuple[str, ExpressionNode | None]
"""Plain text, or an expression with its source."""


@contextlib.contextmanager
def _quoting(source: str) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise ExpressionError(f"in {quote(source)}, {error}") from None


@lru_cache(maxsize=4096)
def _parts(text: str) -> tuple[_Part, ...]:
    parts: list[_Part] = []
    position = 0
    while (start := text.find(OPEN, position)) >= 0:
        end = _closing(text, start + len(OPEN))
        source = text[start + len(OPEN) : end].strip()
        with _quoting(source):
            parts += [(text[position:start], None), (source, parse(source))]
        position = end + 2
    parts.append((text[position:], None))
    # A block scalar ends in a line break, which must not turn a lone value into text.
    is_lone = len(parts) == 3 and not parts[0][0] and parts[2][0] in ("", "\n")
    return (parts[1],) if is_lone else tuple(parts)


def _closing(text: str, start: int) -> int:
    """Finds the `}}` that ends an expression, past those in its strings and objects."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if not depth and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    raise ExpressionError(f"{quote(text[start - len(OPEN) :])} lacks its closing }}}}")


def is_template(value: object) -> bool:
    return isinstance(value, str) and OPEN in value


def paths_in(template: Any) -> Iterator[tuple[str, ...]]:
    """Yields what the template's expressions read, such as `("steps", "stock", "count")`."""
    if isinstance(template, dict | list):
        for each in template.values() if isinstance(template, dict) else template:
            yield from paths_in(each)
    elif is_template(template):
        for _, expression in _parts(template):
            yield from expression.paths() if expression else ()


def infer_template(template: Any, types: inference.Types) -> Schema:
    """Returns the type of a filled template. Raises ExpressionError for what cannot be right."""
    if isinstance(template, dict):
        return inference.object_of({k: infer_template(v, types) for k, v in template.items()})
    if isinstance(template, list):
        return inference.list_of(inference.common(*(infer_template(v, types) for v in template)))
    schema: Schema = {"type": type_of(template)}
    parts = _parts(template) if is_template(template) else ()
    for source, expression in parts:
        if expression:
            with _quoting(source):
                found = inference.infer(expression, types)
            schema = found if len(parts) == 1 else schema
    return schema


def evaluate(text: str, scope: Scope) -> Any:
    """Returns the value of one string of a template."""
    return _Filling(scope).value(text)


def fill(template: Any, scope: Scope) -> bytes:
    """Returns the filled template as JSON text."""
    return exact_json.dumps(_Filling(scope).filled(template))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else exact_json.dumps(value, spaced=True).decode()


class _Filling:
    """Fills one template. It counts each value as it comes, since one may be used many times."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._evaluation, self._size = scope, Evaluation(), 0

    def filled(self, template: Any) -> Any:
        if isinstance(template, dict):
            return {name: self.filled(each) for name, each in template.items()}
        if isinstance(template, list):
            return [self.filled(each) for each in template]
        if not is_template(template):
            return template
        text = exact_json.dumps(self.value(template))
        self._size += len(text)
        _check_size(self._size)
        return exact_json.Text(text)

    def value(self, text: str) -> Any:
        parts, texts, size = _parts(text), [], 0
        for source, expression in parts:
            value = source
            if expression:
                with _quoting(source):
                    value = self._evaluation.result(expression, self._scope)
            if len(parts) == 1:
                return value
            if value is None:
                fix = "Write what to put in its place, as in x == null ? '' : x"
                raise ExpressionError(f"{quote(source)} is null, which has no text. {fix}")
            texts.append(as_text(value))
            size += len(texts[-1])
            _check_size(size)
        return "".join(texts)


def _check_size(size: int) -> None:
    if size > MAX_TEXT:
        raise ExpressionError(f"the values pass {MAX_TEXT >> 20} MiB")
