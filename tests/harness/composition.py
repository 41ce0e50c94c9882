"""Skills that call other skills, workflows, and the audit lines that tie their calls together."""

import json

import yaml

from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import kubectl
from tests.harness.skills import typed

CALL = """
import concurrent.futures, pathlib, urllib.request

def call(skill, **input):
    url, body = f"{os.environ['SKILL_API']}/skills/{skill}", json.dumps(input).encode()
    try:
        return json.load(urllib.request.urlopen(url, body))
    except urllib.error.HTTPError as error:
        return {"status": error.code, "kind": json.load(error)["kind"]}

def at_once(count, skill, **input):
    with concurrent.futures.ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda n: call(skill, id=str(n), **input), range(count)))
"""


def calling(*skills, **settings):
    """Evaluates `code`, in which `call(skill, **input)` makes a nested call."""
    body = CALL + 'return {"result": eval(request["code"], globals() | locals())}'
    dependencies = {"skills": list(skills)}
    return typed(body, {"code": "string"}, dependencies=dependencies, **settings)


def result_of(site, code, name="parent", headers=None):
    reply = site.call(name, {"code": code}, headers)
    assert reply.status_code == 200, reply.text
    return reply.json()["result"]


def workflow(steps, inputs=None, outputs=None, **settings):
    """`inputs` maps a name to its type, and `outputs` to its type and its expression."""
    document = {
        "version": "1.0.0",
        "description": "A workflow made by a test.",
        "inputs": [{"name": name, "type": type} for name, type in (inputs or {}).items()],
        "steps": steps,
        "outputs": [
            {"name": name, "type": type, "value": f"${{{{ {value} }}}}"}
            for name, (type, value) in (outputs or {}).items()
        ],
        **settings,
    }
    return {"workflow.yaml": yaml.safe_dump(document, sort_keys=False, width=200)}


def audit_lines(site, *words):
    """The gateways' audit lines that hold all these words."""
    if isinstance(site, ClusterSite):
        gateways = "app.kubernetes.io/component=gateway"
        text = kubectl("logs", "-n", SYSTEM, "-l", gateways, "--tail=-1")
        words = (*words, site.namespace)
    else:
        text = site.log()
    lines = (line for line in text.splitlines() if '"audit"' in line)
    return [json.loads(line) for line in lines if all(word in line for word in words)]
