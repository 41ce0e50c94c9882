"""Searching the catalog, function-calling definitions, and `skillctl eval`."""

import json
import re
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler

import pytest

from tests.harness.commands import SKILLCTL, skillctl
from tests.harness.serve import ServeSite
from tests.harness.servers import serving
from tests.harness.site import body_of, refusal
from tests.harness.skills import echo, sample, write
from tests.harness.waiting import wait_for


def guide(description):
    return {"SKILL.md": f"---\ndescription: {description}\n---\nFollow these steps.\n"}


def search(site, request, **more):
    reply = site.http.get("/skills", params={"q": request, **more})
    return [skill["name"] for skill in body_of(reply)["skills"]]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "skills/money", guide("Computes the payments of a loan."))
    write(tmp_path / "skills/bread", guide("Bakes a sourdough loaf."))
    return tmp_path / "skills"


def test_search_follows_edits(site):
    site.deploy("money", guide("Computes the payments of a loan."))
    site.deploy("sky", guide("查询城市的天气预报"))
    assert search(site, "what would I pay on my loans?") == ["money"]
    assert search(site, "明天天气如何") == ["sky"]
    site.deploy("money", guide("Converts currencies."))
    wait_for(lambda: search(site, "currency") == ["money"])
    assert search(site, "loan") == []


def test_search_gives_five_and_refuses_what_it_cannot_read(adopt, folder):
    for number in range(7):
        write(folder / f"tea-{number}", guide("Brews tea."))
    site = adopt(ServeSite(folder, folder.with_name("log")))
    assert search(site, "tea") == [f"tea-{number}" for number in range(5)]
    assert len(search(site, "tea", limit=6)) == 6
    assert len(search(site, " ")) == 9
    shutil.rmtree(folder / "bread")
    wait_for(lambda: search(site, "sourdough") == [])
    for field, value in (("q", "x" * 1001), ("limit", "0"), ("limit", "many"), ("format", "xml")):
        reply = site.http.get("/skills", params={field: value})
        assert refusal(reply) == (400, "invalid_input")
        assert reply.json()["details"][0]["field"] == field


def test_function_definitions_are_called_by_their_names(site):
    site.deploy("e" * 63, echo())
    site.deploy("guide", guide("Only instructions."))
    [openai] = site.http.get("/skills?format=openai").json()["tools"]
    [anthropic] = site.http.get("/skills?format=anthropic&q=skill+instructions").json()["tools"]
    assert openai["type"] == "function"
    assert openai["function"]["parameters"] == anthropic["input_schema"]
    assert anthropic["input_schema"]["required"] == ["id"]
    name = anthropic["name"]
    assert name == openai["function"]["name"] and re.fullmatch(r"[-a-zA-Z0-9_]{1,64}", name)
    assert site.http.post(f"{site.url}/v1/skills/{name}", json={"id": "7"}).json()["id"] == "7"


def test_a_script_says_what_it_sees(adopt, folder):
    write(folder / "script", sample("script"))
    site = adopt(ServeSite(folder, folder.with_name("log")))
    [tool] = site.http.get("/skills?format=anthropic").json()["tools"]
    assert re.search("sees only the files it is sent.*its volumes", tool["description"])


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = self.path, self.headers["Authorization"], body["model"]
        rows = [
            {"index": index, "embedding": [1, 0] if re.search("loan|mortgage", text) else [0, 1]}
            for index, text in enumerate(body["input"])
        ]
        self.send_response(200 if asked == ("/v1/embeddings", "Bearer sesame", "small") else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": rows[::-1]}).encode())


def test_an_endpoint_adds_meaning_and_search_outlives_it(adopt, folder):
    with serving(Endpoint) as url:
        options = "--embeddings-url", f"{url}/v1", "--embeddings-model", "small"
        env = {"SKILL_EMBEDDINGS_API_KEY": "sesame\n", "no_proxy": "*"}
        site = adopt(ServeSite(folder, folder.with_name("log"), *options, env=env))
        wait_for(lambda: search(site, "mortgage") == ["money", "bread"])
    assert search(site, "sourdough") == ["bread"]
    assert "keywords alone" in site.log() and "sesame" not in site.log()


def test_eval_reports_recall_and_misses(folder):
    file = folder.with_name("requests.yaml")
    file.write_text(
        "- {request: my loan, skills: [money]}\n"
        "- {request: sourdough loaf or loan, skills: money}\n"
        "- {request: bake, skills: [money, bread]}\n"
        "- {request: 房贷, skills: [money]}\n",
        "utf-8-sig",
    )
    assert json.loads(skillctl("eval", file, folder, "--json")) == {
        "requests": 4,
        "skills": 2,
        "recall_at_1": 0.5,
        "recall_at_5": 0.75,
        "misses": [{"request": "房贷", "skills": ["money"], "found": []}],
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must be a list"),
        ("- {request: [", "line 1"),
        ("- request: loan", "entry 1 needs"),
        ("- {request: loan, skills: [mony]}", "lacks: mony"),
    ],
)
def test_eval_refuses_a_faulty_file(folder, text, complaint):
    file = folder.with_name("requests.yaml")
    file.write_text(text)
    done = subprocess.run([SKILLCTL, "eval", file, folder], capture_output=True, text=True)
    assert done.returncode == 2 and complaint in done.stderr


def test_eval_gives_no_figures_for_a_model_that_failed(folder):
    file = folder.with_name("requests.yaml")
    file.write_text("- {request: loan, skills: [money]}")
    with serving(Endpoint) as url:
        options = "--embeddings-url", url, "--embeddings-model", "small"
        command = [SKILLCTL, "eval", file, folder, *options]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and "answered 401" in done.stderr


def test_revisions_are_listed_newest_first(site):
    for edition in range(3):
        site.deploy("echo", echo(edition, version=f"1.{edition}.0"))
    listed = site.http.get("/skills/echo/revisions").json()["revisions"]
    assert [(each["version"], each["track"], each["was_stable"]) for each in listed] == [
        ("1.2.0", "stable", True),
        ("1.1.0", None, True),
        ("1.0.0", None, True),
    ]


def test_a_person_finds_the_start_of_a_word_and_skills_that_do_not_serve(site):
    site.deploy("bread", guide("Bakes a sourdough loaf."))
    site.deploy("sour-cream", guide("Needs no oven."))
    site.put("soup", echo(timeout_seconds="soon"))
    wait_for(lambda: site.health("soup").get("stalled"))
    assert search(site, "sou") == []
    assert search(site, "SOU", prefix="true") == ["sour-cream", "bread"]
    assert search(site, "sou", prefix="true", all="true", limit=2) == ["soup", "sour-cream"]
    assert search(site, "ough", prefix="true") == []

    listed = body_of(site.http.get("/skills", params={"all": "true"}))["skills"]
    assert [each["serving"] for each in listed] == [True, False, True]
    assert listed[1]["stalled"] and "timeout_seconds" in listed[1]["message"]
    for query in ({"all": "yes"}, {"all": "true", "format": "openai"}):
        assert refusal(site.http.get("/skills", params=query)) == (400, "invalid_input")


def test_a_warning_that_callers_read_holds_no_login(serve):
    project = """project.dependencies = ["a @ https://me:hunter2@a.example/a.whl?key=hunter3"]"""
    [warning] = serve.deploy("echo", echo() | {"pyproject.toml": project})["warnings"]
    assert "a.example" in warning and "hunter" not in warning
