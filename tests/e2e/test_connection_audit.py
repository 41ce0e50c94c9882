"""Every destination is logged, and `run --learn` turns a run's into a grant."""

import json
import os
import signal
import subprocess
from pathlib import Path

import yaml

from tests.harness.cluster import ClusterSite
from tests.harness.commands import SKILLCTL
from tests.harness.hosts import command, printed, proxies_among, toolbox, toolbox_settings
from tests.harness.serve import ServeSite
from tests.harness.skills import typed, write
from tests.harness.waiting import wait_for

FETCH_ALL = """
import urllib.request
return {"statuses": [urllib.request.urlopen(url).status for url in request["urls"]]}
"""


def fetcher(**settings):
    return typed(FETCH_ALL, {"urls": "array"}, {"statuses": "array"}, **settings)


def test_each_destination_is_logged_with_its_call_and_nothing_of_its_requests(
    site_with_hosts, hosts
):
    site, port = site_with_hosts, hosts.port
    grant = hosts.grant("a.public", paths=["/open/*"])
    [share] = site.deploy("fetch", fetcher(network=[grant]))["traffic"]
    allowed = hosts.url("a.public", "/open/hush?hush=1")
    for id, last in (
        ("one", hosts.url("b.public", "/hush")),
        ("two", hosts.url("a.public", "/hush")),
    ):
        reply = site.call("fetch", {"urls": [allowed, allowed, last]}, {"X-Request-Id": id})
        assert "add this line" in reply.json()["message"]

    def logged():
        if isinstance(site, ClusterSite):
            return site.skillctl("logs", "fetch", "--json")
        return site.log()

    def check():
        lines = [json.loads(line) for line in logged().splitlines() if '"connect"' in line]
        assert sorted((each["request_id"], each["host"][0], each["outcome"]) for each in lines) == [
            ("one", "a", "allowed"),
            ("one", "b", "refused"),
            ("two", "a", "allowed"),
            ("two", "a", "refused"),
        ]
        labels = {(each["skill"].split("/")[1], each["revision"], each["port"]) for each in lines}
        assert labels == {("fetch", share["revision"], port)} and "hush" not in logged()
        return True

    wait_for(check)
    if isinstance(site, ClusterSite):
        site.kubectl("delete", "pods", "--all", "--grace-period=0", "--force")
        assert [row.split() for row in site.skillctl("logs", "fetch", "--hosts").splitlines()] == [
            ["HOST", "PORT", "ALLOWED", "REFUSED", "FAILED", "MOCKED"],
            ["a.public.example", str(port), "2", "1", "0", "0"],
            ["b.public.example", str(port), "0", "1", "0", "0"],
        ]


def test_learn_prints_a_grant_with_which_the_run_then_works(tmp_path, hosts):
    by_address = f"http://127.0.0.1:{hosts.plain_port}/"
    urls = ["https://a.public.example/", hosts.url("b.public"), hosts.url("b.public", plain=True)]

    def run(files, urls, *options):
        write(tmp_path / "fetch", files)
        options = *options, "--connect-to", f":443:127.0.0.1:{hosts.port}", *hosts.serve_options()
        words = [SKILLCTL, "run", tmp_path / "fetch", "-i", json.dumps({"urls": urls}), *options]
        return subprocess.run(words, capture_output=True, text=True, env=os.environ | hosts.env())

    assert "run --learn" in run(fetcher(), urls).stderr
    learning = run(fetcher(), [*urls, by_address], "--learn").stderr
    learned = yaml.safe_load(
        learning[learning.index("# This run") :].split("\nTraceback")[0].split("\nerror")[0]
    )
    assert learned["permissions"]["network"] == [
        {"cidr": "127.0.0.1/32", "ports": [hosts.plain_port]},
        {"host": "a.public.example"},
        {"host": "b.public.example", "ports": sorted([hosts.port, hosts.plain_port])},
    ]
    done = run(fetcher(**learned), [*urls, by_address])
    assert json.loads(done.stdout) == {"statuses": [200] * 4}


def test_without_its_proxy_a_skill_reaches_nothing_until_that_is_back(adopt, tmp_path, hosts):
    options = hosts.serve_options()
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "log", *options, env=hosts.env()))
    site.deploy("toolbox", toolbox(), toolbox_settings(hosts.grant("a.public", methods=["GET"])))
    curl = f"curl -sS {hosts.url('a.public')}"

    # With `serve` stopped, nothing starts the proxy again. The call is already running.
    waiting = hosts.url("a.public", "/release?id=never")
    run = site.submit("toolbox", {"command": f"curl -s '{waiting}'; {curl}"})
    wait_for(lambda: hosts.seen)
    site.process.send_signal(signal.SIGSTOP)
    try:
        [proxy] = proxies_among(site.child_processes())
        os.kill(int(proxy.name), signal.SIGKILL)
        wait_for(lambda: not any(b"release?id=never" in text for text in command_lines()))
    finally:
        site.process.send_signal(signal.SIGCONT)
    assert "proxy is not running" in site.run(run)["output"]["warnings"][0]
    assert len(hosts.seen) == 1

    wait_for(lambda: command(site, curl)["exit_code"] == 0)
    assert json.loads(printed(site, curl))["target"] == "/echo"


def command_lines():
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield file.read_bytes()
        except OSError:
            continue
