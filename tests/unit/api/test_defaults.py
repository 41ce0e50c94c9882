"""Each default stands once in the code. The copies that people read must equal it."""

import re

import pytest
import yaml

from skill_operator.api import crds, defaults, names
from skill_operator.api.platform import Platform
from skill_operator.contract import settings
from skill_operator.gateway.cluster import tls
from tests.harness.commands import ROOT

CHART = ROOT / "charts/skill-operator"
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
REQUIRED = {"namespace": "system", "pod": "pod", "image": "image"}


def at(value, path):
    for step in path.split("."):
        value = value[step]
    return value


def documented(page):
    """Returns the first two cells of each table row that describes a single key."""
    return re.findall(r"(?m)^\| `([\w.]+)` \| `?([^|`]+)`? \|", (ROOT / page).read_text("utf-8"))


@pytest.mark.parametrize("field", sorted(Platform.model_fields.keys() - REQUIRED.keys()))
def test_the_charts_values_equal_the_platforms_defaults(field):
    given = VALUES | VALUES["controller"] | VALUES["gateway"]
    given["imagePullPolicy"] = VALUES["image"]["pullPolicy"]
    given |= {"openShift": False, "consul": None}  # The templates settle these.
    name = Platform.model_fields[field].alias
    from_chart = Platform.model_validate(REQUIRED | {name: given[name]}, extra="ignore")
    assert getattr(from_chart, field) == getattr(Platform(**REQUIRED), field)


def test_the_chart_and_the_manifests_use_the_codes_ports_and_namespace():
    templates = "".join(path.read_text() for path in (CHART / "templates").iterdir())
    ports = {int(port) for port in re.findall(r"\b[89]\d{3}\b", templates)}
    assert ports == {names.HTTP_PORT, names.METRICS_PORT, names.PACKAGES_PORT, tls.PORT}
    application = yaml.safe_load((ROOT / "deploy/argocd/operator.yaml").read_text())
    assert at(application, "spec.destination.namespace") == defaults.OPERATOR_NAMESPACE


def test_the_crds_describe_the_defaults_that_apply():
    [version] = at(yaml.safe_load(crds.render()["skills.yaml"]), "spec.versions")
    spec = at(version, "schema.openAPIV3Schema.properties.spec.properties")
    timeout, requests = settings.Settings().timeout_seconds, settings.DEFAULT_REQUESTS
    for path, default in {
        "timeoutSeconds": f"{timeout:g}, and {settings.SCRIPT_TIMEOUT_SECONDS} for a script",
        "scaling.properties.min": f"{settings.TYPED_MIN_PODS} for a typed skill",
        "resources.properties.requests": f"{requests['cpu']} of CPU and {requests['memory']}",
        "resources.properties.limits": f"{settings.DEFAULT_CPU_LIMIT} CPUs",
    }.items():
        assert f"Default: {default}" in at(spec, path)["description"]


def test_the_docs_give_the_charts_figures():
    rows = [
        (path, cell) for path, cell in documented("docs/platform/install.md") if cell.isdecimal()
    ]
    assert rows
    assert rows == [(path, str(at(VALUES, path))) for path, _ in rows]


def test_the_docs_give_the_settings_defaults():
    known = settings.Settings().model_dump() | settings.Live().model_dump()
    rows = [(key, cell) for key, cell in documented("docs/authors/settings.md") if key in known]
    scalars = [(key, cell) for key, cell in rows if isinstance(known[key], str | int)]
    assert scalars
    assert scalars == [(key, yaml.safe_dump(known[key]).split("\n")[0]) for key, _ in scalars]
