"""Declares the options that add embeddings to search, and loads the model that they name."""

from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.cli.output import USAGE_ERROR, fail

if TYPE_CHECKING:
    from skill_operator.catalog.search.embeddings import EmbeddingIndex

Model = Annotated[
    str | None,
    typer.Option(
        envvar="SKILLCTL_EMBEDDINGS_MODEL",
        help="Search by meaning too: an ONNX model's folder or Hugging Face name, "
        "or the model to ask --embeddings-url for.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        envvar="SKILLCTL_EMBEDDINGS_URL",
        help="An OpenAI-compatible API. Its key is read from SKILL_EMBEDDINGS_API_KEY.",
    ),
]


def load_embedding_index(model: str | None, url: str | None) -> "EmbeddingIndex | None":
    if not model:
        if url:
            fail("--embeddings-url needs --embeddings-model", USAGE_ERROR)
        return None
    if url and (not url.startswith(("http://", "https://")) or "@" in url.split("/")[2]):
        fail(
            "--embeddings-url must start with http:// or https:// and hold no password", USAGE_ERROR
        )

    from skill_operator.api.platform import Embeddings
    from skill_operator.catalog.search.embeddings import EmbeddingError
    from skill_operator.catalog.search.ranking import embedding_index_for

    try:
        return embedding_index_for(Embeddings(model=model, url=url or ""))
    except EmbeddingError as error:
        fail(str(error))
