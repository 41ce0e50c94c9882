"""Reaches the OpenAI-compatible APIs of language models, for the skills that may use them."""
