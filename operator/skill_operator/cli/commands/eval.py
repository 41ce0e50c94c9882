"""`skillctl eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import embedding_options
from skill_operator.cli.options import Json
from skill_operator.cli.output import MISUSED, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.catalog.search.embeddings import EmbeddingIndex

Case = tuple[str, list[str]]
"""A request, and every skill that would serve it."""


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

    cases, texts = _cases(file), searchable_texts(folder)
    if unknown := {name for _, names in cases for name in names} - {name for _, name in texts}:
        fail(f"{file} names skills that {folder} lacks: {', '.join(sorted(unknown))}", MISUSED)
    embedding_index = embedding_options.load_embedding_index(embeddings_model, embeddings_url)
    results = list(zip(cases, asyncio.run(_search(cases, texts, embedding_index)), strict=True))
    recall = {
        depth: sum(bool(set(names) & set(found[:depth])) for (_, names), found in results)
        / len(cases)
        for depth in (1, 5)
    }
    misses = [
        {"request": request, "skills": names, "found": found}
        for (request, names), found in results
        if not set(names) & set(found)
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


def _cases(file: Path) -> list[Case]:
    from skill_operator.catalog.search.ranking import MAX_QUERY
    from skill_operator.contract import yaml_tree
    from skill_operator.contract.text import TextError

    try:
        documents = yaml_tree.read_file(file)
    except OSError as error:
        fail(f"cannot read {file}: {error}", MISUSED)
    except TextError as error:
        fail(f"cannot read {error}", MISUSED)
    if len(documents) != 1 or not documents[0].items:
        fail(f"{file} must be a list of {{request: TEXT, skills: [NAME, ...]}}", MISUSED)
    cases = []
    for number, entry in enumerate(documents[0].items, 1):
        where = f"{file}, line {entry.at.line}"
        match entry.as_written():
            case {"request": str(request)} if not 0 < len(request.strip()) <= MAX_QUERY:
                fail(f"{where}: request {number} must have 1 to {MAX_QUERY} characters", MISUSED)
            case {"request": str(request), "skills": str(name)} if name:
                cases.append((request, [name]))
            case {"request": str(request), "skills": [_, *_] as names}:
                cases.append((request, [str(name) for name in names]))
            case _:
                fail(f"{where}: entry {number} needs a `request` and its `skills`", MISUSED)
    return cases


def searchable_texts(folder: Path) -> "dict[ObjectKey, str]":
    from skill_operator.catalog.search.ranking import searchable_text
    from skill_operator.loader.folder import discover

    texts: dict[ObjectKey, str] = {}
    skills = discover(folder) or fail(f"there is no skill.md in or below {folder}", MISUSED)
    for skill in skills:
        loaded = skill.load()
        if (found := loaded.definition) and found.live.enabled:
            text = searchable_text(loaded.name, found.contract, found.live.tags)
            texts.setdefault(ObjectKey("", loaded.name), text)
    if left_out := len(skills) - len(texts):
        note(f"warning: {left_out} left out for an error, a repeated name or `enabled: false`")
    return texts


async def _search(
    cases: list[Case], texts: "dict[ObjectKey, str]", embedding_index: "EmbeddingIndex | None"
) -> list[list[str]]:
    from skill_operator.catalog.search.embeddings import EmbeddingError
    from skill_operator.catalog.search.ranking import SkillSearch

    finder = SkillSearch(embedding_index)
    try:
        if embedding_index:
            await embedding_index.add(texts.values())
    except EmbeddingError as error:
        fail(str(error))
    found = [[name for _, name in await finder.rank(request, texts, 5)] for request, _ in cases]
    # A gateway goes on with keywords alone, but these figures would be passed off as the model's.
    return (
        fail(embedding_index.last_error)
        if embedding_index and embedding_index.last_error
        else found
    )
