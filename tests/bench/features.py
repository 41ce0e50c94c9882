"""Times the features that have no benchmark of their own, through HTTP, MCP and the CLI.

The inputs were not made for it: the text is the project's manual, and the files are Python's
standard library. As a script, it takes words that choose the rows.
"""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

from tests.bench.measuring import mcp_request
from tests.harness.commands import ROOT, SKILLCTL, skillctl
from tests.harness.composition import workflow
from tests.harness.registry import Registry
from tests.harness.serve import ServeSite
from tests.harness.skills import typed, write

FRONTS = "HTTP", "MCP", "CLI"
MANUAL = "\n".join(page.read_text() for page in sorted((ROOT / "docs").rglob("*.md")))
LIBRARY = Path(sysconfig.get_path("stdlib"))
QUERY = "keep files between calls"
WHOLE = {"X-Skill-Whole-Output": "true"}
COUNT_FILES = "import os\nprint(sum(len(files) for _, _, files in os.walk('.')))\n"
EVENTS = """
for number in range(request["count"]):
    print("[event] step", json.dumps({"number": number}), flush=True)
return {"done": True}
"""
NESTING = """\
import json, os, sys, urllib.request
url, body = os.environ["SKILL_API"] + "/skills/mirror", b'{"text": "Tea"}'
count = json.load(sys.stdin)["count"]
print(json.dumps({"all": [json.load(urllib.request.urlopen(url, body)) for _ in range(count)]}))
"""
EACH = {"id": "each", "uses": "mirror", "for_each": "inputs.all", "with": {"text": "${{ item }}"}}


@dataclass(frozen=True)
class Size:
    skills: int
    characters: int
    files: int
    items: int
    """Events, steps and nested calls."""
    blob: int


SIZES = {"small": Size(5, 2000, 2, 2, 2**10), "large": Size(300, 2_000_000, 100, 100, 2**26)}


def document(name, text):
    description = json.dumps(" ".join(re.findall(r"\w+", text)[:30]) or name)
    return f"---\nname: {name}\ndescription: {description}\n---\n{text}"


class Scene:
    """A served folder of one size, with a way to send each front a request."""

    def __init__(self, size, scratch, stack):
        self.size, self.scratch, self._stack = size, scratch, stack
        self.text = (MANUAL * 10)[: size.characters]
        sources = itertools.islice(sorted(LIBRARY.glob("[a-l]*/*.py")), size.files)
        self.files = {str(it.relative_to(LIBRARY)): it.read_text("utf-8") for it in sources}
        self.folder, self.data = scratch / "skills", scratch / "data"
        self._serial = itertools.count()
        write(self.data, self.files)
        for name, files in self._skills().items():
            write(self.folder / name, files)

    def _skills(self):
        echo = "return request", {"text": "string"}, {"text": "string"}, [{"text": "Tea"}]
        pages = (MANUAL[start : start + 3000] for start in itertools.count(0, 500))
        parent = typed("", {"count": "integer"}, dependencies={"skills": ["mirror"]})
        guide = {"SKILL.md": document("guide", self.text[:300_000])}
        return {
            **{f"page-{n}": {"SKILL.md": document(f"page-{n}", next(pages))} for n in self._pages},
            "guide": guide | {f"references/{path}.txt": text for path, text in self.files.items()},
            "tool": {"SKILL.md": document("tool", "Counts."), "scripts/count.py": COUNT_FILES},
            "mirror": typed(*echo, aliases=["reflect"]),
            "cached": typed(*echo, cache={"ttl": "1h"}),
            "events": typed(EVENTS, {"count": "integer"}),
            "parent": parent | {"run.py": NESTING},
            "flow": workflow([EACH], {"all": "array"}, {"count": ("integer", "size(steps.each)")}),
        }

    @property
    def _pages(self):
        return range(self.size.skills)

    @cached_property
    def site(self):
        values = self.scratch / "values.yaml"
        values.write_text(json.dumps({"skills": {"tool": {"shell": True}}}))
        options = "--shell", "--values", values
        site = ServeSite(self.folder, self.scratch / "log", *options, quiet=True, bare=True)
        return self._stack.enter_context(closing(site))

    @cached_property
    def registry(self):
        return self._stack.enter_context(closing(Registry(self.scratch / "registry")))

    @cached_property
    def _connection(self):
        connection = HTTPConnection(self.site.url.removeprefix("http://"))
        return self._stack.enter_context(closing(connection))

    @cached_property
    def workspace(self):
        """It holds the folder `data`."""
        return self.served("workspace", "cp", self.data, "new:").strip()

    def new_path(self):
        return self.scratch / f"new-{next(self._serial)}"

    def file_of(self, content):
        (path := self.new_path()).write_bytes(content)
        return path

    def http(self, method, path, body=None, headers=None, *, expect=b""):
        body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        self._connection.request(method, path, body, headers or {})
        response = self._connection.getresponse()
        reply = response.read()
        assert response.status < 300 and expect in reply, reply[:500]
        return reply

    def mcp(self, method, headers=None, *, expect=b"", progress=False, **params):
        body, usual = mcp_request(params.get("name") or params.get("uri", ""), {})
        meta = body["params"]["_meta"] | ({"progressToken": 1} if progress else {})
        body |= {"method": method, "params": params | {"_meta": meta}}
        usual |= {"Mcp-Method": method, "Content-Type": "application/json"}
        reply = self.http("POST", "/mcp", body, usual | (headers or {}), expect=expect)
        assert b'"result":' in reply and b'"isError":true' not in reply, reply[:500]
        return reply

    def tool(self, tool, /, **arguments):
        return self.mcp("tools/call", name=tool, arguments=arguments)

    def served(self, *words):
        return skillctl(*words, "--server", self.site.url)

    def call(self, name, input, expect):
        """Returns the same call for each front."""
        body = json.dumps(input).encode()
        path, arguments = self.file_of(body), {"name": name, "input": input}
        return (
            lambda: self.http("POST", f"/v1/skills/{name}", body, expect=expect),
            lambda: self.mcp(
                "tools/call", WHOLE, name="call_skill", arguments=arguments, expect=expect
            ),
            lambda: self.served("call", name, "--input", f"@{path}"),
        )

    def over_stdio(self, method):
        """Starts `skillctl mcp`, and returns the seconds until it has answered this method."""
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
        hello["clientInfo"] = {"name": "bench", "version": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started = time.perf_counter()
        with subprocess.Popen([SKILLCTL, "mcp", self.folder], text=True, **pipes) as bridge:
            for name, params in ({"initialize": hello} | {method: hello}).items():
                request = {"jsonrpc": "2.0", "id": name, "method": name, "params": params}
                print(json.dumps(request), file=bridge.stdin, flush=True)
                assert "result" in json.loads(bridge.stdout.readline())
            return time.perf_counter() - started

    def start_serving(self, method=None):
        """Returns the seconds until `serve` listens or, with a method, that its first use takes."""
        started, other = time.perf_counter(), object.__new__(Scene)
        with ExitStack() as other._stack:
            other.folder, other.scratch = self.folder, self.new_path()
            other.scratch.mkdir()
            other.http("GET", "/healthz")
            if method:
                started = time.perf_counter()
                other.mcp(method)
            return time.perf_counter() - started


def catalog(it):
    """Each of these functions yields a feature's name, and its action for each front."""
    uri, path = "skill://default/guide", f"references/{max(it.files, key=it.files.get)}.txt"

    def get(path, expect=b""):
        return lambda: it.http("GET", path, expect=expect)

    yield "list", get("/v1/skills", b"guide"), lambda: it.mcp("tools/list"), None
    yield "list as functions", get("/v1/skills?format=openai", b"mirror"), None, None
    yield "OpenAPI", get("/openapi.json", b"mirror"), None, None
    yield (
        "list as Agent Skills",
        get("/.well-known/agent-skills/index.json", b"guide"),
        lambda: it.mcp("skills/list", expect=b"guide"),
        None,
    )
    yield (
        "search",
        get(f"/v1/skills?q={QUERY.replace(' ', '+')}"),
        lambda: it.tool("search_skills", query=QUERY),
        None,
    )
    yield (
        "describe",
        get("/v1/skills/guide", b"references/"),
        lambda: it.tool("read_skill", name="guide"),
        None,
    )
    yield (
        "instructions",
        get("/v1/skills/guide/files/SKILL.md"),
        lambda: it.mcp("resources/read", uri=f"{uri}/SKILL.md"),
        None,
    )
    yield (
        "a skill's file",
        get(f"/v1/skills/guide/files/{path}"),
        lambda: it.mcp("resources/read", uri=f"{uri}/{path}"),
        None,
    )
    yield (
        "a whole skill",
        get("/.well-known/agent-skills/guide/skill.zip", b"PK"),
        lambda: it.mcp("skills/get", uri=f"{uri}/SKILL.md"),
        None,
    )
    yield "list resources", None, lambda: it.mcp("resources/list", expect=b"guide"), None
    yield "list prompts", None, lambda: it.mcp("prompts/list", expect=b"reflect"), None
    yield "get a prompt", None, lambda: it.mcp("prompts/get", name="reflect"), None
    page = [f"/ui/{file.name}" for file in ROOT.glob("operator/*/gateway/ui/static/*")]
    yield "the page's files", lambda: [it.http("GET", path) for path in page], None, None


def calls(it):
    count, text = it.size.items, {"text": it.text}
    yield "call", *it.call("mirror", text, b"text")
    yield "call, cut for a model", None, lambda: it.tool("mirror", **text), None
    yield "cache hit", *it.call("cached", {"text": it.text[:500_000]}, b"text")
    script = {"script": "scripts/count.py", "files": it.files}
    yield "inline files", *it.call("tool", script, b'"exit_code"')
    yield "shell command", *it.call("tool", {"command": "wc -c", "stdin": it.text}, b'"exit_code"')
    yield "workflow", *it.call("flow", {"all": ["Tea"] * count}, b"%d" % count)
    yield "nested calls", *it.call("parent", {"count": count}, b"Tea")
    stream, steps = {"Accept": "text/event-stream"}, {"count": 5 * count}
    yield (
        "events",
        lambda: it.http("POST", "/v1/skills/events", steps, stream, expect=b"done"),
        lambda: it.mcp("tools/call", name="events", arguments=steps, progress=True),
        lambda: skillctl("run", it.folder / "events", "--input", json.dumps(steps)),
    )

    def run():
        input = {"text": it.text[:100_000]}
        made = it.http("POST", "/v1/skills/mirror", input, {"Prefer": "respond-async"})
        it.http("GET", f"/v1/runs/{json.loads(made)['id']}", None, stream, expect=b"Succeeded")

    yield "run", run, None, None


def workspaces(it):
    blob = os.urandom(it.size.blob)
    stored = it.file_of(blob)

    def root():
        return f"/v1/workspaces/{it.workspace}"

    yield (
        "workspace: new",
        lambda: it.http("POST", "/v1/workspaces", b""),
        None,
        lambda: it.served("workspace", "new"),
    )
    yield (
        "workspace: list",
        lambda: it.http("GET", root(), expect=b"data/"),
        lambda: it.tool("list_workspace_files", workspace=it.workspace),
        lambda: it.served("workspace", "ls", it.workspace),
    )
    yield (
        "workspace: upload text",
        lambda: it.http("PUT", f"{root()}/files/text", it.text.encode()),
        lambda: it.tool(
            "write_workspace_file", workspace=it.workspace, path="text", content=it.text
        ),
        None,
    )
    yield (
        "workspace: download text",
        lambda: it.http("GET", f"{root()}/files/text"),
        lambda: it.mcp("resources/read", uri=f"workspace://{it.workspace}/text"),
        None,
    )
    yield (
        "workspace: upload a binary file",
        lambda: it.http("PUT", f"{root()}/files/blob", blob),
        None,
        lambda: it.served("workspace", "cp", stored, f"{it.workspace}:blob"),
    )
    yield (
        "workspace: download a binary file",
        lambda: it.http("GET", f"{root()}/files/blob", expect=blob[:20]),
        None,
        lambda: it.served("workspace", "cp", f"{it.workspace}:blob", it.new_path()),
    )
    yield (
        "workspace: upload a folder",
        lambda: it.http("PATCH", root(), {"files": it.files}),
        None,
        lambda: it.served("workspace", "cp", it.data, "new:"),
    )
    for name, action in {
        "download a folder": lambda: it.served(
            "workspace", "cp", f"{it.workspace}:data", it.new_path()
        ),
        "new, with no server": lambda: skillctl("workspace", "new", "--local"),
    }.items():
        yield f"workspace: {name}", None, None, action


def commands(it):
    cases = json.dumps([{"request": QUERY, "skills": ["guide"]}] * it.size.items).encode()
    mirror, guide, tags = it.folder / "mirror", it.folder / "guide", itertools.count()

    def published(*words):
        return it.registry.skillctl(*(word.format(it.registry.reference("")) for word in words))

    yield "first MCP request", None, lambda: it.start_serving("tools/list"), None
    for name, action in {
        "--help": lambda: skillctl("--help"),
        "init": lambda: skillctl("init", it.new_path()),
        "lint": lambda: skillctl("lint", it.folder),
        "test": lambda: skillctl("test", mirror),
        "bench": lambda: skillctl("bench", mirror, "--seconds", "0.1"),
        "run": lambda: skillctl("run", mirror, "--text", it.text[:50_000]),
        "diff": lambda: skillctl("diff", it.folder, it.folder),
        "graph": lambda: skillctl("graph", it.folder),
        "eval": lambda: skillctl("eval", it.file_of(cases), it.folder),
        "render": lambda: skillctl("render", it.folder / "page-0"),
        "serve, until it listens": it.start_serving,
        "mcp, until initialized": lambda: it.over_stdio("initialize"),
        "mcp, until its tools are listed": lambda: it.over_stdio("tools/list"),
        "status": lambda: it.served("status"),
        "history": lambda: it.served("history", "mirror"),
        "disable and enable": lambda: [it.served(word, "page-0") for word in ("disable", "enable")],
        "push": lambda: published("push", str(guide), f"{{}}guide:{next(tags)}"),
        "pull": lambda: published("pull", "{}guide:0", str(it.new_path())),
        "index": lambda: published("index", "{}index:1", "{}guide:0"),
        "search": lambda: published("search", "{}index:1", "guide"),
    }.items():
        yield f"skillctl {name}", None, None, action


def milliseconds(action, least):
    """The median of the tries after the first. An action that returns a float has timed itself."""
    took, deadline = [], time.perf_counter() + 0.2
    while len(took) < least or (len(took) < 15 and time.perf_counter() < deadline):
        started = time.perf_counter()
        own = action()
        took.append(own if isinstance(own, float) else time.perf_counter() - started)
    return 1000 * statistics.median(took[1:] or took)


def measure(*words):
    table = {}
    for size_name, size in SIZES.items():
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.enter_context(mock.patch.dict(os.environ, XDG_STATE_HOME=str(scratch)))
            scene = Scene(size, scratch, stack)
            assert scene.workspace and scene.mcp("tools/list")
            for group in catalog, calls, workspaces, commands:
                for name, *actions in group(scene):
                    for front, action in zip(FRONTS, actions, strict=True):
                        if action and (not words or any(word in name for word in words)):
                            took = milliseconds(action, least=1 if front == "CLI" else 2)
                            table.setdefault(name, {})[front, size_name] = took
    columns = list(itertools.product(FRONTS, SIZES))
    print("| Milliseconds |", " | ".join(map(", ".join, columns)), "|")
    print("|---" * (1 + len(columns)) + "|")
    for name, took in table.items():
        cells = (f"{took[it]:.{int(took[it] < 10)}f}" if it in took else "" for it in columns)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    measure(*sys.argv[1:])
