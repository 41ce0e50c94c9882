"""Answers for skills and models with an example's mocks. Workflows' examples use it too."""

import json
import re
from typing import Any

from ... import json_text
from .messages import ApiRefusal, reply

ListedMocks = list[dict[str, Any]]


def skill_output(mocks: ListedMocks, name: str, input: object) -> bytes:
    """Returns the output of the first mock that fits, or raises its error."""
    fields = input if isinstance(input, dict) else {}
    for mock in mocks:
        if _bare(mock.get("skill", "")) != _bare(name):
            continue
        if all(key in fields and fields[key] == value for key, value in mock["input"].items()):
            if "error" in mock:
                raise ApiRefusal(422, "skill_error", mock["message"], mock["error"])
            return str(mock["output"]).encode()
    advice = f"Add one to `mocks`, such as: - {{skill: {name}, output: {{}}}}"
    raise ApiRefusal(404, "not_found", f"No mock fits this call of {name}. {advice}")


def _bare(name: str) -> str:
    """Drops the namespace and the range of versions."""
    own = re.split("[<>=!~]", name)[0].replace("__", "/").rpartition("/")[2]
    return re.sub(r"[._]", "-", own.lower())


def model_reply(mocks: ListedMocks, path: str, request: Any) -> bytes:
    """Returns a whole HTTP reply to a chat completion, as a stream if that was asked for."""
    if not path.endswith("/chat/completions") or not isinstance(request, dict):
        raise ApiRefusal(404, "not_found", "Mocks answer only chat completions.")
    prompt = json.dumps(request.get("messages"), ensure_ascii=False)
    for mock in mocks:
        if "reply" in mock and json.dumps(mock["contains"], ensure_ascii=False)[1:-1] in prompt:
            return _completion(mock["reply"], bool(request.get("stream")))
    advice = "Add one to `mocks`, such as: - {reply: The answer}"
    raise ApiRefusal(404, "not_found", f"No mock fits this request to a model. {advice}")


def _completion(answer: str | dict[str, Any], is_stream: bool) -> bytes:
    message: dict[str, Any] = {"role": "assistant"}
    message |= answer if isinstance(answer, dict) else {"content": answer}
    calls = message.get("tool_calls")
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    about = {"id": "mock", "created": 0, "model": "mock"}
    if not is_stream:
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        whole = {"object": "chat.completion", "choices": [choice | {"message": message}]}
        return reply(json_text.dumps(about | whole | {"usage": usage}))
    if isinstance(calls, list):
        message["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
    chunk = {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    events = b"data: %b\n\ndata: [DONE]\n\n" % json_text.dumps(about | chunk)
    return reply(events, content_type="text/event-stream")
