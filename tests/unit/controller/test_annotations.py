"""The annotations of a skill's ConfigMap read as their writers meant them."""

import pytest

from skill_operator.api import names
from skill_operator.cli.scaffold.configmaps import config_map
from skill_operator.controller.skills.generator import read_mapping
from skill_operator.kube.cached.metadata import Metadata


def read(annotations, name):
    metadata = {"name": "a", "uid": "1", "resourceVersion": "1", "annotations": annotations}
    return read_mapping(Metadata.parse({"metadata": metadata}), name)


@pytest.mark.parametrize(
    "path", ["a/b.py", "docs/😀.md", "说明.md", "a\u2028b", 'say "hi": #1', "x/" * 200 + "y"]
)
def test_the_controller_reads_each_path_that_render_writes(path):
    rendered = config_map("a", None, {"skill.md": b"", path: b""})
    paths = read(rendered["metadata"]["annotations"], names.PATHS_ANNOTATION)
    assert list(paths.values()) == [path]
    assert paths.keys() <= rendered["data"].keys()


def test_a_stored_annotation_with_a_repeated_key_still_opens():
    annotations = {names.SETTINGS_ANNOTATION: "scope: public\nscope: private\n"}
    assert read(annotations, names.SETTINGS_ANNOTATION) == {"scope": "private"}
