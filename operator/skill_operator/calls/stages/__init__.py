"""The stages that a call passes before it is executed. `calls/pipeline.py` gives their order."""
