"""The snippets of the MCP page run as written, in the real frameworks, with a scripted model."""

import re

import pytest

from tests.harness.commands import ROOT
from tests.harness.serve import ServeSite
from tests.harness.skills import typed
from tests.harness.workspaces import GUIDE, SHELL

WIPE = typed("return {'wiped': request['id'] * 2}", {"id": "string"}, confirm=True)


def steps(seen):
    """Yields the model's calls. `seen` is the text of all tool results that it has been given."""
    yield "write_workspace_file", {"path": "a.py", "content": "print(6 * 7, 'apples')"}
    workspace = re.search(r"ws-\w+", seen[-1])[0]
    # This outlasts the five seconds that the OpenAI Agents SDK waits by default.
    command = {"name": "guide", "workspace": workspace, "command": "sleep 5.2; python a.py"}
    yield "run_skill_command", command
    assert "42 apples" in seen[-1]
    for _ in range(2):
        yield "run_skill_command", command | {"command": "python -c 1/0"}
        assert "ZeroDivisionError" in seen[-1]
    yield "wipe", {"id": "yes"}
    assert "yesyes" in seen[-1]
    yield "call_skill", {"name": "wipe", "input": {"id": "no"}}
    assert "nono" not in seen[-1]


def openai_model(calls, seen):
    from agents.testing import ScriptedModel, assistant_message, function_call

    def respond(request):
        seen.append(str(request.input[-1].get("output")))
        if call := next(calls, None):
            return [function_call(*call, call_id=f"call-{len(seen)}")]
        return [assistant_message("done")]

    return ScriptedModel([{"responder": respond}] * 7)


def pydantic_model(calls, seen):
    from pydantic_ai import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def respond(messages, _):
        seen.append(str(messages[-1].parts[-1].content))
        call = next(calls, None)
        return ModelResponse([ToolCallPart(*call) if call else TextPart("done")])

    return FunctionModel(respond)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    site = ServeSite(folder / "skills", folder / "serve.log", "--token", "secret")
    try:
        site.http.headers["Authorization"] = "Bearer secret"
        site.provide({"guide": GUIDE}, settings=SHELL | {"timeoutSeconds": 60})
        site.provide({"wipe": WIPE})
        yield site
    finally:
        site.close()


@pytest.mark.parametrize(
    ("heading", "model"), [("OpenAI Agents SDK", openai_model), ("Pydantic AI", pydantic_model)]
)
async def test_an_agent_works_waits_and_asks(site, monkeypatch, heading, model):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    asked, seen = [], []

    def person(question):
        asked.append(question)
        return "y" if '"yes"' in question else "n"

    page = (ROOT / "docs/callers/mcp.md").read_text("utf-8")
    snippet = {"input": person}
    exec(re.search(rf"(?s)### {heading}\n.*?```python\n(.*?)```", page)[1], snippet)
    scripted = model(steps(seen), seen)
    assert await snippet["run"](scripted, f"{site.url}/mcp", "secret", "Count.") == "done"
    assert len(seen) == 7
    assert ["wipe" in question for question in asked] == [True, True]
