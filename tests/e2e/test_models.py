"""A skill asks a model through the gateway. The providers are mocks."""

import sysconfig
from contextlib import closing

import pytest

from tests.conftest import EITHER_SITE
from tests.harness.composition import audit_lines
from tests.harness.models import (
    KEY,
    OVERFLOW,
    PROMPT_TOKENS,
    MockProvider,
    Raw,
    Says,
    cluster_provider,
)
from tests.harness.serve import ServeSite
from tests.harness.skills import echo, shipped, typed
from tests.harness.waiting import wait_for

LIBRARIES = sysconfig.get_path("purelib")
"""`serve` lends this folder to its skills, since the tests have no index with `openai`."""
OFFICIAL = """
sys.path.append(os.environ["LIBRARIES"])
from openai import OpenAI

create = OpenAI().chat.completions.create
asked = {"model": "any", "messages": [{"role": "user", "content": "A private prompt"}]}
whole = create(**asked).choices[0].message.content
pieces = [chunk.choices[0].delta.content for chunk in create(**asked, stream=True) if chunk.choices]
return {"whole": whole, "pieces": pieces, "key": os.environ["OPENAI_API_KEY"]}
"""
FIRST_WORD = """
import urllib.request
asked = {"model": "any", "stream": True, "messages": [{"role": "user", "content": "Private"}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
line = urllib.request.urlopen(url, json.dumps(asked).encode()).readline()
return json.loads(line.removeprefix(b"data:"))["choices"][0]["delta"]
"""
NEEDS = {"model_requirements": {"min_context_length": 4000}}


@pytest.fixture(params=EITHER_SITE)
def site_with_models(request, adopt, tmp_path):
    if request.param == "serve":
        with closing(MockProvider()) as models:
            options = "--workdir", LIBRARIES, *models.serve_options(tmp_path)
            site = ServeSite(tmp_path / "skills", tmp_path / "log", *options, env=models.env())
            yield adopt(site), models
        return
    with cluster_provider() as models:
        site = request.getfixturevalue("cluster")
        site.grant(models=["*"])
        yield site, models


only_serve = pytest.mark.parametrize("site_with_models", ["serve"], indirect=True)


@only_serve
def test_the_official_client_works_unmodified(site_with_models):
    site, models = site_with_models
    models.script("small", Raw(429))
    site.deploy("ask", typed(OFFICIAL, env={"LIBRARIES": LIBRARIES}, **NEEDS))
    output = site.output("ask", {})
    assert output["whole"] == "".join(output["pieces"]) == "Hello from large"
    assert len(output["pieces"]) == 3 and output["key"] != KEY
    assert {request.authorization for request in models.requests} == {f"Bearer {KEY}"}
    lines = wait_for(lambda: len(found := audit_lines(site, "prompt_tokens")) == 2 and found)
    assert {(line["prompt_tokens"], line["completion_tokens"]) for line in lines} == {
        (PROMPT_TOKENS, 3)
    }
    assert "private prompt" not in site.log()


def test_a_stream_arrives_as_it_is_written_and_ends_with_the_call(site_with_models):
    site, models = site_with_models
    models.script("small", OVERFLOW)
    models.script("large", Says("first", then="hang"))
    site.deploy("ask", typed(FIRST_WORD, **NEEDS))
    assert site.output("ask", {}) == {"content": "first"}
    assert models.asked == ["small", "large"] and models.requests[1].hung_up.wait(30)
    assert models.requests[1].authorization == f"Bearer {KEY}"
    [line] = wait_for(lambda: audit_lines(site, "prompt_tokens"))
    assert line["model"] == "large" and line["caller"]


def test_a_skill_whose_requirements_no_model_meets_still_serves(site):
    site.deploy("echo", echo(model_requirements={"min_context_length": 10**9, "gpu": "big"}))
    assert site.output("echo", {"id": "a"})["id"] == "a"


@only_serve
def test_summarize_asks_a_model_and_does_without_one(site_with_models):
    site, models = site_with_models
    site.provide(
        shipped("chunk-text-v1", "pick-sentences-v1", "summarize-passage-v1", "summarize-v1")
    )
    text = {"text": "Tea came from China. " * 1000, "sentences": 1}
    output = site.output("summarize", text)
    assert (
        output["summary"] == "Hello from small" and len(models.asked) == output["passages"] + 1 > 2
    )

    for name in ("small", "large", "batch"):
        models.script(name, Raw(500))
    assert site.output("summarize", text)["summary"] == "Tea came from China."
