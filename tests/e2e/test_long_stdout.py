"""With `X-Skill-Spill`, a script's long stdout becomes a file in its workspace."""

import pytest

from tests.harness.composition import calling, result_of
from tests.harness.site import body_of, refusal
from tests.harness.workspaces import GUIDE, RemoteWorkspace

SPILL = {"X-Skill-Spill": "true"}
COUNT = GUIDE | {
    "count.py": "import sys\nfor n in range(int(sys.argv[1])): sys.stdout.write(f'{n}\\n')\n"
}


@pytest.fixture
def site(shared_site):
    shared_site.provide({"count": COUNT, "parent": calling("count", workspace=True)})
    return shared_site


def count(workspace, lines, headers=SPILL):
    return workspace.call("count", headers, script="count.py", args=[str(lines)])


def numbers(lines):
    return "".join(f"{n}\n" for n in range(lines))


def test_only_a_long_stdout_is_spilled_and_it_replaces_no_file(site):
    workspace = RemoteWorkspace(site, {"stdout.txt": "mine"})
    short = body_of(count(workspace, 3))
    assert (short["stdout"], short["changed"], "stdout_file" in short) == (numbers(3), [], False)
    long = body_of(count(workspace, 800_000))
    assert (long["stdout"], long["stdout_file"]) == ("", "stdout-2.txt")
    assert workspace.contents() == {"stdout.txt": "mine", "stdout-2.txt": numbers(800_000)}
    assert refusal(count(workspace, 800_000, {})) == (502, "output_too_large")


def test_a_nested_call_still_gives_its_parent_all_of_stdout(site):
    code = "len(call('count', script='count.py', args=['50000'])['stdout'])"
    headers = RemoteWorkspace(site).header | SPILL
    assert result_of(site, code, headers=headers) == len(numbers(50_000))
