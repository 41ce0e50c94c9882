"""Chooses the models that may answer a request, and the order in which to try them."""

from skill_operator.api.models import ModelEndpoint
from skill_operator.models.user import ModelUser


def usable_models(
    endpoints: list[ModelEndpoint], user: ModelUser, named: str | None = None
) -> list[ModelEndpoint]:
    """Puts the named model first, then the skill's preferred providers, then the others."""
    preferred = [name.casefold() for name in user.requirements.preferred_providers]

    def rank(endpoint: ModelEndpoint) -> tuple[bool, bool, int]:
        labels = endpoint.name.casefold(), (endpoint.provider or endpoint.name).casefold()
        places = (place for place, name in enumerate(preferred) if name in labels)
        return named != endpoint.name, named != endpoint.upstream_id, next(places, len(preferred))

    granted = filter(user.access.grants, endpoints)
    return sorted((each for each in granted if each.meets(user.requirements)), key=rank)
