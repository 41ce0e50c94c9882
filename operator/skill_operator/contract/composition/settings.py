"""The settings with which a skill builds on other skills and on models, and their mocks."""

import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field

from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import Seconds
from skill_operator.contract.names import kubernetes_name

MAX_DEPENDENCIES = 50
MAX_NESTING = 5
"""How many calls deep a chain of skills may go, below the one that was called first."""
_REFERENCE = re.compile(r"(?:([a-z0-9][-a-z0-9]{0,62})/)?(\w[-\w.]{0,99}) ?([<>=!~][ -~]{1,99})?")
_STALE_SECONDS = 3600


class SkillReference(NamedTuple):
    """Names another skill, as in `sales/lookup-v2>=2.1`."""

    namespace: str
    """Empty for the namespace of the skill that holds the reference."""
    name: str
    versions: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")

    def __str__(self) -> str:
        return self.path + self.versions


@lru_cache(maxsize=4096)
def reference(text: str) -> SkillReference:
    """Reads a reference. Raises ValueError."""
    found = _REFERENCE.fullmatch(text.strip())
    try:
        versions = SpecifierSet(found[3] or "") if found else None
    except InvalidSpecifier:
        versions = None
    if not found or versions is None:
        form = "a skill's name, such as lookup-v2, lookup-v2>=2.1,<3 or sales/lookup-v2"
        raise ValueError(f"{text[:80]!r} is not {form}")
    return SkillReference(found[1] or "", kubernetes_name(found[2]), str(versions))


@lru_cache(maxsize=4096)
def in_range(version: str | None, versions: str) -> bool:
    """Compares only a version's numbers, so that 2.1.0-beta counts as 2.1.0."""
    numbers = re.match(r"[0-9]+(\.[0-9]+)*", version or "")
    return not versions or bool(numbers and numbers[0] in SpecifierSet(versions))


def _alias(text: str) -> str:
    if not re.fullmatch(r"/?\w[-\w.]{0,62}", text):
        raise ValueError(f"{text[:80]!r} is not one word, such as /weather")
    return kubernetes_name(text.removeprefix("/"))


def _stale_seconds(value: object) -> object:
    return {"true": _STALE_SECONDS, "false": None}.get(str(value).lower(), value)


Reference = Annotated[str, AfterValidator(lambda text: str(reference(text)))]
Alias = Annotated[str, AfterValidator(_alias)]


class CacheSettings(Model):
    ttl: Seconds
    """How long a success is reused, in seconds or as `5m`."""
    shared: bool = False
    """One caller's result is reused for all callers."""
    stale_if_error: Annotated[Seconds | None, BeforeValidator(_stale_seconds)] = None
    """How much longer it is reused when a new call fails. True means an hour."""


class ModelRequirements(Model):
    min_context_length: int = Field(0, ge=0)
    """The fewest tokens that a model's context must hold."""
    supports_streaming: bool = False
    """Only a model that can stream its replies will do."""
    preferred_providers: list[Annotated[str, Field(max_length=100)]] = Field([], max_length=20)
    """The providers, or models, to try first, in this order."""


class SkillMock(Model):
    """A canned result for the calls of one skill."""

    skill: Reference
    input: dict[str, Any] = {}
    """It answers only calls that have these fields with these values."""
    output: str | None = None
    """The output, as JSON text."""
    error: str | None = None
    """The code with which the call fails, in the place of an output."""
    message: str = "A mock failed this call."


class ModelMock(Model):
    """A canned reply for chat completions."""

    reply: str | dict[str, Any]
    """The text, or a whole message such as one with tool calls."""
    contains: str = ""
    """It answers only requests with this text in a message."""
