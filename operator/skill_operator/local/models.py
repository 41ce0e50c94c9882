"""Reads the file of `--models`, which stands in for the chart's `models` and their Secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from skill_operator.api.models import ModelAccess, ModelEndpoint
from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Place, quote, suggestion
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node

EVERY_MODEL = ModelAccess(models=["*"])
"""No policy applies on this computer."""
_KEYS = [to_camel(name) for name in ModelEndpoint.model_fields]
_FORMS = {
    "name": "Use up to 100 letters, digits and -_.:/@",
    "url": "Use a base such as https://api.openai.com/v1, with no login and no query",
    "contextLength": "Use a number of tokens, such as 128000",
    "streaming": "Use true or false",
    "timeoutSeconds": "Use a number of seconds, such as 120",
}
_EXAMPLE = "- {name: small, url: 'http://localhost:8080/v1', contextLength: 8192}"


@dataclass(frozen=True)
class LocalModels:
    endpoints: list[ModelEndpoint] = field(default_factory=list)
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The key of each model that has one, by the model's name."""

    def key_of(self, endpoint: ModelEndpoint) -> str | None:
        return self.keys.get(endpoint.name)


def read_models(path: Path, variables: Mapping[str, str]) -> LocalModels:
    """Reads a list of models, bare or under `models:`. Raises TextError, also for an OSError."""
    endpoints: dict[str, ModelEndpoint] = {}
    keys = {}
    for entry in _entries(path):
        endpoint = _endpoint(entry)
        if endpoint.name in endpoints:
            message = f"Two models are named {endpoint.name}. Rename one, and set its `model`."
            raise TextError(entry.at, message)
        endpoints[endpoint.name] = endpoint
        if endpoint.api_key_env or endpoint.api_key_secret:
            keys[endpoint.name] = _key(endpoint, variables, entry.at)
    return LocalModels(list(endpoints.values()), keys)


def _entries(path: Path) -> list[Node]:
    try:
        documents = yaml_tree.read_file(path) or [Node(None, Place(str(path)))]
    except OSError as error:
        raise TextError(Place(str(path)), f"The file cannot be read: {error.strerror}.") from None
    lists = [document.entries.get("models", document) for document in documents]
    for each in lists:
        if not isinstance(each.value, list):
            raise TextError(each.at, f"Expected a list of models, such as: {_EXAMPLE}")
    return [entry for each in lists for entry in each.items]


def _endpoint(entry: Node) -> ModelEndpoint:
    if not entry.entries:
        raise TextError(entry.at, f"Expected a model, such as: {_EXAMPLE}")
    nodes: dict[str, Node] = {}
    for written, node in entry.entries.items():
        key = to_camel(written)
        if key not in _KEYS:
            hint = suggestion(key, _KEYS) or f" Use {', '.join(_KEYS)}."
            raise TextError(node.at, f"{quote(written)} is not a field of a model.{hint}")
        if key in nodes:
            raise TextError(node.at, f"This model has {key} twice. Keep one.")
        nodes[key] = node
    given = {key: node.as_written() for key, node in nodes.items() if node.value is not None}
    try:
        return ModelEndpoint.model_validate(given)
    except ValidationError as failure:
        key = to_camel(str(failure.errors()[0]["loc"][0]))
    # The value is not quoted, since a URL may hold a password.
    problem = f"{key} is not valid" if key in given else f"This model lacks {key}"
    raise TextError(nodes.get(key, entry).at, f"{problem}. {_FORMS.get(key, 'Use plain text')}.")


def _key(endpoint: ModelEndpoint, variables: Mapping[str, str], at: Place) -> str:
    if not endpoint.api_key_env:
        message = "apiKeySecret works only on a cluster. Add apiKeyEnv, with a variable's name."
        raise TextError(at, message)
    if key := variables.get(endpoint.api_key_env, "").strip():
        return key
    # The variable is not quoted, since people paste the key itself there.
    problem = f"The variable that apiKeyEnv names for {endpoint.name} is not set"
    raise TextError(at, f"{problem}. Export it, or put it in --env-file.")
