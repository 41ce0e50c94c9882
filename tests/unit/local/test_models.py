"""The file of --models."""

import pytest

from skill_operator.contract.text import TextError
from skill_operator.local.models import read_models

SMALL = "- name: small\n  url: http://a.test/v1\n  contextLength: 4096\n"


def read(tmp_path, text):
    (tmp_path / "models.yaml").write_text(text)
    return read_models(tmp_path / "models.yaml", {"KEY": "s3cret\n"})


@pytest.mark.parametrize("start", ["", "models:\n", "idleSeconds: 5\nmodels:\n"])
def test_a_list_is_read_as_it_was_written(tmp_path, start):
    more = "  model: 3.10\n  streaming: no\n  provider:\n  api_key_env: KEY\n"
    models = read(tmp_path, start + SMALL + more)
    [small] = models.endpoints
    assert (small.model, small.streaming, small.context_length) == ("3.10", False, 4096)
    assert models.key_of(small) == "s3cret" and "s3cret" not in repr(models)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "Expected a list"),
        ("name: small", 1, "Expected a list"),
        ("- small", 1, "Expected a model"),
        ("- {name: a, contextLength: 1}", 1, "lacks url"),
        (SMALL + SMALL, 4, "Two models"),
        (SMALL + "  context_length: 1", 4, "twice"),
        (SMALL + "  streamng: true", 4, "streaming"),
        (SMALL + "  apiKey: s3cret", 4, "apiKeyEnv"),
        (SMALL + "  apiKeyEnv: s3cret", 1, "--env-file"),
        (SMALL + "  apiKeySecret: openai", 1, "apiKeyEnv"),
        (SMALL.replace("4096", "4k"), 3, "such as 128000"),
        (SMALL.replace("//", "//me:s3cret@"), 2, "no login"),
    ],
)
def test_a_mistake_names_its_line_and_no_key(tmp_path, text, line, words):
    with pytest.raises(TextError, match=words) as raised:
        read(tmp_path, text)
    assert raised.value.at.line == line and "s3cret" not in raised.value.message


def test_a_missing_file(tmp_path):
    with pytest.raises(TextError, match="No such file"):
        read_models(tmp_path / "none.yaml", {})
