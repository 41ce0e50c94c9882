"""Reading host grants and mocks, and saying what is wrong with them."""

import json

import pytest

from skill_operator.contract.settings import Settings
from skill_operator.local.runners.processes import local_revision
from skill_operator.rollout.status import examples_to_run
from tests.unit.loader.samples import error, good, manifest, script, typed, warnings

KEY = "{secret: s, key: k, env: KEY}"
MOCK = "{host: api.example, json: {n: 1, text: '007'}}"


def test_a_host_is_read_as_people_type_it_and_is_stored_whole():
    settings = good(
        typed("network: [{host: API.Bücher.example., methods: get, ports: 8443}]")
    ).settings
    [host] = settings.permissions.hosts
    assert (host.host, host.methods, host.ports) == ("api.xn--bcher-kva.example", ["GET"], [8443])
    assert Settings.model_validate(settings.to_json()) == settings


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{host: 'https://api.example/v1'}", "the name alone"),
        ("{host: 'api.example:443'}", "the name alone"),
        ("{host: 10.0.0.1}", "write {cidr"),
        ("{host: '::1'}", "write {cidr"),
        ("{host: localhost}", "write {cidr"),
        ("{host: '*'}", "not a whole name"),
        ("{host: 'api.*.example'}", "not a whole name"),
        ("{host: a.example, method: GET}", "'methods'"),
        ("{host: a.example, methods: []}", "such as [GET, POST]"),
        ("{host: a.example, methods: 'GET, POST'}", "not a method"),
        ("{host: a.example, paths: [v1]}", "must begin with /"),
        ("{host: a.example, ports: [0]}", "from 1 to 65535"),
        ("{host: a.example, credential: weather}", "{secret: weather"),
        ("{host: a.example, credential: {secret: s}}", "needs key and env"),
        ("{host: a.example, credential: {secret: s, key: ../x, env: K}}", "key"),
        (
            "{host: a.example, credential: {secret: s, oauth: {token_url: 'http://a.example'}}}",
            "https",
        ),
        ("{host: a.example, methods: [GTE]}", "not a method"),
        ("{host: a.example, paths: ['/u/{id}']}", "Write *"),
        ("{host: *.cdn.example}", "in quotes"),
        ("{host: a.example, credential: {secret: s, key: k, env: PATH}}", "the runner sets PATH"),
        ("{cidr: 10.0.0.1/8}", "its first address"),
        ("api.example", "{host: example.org}"),
    ],
)
def test_a_faulty_host_is_named_with_its_fix(entry, said):
    assert said in error(typed(f"network: [{entry}]")).message


@pytest.mark.parametrize(
    ("beside", "said"),
    [("secrets: [{name: s}]", "would see"), ("env: {KEY: x}", "Remove it from env")],
)
def test_a_credential_cannot_also_reach_the_skill(beside, said):
    assert (
        said in error(typed(f"network: [{{host: a.example, credential: {KEY}}}]\n{beside}")).message
    )


def test_hosts_from_the_spec_make_a_revision_of_their_own():
    specs = [{"permissions": {"network": [{"host": host}]}} for host in ("a.example", "b.example")]
    assert len({good(script(), spec).digest for spec in (*specs, None)}) == 3


def test_mocks_at_the_top_serve_the_examples_that_have_none():
    text = f"inputs: []\nmocks: [{MOCK}]\nexamples: [{{input: {{}}}}, {{input: {{}}, mocks: []}}]"
    first, second = good(manifest(text)).contract.examples
    assert json.loads(first.mocks[0].body) == {"n": 1, "text": "007"} and second.mocks == []
    assert first.mocks[0].headers == {"Content-Type": "application/json"}
    assert all(each.mocks for each in good(typed(f"mocks: [{MOCK}]")).contract.examples)


@pytest.mark.parametrize(
    ("mock", "said"),
    [
        ("{host: a.example, stats: 200}", "'status'"),
        ("{host: a.example, status: 99}", "greater than or equal to 200"),
        ("{host: '*.example'}", "one host"),
        ("{host: a.example, json: {}, body: x}", "not both"),
        ("{host: a.example, body: {a: 1}}", "`json`"),
        ('{host: a.example, headers: {A: "x\\ny"}}', "headers"),
    ],
)
def test_a_faulty_mock_is_named_with_its_line(mock, said):
    found = error(manifest(f"inputs: []\nexamples:\n- input: {{}}\n  mocks:\n  - {mock}"))
    assert said in found.message and found.line == 6


@pytest.mark.parametrize(
    "text", ["mocks: {database: stub}", "mocks: [{hots: a}]", f"mock: [{MOCK}]"]
)
def test_mocks_of_another_form_load_but_leave_the_example_no_network(text):
    files = manifest(f"inputs: []\nexamples: [{{input: {{}}, {text}}}]")
    [warning] = warnings(files)
    assert "is not read" in warning and good(files).contract.examples[0].mocks == []


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("", 2),
        ("network: true", 1),
        ("network: true\nsmoke_test: true", 2),
        ("network: true\nsmoke_test: false", 0),
        ("network: true\nconfirm: true", 0),
        ("network: true\nvolumes: [{claim: a, path: /a}]", 0),
    ],
)
def test_only_examples_that_can_have_no_effect_run_unasked(settings, count):
    text = f"inputs: []\nexamples: [{{input: {{}}}}, {{input: {{}}, mocks: []}}]\n{settings}"
    assert len(examples_to_run(local_revision("a", "a-1", good(manifest(text))))) == count
