"""A runner parses a script on request, as it is or as it was, and runs none of it."""

import base64
import shutil

import pytest

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "raise SystemExit(3)", "x = 1\nreturn"),
        ("bin/tool", "#!/usr/bin/env python3\nraise SystemExit(3)", "#!/usr/bin/python\n)"),
        ("a.sh", "exit 3\nls !(x)", "true\nfi"),
        pytest.param("a.js", "#!/usr/bin/env node\nreturn f()", "f()\n)", marks=needs_node),
        pytest.param("esm/a.js", "export default f()", "export let a\n)", marks=needs_node),
    ],
)
def test_the_line_of_a_syntax_error(start, name, good, bad):
    files = {name: good, "esm/package.json": '{"type": "module"}'}
    runner = start(files, shape="script", entrypoint=None, scripts=[name])

    def lines(**request):
        [answer] = runner.request("/parse", {"file": name, **request})[1]
        return [(problem["file"], problem["line"]) for problem in answer["problems"]]

    assert lines() == []
    assert lines(base64=base64.b64encode(good.encode()).decode()) == []
    assert lines(base64=base64.b64encode(bad.encode()).decode()) == [(name, 2)]


def test_a_script_whose_interpreter_is_missing_has_no_syntax_error(start):
    runner = start({"a": "#!/usr/bin/env absent\n)"}, shape="script", entrypoint=None)
    assert runner.request("/parse", {"file": "a"}) == (200, [{"problems": []}])
