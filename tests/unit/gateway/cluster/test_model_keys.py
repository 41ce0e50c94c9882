"""A model's key is read from its mounted Secret for each request."""

from skill_operator.api.models import ModelEndpoint
from skill_operator.gateway.cluster import model_keys


def test_a_key_can_appear_and_be_rotated(tmp_path, monkeypatch):
    monkeypatch.setattr(model_keys, "_FOLDER", tmp_path)
    endpoint = ModelEndpoint(name="a", url="http://a.test", context_length=1, api_key_secret="s")
    assert model_keys.mounted_key(endpoint) is None
    for key in ("first", "second"):
        (tmp_path / "s").write_text(f"{key}\n")
        assert model_keys.mounted_key(endpoint) == key
