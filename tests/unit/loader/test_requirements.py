"""Requirements are gathered from wherever authors write them, and only plain ones pass."""

import pytest

from skill_operator.api.platform import Platform
from skill_operator.controller.resources.runtime import custom_image
from skill_operator.loader.load import load
from tests.harness.skills import as_bytes, typed
from tests.harness.world import revision


def test_all_three_places_count():
    files = typed("return {}", dependencies={"python": ["rich >= 13"]})
    files["run.py"] = (
        '# /// script\n# dependencies = ["httpx", "rich>=13"]\n# ///\n' + files["run.py"]
    )
    files["requirements.txt"] = "\ufeff# mine\r\n\r\nPyYAML==6.0  # why\r\n"
    wanted = load(as_bytes(files), "a").definition.settings.dependencies.python
    assert wanted == ["PyYAML==6.0", "httpx", "rich>=13"]


@pytest.mark.parametrize("ending", ["\r\n", "\r", "  \n"])
def test_a_script_header_is_read_whatever_ends_its_lines(ending):
    files = typed("return {}")
    header = '\ufeff# /// script\n# dependencies = ["rich"]\n# ///\n'
    files["run.py"] = header.replace("\n", ending) + files["run.py"]
    assert load(as_bytes(files), "a").definition.settings.dependencies.python == ["rich"]


def test_requirements_that_powershell_saved_are_refused_for_their_encoding():
    files = as_bytes(typed("return {}")) | {"requirements.txt": "rich\r\n".encode("utf-16")}
    [error] = load(files, "a").errors
    assert (error.file, error.code) == ("requirements.txt", "encoding")


@pytest.mark.parametrize(
    "line",
    [
        "--index-url https://example.com",
        "-e .",
        "-r other.txt",
        "a @ https://example.com/a.whl",
        "git+https://example.com/a",
        "./vendor/a",
        "a-1-py3-none-any.whl",
        "a==1 --hash=sha256:00",
    ],
)
def test_urls_paths_and_options_are_refused(line):
    files = typed("return {}") | {"requirements.txt": f"fine\n{line}\n"}
    [error] = load(as_bytes(files), "a").errors
    assert (error.file, error.line, error.code) == ("requirements.txt", 2, "requirement")


@pytest.mark.parametrize(
    ("settings", "image"),
    [
        ({"entrypoint": "run.sh"}, None),
        ({"entrypoint": "run.mjs"}, "mirror.test/library/node:22"),
        ({"entrypoint": "run.js", "image": "team/tool:1"}, "mirror.test/team/tool:1"),
        ({"image": "example.com:5000/a/b@sha256:00"}, "mirror.test/a/b@sha256:00"),
    ],
)
def test_the_image_that_a_skill_runs_in(settings, image):
    where = {"namespace": "n", "pod": "p", "image": "own"}
    platform = Platform(**where, node_image="node:22", registry_override="mirror.test")
    assert custom_image(revision(**settings), platform) == image
