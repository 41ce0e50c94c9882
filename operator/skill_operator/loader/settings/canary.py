"""Checks the `canary` setting against the rest of the skill."""

from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.schema.json_schema import Schema, types_of
from skill_operator.loader.settings.configuration import Configuration


def check_not_exclusive(configuration: Configuration, report: Report) -> None:
    settings, live = configuration.settings, configuration.live
    if settings and live and settings.exclusive and live.canary.enabled:
        report.error(
            configuration.place("canary", "enabled"),
            "canary",
            "A canary runs two revisions at once, which 'concurrency: false' forbids. "
            "Turn one of them off.",
        )


def check_enabled_is_stated(configuration: Configuration, report: Report) -> None:
    """Refuses a canary without `enabled`, which would send everyone what was meant for a few."""
    if not configuration.live or "enabled" in configuration.live.canary.model_fields_set:
        return
    message = "The canary is neither on nor off. Add 'enabled: true' or 'enabled: false'."
    report.error(configuration.place("canary"), "canary", message)


def check_hash_field(configuration: Configuration, schema: Schema, report: Report) -> None:
    """Checks that `hash_field` names the caller, a header, or a field that an input can have."""
    field = configuration.live.canary.hash_field if configuration.live else None
    if not field or field == "caller":
        return
    if field.startswith("header:") and field.removeprefix("header:").strip():
        return
    for step in field.split("."):
        known = schema.get("properties", {})
        if step in known:
            schema = known[step]
        elif "object" in types_of(schema) and schema.get("additionalProperties") is not False:
            return
        else:
            report.error(
                configuration.place("canary", "hash_field"),
                "canary",
                f"hash_field {quote(field)} is not an input of the contract. Name an input, "
                f"header:NAME or caller.{suggestion(step, known)}",
            )
            return
