"""Warns of keys and prose that promise what the platform does not do, such as a schedule."""

import re

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.layout import WORKFLOWS
from skill_operator.loader.load import Draft

_NO_SCHEDULE = "A skill runs only when it is called. Call it from a CronJob."
_NOT_ACTED_ON = {
    "model": "The calling agent chooses its own. For the skill's code, set model_requirements.",
    **dict.fromkeys(("schedule", "cron", "triggers.schedule", "trigger.schedule"), _NO_SCHEDULE),
    **dict.fromkeys(("triggers.cron", "trigger.cron"), _NO_SCHEDULE),
}
_SCHEDULE = re.compile(
    r"(?<![\d*])[\d*][-\d*/,]{0,20}(?: [\d*][-\d*/,]{0,20}){2} \* [\d*]"
    r"|\b(?:runs?|executed?s?|triggered|scheduled)(?: automatically)? "
    r"(?:hourly|daily|nightly|weekly|monthly|"
    r"every (?:\d+ )?(?:minute|hour|day|night|morning|week|month|[a-z]{3,6}day)s?)\b"
    r"|\b(?:every (?:day|night)|daily|nightly) at \d"
    r"|每(?:天|日|晚|周|月|小时|隔)[^。，\n]{0,12}(?:执行|运行|触发)|定时(?:执行|运行|触发)",
    re.I,
)


def check_keys(draft: Draft, report: Report) -> None:
    for keys in draft.documents.keys.values():
        for name, fix in _NOT_ACTED_ON.items():
            key, _, inner = name.partition(".")
            node = keys.get(key)
            if node and inner:
                node = node.entries.get(inner)
            if node:
                code = "schedule" if fix is _NO_SCHEDULE else "unused-key"
                report.warning(node.at, code, f"{name!r} has no effect. {fix}")


def check_workflow_file(draft: Draft, report: Report) -> None:
    for path in WORKFLOWS:
        if not draft.documents.is_workflow and re.search(
            rb"(?m)^steps:", draft.files.get(path, b"")
        ):
            fix = f"To run it as a workflow, rename or remove {draft.documents.main}."
            report.warning(Place(path), "unused-key", f"This file is only data here. {fix}")


def check_schedule(draft: Draft, report: Report) -> None:
    """Warns of prose that promises a schedule.

    Tables and code are left out, since an input may well be a cron expression.
    """
    texts = [(node.text, node.at) for node in draft.documents.all("description")]
    texts += [(block.text, block.at) for block in draft.documents.blocks if block.kind != "code"]
    for text, at in texts:
        for offset, line in enumerate(text.split("\n")):
            if not line.startswith("|") and (found := _SCHEDULE.search(line)):
                message = f"{quote(found[0])} reads as a schedule. {_NO_SCHEDULE}"
                report.warning(Place(at.file, at.line + offset), "schedule", message)
