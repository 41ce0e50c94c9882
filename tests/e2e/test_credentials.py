"""A key reaches its one host, in its one place, and never the skill."""

import base64
import json
import shutil
import subprocess
from urllib.parse import quote

import pytest

from tests.harness.commands import ROOT, SKILLCTL, skillctl
from tests.harness.hosts import KEY, command, printed, python, toolbox, toolbox_settings
from tests.harness.skills import typed, write

QUERY_KEY = {"secret": "keys", "key": "QUERY_KEY", "env": "QUERY_KEY", "query": "key"}
REAL, BEARER = "real/s3cret+key", '-H "Authorization: Bearer $KEY"'
# Makes a request, and then looks for the key in all that it can read, its own memory included.
SEARCH = """
import os, re, requests
reply = requests.get({url!r}, headers={{"Authorization": os.environ["KEY"]}})
key, found = re.compile(rb"real/s3[c]ret"), []
with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", 0) as memory:
    for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", maps.read()):
        memory.seek(int(start, 16))
        found += key.findall(memory.read(int(end, 16) - int(start, 16)))
above = os.path.dirname(os.path.dirname(os.environ["SKILL_DIR"]))
paths = [f"/proc/{{pid}}/environ" for pid in range(os.getpid() - 200, os.getpid() + 1)]
for folder in ("keys", ".proxy/secrets/keys", "env-file"):
    paths.append(f"{{above}}/secrets/{{folder}}/KEY")
for folder, _, names in os.walk(f"{{above}}/scratch/tools"):
    paths += [f"{{folder}}/{{name}}" for name in names]
for path in paths:
    try:
        found += key.findall(open(path, "rb").read())
    except OSError:
        pass
print(reply.status_code, found)
"""
TALK = """
import asyncio, os, aiohttp

async def talk():
    async with aiohttp.ClientSession(headers={{"Authorization": os.environ["KEY"]}}) as session:
        async with session.ws_connect({url!r}, compress=15) as websocket:
            await websocket.send_str("told")
            print(await websocket.receive_str())

asyncio.run(talk())
"""


def test_a_key_goes_only_where_it_is_granted_and_never_comes_back(site_with_hosts, hosts):
    site, url = site_with_hosts, hosts.url("key.public")
    grants = [
        hosts.grant("key.public", credential=KEY),
        hosts.grant("query.public", credential=QUERY_KEY),
        hosts.grant("other.public"),
    ]
    site.deploy("toolbox", toolbox(), toolbox_settings(*grants))
    placeholder = printed(site, "echo $KEY")

    def last_seen(options):
        before = len(hosts.seen)
        echoed = printed(site, f"curl -si {options}")
        assert len(hosts.seen) > before and "real" not in echoed
        return hosts.seen[-1] | {"echoed": echoed}

    with site.runner_log() as log:
        assert last_seen(f"{BEARER} {url}")["headers"]["Authorization"] == f"Bearer {REAL}"
        basic = base64.b64encode(f"ann:{REAL}".encode()).decode()
        seen = last_seen(f'-u "ann:$KEY" {url}')
        assert seen["headers"]["Authorization"] == f"Basic {basic}"
        assert basic[8:16] not in seen["echoed"]
        in_query = hosts.url("query.public", "/echo?text=$QUERY_KEY&key=$QUERY_KEY")
        assert last_seen(f'"{in_query}"')["query"] == {
            "text": printed(site, "echo $QUERY_KEY"),
            "key": "real q&key",
        }

        other = hosts.url("other.public")
        for worthless in (
            f"{BEARER} {other}",
            f"{BEARER} {hosts.url('query.public')}",
            f"{BEARER} {hosts.url('key.public', plain=True)}",
            f'-H "X-Key: $KEY" -d "$KEY" "{url}/$KEY?key=$KEY"',
            f"--location-trusted {BEARER} {hosts.url('key.public', f'/redirect?to={other}')}",
        ):
            seen = json.dumps(last_seen(worthless))
            assert placeholder in seen and "real" not in seen, worthless
        to_other = hosts.url(
            "query.public", f"/redirect?key=$QUERY_KEY&to={quote(f'{other}?key=KEY')}"
        )
        assert last_seen(f'-L "{to_other}"')["query"]["key"].startswith("placeholder-")
        [warning] = command(site, f'curl -H "X-Key: $KEY" {url}')["warnings"]
        assert warning.endswith("It is replaced only in the header Authorization.")
        before = len(hosts.seen)
        refused = printed(site, f"curl -s {BEARER} -H 'Host: other.public.example' {url}")
        assert (json.loads(refused)["error"], len(hosts.seen)) == ("other_host", before)

        stars = "*" * len(REAL)
        for how in ("", "?as=gzip"):
            echoed = last_seen(f"--compressed {BEARER} {hosts.url('key.public', f'/spell{how}')}")[
                "echoed"
            ]
            assert f"X-Told: Bearer {placeholder}" in echoed and echoed.endswith(f"Bearer {stars}")
        assert "502" in last_seen(f"{BEARER} {hosts.url('key.public', '/spell?as=br')}")["echoed"]
        assert python(site, TALK.format(url=hosts.url("key.public", "/socket"))) == f"told {stars}"
        assert python(site, SEARCH.format(url=url)) == "200 []"
        assert "s3cret" not in log() and "/echo" not in log()


def test_oauth_tokens_are_added_shared_and_renewed(site_with_hosts, hosts):
    site, orders = site_with_hosts, hosts.url("erp.public", "/orders")
    oauth = {"token_url": hosts.url("login.public", "/token"), "scopes": ["orders.read"]}
    grant = hosts.grant("erp.public", credential={"secret": "erp", "oauth": oauth})
    site.deploy("toolbox", toolbox(), toolbox_settings(grant))

    def status(options=""):
        return printed(site, f"curl -s -w ' %{{http_code}}' {options} {orders}")

    first = status()
    [token] = hosts.tokens
    assert token.endswith("orders.read") and first == f"Bearer {'*' * len(token)} 200"
    assert status("-d x").endswith("200") and hosts.tokens == [token]

    hosts.tokens.append("the first is revoked")
    hosts.token_seconds = 0.001
    assert status().endswith("200") and len(hosts.tokens) == 3
    assert status("-d x").endswith("200") and len(hosts.tokens) == 4  # the last had expired

    hosts.client = "the-client", "another"
    [warning] = command(site, f"curl -s {orders}")["warnings"]
    assert warning.startswith("login.public.example answered 401 with no token")
    assert "refused" in command(site, f"curl -s {oauth['token_url']}")["warnings"][0]
    assert "s3cret" not in printed(site, "env")


@pytest.mark.parametrize("place", ["weather/keys.txt", "lent/keys.txt", "keys.txt"])
def test_an_env_file_that_the_skill_could_read_is_refused(tmp_path, place):
    shutil.copytree(ROOT / "examples/weather-v1", tmp_path / "weather")
    (tmp_path / "lent").mkdir()
    (tmp_path / place).write_text("WEATHER_KEY=real-key\n")
    options = "--env-file", tmp_path / place, "--workdir", tmp_path / "lent"
    done = subprocess.run([SKILLCTL, "test", tmp_path / "weather", *options], capture_output=True)
    assert (b"could read its keys" in done.stdout, done.returncode) == ("/" in place, "/" in place)


def test_run_gives_a_skill_every_variable_but_its_credentials(tmp_path):
    network = [{"host": "a.example", "credential": KEY}]
    write(tmp_path / "skill", typed("return dict(os.environ)", network=network))
    (tmp_path / "env").write_text("KEY=real-key\nOTHER=plain\n")
    seen = json.loads(skillctl("run", tmp_path / "skill", "--env-file", tmp_path / "env"))
    assert seen["OTHER"] == "plain" and seen["KEY"].startswith("placeholder-")
