"""Describes a call to the calls that it makes, and signs that as the ticket of its runner.

Any gateway can then admit a nested call, with no memory of the call above it.
"""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import Self

from skill_operator.api.revision import Revision
from skill_operator.api.run import Nesting
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.signing import is_signed
from skill_operator.contract.base_model import Model
from skill_operator.contract.composition.settings import (
    MAX_NESTING,
    ModelRequirements,
    SkillReference,
    reference,
)
from skill_operator.contract.diagnostics import quote, suggestion
from skill_operator.contract.names import kubernetes_name
from skill_operator.graph.graph import GraphNode, SkillGraph


class Parent(Model):
    skill: ObjectKey
    revision: str
    dependencies: list[str]
    models: ModelRequirements | None
    timeout_seconds: float
    caller: str
    """The first caller, for whom every call below is made."""
    confirmed: bool = False
    headers: dict[str, str] = {}
    """The request id and the trace context."""
    nesting: Nesting = Nesting()
    """Its own place among nested calls."""
    workspace: str | None = None
    is_temporary: bool = False
    """True if the workspace is made only once a call needs it."""
    run: str | None = None
    """Its SkillRun, if that holds a Job's slot."""

    @classmethod
    def of(cls, revision: Revision, caller: str, **context: object) -> Self:
        settings = revision.settings
        fields = {
            "skill": ObjectKey(revision.namespace, revision.skill),
            "revision": revision.name,
            "dependencies": settings.dependencies.skills,
            "models": settings.model_requirements,
            "timeout_seconds": settings.timeout_seconds,
            "caller": caller,
        }
        return cls.model_validate(fields | {k: v for k, v in context.items() if v is not None})

    def admit(
        self, graph: SkillGraph, name: str, deadline: float | None
    ) -> tuple[GraphNode, Nesting]:
        """Returns the skill that it calls by this name, and that call's place. Raises a Failure."""
        declared, nesting = self._declarations(name), self.nesting
        node = graph.find(self.skill.namespace, declared[0])
        if not node or not (
            node.key.namespace == self.skill.namespace
            or node.live.scope == "public"
            or str(node.key) in nesting.admitted
        ):
            message = f"there is no skill {declared[0].path} that this caller may use from here"
            hint = "In another namespace, it must admit both the first caller and this namespace."
            if declared[0].namespace in ("", self.skill.namespace):
                hint = f"Deploy it. The status of {self.skill.name} says what is missing."
            raise Failure(ErrorKind.NOT_FOUND, message, hint=hint)
        ancestors = [*nesting.ancestors, str(self.skill)]
        if str(node.key) in ancestors or len(ancestors) > MAX_NESTING:
            message = f"calls may nest {MAX_NESTING} deep, and may not form a cycle"
            raise Failure(ErrorKind.FORBIDDEN, message, hint="`skillctl graph` shows the chain.")
        changes = {
            "ancestors": ancestors,
            "parent_request_id": self.headers.get("X-Request-Id"),
            "versions": ",".join(used.versions for used in declared if used.versions),
            "deadline": deadline,
            "lender": self.run or nesting.lender,
        }
        return node, nesting.model_copy(update=changes)

    def deadline(self, began: float) -> float:
        """Returns the latest time at which it ends, given a time at which it had begun."""
        own = began + self.timeout_seconds
        return min(own, self.nesting.deadline or own)

    def _declarations(self, name: str) -> list[SkillReference]:
        """Reads NAME, NAMESPACE/NAME or NAMESPACE__NAME. A name alone may be of any namespace."""
        namespace, _, own = name.replace("__", "/").rpartition("/")
        used = [reference(text) for text in self.dependencies]
        named = [each for each in used if each.name == kubernetes_name(own)]
        places = [each.namespace or self.skill.namespace for each in named]
        if not namespace:
            namespace = places[0] if len(set(places)) == 1 else self.skill.namespace
        if found := [each for each, place in zip(named, places, strict=True) if place == namespace]:
            return found
        hint = suggestion(name, [each.path for each in used]).strip()
        message = f"{self.skill.name} does not declare the skill {quote(name)}"
        raise Failure(ErrorKind.FORBIDDEN, message, hint=hint or "Add it to `dependencies.skills`.")

    def signed(self, signing_key: bytes, expires: int) -> str:
        fields = self.model_dump_json(exclude_defaults=True).encode()
        return _with_signature(
            signing_key, f"{base64.urlsafe_b64encode(fields).decode()}.{expires}"
        )

    @classmethod
    def verified(cls, token: str, signing_keys: Iterable[bytes]) -> Self | None:
        """Returns the call that a token describes, unless the token is forged or has expired."""
        text = token.rpartition(".")[0]
        if not is_signed(token.encode(), signing_keys, lambda key: _with_signature(key, text)):
            return None
        fields, _, expires = text.partition(".")
        if int(expires) <= time.time():
            return None
        return cls.model_validate_json(base64.urlsafe_b64decode(fields), extra="ignore")


def _with_signature(signing_key: bytes, text: str) -> str:
    return f"{text}.{hmac.digest(signing_key, f'parent/{text}'.encode(), 'sha256').hex()}"
