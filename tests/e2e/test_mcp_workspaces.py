"""A model follows a skill's steps through MCP tools, and no result floods it."""

import asyncio
import base64
import io
import json
import random
import re
import zipfile

import pytest
from mcp import MCPError

from tests.harness.agents import (
    error_of,
    facts_of,
    named,
    over_http,
    over_stdio,
    person,
)
from tests.harness.serve import ServeSite
from tests.harness.skills import sample, typed
from tests.harness.workspaces import GUIDE, SHELL, RemoteWorkspace

MODERN = "2026-07-28"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
RUNS_STDIN = GUIDE | {"scripts/run.py": "import sys\nexec(sys.stdin.read())\n"}
# With a `yaml` of its own, the skill needs no package index.
ARCHIVE = sample("edit-archive") | {
    "scripts/yaml.py": "def safe_load(text):\n    return dict([text.strip().split(': ')])\n"
}
EVALUATES = typed(
    "return eval(request['code'])",
    {"code": "string", "workspace": {"type": "string", "default": "its own"}},
    {"code": {"type": "string", "pattern": "^[a-z]*$", "required": False}},
    workspace=True,
)


@pytest.fixture
def site(shared_site):
    shared_site.provide({"tools": RUNS_STDIN, "edit-archive": ARCHIVE}, settings=SHELL)
    shared_site.provide({"typed": EVALUATES})
    return shared_site


def using(client):
    """Returns a function that calls a tool, and holds every result to the stated size."""

    async def use(tool, /, **arguments):
        result = await client.call_tool(tool, arguments)
        assert len(result.model_dump_json().encode()) < 2**20
        assert all(len(part.text.encode()) <= 50_000 for part in of_type(result, "text"))
        return result

    return use


def of_type(result, type):
    return [part for part in result.content if part.type == type]


async def read_all(use, workspace, path):
    text, offset = "", 0
    while True:
        page = await use("read_workspace_file", workspace=workspace, path=path, offset=offset)
        text += page.content[1].text
        if "note" not in facts_of(page):
            return text
        offset = int(re.search(r"offset (\d+)", facts_of(page)["note"])[1])


async def test_a_model_edits_a_users_archive_in_three_steps(site, tmp_path):
    share, noise = tmp_path / "share", random.Random(0).randbytes(30_000_000)
    share.mkdir()
    with zipfile.ZipFile(share / "in.zip", "w") as archive:
        for path, content in {"meta.yaml": "title: Old\n", "drop.txt": "x", "big": noise}.items():
            archive.writestr(path, content)
    (share / "out.zip").write_text("the user's own")
    name = named(site, "edit-archive")
    flags = ["--share", share]
    if isinstance(site, ServeSite):
        (tmp_path / "values.yaml").write_text("skills: {edit-archive: {shell: true}}")
        flags += ["--shell", "--values", tmp_path / "values.yaml"]

    async with over_stdio(site, "legacy", *flags) as client:
        use = using(client)
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert name in listed["run_skill_command"].description and "copy_to_shared" in listed
        assert list(facts_of(await use("list_shared_files"))["files"]) == ["in.zip", "out.zip"]
        at = {"workspace": facts_of(await use("copy_from_shared", path="in.zip"))["workspace"]}

        command = "python scripts/unpack.py in.zip parts/"
        reply = facts_of(await use("run_skill_command", name=name, command=command, **at))
        assert reply["changed"] == ["parts/big", "parts/drop.txt", "parts/meta.yaml"], reply
        edit = {"path": "parts/meta.yaml", "old_text": "Old", "new_text": "New"}
        results = [
            await use("edit_workspace_file", **edit, **at),
            await use("delete_workspace_file", path="./parts/drop.txt", **at),
            await use("list_workspace_files", path="parts/", **at),
            await use(name, script="scripts/pack.py", args=["parts/", "out.zip"], **at),
            await use("copy_to_shared", path="out.zip", **at),
        ]
    assert {facts_of(result)["workspace"] for result in results} == {at["workspace"]}
    *_, listing, packed, copied = results
    assert facts_of(listing)["files"] == {"parts/big": len(noise), "parts/meta.yaml": 11}
    assert packed.structured_content["stdout"] == "packed New\n", packed
    assert [link.name for link in of_type(packed, "resource_link")] == ["out.zip"]
    assert list(facts_of(copied)["files"]) == ["out (2).zip"]
    assert (share / "out.zip").read_text() == "the user's own"
    with zipfile.ZipFile(io.BytesIO((share / "out (2).zip").read_bytes())) as archive:
        contents = {path: archive.read(path) for path in archive.namelist()}
    assert contents == {"meta.yaml": b"title: New\n", "big": noise}


async def test_every_way_to_call_takes_a_workspace_and_gives_its_id(site):
    tools, own = named(site, "tools"), named(site, "typed")
    write = {"script": "scripts/run.py", "stdin": "open('a.txt', 'a').write('a')"}
    async with over_http(site, MODERN) as client:
        use = using(client)
        plain = facts_of(await use(tools, **write))
        assert plain == {"exit_code": 0, "stdout": "", "stderr": "", "files": {"a.txt": "a"}}
        id = (await use(tools, **write, workspace="new")).structured_content["workspace"]
        await use("call_skill", name=tools, input=write, workspace=id)
        seen = await use("run_skill_command", name=tools, command="cat a.txt", workspace=id)
        assert seen.structured_content["stdout"] == "aa"
        fresh = facts_of(await use("run_skill_command", name=tools, command="cat a.txt"))
        assert fresh["exit_code"] == 1 and fresh["workspace"] != id

        # This skill has an input and an output of that name.
        code = "{'workspace': request['workspace'], 'files': os.listdir()}"
        assert facts_of(await use(own, code=code, workspace=id)) == {"workspace": id, "files": []}
        result = await use("call_skill", name=own, input={"code": code}, workspace=id)
        assert facts_of(result) == {"_workspace": id, "workspace": "its own", "files": ["a.txt"]}

        error = error_of(await use(own, code="1/0"))
        assert error["kind"] == "crashed" and "workspace" not in error
        error = error_of(await use("call_skill", name=own, input={"code": "1/0"}, workspace=id))
        assert error["workspace"] == id
        error = error_of(await use("run_skill_command", name=own, command="true"))
        assert error["message"] == "typed takes no commands"
        assert error_of(await use(tools, **write, workspace=7))["kind"] == "invalid_input"
        assert error_of(await use(tools, **write, workspace="ws-0"))["kind"] == "not_found"


async def test_a_crash_is_an_error_and_an_exit_is_not(site):
    async with over_http(site, MODERN) as client:

        async def run(code):
            arguments = {"script": "scripts/run.py", "stdin": code}
            result = await client.call_tool(named(site, "tools"), arguments)
            return result.is_error, result.structured_content["exit_code"]

        assert await run("sys.exit(3)") == (False, 3)
        assert await run("1 / 0") == (True, 1)
        assert await run("import os; os.kill(os.getpid(), 9)") == (True, 137)


async def test_long_output_is_cut_and_the_note_leads_to_the_rest(site):
    tools, own = named(site, "tools"), named(site, "typed")
    lines = "".join(f"行 {n}\n" for n in range(20_000))
    code = "for n in range(20_000): print('行', n)\nopen('big', 'wb').write(bytes([255]) * 90_000)"
    async with over_http(site, MODERN) as client:
        use = using(client)
        result = await use(tools, script="scripts/run.py", stdin=code)
        reply = result.structured_content
        assert reply["stdout"].startswith("行 0\n") and reply["stdout"].endswith("行 19999\n")
        assert (reply["files"], reply["changed"]) == ({}, ["big"])
        path = re.search(r"\.outputs/\S+\.txt", reply["truncated"])[0]
        assert await read_all(use, reply["workspace"], path) == lines
        links = {link.name: link.uri for link in of_type(result, "resource_link")}
        [big] = (await client.read_resource(links["big"])).contents
        assert base64.b64decode(big.blob) == b"\xff" * 90_000

        id = reply["workspace"]
        command = "head -c 3000000 /dev/urandom >&2; echo done"
        reply = facts_of(await use("run_skill_command", name=tools, command=command, workspace=id))
        path = re.search(r"\.outputs/\S+\.bin", reply["truncated"])[0]
        assert (reply["workspace"], reply["stdout"]) == (id, "done\n")
        listing = facts_of(await use("list_workspace_files", workspace=id))
        assert listing["files"][path] == 3_000_000

        rows = {"rows": list(range(30_000)), "count": 30_000}
        code = "{'rows': list(range(30_000)), 'count': 30_000}"
        output = (await use(own, code=code)).structured_content
        assert output["count"] == 30_000 and output["rows"][:1000] == rows["rows"][:1000]
        path = re.search(r"\.outputs/\S+\.json", output["truncated"])[0]
        assert json.loads(await read_all(use, output["workspace"], path)) == rows

        broken = await use(own, code="{'code': 'x' * 60_000}")
        assert error_of(broken)["kind"] == "output_too_large" and not broken.structured_content
        assert "All of it is in .outputs/" in broken.content[1].text

    async with over_http(site, MODERN, {"X-Skill-Whole-Output": "true"}) as client:
        assert (await client.call_tool(own, {"code": code})).structured_content == rows


async def test_the_bridge_can_ask_for_whole_outputs(serve):
    serve.put("long", typed("return {'text': 'é' * 200_000}"))
    async with over_stdio(serve, MODERN, "--whole-output") as client:
        assert (await client.call_tool("long")).structured_content == {"text": "é" * 200_000}


async def test_images_are_images_and_other_binary_files_are_links(site):
    tools, large = named(site, "tools"), PNG + bytes(5 * 2**20)
    files = {"a b?.png": PNG, "large.png": large, "fake.png": "text", "half.png": large[:400_000]}
    id = RemoteWorkspace(site, files).id
    async with over_http(site, MODERN) as client:
        use = using(client)
        read = await use("read_workspace_file", workspace=id, path="a b?.png")
        [image] = of_type(read, "image")
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
        assert await read_all(use, id, "fake.png") == "text"

        command = 'for f in *.png; do cp "$f" "2 $f"; done; cp half.png 3.png'
        result = await use("run_skill_command", name=tools, command=command, workspace=id)
        shown = [base64.b64decode(part.data) for part in of_type(result, "image")]
        assert shown == [PNG, files["half.png"]]
        links = {link.name: link.uri for link in of_type(result, "resource_link")}
        [small] = (await client.read_resource(links["2 a b?.png"])).contents
        assert (small.mime_type, base64.b64decode(small.blob)) == ("image/png", PNG)

        code = f"open('x.png', 'wb').write({PNG!r})"
        assert of_type(await use(tools, script="scripts/run.py", stdin=code), "image") == [image]

        read = await use("read_workspace_file", workspace=id, path="large.png")
        [link] = of_type(read, "resource_link")
        with pytest.raises(MCPError, match=r"add \?offset=0"):
            await client.read_resource(link.uri)
        parts = [await client.read_resource(f"{link.uri}?offset={at}") for at in (0, 4 * 2**20)]
        assert b"".join(base64.b64decode(part.contents[0].blob) for part in parts) == large


async def test_the_largest_results_stay_under_the_stated_size(shared_serve):
    picture = PNG.ljust(600_000, b"\0")
    files = {f"references/{n}-{'x' * 200}.md": "" for n in range(300)}
    shared_serve.provide({"many": RUNS_STDIN | files | {"assets/a.png": picture}})
    code = """
import os, shutil
shutil.copy(os.environ['SKILL_DIR'] + '/assets/a.png', 'a.png')
folder = '/'.join(['\\x01' * 250] * 2)
os.makedirs(folder)
for n in range(50): open(f'{folder}/{n}', 'wb').write(bytes(700_000 * (n < 6)))
for stream in (sys.stdout, sys.stderr): stream.write('"' * 10**6)
"""
    async with over_http(shared_serve, MODERN) as client:
        use = using(client)
        result = await use("many", script="scripts/run.py", stdin=code, workspace="new")
        assert facts_of(result)["exit_code"] == 0
        assert len(result.model_dump_json()) > 900_000 and len(of_type(result, "image")) == 1
        assert "Only the start of `changed`" in facts_of(result)["truncated"]
        listing = await use("list_workspace_files", workspace=facts_of(result)["workspace"])
        assert "read on with offset" in facts_of(listing)["note"]
        assert "truncated" in json.loads((await use("read_skill", name="many")).content[1].text)
        [image] = (await use("read_skill", name="many", path="assets/a.png")).content
        assert base64.b64decode(image.data) == picture


async def test_parallel_edits_all_land_and_a_listing_is_paged(site):
    words = [f"word{n};" for n in range(6)]
    async with over_http(site, MODERN) as client:
        use = using(client)
        first = await use("write_workspace_file", path="a.txt", content="".join(words))
        at = {"workspace": facts_of(first)["workspace"]}
        edits = (
            use("edit_workspace_file", path="a.txt", old_text=word, new_text=word.upper(), **at)
            for word in words
        )
        assert [result.is_error for result in await asyncio.gather(*edits)] == [False] * 6
        assert await read_all(use, at["workspace"], "a.txt") == "".join(words).upper()

        await use("write_workspace_file", path="b", content="/wA=", base64=True, **at)
        command = "od -An -tx1 b; mkdir many; touch many/{100..349}"
        ran = await use("run_skill_command", name=named(site, "tools"), command=command, **at)
        assert facts_of(ran)["stdout"].split() == ["ff", "00"]
        page = facts_of(await use("list_workspace_files", path="many", **at))
        assert page["note"] == "50 more: read on with offset 200."
        rest = facts_of(await use("list_workspace_files", path="many", offset=200, **at))
        assert [*page["files"], *rest["files"]] == [f"many/{n}" for n in range(100, 350)]

        for path in ("../x", "/etc/x", "", "."):
            refused = await use("write_workspace_file", path=path, content="x", **at)
            assert error_of(refused)["kind"] == "invalid_input"
            assert error_of(await use("delete_workspace_file", path=path, **at))


async def test_a_job_gives_the_workspace_that_it_made_and_works_in_one(shared_site):
    shared_site.provide({"job": RUNS_STDIN}, settings=SHELL | {"mode": "job"})
    job, code = named(shared_site, "job"), "open('big', 'wb').write(bytes(5_000_000))"
    async with over_http(shared_site, MODERN) as client:
        use = using(client)
        made = await use(job, script="scripts/run.py", stdin=code)
        assert [link.size for link in of_type(made, "resource_link")] == [5_000_000]
        id = facts_of(made)["workspace"]
        counted = await use("run_skill_command", name=job, command="wc -c <big", workspace=id)
        assert facts_of(counted)["stdout"] == "5000000\n"


async def test_a_person_confirms_a_command_in_a_new_workspace(serve):
    serve.deploy("guide", GUIDE, SHELL | {"confirm": True})
    user = person(("accept", True))
    async with over_http(serve, MODERN, elicitation_callback=user) as client:
        result = await client.call_tool(
            "run_skill_command", {"name": "guide", "command": "echo hi"}
        )
        at = {"workspace": facts_of(result)["workspace"], "path": "a"}
        await client.call_tool("write_workspace_file", at | {"content": ""})
        assert len((await client.call_tool("read_workspace_file", at)).content) == 1
        await client.call_tool("run_skill_command", {"name": "nothing", "command": "true"})
    assert '"command": "echo hi"' in user.asked[0]
    lines = [json.loads(line) for line in serve.log().splitlines() if '"audit"' in line]
    assert [(line["action"], line["outcome"], "workspace" in line) for line in lines[-5:]] == [
        ("call", "confirmation_required", False),
        ("call", "ok", True),
        ("write_workspace", "ok", True),
        ("read_workspace", "ok", True),
        ("call", "not_found", False),
    ]


async def test_another_caller_finds_no_such_workspace(cluster):
    at = {"workspace": RemoteWorkspace(cluster, {"a": "secret"}).id, "path": "a"}
    async with over_http(cluster, MODERN, cluster.caller("stranger")) as client:
        for tool, more in {
            "list_workspace_files": {},
            "read_workspace_file": {},
            "write_workspace_file": {"content": "x"},
            "edit_workspace_file": {"old_text": "secret", "new_text": "x"},
            "delete_workspace_file": {},
        }.items():
            assert error_of(await client.call_tool(tool, at | more))["kind"] == "not_found"
        with pytest.raises(MCPError, match="no such workspace"):
            await client.read_resource(f"workspace://{at['workspace']}/a")
