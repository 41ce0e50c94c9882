"""The custom resources as pydantic models, and the names and defaults of an installation.

The CRDs are generated from the models, and the models' docstrings become their descriptions.
"""
