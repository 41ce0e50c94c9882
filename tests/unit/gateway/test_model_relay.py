"""The official OpenAI client, through the relay, against a mock provider."""

import json
import socket
from contextlib import closing

import httpx
import openai
import pytest
from prometheus_client import REGISTRY, generate_latest

from skill_operator.api.models import ModelAccess, TokenCaps
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.composition.settings import ModelRequirements
from skill_operator.gateway import models as gateway_models
from skill_operator.models import record, replies, router
from tests.harness import models
from tests.harness.model_relay import relaying
from tests.harness.models import KEY, OVERFLOW, OVERFLOWS, PROMPT_TOKENS, Raw, Says


@pytest.fixture(scope="module")
def _provider():
    with closing(models.MockProvider()) as provider:
        yield provider


@pytest.fixture
def provider(_provider):
    _provider.requests.clear()
    for each in models.MODELS:
        _provider.script(each["name"])
    return _provider


@pytest.fixture
def relay(provider):
    with relaying(provider.entries()) as relay:
        yield relay


def text_of(reply):
    if isinstance(reply, openai.Stream):
        return "".join(chunk.choices[0].delta.content for chunk in reply)
    return reply.choices[0].message.content


def refusal(relay, **options):
    with pytest.raises(openai.APIStatusError) as raised:
        relay.chat(**options)
    return raised.value


def tokens(line):
    return line["prompt_tokens"], line["completion_tokens"], line["estimated"]


def capped(**caps):
    return ModelAccess(models=["*"], tokens_per_hour=TokenCaps(**caps))


def events(*data):
    return Raw(200, b"".join(b"data: %b\r\n\r\n" % json.dumps(each).encode() for each in data))


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_relayed_and_counted(relay, provider, stream, caplog):
    relay.become(skill=ObjectKey("sales", f"counted-{stream}"))
    reply = relay.chat("A private 问题", stream=stream, extra_headers={"X-Ticket": "signed"})
    assert text_of(reply) == "Hello from small"
    [got] = provider.requests
    assert (got.path, got.body["model"]) == ("/v1/chat/completions", "small-1")
    assert got.body["messages"] == [{"role": "user", "content": "A private 问题"}]
    assert got.authorization == f"Bearer {KEY}" and "X-Ticket" not in got.headers
    line = relay.audited()
    assert (line["action"], line["caller"], line["request_id"]) == ("model", "ann", "id-1")
    assert (line["outcome"], line["model"]) == ("ok", "small")
    assert tokens(line) == (PROMPT_TOKENS, 3, False)
    labels = {"skill_id": line["skill"], "caller": "ann", "model": "small", "kind": "completion"}
    assert REGISTRY.get_sample_value("agent_skill_model_tokens_total", labels) == 3
    written = f"{relay.lines} {generate_latest()} {caplog.text}"
    assert [secret for secret in ("private", "Hello", KEY) if secret in written] == []


def test_a_client_that_asks_for_usage_gets_it(relay):
    *_, last = relay.chat(stream=True, stream_options={"include_usage": True})
    assert last.usage.prompt_tokens == PROMPT_TOKENS


def test_a_provider_that_refuses_stream_options_is_asked_without(relay, provider):
    provider.script("small", Raw(422, {"detail": "stream_options is extra"}), Says("one two"))
    assert text_of(relay.chat(stream=True)) == "one two"
    assert tokens(relay.audited())[1:] == (2, True)


def test_a_skill_reaches_only_granted_models(relay, provider):
    relay.become(access=ModelAccess(models=["l*", "batch"]))
    assert [each.id for each in relay.client.models.list()] == ["large", "batch"]
    relay.chat(model="small", extra_body={"Model": "small-1", "models": ["small-1"]})
    assert provider.requests[0].body.keys() == {"model", "messages"}
    relay.chat(model="batch")
    list(relay.chat(model="batch", stream=True))
    assert provider.asked == ["large", "batch", "large"]
    assert provider.requests[1].authorization is None


def test_a_skill_without_a_fitting_model_is_told_why(relay):
    relay.become(access=ModelAccess(models=["batch"]))
    assert "can stream" in refusal(relay, stream=True).message
    relay.become(requirements=ModelRequirements(min_context_length=10_000))
    assert "such as large" in refusal(relay).message


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        *((Raw(status), f"status_{status}") for status in (401, 404, 429, 500)),
        (Raw(502, b"<html>"), "status_502"),
        (Raw(307, headers={"Location": "/moved"}), "status_307"),
        (Raw(200, b"<html>"), "invalid_reply"),
        (models.DISCONNECT, "connection"),
        *((Raw(400, body), "context_overflow") for body in OVERFLOWS.values()),
    ],
)
def test_failover(relay, provider, reply, reason):
    provider.script("small", reply)
    for number, stream in enumerate([False, True], 1):
        assert text_of(relay.chat(stream=stream)) == "Hello from large"
        assert relay.audited(number)["failovers"] == [{"model": "small", "reason": reason}]
    assert provider.asked == ["small", "large"] * 2


def test_failover_on_an_error_that_begins_a_stream(relay, provider):
    provider.script("small", Raw(200, b": wait\n\n" + events(OVERFLOWS["vllm"]).body))
    assert text_of(relay.chat(stream=True)) == "Hello from large"


def test_failover_from_a_closed_port_a_silent_model_and_a_huge_reply(provider, monkeypatch):
    monkeypatch.setattr(replies, "MAX_REPLY", 1000)
    provider.script("small", models.SILENCE)
    provider.script("large", Says("word " * 1000))
    small, *others = provider.entries()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = small | {"name": "down", "url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        with relaying([down, small | {"timeoutSeconds": 0.2}, *others]) as relay:
            assert text_of(relay.chat()) == "Hello from batch"
            reasons = [each["reason"] for each in relay.audited()["failovers"]]
    assert reasons == ["connection", "timeout", "reply_too_large"]


def test_an_overflow_skips_models_that_are_no_larger(relay, provider):
    provider.script("small", Raw(500))
    provider.script("large", OVERFLOW)
    error = refusal(relay)
    assert (error.status_code, error.code) == (400, "context_length_exceeded")
    assert provider.asked == ["small", "large"]
    assert tokens(relay.audited()) == (0, 0, False)


def test_a_failing_model_is_tried_last(relay, provider):
    provider.script("small", Raw(500), Raw(500), Raw(500), Says("back"))
    for _ in range(4):
        relay.chat()
    assert provider.asked == ["small", "large"] * 3 + ["large"]
    provider.script("large", Raw(500))
    provider.script("batch", Raw(500))
    assert text_of(relay.chat()) == "back"


def test_a_model_on_which_skills_give_up_is_tried_last(relay, provider, monkeypatch):
    monkeypatch.setattr(router, "_GIVEN_UP_SECONDS", 0)
    provider.script("small", models.SILENCE)
    for number in (1, 2, 3):
        with pytest.raises(openai.APITimeoutError):
            relay.chat(timeout=0.5)
        assert relay.audited(number)["outcome"] == "cancelled"
    assert provider.requests[0].hung_up.wait(20)
    assert text_of(relay.chat()) == "Hello from large"


@pytest.mark.parametrize(("sent", "seen"), [(400, 400), (401, 503), (429, 429), (500, 503)])
def test_an_error_shows_neither_key_nor_address(relay, provider, sent, seen):
    error = {"message": f"Bad temperature for {KEY} at {provider.url}/x", "code": KEY}
    for each in models.MODELS:
        provider.script(each["name"], Raw(sent, {"error": error}, {"X-Key": KEY}))
    response = refusal(relay).response
    assert response.status_code == seen
    assert ("Bad temperature" in response.text) == (sent == 400)
    shown = f"{response.text} {response.headers} {relay.audited()}"
    assert KEY not in shown and httpx.URL(provider.url).host not in shown


@pytest.mark.parametrize(
    "reply",
    [Says("one", then="break"), events({"choices": [{"delta": {"content": "a"}}]}, {"error": KEY})],
)
def test_a_stream_that_breaks_off_is_an_error_and_no_failover(relay, provider, reply):
    provider.script("small", reply)
    with pytest.raises(openai.APIError, match="small broke off"):
        text_of(relay.chat(stream=True))
    assert provider.asked == ["small"]
    assert tokens(relay.audited())[1:] == (1, True)


def test_hanging_up_stops_the_provider_and_still_counts(relay, provider):
    relay.become(access=capped(skill=100))
    provider.script("small", Says("one two six", then="hang"))
    with relay.chat("word " * 80, stream=True) as stream:
        assert [next(stream).choices[0].delta.content for _ in range(3)] == ["one", " two", " six"]
        assert refusal(relay).response.headers["Retry-After"] == "1"
    assert provider.requests[0].hung_up.wait(20)
    line = relay.audited(2)
    assert line["outcome"] == "cancelled" and line["prompt_tokens"] > 100
    assert tokens(line)[1:] == (3, True)
    assert int(refusal(relay).response.headers["Retry-After"]) > 3500


def test_a_reply_without_usage_is_estimated(relay, provider):
    provider.script("small", Says("x" * 400, usage=False))
    relay.chat()
    assert tokens(relay.audited())[1:] == (100, True)


def test_a_callers_cap_leaves_other_callers_alone(relay, provider):
    relay.become(access=capped(caller=PROMPT_TOKENS))
    relay.chat()
    relay.client.max_retries = 2
    error = refusal(relay)
    assert isinstance(error, openai.RateLimitError) and error.code == "token_cap_reached"
    relay.become(caller="bob")
    relay.chat()
    assert [line["outcome"] for line in relay.lines] == ["ok", "token_cap_reached", "ok"]


def test_further_callers_share_one_series(relay, monkeypatch):
    monkeypatch.setattr(record, "MAX_NAMED_CALLERS", 0)
    relay.become(skill=ObjectKey("sales", "popular"))
    relay.chat()
    labels = {"skill_id": "sales/popular", "caller": "other", "model": "small", "kind": "prompt"}
    assert REGISTRY.get_sample_value("agent_skill_model_tokens_total", labels) == PROMPT_TOKENS


def test_one_skill_cannot_take_all_places_or_memory(provider, monkeypatch):
    monkeypatch.setattr(gateway_models, "_PLACES", 2)
    monkeypatch.setattr(gateway_models, "_MEMORY_BYTES", 2**17)
    provider.script("small", Says("one", then="hang"), Says("two"), Says("x" * 2**18))
    with relaying(provider.entries()) as relay, relay.chat(stream=True):
        assert refusal(relay).code == "overloaded"
        relay.become(skill=ObjectKey("sales", "other"))
        assert text_of(relay.chat()) == "two"
        assert refusal(relay).code == "overloaded"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("embeddings", b"{}", 404),
        ("chat/completions", b"{", 400),
        ("chat/completions", b"[]", 400),
        ("chat/completions", b'{"stream": "yes"}', 400),
        ("chat/completions", b'{"stream_options": 1}', 400),
        ("responses", b'{"background": true}', 400),
        pytest.param("completions", b" " * (4 * 2**20 + 1), 413, id="large"),
    ],
)
def test_a_bad_request_reaches_no_provider(relay, provider, path, body, status):
    response = httpx.post(f"{relay.client.base_url}{path}", content=body, trust_env=False)
    assert response.status_code == status and response.json()["error"]["message"]
    assert provider.requests == []
