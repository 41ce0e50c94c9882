"""The four kinds as pydantic models. The CRDs are generated from them."""
