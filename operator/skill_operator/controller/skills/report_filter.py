"""Lets the gateways' reports cause a reconcile only if a decision would change.

It takes the skill's last step again, with the new reports, and compares the outcomes. So it knows
none of the step's rules. All else that a step sees queues the skill by itself when it changes.
"""

import hashlib
from dataclasses import replace
from typing import NamedTuple

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.skills.status import without_figures
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.model import Actions, Observed
from skill_operator.rollout.state import State
from skill_operator.rollout.status import describe
from skill_operator.rollout.step import step


class Decision(NamedTuple):
    state: State
    actions: Actions
    status: SkillStatus


class _LastStep(NamedTuple):
    """It is kept for every skill, so the state is text and the outcome a hash."""

    state: str
    observed: Observed
    outcome: bytes


class ReportFilter:
    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._last: dict[ObjectKey, _LastStep] = {}

    def forget(self, key: ObjectKey) -> None:
        self._last.pop(key, None)

    def decide(self, key: ObjectKey, state: State, observed: Observed, now: float) -> Decision:
        """Adds the reports to what was observed, and takes a step that will be carried out."""
        decision = self._step(key, state, observed, now)
        self._last[key] = _LastStep(state.dump(), observed, self._outcome(key, observed, decision))
        return decision

    def would_change(self, key: ObjectKey, now: float) -> bool:
        last = self._last.get(key)
        if not last or not (state := State.load(last.state)):
            return True
        decision = self._step(key, state, last.observed, now)
        return self._outcome(key, last.observed, decision) != last.outcome

    def _step(self, key: ObjectKey, state: State, observed: Observed, now: float) -> Decision:
        observed = self._feedback.with_reports(key, observed, state.window, now)
        state, actions = step(state, observed, now)
        return Decision(state, actions, describe(state, observed, actions, now))

    def _outcome(self, key: ObjectKey, observed: Observed, decision: Decision) -> bytes:
        """Hashes the decision, and the revisions that the next step would have to load."""
        _, actions, status = decision  # The status holds the state.
        if actions.requeue:  # The next step is due within a second, and brings the figures.
            actions, status = replace(actions, pending_gateways=[]), without_figures(status)
        unseen = sorted(self._feedback.in_use(key) - observed.revisions.keys())
        text = f"{actions}{status.model_dump_json()}{unseen}"
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
