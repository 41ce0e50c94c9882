"""Deploys one public skill with the probe beside its files, and asks what its scripts lack."""

from pathlib import Path

from skill_operator.cli.scaffold.configmaps import config_map
from skill_operator.contract.layout import BundleError
from skill_operator.loader.folder import SkillFolder
from tests.harness import api
from tests.harness.waiting import wait_for

PROBES = Path(__file__).with_name("probe")
PROBE = "benchmark-probe.sh"
# The judges travel with the call. Among the skill's files they would change its image and packages.
JUDGES = {judge.name: judge.read_text() for judge in PROBES.glob("judge.*")}


def on_disk(skill):
    return SkillFolder(skill.folder, "public", skill.folder)


def with_probe(skill):
    return {**on_disk(skill).read(), PROBE: (PROBES / "probe.sh").read_bytes()}


def try_skill(site, name, skill):
    """Returns the findings, each as [when, cause, detail, script]."""
    if errors := on_disk(skill).load().errors:
        return [["start", "does not load", str(errors[0]), ""]]
    try:
        api.apply(config_map(name, site.namespace, with_probe(skill)), site.namespace)
    except BundleError as error:
        return [["start", "too large for a ConfigMap", str(error), ""]]

    def settled():
        health = site.health(name)
        stalled = (health.get("reason") and site.condition(name, "Stalled")) or {}
        assert health.get("ready") or stalled.get("status") == "True", health
        return health

    try:
        health = wait_for(settled, 300)
    except AssertionError:
        health = site.health(name)
    if not health.get("ready"):
        return [["start", f"not ready: {health.get('reason')}", health.get("message"), ""]]
    return [[*found, script] for script in skill.scripts() for found in probe(site, name, script)]


def probe(site, name, script):
    reply = site.call(name, {"script": PROBE, "args": [script], "files": JUDGES})
    if reply.status_code != 200:
        return [["start", f"call failed: {reply.json()['kind']}", reply.text[:300]]]
    output = reply.json()
    if output["exit_code"]:
        return [["start", "probe failed", output["stderr"][-300:]]]
    return [line.split("\t", 2) for line in output["stdout"].splitlines()]
