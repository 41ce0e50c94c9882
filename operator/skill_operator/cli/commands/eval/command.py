"""Declares the options of `skillctl eval`, and runs the measurement that they ask for."""

from pathlib import Path
from typing import Annotated

import typer

from skill_operator.cli import embedding_options
from skill_operator.cli.options import Json, Unconfined
from skill_operator.cli.output import USAGE_ERROR, fail


def eval(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A YAML list of {request: TEXT, skills: [NAME, ...]}."
        ),
    ],
    folder: Annotated[Path, typer.Argument(exists=True, help="The skills to search.")] = Path(),
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[@URL]",
            help="Play the requests through this model, at an OpenAI-compatible API. "
            "The URL defaults to OPENAI_BASE_URL. Repeatable.",
        ),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST=VARIABLE",
            help="The variable that holds a host's API key. OPENAI_API_KEY goes only to the host "
            "of OPENAI_BASE_URL. Repeatable.",
        ),
    ] = None,
    max_turns: Annotated[
        int, typer.Option(min=1, help="How often a model may answer in one request.")
    ] = 8,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="The longest answer. It stops a model that repeats itself.")
    ] = 4096,
    temperature: Annotated[float | None, typer.Option(help="Default: the model's own.")] = None,
    embeddings_model: embedding_options.Model = None,
    embeddings_url: embedding_options.Url = None,
    unconfined: Unconfined = False,
    as_json: Json = False,
) -> None:
    """Report how often search finds the right skills or, with --model, how well models use them."""
    import asyncio

    from skill_operator.catalog.search.embeddings import EmbeddingError
    from skill_operator.cli.commands.eval.cases import read_cases
    from skill_operator.cli.commands.eval.recall import report_recall
    from skill_operator.cli.commands.eval.skills import SearchedSkills, load_skills

    cases, definitions = read_cases(file), load_skills(folder)
    if unknown := {name for case in cases for name in case.wanted} - definitions.keys():
        fail(f"{file} names skills that {folder} lacks: {', '.join(sorted(unknown))}", USAGE_ERROR)
    embedding_index = embedding_options.load_embedding_index(embeddings_model, embeddings_url)
    skills = SearchedSkills(definitions, embedding_index)
    try:
        if not model:
            asyncio.run(report_recall(cases, skills, as_json))
            return
        from skill_operator.cli.commands.eval.chat import read_models
        from skill_operator.cli.commands.eval.comparison import compare_models
        from skill_operator.cli.sandbox_consent import require_sandbox

        parameters: dict[str, float] = {"max_completion_tokens": max_tokens}
        if temperature is not None:
            parameters["temperature"] = temperature
        models = read_models(model, key or [], parameters)
        require_sandbox(unconfined)
        asyncio.run(compare_models(models, cases, skills, max_turns, as_json))
    except EmbeddingError as error:
        fail(str(error))
