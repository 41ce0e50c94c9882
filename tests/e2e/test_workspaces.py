"""Files outlast a call in a workspace, and pass from one skill to the next."""

import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.site import body_of, refusal
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for
from tests.harness.workspaces import GUIDE, SHELL, RemoteWorkspace

APPEND = typed(
    """
    with open("log.txt", "a") as log:
        log.write(request["line"] + "\\n")
    open(os.path.expanduser("~/private"), "w").close()
    if request["line"].startswith("exit"):
        sys.exit(int(request["line"][4:]))
    return {"files": sorted(os.listdir())}
    """,
    {"line": "string"},
    {"files": "array"},
    workspace=True,
)


@pytest.fixture
def site(shared_site):
    shared_site.provide({"guide": GUIDE, "append": APPEND, "echo": echo()}, settings=SHELL)
    return shared_site


@pytest.mark.parametrize(
    ("asked", "status", "sent"),
    [
        ("-2", 206, "bytes 3-4/5"),
        ("-9", 206, "bytes 0-4/5"),
        ("4-9", 206, "bytes 4-4/5"),
        ("5-", 416, "bytes */5"),
        ("7-9", 416, "bytes */5"),
        ("-0", 416, "bytes */5"),
        ("3-1", 200, None),
        ("-", 200, None),
    ],
)
def test_a_range_is_answered_as_http_says(shared_serve, asked, status, sent):
    url = RemoteWorkspace(shared_serve, {"x": "01234"}).at("x")
    reply = shared_serve.http.get(url, headers={"Range": f"bytes={asked}"})
    assert (reply.status_code, reply.headers.get("content-range")) == (status, sent)
    if status == 206:
        assert reply.text == "01234"[int(sent[6]) :]


def test_a_write_sets_the_executable_bit_or_else_keeps_it(shared_serve):
    workspace, http = RemoteWorkspace(shared_serve), shared_serve.http

    def put(bit):
        return http.put(workspace.at("x"), params={} if bit is None else {"executable": bit})

    def patch(bit):
        file = {"base64": ""} | ({} if bit is None else {"executable": bit})
        return http.patch(workspace.url, json={"files": {"x": file}})

    for send in (put, patch):
        for bit, expected in ((True, True), (None, True), (False, False), (None, False)):
            assert send(bit).is_success
            assert workspace.listing()["x"]["executable"] is expected
        assert refusal(send("yes")) == (400, "invalid_input")


def test_a_body_too_large_for_a_workspace_is_told_the_way_in(shared_serve):
    body, http = b" " * (4 * 2**20 + 1), shared_serve.http
    assert "PUT" in http.patch(RemoteWorkspace(shared_serve).url, content=body).json()["hint"]
    error = http.post(f"{shared_serve.url}/mcp", content=body).json()["error"]
    assert "workspace cp" in error["message"]


def test_files_go_in_and_out_under_any_name(site):
    files = {"a b/ü?#%.txt": "one", "line\n": "two", "<b>.html": "two", "empty": "", "c\\d": "x"}
    workspace = RemoteWorkspace(site, files)
    assert workspace.contents() == files
    assert workspace.listing()["line\n"]["sha256"] == hashlib.sha256(b"two").hexdigest()
    assert workspace.bash("cat a*/* line* '<b>.html' empty c?d")["stdout"] == "onetwotwox"

    page = site.http.get(workspace.at("<b>.html"), headers={"Range": "bytes=1-"})
    assert (page.status_code, page.text) == (206, "wo")
    assert page.headers["content-type"] == "application/octet-stream"
    assert page.headers["content-disposition"].startswith("attachment")

    for path in ("%2e%2e/x", "a/%2e%2e/%2e%2e/x", "%2Fetc/x", "a//b", "a%00", "%ff", "n" * 256, ""):
        reply = site.http.put(f"{workspace.url}/files/{path}", content="x")
        assert refusal(reply) == (400, "invalid_input"), path
    assert refusal(workspace.put("empty/x", "x")) == (409, "conflict")
    assert refusal(workspace.put("a b", "x")) == (409, "conflict")

    assert site.http.delete(workspace.at("a b")).status_code == 204
    assert refusal(site.http.get(workspace.at("a b/ü?#%.txt"))) == (404, "not_found")
    assert site.http.delete(workspace.url).status_code == 204
    for gone in (site.http.get(workspace.url), workspace.call("guide", command="true")):
        assert refusal(gone) == (404, "not_found")


def test_many_small_files_are_stored_as_one_step(site):
    workspace = RemoteWorkspace(site, {"old": "old"})
    files = {f"d/{number}": str(number % 40) for number in range(50)}
    reply = site.http.patch(workspace.url, json={"files": files | {"old": {"base64": "bmV3"}}})
    assert reply.status_code == 204
    for bad in ({"../x": ""}, {"x": {"base64": "?"}}, {"x": 1}, {"old/x": ""}):
        reply = site.http.patch(workspace.url, json={"files": {"good": "", **bad}})
        assert reply.status_code in (400, 409)
    assert workspace.contents() == files | {"old": "new"}


def test_each_call_starts_in_what_the_last_one_left(site):
    workspace = RemoteWorkspace(site, {"keep.txt": "k", "old.txt": "o"})
    reply = workspace.bash(
        "mkdir -p out/empty; mv old.txt new.txt; echo 'echo hi' >tool; chmod +x tool;"
        "touch ~/.rc $TMPDIR/scratch"
    )
    assert (reply["changed"], reply["deleted"]) == (["new.txt", "tool"], ["old.txt"])
    assert reply["files"] == {}

    files = body_of(workspace.call("append", line="first"))["files"]
    assert files == ["keep.txt", "log.txt", "new.txt", "out", "tool"]
    body_of(workspace.put("keep.txt", "K"))
    reply = workspace.bash("./tool; cat keep.txt log.txt; ls out; ls -A ~")
    assert (reply["stdout"], reply["changed"]) == ("hi\nKfirst\nempty\n", [])

    # The same size and the same time of modification do not hide a change.
    workspace.bash("cp -p keep.txt ~/was; printf X >keep.txt; touch -r ~/was keep.txt")
    assert workspace.get("keep.txt") == b"X"
    sent = body_of(workspace.call("guide", command="exit 3", files={"sent.txt": "s"}))
    assert (sent["exit_code"], sent["changed"]) == (3, ["sent.txt"])


def test_a_large_file_passes_through_two_skills_whole(site):
    data = random.Random(1).randbytes(21_000_000)
    workspace = RemoteWorkspace(site, {"log.txt": iter([data[:5], data[5:]])})
    body_of(workspace.call("append", line="end"))
    workspace.bash("cp log.txt copy.bin; echo more >>copy.bin")
    assert workspace.get("copy.bin") == data + b"end\nmore\n"


def test_a_call_that_fails_or_is_killed_saves_nothing(site):
    workspace = RemoteWorkspace(site, {"log.txt": "before\n"})
    assert refusal(workspace.call("append", line="exit1")) == (422, "skill_error")
    assert refusal(workspace.call("append", line="exit75")) == (503, "transient")
    flood = workspace.call("guide", command="rm log.txt; touch x; yes")
    assert refusal(flood) == (502, "output_too_large")
    killed = body_of(workspace.call("guide", command="rm log.txt; touch x; kill -KILL $$"))
    assert (killed["crashed"], killed["changed"]) == (True, [])
    assert workspace.contents() == {"log.txt": "before\n"}
    assert workspace.bash("ls; cat *")["stdout"] == "log.txt\nbefore\n"


def test_links_and_special_files_reach_nothing_outside(site):
    workspace = RemoteWorkspace(site, {"dir/inner": "i"})
    reply = workspace.bash(
        "ln -s /etc/passwd leak; rm -r dir; ln -s .. dir; mkfifo pipe; printf x >$'\\xff';"
        "mkdir shut; echo s >shut/in; chmod 0 shut/in shut"
    )
    assert (reply["changed"], reply["deleted"]) == (["\\xff", "shut/in"], ["dir/inner"])
    assert (
        "Special files and links to anything but its files are lost: 'dir' and 2 more."
        in reply["warnings"]
    )
    body_of(workspace.put("dir/planted", "p"))
    listed = workspace.bash("find . ! -type d | LC_ALL=C sort")["stdout"]
    assert listed.split() == ["./\\xff", "./dir/planted", "./shut/in"]


def test_a_link_to_a_file_of_the_workspace_is_saved_as_that_file(site):
    workspace = RemoteWorkspace(site, {"a": "same", "d/b": "same"})
    reply = workspace.bash("ln -sf ../a d/b; echo n >new; ln -s $PWD/new last; ln -s last again")
    assert (reply["changed"], reply["deleted"]) == (["again", "last", "new"], [])
    workspace.bash("echo more >>last")
    expected = {"a": "same", "d/b": "same", "new": "n\n", "again": "n\n", "last": "n\nmore\n"}
    assert workspace.contents() == expected


def test_what_passes_a_limit_is_refused_and_saves_nothing(site):
    workspace = RemoteWorkspace(site, {"a": "a"})
    for command, cause in {
        "truncate -s 100G sparse": "1024 MiB",
        "mkdir -p $(printf 'd/%.0s' {1..70})": "levels deep",
    }.items():
        reply = workspace.call("guide", command=f"rm a; {command}")
        assert refusal(reply) == (413, "workspace_full")
        assert "The call ran" in reply.text and cause in reply.text
    assert workspace.contents() == {"a": "a"}
    assert refusal(workspace.call("echo", id="x")) == (400, "invalid_input")


def test_overlapping_calls_merge_unless_they_clash(site):
    workspace = RemoteWorkspace(site, {"shared": "0"})

    def append(number):
        return workspace.call("guide", command=f"echo {number} >own{number}; printf x >>shared")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: workspace.bash(f"echo {n} >file{n}"), range(8)))
        replies = list(pool.map(append, range(8)))
    saved = [number for number, reply in enumerate(replies) if reply.status_code == 200]
    assert workspace.contents() == {
        "shared": "0" + "x" * len(saved),
        **{f"file{n}": f"{n}\n" for n in range(8)},
        **{f"own{n}": f"{n}\n" for n in saved},
    }
    for error in (reply.json() for reply in replies if reply.status_code != 200):
        assert (error["kind"], error["retryable"]) == ("conflict", False)
        assert "The call ran" in error["message"] and "'shared'" in error["message"]


def test_a_runs_files_are_its_artifacts(site):
    workspace = RemoteWorkspace(site, {"in.txt": "in"})
    key = workspace.header | {"Idempotency-Key": workspace.id}
    given = site.submit("guide", {"command": "cat in.txt in.txt >out.txt"}, key)
    large = site.submit("guide", {"command": "head -c 3000000 /dev/zero >big; echo s >small"})
    small = site.submit("guide", {"command": "echo s >small"})
    of_typed = site.submit("append", {"line": "typed"})

    run = site.run(given)
    assert (run["workspace"], run["artifacts"]) == (workspace.id, ["out.txt"]), run
    assert workspace.get("out.txt") == b"inin"
    elsewhere = RemoteWorkspace(site).header | {"Idempotency-Key": workspace.id}
    repeat = site.call("guide", {"command": "cat in.txt in.txt >out.txt"}, elsewhere)
    assert refusal(repeat) == (409, "conflict")

    waited = site.call("append", {"line": "x"}, {"Idempotency-Key": workspace.id})
    assert site.http.get(f"/workspaces/{waited.headers['x-skill-workspace']}").json()["size"] == 2

    run = site.run(small)
    assert (run["workspace"], run["output"]["files"]) == (None, {"small": "s\n"})
    for id, artifacts, size in ((large, ["big", "small"], 3000000), (of_typed, ["log.txt"], 6)):
        run = site.run(id)
        assert run["artifacts"] == artifacts, run
        file = site.http.get(f"/workspaces/{run['workspace']}/files/{artifacts[0]}")
        assert len(file.content) == size


def test_a_workspace_outlasts_a_swap_and_fits_a_pod_or_is_refused(site):
    site.deploy("swapped", GUIDE, SHELL)
    workspace = RemoteWorkspace(site)
    workspace.bash("head -c 9000000 /dev/urandom >big; echo kept >note", "swapped")
    limits = {"resources": {"limits": {"ephemeral-storage": "40Mi"}}}
    if hasattr(site, "grant"):
        site.grant(maxResources={"ephemeral-storage": "1Gi"})
    site.deploy("swapped", GUIDE, SHELL | limits)

    reply = workspace.call("swapped", command="true")
    assert refusal(reply) == (502, "disk_full")
    assert "Nothing ran" in reply.text and "7 MiB" in reply.text
    site.http.delete(workspace.at("big"))
    assert workspace.bash("cat *", "swapped")["stdout"] == "kept\n"


def test_a_crash_stays_a_result_and_is_audited(shared_serve):
    shared_serve.provide({"guide": GUIDE}, settings=SHELL)
    for id, command in {"raised": "python -c 1/0", "exited": "exit 1"}.items():
        reply = shared_serve.call("guide", {"command": command}, {"X-Request-Id": id})
        assert body_of(reply).get("crashed", False) == (id == "raised")

    def outcomes():
        lines = (json.loads(line) for line in shared_serve.log().splitlines() if '"audit"' in line)
        found = {line["request_id"]: line["outcome"] for line in lines}
        assert (found.get("raised"), found.get("exited")) == ("crashed", "ok")
        return True

    wait_for(outcomes)
