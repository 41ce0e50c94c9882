"""A misspelt key is a warning, unless a guard would be off without it."""

import pytest

from tests.unit.loader.samples import error, manifest, script, typed, warnings


@pytest.mark.parametrize(
    ("files", "meant"),
    [
        (typed("confrim: true"), "confirm"),
        (script("canry: {enabled: true, hash_field: caller}"), "canary"),
        (typed("concurency: false"), "concurrency"),
        (typed("allowed_path: [/data]"), "allowed_paths"),
        (typed("enable: false"), "enabled"),
        (manifest("inputs: [{name: a, type: integer, maximun: 9}]"), "maximum"),
        (manifest("inputs: [{name: a, type: integer, requried: true}]"), "required"),
    ],
)
def test_a_misspelt_guard_is_an_error(files, meant):
    assert f"Did you mean {meant!r}?" in error(files).message


@pytest.mark.parametrize(
    "files",
    [
        typed("enable: true"),
        script("confirmed: by hand"),
        typed("timout: 9"),
        manifest("inputs: [{name: a, type: integer, descripton: A}]"),
        manifest("inputs: []\noutputs: [{name: a, type: integer, maximun: 9}]"),
    ],
)
def test_any_other_is_a_warning(files):
    [warning] = warnings(files)
    assert "is not read" in warning
