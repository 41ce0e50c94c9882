"""Loads the skills of a folder, and searches them as a gateway does."""

from pathlib import Path

from skill_operator.api.revision import Revision
from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route, Target
from skill_operator.catalog.search.embeddings import EmbeddingError, EmbeddingIndex
from skill_operator.catalog.search.ranking import SkillSearch, searchable_text
from skill_operator.cli.output import USAGE_ERROR, fail, note
from skill_operator.contract.definition import Definition
from skill_operator.loader.folder import discover


def load_skills(folder: Path) -> dict[str, Definition]:
    definitions: dict[str, Definition] = {}
    skills = discover(folder)
    if not skills:
        fail(f"there is no skill.md in or below {folder}", USAGE_ERROR)
    left_out = []
    for skill in skills:
        loaded = skill.load()
        if loaded.definition and loaded.definition.live.enabled and loaded.name not in definitions:
            definitions[loaded.name] = loaded.definition
        else:
            left_out.append(loaded.name)
    if left_out:
        why = "an error, a repeated name or `enabled: false`"
        note(f"warning: {len(left_out)} left out for {why}: {', '.join(left_out[:10])}")
    return definitions


def searchable_texts(definitions: dict[str, Definition]) -> list[str]:
    return [searchable_text(name, it.contract, it.live.tags) for name, it in definitions.items()]


class SearchedSkills:
    def __init__(
        self, definitions: dict[str, Definition], embedding_index: EmbeddingIndex | None
    ) -> None:
        self.definitions = definitions
        self.targets = {
            name: Target(Revision("", name, name, name, it.contract, it.settings, ""))
            for name, it in definitions.items()
        }
        status = SkillStatus()
        self._routes = [
            Route(ObjectKey("", name), status, it.live, True, self.targets[name], None, 0)
            for name, it in definitions.items()
        ]
        self._embedding_index = embedding_index
        self._search = SkillSearch(embedding_index)

    async def find(self, query: str) -> list[str]:
        """Returns the names of the best five. Raises EmbeddingError."""
        index = self._embedding_index
        if index:
            await index.add(searchable_texts(self.definitions))
        found = await self._search.find(query, self._routes)
        # A gateway goes on with keywords alone, but these figures would pass for the model's.
        if index and index.last_error:
            raise EmbeddingError(index.last_error)
        return [route.key.name for route in found]
