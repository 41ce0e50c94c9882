"""Describes a skill to those who may call it: its contract, files, health and revisions."""

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, Target
from skill_operator.calls.stages.choose import assign
from skill_operator.catalog.bundles import Bundles
from skill_operator.catalog.replies import (
    ExampleCall,
    RevisionEntry,
    RevisionList,
    SkillDetails,
    SkillHealth,
    SkillStanding,
    SkillSummary,
    TrafficShare,
    WorkflowStep,
)
from skill_operator.contract.composition.workflow import Step
from skill_operator.contract.definition import Shape
from skill_operator.rollout.state import State
from skill_operator.runner.bundle.archive import Member, Members


def described_target(route: Route, call: Call) -> Target:
    """Returns the target that this caller would call. It can key a cache while it is routed."""
    route.check_serves()
    if route.canary and assign(route, call)[0] == "canary":
        return route.canary
    return route.stable or route.targets[0]


def described_revision(route: Route, call: Call) -> Revision:
    """Returns the revision that this caller should read, with what it takes from those below."""
    return route.graph.as_seen(described_target(route, call).revision)


def can_be_run(route: Route, call: Call) -> bool:
    return described_target(route, call).revision.has_code


def summary(name: str, route: Route, revision: Revision) -> SkillSummary:
    contract = revision.contract
    return SkillSummary(
        name=name,
        namespace=route.key.namespace,
        version=contract.version,
        description=contract.description,
        shape=contract.shape,
        tags=route.live.tags,
    )


def standing(name: str, route: Route) -> SkillStanding:
    state, contract = health(route), next((t.revision.contract for t in route.targets), None)
    return SkillStanding(
        name=name,
        namespace=route.key.namespace,
        version=contract.version if contract else None,
        description=contract.description if contract else "",
        enabled=state.enabled,
        serving=state.serving,
        stalled=state.stalled,
        reason=state.reason,
        message=state.message,
    )


async def details(bundles: Bundles, call: Call, route: Route, name: str) -> SkillDetails:
    revision = described_revision(route, call)
    contract = revision.contract
    # A manifest's text is not shown, because it may hold settings such as `env`.
    is_prose = contract.document.lower().endswith(".md")

    def pick(files: Members) -> tuple[list[str], bytes]:
        return list(files), files[contract.document].read() if is_prose else b""

    paths, document = await bundles.read(call, revision, pick, outline=True)
    return SkillDetails(
        **dict(summary(name, route, revision)),
        revision=revision.name,
        mode=revision.mode,
        when_to_use=contract.when_to_use,
        when_not_to_use=contract.when_not_to_use,
        input_schema=contract.input_schema,
        output_schema=contract.reply_schema,
        examples=[ExampleCall(input=case.input, error=case.error) for case in contract.examples],
        errors=contract.errors,
        timeout_seconds=revision.settings.timeout_seconds,
        confirm=revision.settings.needs_confirmation,
        instructions=document.decode(errors="replace"),
        files=readable_files(revision, paths),
        workspace=revision.takes_workspace,
        steps=list(map(_step, contract.workflow.steps)) if contract.workflow else [],
    )


def _step(step: Step) -> WorkflowStep:
    return WorkflowStep(
        id=step.id,
        uses=step.call.uses,
        after=step.after,
        conditional=step.condition is not None,
        for_each=step.for_each is not None,
        undo=step.undo.uses if step.undo else None,
    )


def readable_files(revision: Revision, paths: list[str]) -> list[str]:
    """Returns the paths that callers may read. A typed skill shows its contract and no file."""
    return [] if revision.contract.shape == Shape.TYPED else sorted(paths)


async def read_file(bundles: Bundles, call: Call, route: Route, path: str) -> Member:
    revision = described_revision(route, call)
    content = None
    if readable_files(revision, [path]):
        outline = path == revision.contract.document
        content = await bundles.read(call, revision, lambda it: it.get(path), outline=outline)
    if content is None:
        hint = "The skill's description lists its files."
        raise Failure(
            ErrorKind.NOT_FOUND, f"{revision.skill} has no file {path[:200]!r}", hint=hint
        )
    return content


def health(route: Route) -> SkillHealth:
    ready = route.status.condition("Ready")
    serving = route.status.condition("Serving")
    return SkillHealth(
        ready=bool(ready and ready.status == "True"),
        serving=route.enabled and bool(route.targets and serving and serving.status == "True"),
        stalled=route.status.condition("Stalled") is not None,
        enabled=route.enabled,
        reason=ready.reason if ready else "Pending",
        message=route.ready_message,
        warnings=route.status.warnings,
        hash_field=route.live.canary.hash_field if route.canary else None,
        traffic=[TrafficShare(**dict(share)) for share in route.status.traffic],
        analysis=route.status.analysis,
    )


def revisions(route: Route) -> RevisionList:
    """Lists the skill's kept revisions, and what became of each."""
    status = route.status
    state = State.load(status.rollout) or State()
    shares = {share.revision: share for share in status.traffic}
    entries = []
    for kept in status.revisions:
        share = shares.get(kept.name)
        entry = RevisionEntry(
            revision=kept.name,
            version=kept.version,
            track=share.track if share else None,
            percent=share.percent if share else 0,
            latest=kept.name == status.latest_revision,
            was_stable=kept.name in state.history,
            hold=state.holds.get(kept.name),
        )
        entries.append(entry)
    return RevisionList(revisions=entries)


def tool_description(revision: Revision) -> str:
    """Returns what a model needs in order to choose the skill, apart from its input schema."""
    contract, settings = revision.contract, revision.settings
    parts = [contract.description]
    if contract.when_to_use:
        parts.append(f"When to use: {contract.when_to_use}")
    if contract.when_not_to_use:
        parts.append(f"When not to use: {contract.when_not_to_use}")
    if contract.shape == Shape.SCRIPT:
        volumes = ", ".join(volume.path for volume in settings.permissions.volumes) or "none"
        subject = "The script"
        if contract.takes_commands:
            subject = "It"
            other = ", or one of its scripts as `script`" if contract.scripts else ""
            parts.append(f"Send a bash command as `command`{other}.")
        parts.append(
            f"{subject} sees only the files it is sent in `files`, the call's workspace, "
            f"its own folder, and its volumes ({volumes})."
        )
    if settings.needs_confirmation:
        parts.append("It runs only once the user has confirmed.")
    return "\n\n".join(parts)
