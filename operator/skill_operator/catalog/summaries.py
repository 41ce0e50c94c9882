"""Writes a skill's `summary` of an output, which a model reads in the place of the whole."""

from skill_operator.api.revision import Revision
from skill_operator.contract import exact_json
from skill_operator.contract.expressions.evaluation import typed
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import as_text, evaluate

_MAX_BYTES = 50_000


def summary_of(revision: Revision, output: bytes) -> str | None:
    """Returns None if the skill has no summary, or if it does not fit this output.

    The call has run by then, so a fault in the summary must not fail it.
    """
    if not revision.settings.summary:
        return None
    try:
        value = typed(exact_json.loads(output), revision.contract.reply_schema)
        text = as_text(evaluate(revision.settings.summary, {"output": value})).strip()
        return text if len(text.encode()) <= _MAX_BYTES else None
    except (ExpressionError, ValueError):
        return None
