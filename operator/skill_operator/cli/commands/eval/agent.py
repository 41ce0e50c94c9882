"""Plays one request through a model, with the tools and the errors that a gateway gives."""

from dataclasses import dataclass, field
from typing import Any

import aiohttp

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.validation import Body, checked_json, validate
from skill_operator.catalog.descriptions import tool_description
from skill_operator.catalog.functions import FORMATS
from skill_operator.catalog.tool_names import FUNCTION_NAME
from skill_operator.cli.commands.eval.cases import EvalCase
from skill_operator.cli.commands.eval.chat import ChatModel
from skill_operator.cli.commands.eval.execution import AnsweredBy, execute
from skill_operator.cli.commands.eval.skills import SearchedSkills
from skill_operator.contract import exact_json
from skill_operator.contract.definition import Shape
from skill_operator.gateway.mcp.tools import built_in, results
from skill_operator.local.mounts import Mounts

_PROMPT = (
    "You are an assistant with skills. Use those that the user's request needs, and then answer. "
    "Your tools are the best matches of a search for the request. If one is missing, use "
    "search_skills. If no skill fits, use none and say so."
)


@dataclass(frozen=True)
class SkillUse:
    """One call of a skill, or one reading of a skill that holds only instructions."""

    skill: str
    arguments: str
    answered_by: AnsweredBy
    error: str | None = None


@dataclass
class Transcript:
    """What a model did with one request."""

    case: EvalCase
    found: list[str] = field(default_factory=list)
    uses: list[SkillUse] = field(default_factory=list)
    answer: str | None = None
    """The model's last words. It is None if the model ran out of turns."""
    seconds: float = 0
    """The time of the model and of the skills, without the start of their runners."""


class EvalAgent:
    def __init__(self, case: EvalCase, skills: SearchedSkills, mounts: Mounts) -> None:
        self._skills, self._mounts = skills, mounts
        self._transcript = Transcript(case)

    async def play(
        self, model: ChatModel, session: aiohttp.ClientSession, max_turns: int
    ) -> Transcript:
        transcript = self._transcript
        await self._search(transcript.case.request)
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": _PROMPT},
            {"role": "user", "content": transcript.case.request},
        ]
        for _ in range(max_turns):
            message, seconds = await model.answer(session, messages, self._tools())
            transcript.seconds += seconds
            if not message.tool_calls:
                transcript.answer = str(message.content or "")
                break
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                given = call.function.arguments or {}
                arguments = given if isinstance(given, str) else exact_json.dumps(given).decode()
                content = await self._use(call.function.name, arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
        return transcript

    def _tools(self) -> list[dict[str, Any]]:
        """Offers each found skill that runs as a function, and lists the rest under read_skill."""
        tools, guides = [], ""
        for name in self._transcript.found:
            revision = self._skills.targets[name].revision
            if revision.has_code:
                tools.append(FORMATS["openai"](name, revision))
            else:
                guides += f"\n- {name}: {' '.join(tool_description(revision).split())}"
        if guides:
            guides = f"\n\nSkills to read and follow when they fit the task:{guides}"
        return [*tools, _function(built_in.SEARCH), _function(built_in.READ, guides)]

    async def _use(self, tool: str, arguments: str) -> str:
        """Returns the text that the model reads as the tool's result."""
        try:
            if tool not in (built_in.SEARCH.name, built_in.READ.name):
                return await self._call(tool, arguments)
            checked = checked_json(built_in.BY_NAME[tool].checker, _json_text(arguments))
            fields = exact_json.loads(checked)
            if tool == built_in.SEARCH.name:
                return await self._search(fields["query"])
            return self._read(fields["name"], fields["path"], int(fields["offset"]))
        except Failure as failure:
            return "".join(getattr(part, "text", "") for part in results.error(failure).content)

    async def _search(self, query: str) -> str:
        names = await self._skills.find(query)
        self._transcript.found = list(dict.fromkeys(self._transcript.found + names))
        found = [
            {"name": name, "description": tool_description(self._skills.targets[name].revision)}
            for name in names
        ]
        return results.json_text({"skills": found}).text

    def _read(self, name: str, path: str, offset: int) -> str:
        definition = self._skills.definitions[self._skill_named(name)]
        contract = definition.contract
        if contract.shape == Shape.INSTRUCTIONS and not path and not offset:
            self._transcript.uses.append(SkillUse(contract.name, "", AnsweredBy.INSTRUCTIONS))
        path = path.removeprefix("./")
        if path and (contract.shape == Shape.TYPED or path not in definition.files):
            raise Failure(ErrorKind.NOT_FOUND, f"{name} has no file {path[:200]!r}")
        if not path and not contract.document.lower().endswith(".md"):
            return results.json_text(contract.model_dump(include={"input_schema", "errors"})).text
        text = definition.files[path or contract.document].decode(errors="replace")
        return text[offset : offset + results.MAX_TEXT]

    async def _call(self, tool: str, arguments: str) -> str:
        name, transcript = tool, self._transcript
        try:
            name = self._skill_named(tool)
            input = validate(self._skills.targets[name], _json_text(arguments)).json
        except Failure as refusal:
            answered_by, reply = AnsweredBy.CONTRACT, Reply(0, failure=refusal)
        else:
            definition, mocks = self._skills.definitions[name], transcript.case.mocks
            answered_by, reply = await execute(definition, input, mocks, self._mounts)
        transcript.seconds += reply.seconds
        error = reply.failure.message if reply.failure else None
        transcript.uses.append(SkillUse(name, arguments, answered_by, error))
        if reply.failure:
            raise reply.failure
        return reply.text.decode()[: results.MAX_TEXT]

    def _skill_named(self, tool: str) -> str:
        for name in self._skills.definitions:
            if tool in (name, FUNCTION_NAME.shorten(name)):
                return name
        raise Failure(ErrorKind.NOT_FOUND, f"there is no skill {tool[:200]!r}")


def _json_text(arguments: str) -> Body:
    return Body(arguments.encode(errors="replace"))


def _function(tool: built_in.BuiltInTool, more: str = "") -> dict[str, Any]:
    about = f"{tool.definition.description}{more}"
    function = {"name": tool.name, "description": about, "parameters": tool.definition.input_schema}
    return {"type": "function", "function": function}
