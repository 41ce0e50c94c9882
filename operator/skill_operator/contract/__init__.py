"""The types that describe a skill to every layer: its contract, settings, files and diagnostics.

The package also checks calls against a contract, and reads JSON and YAML. It uses no network and
starts no process. The `loader` package builds these types from an author's files.
"""
