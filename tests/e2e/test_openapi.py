"""`/openapi.json` tells the truth about the skills that are served."""

import httpx

from tests.harness.commands import uv
from tests.harness.serve import ServeSite
from tests.harness.skills import sample, typed, write

# In an environment of its own, since it needs an older jsonschema-rs than the gateway does.
SCHEMATHESIS = "tool", "run", "schemathesis==4.32.5"

ORDER = {
    "item": {"type": "string", "required": True, "enum": ["tea", "茶"]},
    "count": {"type": "integer", "minimum": 1, "maximum": 9, "default": 1},
    "gift": {"type": "boolean"},
    "notes": {"type": "array", "items": {"type": "string"}},
}


def test_the_document_passes_schemathesis(adopt, tmp_path):
    body = "return {'total': 3 * request['count']}"
    skills = {
        "order": typed(body, ORDER, {"total": "integer"}, examples=[{"item": "tea"}]),
        "guide": {"SKILL.md": "---\ndescription: Only instructions.\n---\nRead.\n"},
        "script": sample("script"),
    }
    for name, files in skills.items():
        write(tmp_path / "skills" / name, files)
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "log", "--token", "sesame"))
    url, token = f"{site.url}/openapi.json", {"Authorization": "Bearer sesame"}
    assert httpx.get(url, trust_env=False).status_code == 401

    listed = site.http.get("/skills", headers=token).json()["skills"]
    callable = {f"/v1/skills/{s['name']}" for s in listed if s["shape"] != "instructions"}
    assert len(callable) == 2
    assert set(site.http.get(url, headers=token).json()["paths"]) == {"/v1/skills", *callable}

    options = "--checks", "all", "--seed", "1", "--max-examples", "20", "--no-color"
    header = "--header", "Authorization: Bearer sesame"
    # The gateway takes "7" for 7, and null for a field left out, because models send them.
    lenient = "--exclude-checks", "negative_data_rejection"
    uv(*SCHEMATHESIS, "run", url, *options, *header, *lenient, cwd=tmp_path)
