"""The language models that a platform offers, and what one skill may use of them."""

from fnmatch import fnmatchcase

from pydantic import Field

from skill_operator.contract.base_model import Model
from skill_operator.contract.composition.settings import ModelRequirements


class ModelEndpoint(Model):
    """One model behind an OpenAI-compatible API."""

    name: str = Field(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.:/@]*$", max_length=100)
    """The name by which policies, skills and metrics know it."""
    provider: str | None = None
    """A label that a skill's `preferred_providers` can name, such as openai."""
    url: str = Field(pattern=r"^https?://[^/@?#\s]+(/[^?#\s]*)?$")
    """The base of the API, such as https://api.openai.com/v1."""
    model: str | None = None
    """The provider's own id for the model. Default: the name."""
    context_length: int = Field(ge=1)
    """How many tokens its context holds."""
    streaming: bool = True
    """It can stream its replies."""
    timeout_seconds: float = Field(120, gt=0, allow_inf_nan=False)
    """How long it may stay silent, before or within a reply."""
    api_key_secret: str | None = None
    """On a cluster, a Secret in the operator's namespace with the key api-key."""
    api_key_env: str | None = None
    """Under skillctl, the variable that holds the key."""

    @property
    def upstream_id(self) -> str:
        return self.model or self.name

    def meets(self, requirements: ModelRequirements) -> bool:
        is_large_enough = self.context_length >= requirements.min_context_length
        return is_large_enough and (self.streaming or not requirements.supports_streaming)


class TokenCaps(Model):
    """The most tokens, of prompts and replies together, that each gateway relays in an hour."""

    skill: int | None = Field(None, ge=0)
    """The cap for one skill, over all its callers. Default: none."""
    caller: int | None = Field(None, ge=0)
    """The cap for each caller of one skill. Default: none."""


class ModelAccess(Model):
    """What the policies let one skill use of the platform's models."""

    models: list[str] = []
    """The models that it may use, by name or pattern."""
    tokens_per_hour: TokenCaps = TokenCaps()
    """The most tokens that it may use in an hour, at each gateway."""

    def grants(self, endpoint: ModelEndpoint) -> bool:
        return any(fnmatchcase(endpoint.name, pattern) for pattern in self.models)
