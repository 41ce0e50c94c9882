"""Each form in which people write a skill works unchanged."""

from tests.harness.site import refusal
from tests.harness.skills import sample


def deploy_sample(site, folder, name, version):
    site.provide({name: sample(folder)})
    assert site.http.get(f"/skills/{name}").json()["version"] == version
    return name


def assert_refuses(site, name, input, field):
    reply = site.call(name, input)
    assert refusal(reply) == (400, "invalid_input")
    assert field in reply.json()["message"]


def test_chinese_markdown_contract(shared_site):
    name = deploy_sample(shared_site, "contract-zh", "shipping-quote-v2", "2")

    quote = shared_site.output(name, {"user_id": "u1", "grams": 1500})
    assert quote == {"price": 12.5, "currency": "CNY", "speed": "standard", "surcharges": []}

    heavy = shared_site.call(name, {"user_id": "u1", "grams": 30001})
    assert refusal(heavy) == (422, "skill_error")
    assert (heavy.json()["error"], heavy.json()["hint"]) == ("E_SKILL_002", "拆成多个包裹")

    assert_refuses(shared_site, name, {"user_id": "u1", "grams": "seven"}, "grams")
    assert_refuses(shared_site, name, {"grams": 1500}, "user_id")


def test_english_markdown_contract(shared_site):
    name = deploy_sample(shared_site, "contract-en", "word-count-v1", "1")

    reply = shared_site.call(name, {"text": "tea or more tea", "top": 1})

    assert reply.json() == {"words": 4, "top": [{"word": "tea", "count": 2}]}
    assert (reply.headers["X-Skill-Version"], reply.headers["X-Skill-Track"]) == ("1", "stable")
    assert reply.headers["X-Skill-Revision"] == shared_site.health(name)["traffic"][0]["revision"]


def test_manifest_beside_a_skill_md(shared_site):
    name = deploy_sample(shared_site, "manifest", "prune-old-exports", "1.10.0")

    assert shared_site.output(name, {"directory": "."}) == {"deleted_count": 0, "deleted": []}
    assert_refuses(shared_site, name, {"directory": ".", "keep_days": 999}, "keep_days")


def test_skill_yaml_with_logs_around_the_result(shared_site):
    name = deploy_sample(shared_site, "skill-yaml", "meeting-slots", "1.2.0")
    request = {"organizer": "a@example.com", "after": "2027-01-04T09:00:00Z"}

    assert [slot["minutes"] for slot in shared_site.output(name, request)["slots"]] == [25, 25]
    assert_refuses(shared_site, name, {**request, "organizer": "a"}, "organizer")


def test_script_skill(shared_site):
    name = deploy_sample(shared_site, "script", "unit-table", "1.10")
    args = ["3", "--unit", "ft", "--report", "out/report.txt"]

    result = shared_site.output(name, {"script": "scripts/convert.py", "args": args})
    assert (result["exit_code"], result["stdout"]) == (0, "0.9144 m\n")
    assert result["files"] == {"out/report.txt": "0.9144 m\n"}

    misused = shared_site.output(name, {"script": "scripts/convert.py", "args": ["three"]})
    assert misused["exit_code"] == 2
    assert "invalid float value" in misused["stderr"]


def test_instructions_are_served(shared_site):
    text = "---\nname: tone\ndescription: How to word a reply.\n---\nBe brief.\n"
    shared_site.provide({"tone": {"SKILL.md": text}})

    skill = shared_site.http.get("/skills/tone").json()

    assert (skill["shape"], skill["description"]) == ("instructions", "How to word a reply.")
    assert "Be brief." in skill["instructions"]
