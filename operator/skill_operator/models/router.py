"""Takes a request from model to model until one answers, within the skill's caps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator

from skill_operator.api.models import ModelEndpoint
from skill_operator.models.caps import TokenLedger
from skill_operator.models.choice import usable_models
from skill_operator.models.errors import ModelApiError
from skill_operator.models.faults import OVERFLOW, ProviderFault
from skill_operator.models.health import ModelHealth
from skill_operator.models.record import ModelRecord
from skill_operator.models.replies import Hold
from skill_operator.models.request import RelayedRequest
from skill_operator.models.upstream import ProviderClient
from skill_operator.models.usage import TokenUsage, estimated_tokens
from skill_operator.models.user import ModelUser
from skill_operator.policy.models import why_no_model

_GIVEN_UP_SECONDS = 10
"""A skill that hangs up after this long without a byte counts as a failure of the model.

A call usually times out before its model does, so a silent model would otherwise never rest.
"""


class ModelRouter:
    def __init__(self, endpoints: list[ModelEndpoint], client: ProviderClient) -> None:
        self._endpoints, self._client = endpoints, client
        self._health, self._ledger = ModelHealth(), TokenLedger()

    async def answer(
        self, request: RelayedRequest, user: ModelUser, record: ModelRecord, hold: Hold
    ) -> AsyncGenerator[bytes]:
        """Yields the whole reply, or each event of a stream. Raises ModelApiError."""
        endpoints = self._candidates(request, user)
        largest = max(endpoint.context_length for endpoint in endpoints)
        expected = min(estimated_tokens(request.rest) + request.reply_tokens, largest)
        with self._ledger.reserving(user, expected):
            try:
                too_small = 0
                for endpoint in endpoints:
                    if endpoint.context_length <= too_small:
                        continue
                    try:
                        attempt = self._attempt(endpoint, request, record, hold)
                        async with contextlib.aclosing(attempt):
                            async for piece in attempt:
                                yield piece
                        return
                    except ProviderFault as fault:
                        record.model = None
                        record.failovers.append((endpoint.name, fault.reason))
                        if fault.reason == OVERFLOW:
                            too_small = endpoint.context_length
                raise _none_answered(endpoints, record, too_small)
            finally:
                self._ledger.charge(user, record.usage.prompt + record.usage.completion)

    def _candidates(self, request: RelayedRequest, user: ModelUser) -> list[ModelEndpoint]:
        endpoints = usable_models(self._endpoints, user, request.model)
        if not endpoints:
            reason = why_no_model(user.requirements, user.access, self._endpoints)
            raise ModelApiError(403, "no_model", str(reason))
        endpoints = [each for each in endpoints if each.streaming or not request.streamed]
        if not endpoints:
            message = "None of this skill's models can stream. Leave out `stream`."
            raise ModelApiError(400, "no_model", message, param="stream")
        return self._health.resting_last(endpoints)

    async def _attempt(
        self, endpoint: ModelEndpoint, request: RelayedRequest, record: ModelRecord, hold: Hold
    ) -> AsyncGenerator[bytes]:
        """Asks one model. It raises ProviderFault only while it has yielded nothing."""
        prompt = min(estimated_tokens(request.rest), endpoint.context_length)
        record.model, record.usage = endpoint.name, TokenUsage(prompt, estimated=True)
        started, has_begun = time.monotonic(), False
        self._health.trying(endpoint)
        try:
            pieces = self._client.ask(endpoint, request, record.usage, hold)
            async with contextlib.aclosing(pieces):
                async for piece in pieces:
                    if not has_begun:
                        self._health.answered(endpoint)
                    has_begun = True
                    yield piece
        except (ProviderFault, ModelApiError) as error:
            if isinstance(error, ProviderFault) and error.is_outage:
                self._health.failed(endpoint, error.reason)
            if has_begun:
                message = f"The reply of {endpoint.name} broke off. Ask again."
                raise ModelApiError(502, "reply_broke_off", message) from None
            record.usage = TokenUsage()
            raise
        except asyncio.CancelledError:
            if not has_begun and time.monotonic() - started >= _GIVEN_UP_SECONDS:
                self._health.failed(endpoint, "timeout")
            raise


def _none_answered(
    endpoints: list[ModelEndpoint], record: ModelRecord, too_small: int
) -> ModelApiError:
    large_enough = {each.name for each in endpoints if each.context_length > too_small}
    reasons = {reason for name, reason in record.failovers if name in large_enough}
    if not reasons:
        message = f"This skill's maximum context length is {too_small} tokens. Send less."
        return ModelApiError(400, "context_length_exceeded", message)
    tried = ", ".join(f"{name} ({reason})" for name, reason in record.failovers)
    if reasons == {"status_429"}:
        return ModelApiError(429, "rate_limit_exceeded", f"Every model is busy: {tried}.")
    return ModelApiError(503, "models_unavailable", f"No model answered: {tried}.")
