"""`skillctl eval --model`, against a server whose models follow scripts."""

import json
from contextlib import ExitStack

import pytest
import yaml
from typer.testing import CliRunner

from skill_operator.cli.main import app
from tests.harness.commands import ROOT
from tests.harness.servers import Quiet, free_port, serving
from tests.harness.skills import typed, write

SKILLS = {
    "double": typed(
        'return {"twice": 2 * request["number"]}',
        {"number": "integer"},
        {"twice": "integer"},
        description="Doubles a number.",
    ),
    "notify": typed("1 / 0", {"to": "string"}, description="Sends a message.", network=True),
    "wipe": typed("1 / 0", description="Wipes a disk.", volumes=[{"claim": "a", "path": "/data"}]),
    "bread": {"SKILL.md": "---\ndescription: Bake a loaf.\ntriggers: [levain]\n---\nKnead it.\n"},
}


class ScriptedModels:
    """Each script is a list of turns: a tool's name and arguments, a status, or the last words."""

    def __init__(self, stack):
        self.scripts, self.requests = {}, []
        models = self

        class Handler(Quiet):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                models.requests.append(body | {"key": self.headers["Authorization"]})
                turn = models.scripts[body["model"]].pop(0)
                message = {"role": "assistant", "content": turn}
                if isinstance(turn, tuple):
                    function = {"name": turn[0], "arguments": turn[1]}
                    message = {
                        "tool_calls": [{"id": "1", "type": "function", "function": function}]
                    }
                reply = {"choices": [{"message": message}]}
                if isinstance(turn, int):
                    reply = {"error": f"refused {self.headers['Authorization']}"}
                self.send_response(turn if isinstance(turn, int) else 200)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        self.url = stack.enter_context(serving(Handler))

    @property
    def results(self):
        last = (request["messages"][-1] for request in self.requests)
        return [message["content"] for message in last if message["role"] == "tool"]


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as stack:
        yield ScriptedModels(stack), ScriptedModels(stack)


@pytest.fixture
def models(servers):
    for server in servers:
        server.requests.clear()
    return servers[0]


@pytest.fixture
def evaluate(tmp_path, models):
    for name, files in SKILLS.items():
        write(tmp_path / name, files)

    def evaluate(cases, *options, **scripts):
        (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
        models.scripts = scripts
        words = ["eval", str(tmp_path / "cases.yaml"), str(tmp_path), *options]
        env = {"OPENAI_BASE_URL": models.url, "OPENAI_API_KEY": "sesame", "no_proxy": "*"}
        words += [f"--model={name}" for name in scripts]
        return CliRunner().invoke(app, words, env=env | {"OTHER": "other"}, catch_exceptions=False)

    return evaluate


def scores(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["models"]


def test_a_model_corrects_itself_searches_again_and_completes(evaluate, models):
    script = [
        ("double", "{"),
        ("double", '{"number": "four"}'),
        ("double", '{"number": 4}'),
        ("search_skills", '{"query": "send a message"}'),
        ("notify", '{"to": "Ann"}'),
        "Done.",
    ]
    case = {"request": "Double 4 for Ann", "needs": ["double", ["notify", "bread"]]}

    [score] = scores(evaluate([case], "--json", good=script))

    assert (score["right_skill"], score["completed"], score["corrections"]) == (1, 1, 2)
    assert (score["canned"], score["misses"]) == (["notify"], [])
    malformed, invalid, doubled, *_ = map(json.loads, models.results)
    assert (malformed["kind"], invalid["kind"]) == ("malformed_json", "invalid_input")
    assert doubled == {"twice": 8}
    first, *_, last = ([t["function"]["name"] for t in it["tools"]] for it in models.requests)
    assert first == ["double", "search_skills", "read_skill"] and "notify" in last


def test_models_are_compared_side_by_side(evaluate, models):
    cases = [
        {"request": "feed my levain", "skills": ["bread"]},
        {"request": "wipe my message", "skills": ["notify"]},
        {"request": "wipe the floor", "decline": True},
    ]
    good = [("read_skill", {"name": "bread"}), "Ok.", ("notify", '{"to": "a"}'), "Ok.", "No."]
    poor = ["No.", ("wipe", ""), "Ok.", ("wipe", "{}"), "Ok."]

    shown = " ".join(evaluate(cases, good=good, poor=poor).stdout.split())

    assert "Knead it." in models.results[0]
    assert "right skill 2 of 2 0 of 2 completed 2 of 2 0 of 2" in shown
    assert "should have declined 0 of 1 1 of 1" in shown and "canned result: notify, wipe" in shown
    for reason in ("left out a needed skill", "called a wrong skill", "should have declined"):
        assert f"reason: it {reason}" in shown
    assert "good missed" not in shown


def test_turns_and_answers_are_bounded(evaluate, models):
    cases = [{"request": "double it", "skills": "double"}]
    [score] = scores(evaluate(cases, "--json", "--max-turns=2", stuck=[("double", "{}")] * 2))
    assert (score["right_skill"], score["completed"]) == (1, 0)
    assert "number" in score["misses"][0]["calls"][0]["error"]
    assert [request["max_completion_tokens"] for request in models.requests] == [4096] * 2


def test_a_requests_mock_answers_for_the_skill_itself(evaluate, models):
    mocks = [
        {"skill": "notify", "input": {"to": "Bob"}, "error": "E_UNKNOWN"},
        {"skill": "notify", "output": {"id": 7}},
    ]
    script = [("notify", '{"to": "Bob"}'), ("notify", '{"to": "Ann"}'), ("wipe", "{}"), "Ok."]
    case = {"request": "message, wipe", "needs": ["notify", "wipe"], "mocks": mocks}
    [score] = scores(evaluate([case], "--json", model=script))
    failed, sent, _ = map(json.loads, models.results)
    assert (failed["error"], sent, score["canned"]) == ("E_UNKNOWN", {"id": 7}, ["wipe"])


def test_a_skill_with_hosts_runs_on_the_mocks_of_its_examples(evaluate, models, tmp_path):
    files = {path.name: path.read_text() for path in (ROOT / "examples/weather-v1").glob("*.*")}
    write(tmp_path / "weather-v1", files)
    case = {"request": "weather", "skills": "weather-v1"}
    [score] = scores(evaluate([case], "--json", model=[("weather-v1", '{"city": "Oslo"}'), "Ok."]))
    assert (score["completed"], score["canned"]) == (1, []) and "sky" in models.results[0]


def test_a_key_goes_only_to_its_own_host(evaluate, servers):
    own, other = servers
    other.scripts = {"@cf/b": ["No.", "No."]}
    cases, option = [{"request": "hello", "decline": True}], f"--model=@cf/b@{other.url}/v1"
    evaluate(cases, option, a=["No."])
    evaluate(cases, option, f"--key={other.url.removeprefix('http://')}=OTHER", a=["No."])
    assert [request["key"] for request in own.requests] == ["Bearer sesame"] * 2
    assert [request["key"] for request in other.requests] == [None, "Bearer other"]


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ([401], "answered 401. Check its key."),
        ([429, 503, 400], "answered 400"),
        ([500] * 4, "answered 500"),
        ([200], "gave no chat completion"),
    ],
)
def test_a_failing_model_gives_an_error_and_no_score(evaluate, script, complaint):
    result = evaluate([{"request": "hello", "decline": True}], model=list(script))
    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr and "sesame" not in result.stderr


def test_an_unreachable_model_gives_an_error(evaluate, models):
    url = f"{models.url.rpartition(':')[0]}:{free_port()}"
    result = evaluate([{"request": "hello", "decline": True}], f"--model=gone@{url}")
    assert (result.exit_code, result.stdout) == (1, "") and "did not answer" in result.stderr


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ({"skills": "double", "decline": True}, "one of `skills`"),
        ({"needs": ["double", []]}, "one of `skills`"),
        ({"needs": ["double", "triple"]}, "lacks: triple"),
        ({"skills": "double", "mocks": [{"skill": "double"}]}, "`output` or `error`"),
    ],
)
def test_a_faulty_request_is_refused(evaluate, case, complaint):
    result = evaluate([{"request": "hello"} | case], model=[])
    assert result.exit_code == 2 and complaint in result.stderr


def test_search_alone_must_find_every_need(evaluate):
    cases = [
        {"request": "double my levain", "needs": ["double", "bread"]},
        {"request": "double it", "needs": ["double", "notify"]},
        {"request": "hello", "decline": True},
    ]
    report = json.loads(evaluate(cases, "--json").stdout)
    assert (report["requests"], report["recall_at_1"], report["recall_at_5"]) == (2, 1, 0.5)
