"""`skillctl eval` measures how well search finds the right skills for a list of requests."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import embedding_options
from skill_operator.cli.options import Json
from skill_operator.cli.output import USAGE_ERROR, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.catalog.search.embeddings import EmbeddingIndex

_RESULTS = 5


class _Case(NamedTuple):
    request: str
    skills: list[str]
    """Every skill that would serve the request."""

    def is_served_by(self, found: list[str]) -> bool:
        return any(name in self.skills for name in found)


def eval(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A YAML list of {request: TEXT, skills: [NAME, ...]}."
        ),
    ],
    folder: Annotated[Path, typer.Argument(exists=True, help="The skills to search.")] = Path(),
    embeddings_model: embedding_options.Model = None,
    embeddings_url: embedding_options.Url = None,
    as_json: Json = False,
) -> None:
    """Report how often search puts a right skill first, and among the first five."""
    import asyncio

    cases = _read_cases(file)
    texts = searchable_texts(folder)
    unknown = {name for case in cases for name in case.skills} - {key.name for key in texts}
    if unknown:
        fail(f"{file} names skills that {folder} lacks: {', '.join(sorted(unknown))}", USAGE_ERROR)
    embedding_index = embedding_options.load_embedding_index(embeddings_model, embeddings_url)
    results = asyncio.run(_search(cases, texts, embedding_index))
    recall = {}
    for depth in (1, _RESULTS):
        hits = sum(case.is_served_by(found[:depth]) for case, found in results)
        recall[depth] = hits / len(cases)
    misses: list[dict[str, Any]] = [
        {"request": case.request, "skills": case.skills, "found": found}
        for case, found in results
        if not case.is_served_by(found)
    ]
    if as_json:
        figures = {f"recall_at_{depth}": share for depth, share in recall.items()}
        say_json({"requests": len(cases), "skills": len(texts), **figures, "misses": misses})
        return
    for miss in misses:
        say(f"missed: {miss['request']}\n  wanted: {', '.join(miss['skills'])}")
        say(f"  found:  {', '.join(miss['found']) or 'nothing'}")
    say(f"requests: {len(cases)}, skills: {len(texts)}")
    say(", ".join(f"recall at {depth}: {share:.2f}" for depth, share in recall.items()))


def _read_cases(file: Path) -> list[_Case]:
    from skill_operator.catalog.search.ranking import MAX_QUERY
    from skill_operator.contract import yaml_tree
    from skill_operator.contract.text import TextError

    try:
        documents = yaml_tree.read_file(file)
    except OSError as error:
        fail(f"cannot read {file}: {error}", USAGE_ERROR)
    except TextError as error:
        fail(f"cannot read {error}", USAGE_ERROR)
    if len(documents) != 1 or not documents[0].items:
        fail(f"{file} must be a list of {{request: TEXT, skills: [NAME, ...]}}", USAGE_ERROR)
    cases = []
    for number, entry in enumerate(documents[0].items, 1):
        where = f"{file}, line {entry.at.line}"
        match entry.as_written():
            case {"request": str(request)} if not 0 < len(request.strip()) <= MAX_QUERY:
                fail(
                    f"{where}: request {number} must have 1 to {MAX_QUERY} characters", USAGE_ERROR
                )
            case {"request": str(request), "skills": str(name)} if name:
                cases.append(_Case(request, [name]))
            case {"request": str(request), "skills": [_, *_] as names}:
                cases.append(_Case(request, [str(name) for name in names]))
            case _:
                fail(f"{where}: entry {number} needs a `request` and its `skills`", USAGE_ERROR)
    return cases


def searchable_texts(folder: Path) -> "dict[ObjectKey, str]":
    from skill_operator.catalog.search.ranking import searchable_text
    from skill_operator.loader.folder import discover

    texts: dict[ObjectKey, str] = {}
    skills = discover(folder)
    if not skills:
        fail(f"there is no skill.md in or below {folder}", USAGE_ERROR)
    for skill in skills:
        loaded = skill.load()
        definition = loaded.definition
        if definition and definition.live.enabled:
            text = searchable_text(loaded.name, definition.contract, definition.live.tags)
            texts.setdefault(ObjectKey("", loaded.name), text)
    if left_out := len(skills) - len(texts):
        note(f"warning: {left_out} left out for an error, a repeated name or `enabled: false`")
    return texts


async def _search(
    cases: list[_Case], texts: "dict[ObjectKey, str]", embedding_index: "EmbeddingIndex | None"
) -> list[tuple[_Case, list[str]]]:
    """Returns each case with the names of the skills that search finds for it."""
    from skill_operator.catalog.search.embeddings import EmbeddingError
    from skill_operator.catalog.search.ranking import SkillSearch

    search = SkillSearch(embedding_index)
    try:
        if embedding_index:
            await embedding_index.add(texts.values())
    except EmbeddingError as error:
        fail(str(error))
    results = []
    for case in cases:
        ranked = await search.rank(case.request, texts, _RESULTS)
        results.append((case, [key.name for key in ranked]))
    # A gateway goes on with keywords alone, but these figures would be passed off as the model's.
    if embedding_index and embedding_index.last_error:
        fail(embedding_index.last_error)
    return results
