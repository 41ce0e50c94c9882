"""Examples with mocks need no network and no key, and gate a rollout."""

import json
import subprocess

import pytest
import yaml

from tests.harness.cluster import ClusterSite
from tests.harness.commands import ROOT, SKILLCTL, skillctl
from tests.harness.skills import edited, typed, write

WEATHER = ROOT / "examples/weather-v1"
POLICY = ROOT / "examples/weather-policy.yaml"
FETCH = """
import urllib.request, kept
if not kept.text:
    kept.text = urllib.request.urlopen({url!r}).read().decode()
return {{"text": kept.text}}
"""


def weather():
    return {path.name: path.read_text() for path in WEATHER.glob("*.*")}


def test_the_weather_example_passes_with_no_network_and_no_key():
    assert skillctl("test", WEATHER).split() == ["ok", "weather-v1:", "2", "of", "2", "examples"]
    skillctl("lint", "--strict", "--policy", POLICY, "--namespace", "travel", WEATHER)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("/v1/now?", "/v1/later?", '- {host: api.weather.example, method: GET, path: "/v1/later"'),
        (
            "/v1/now?",
            "/v2/now?",
            'paths: ["/v2/now"], credential: {secret: weather, key: token, env: WEATHER_KEY}}',
        ),
        ("//api.", "//www.", "- {host: www.weather.example}"),
    ],
)
def test_a_request_that_no_mock_or_grant_fits_fails_the_example(tmp_path, old, new, said):
    write(tmp_path, edited(weather(), "run.py", old, new)[0])
    done = subprocess.run([SKILLCTL, "test", "--json", tmp_path], capture_output=True)
    assert done.returncode == 1 and said in json.loads(done.stdout)[0]["failures"][0]


def test_mocked_examples_gate_a_rollout(site):
    if isinstance(site, ClusterSite):
        site.apply("v1", "Secret", "weather", stringData={"token": "unused"})
        site.grant(**yaml.safe_load(POLICY.read_text())["spec"] | {"namespaces": [site.namespace]})
    [stable] = site.deploy("weather-v1", weather())["traffic"]

    site.put("weather-v1", edited(weather(), "run.py", '["celsius"], "sky"', '["c"], "sky"')[0])
    stalled = site.wait_stalled("weather-v1", "CheckFailed")

    assert "KeyError: 'c'" in stalled["message"] and stalled["traffic"] == [stable]


def test_no_real_call_meets_what_a_worker_kept_of_a_mock(site_with_hosts, hosts):
    site = site_with_hosts
    files = typed(
        FETCH.format(url=hosts.url("a.public", "/real")),
        outputs={"text": "string"},
        examples=[{}],
        mocks=[{"host": "a.public.example", "body": "canned"}],
        isolation="worker",
        network=[hosts.grant("a.public")],
    )
    site.deploy("fetch", files | {"kept.py": "text = None"})
    assert hosts.seen == []
    assert json.loads(site.output("fetch", {})["text"])["target"] == "/real"


def test_mocks_also_stand_in_for_the_whole_internet(tmp_path, hosts):
    mocks = [{"host": "a.public.example", "json": {}}]
    for number, (name, ok) in enumerate([("a.public", True), ("b.public", False)]):
        fetch = FETCH.format(url=hosts.url(name))
        files = typed(fetch, outputs={"text": "string"}, examples=[{}], mocks=mocks, network=True)
        write(tmp_path / str(number), files | {"kept.py": "text = None"})
        command = [SKILLCTL, "test", tmp_path / str(number), *hosts.serve_options()]
        assert (subprocess.run(command, capture_output=True).returncode == 0) == ok
    assert hosts.seen == []
