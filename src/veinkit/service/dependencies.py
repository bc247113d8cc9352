"""The per-request context that FastAPI injects into the routes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from veinkit.gallery.access.rate_limits import RateLimits
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.gallery import Gallery
from veinkit.gallery.results import ApiKey
from veinkit.service.middleware import API_KEY_SCOPE_NAME


@dataclass(frozen=True)
class RequestContext:
    """The authenticated caller, and the resources of its request.

    Attributes:
        gallery: The served gallery.
        api_key: The caller's key.
        rate_limits: The service's limits on failed attempts.
        compute_executor: The threads that process images.
    """

    gallery: Gallery
    api_key: ApiKey
    rate_limits: RateLimits
    compute_executor: Executor

    @property
    def is_admin(self) -> bool:
        """Whether the caller's key has the admin role."""
        return self.api_key.role == "admin"

    def build_decision_context(self) -> DecisionContext:
        """Return the caller's context at the current time. A terminal's key is also its door.

        An admin has no rate limits, so that its checks do not lock a subject out at the doors.
        """
        if self.is_admin:
            return DecisionContext(actor=self.api_key.name)
        return DecisionContext(actor=self.api_key.name, door=self.api_key.name, rate_limits=self.rate_limits)

    async def run_computation[Result](self, function: Callable[[], Result]) -> Result:
        """Return the result of `function`, run on one of a few fixed threads, since each has its own heap."""
        return await asyncio.wrap_future(self.compute_executor.submit(function))


async def _build_request_context(request: Request) -> RequestContext:
    state = request.app.state
    api_key = request.scope[API_KEY_SCOPE_NAME]
    return RequestContext(state.gallery, api_key, state.rate_limits, state.compute_executor)


InjectedContext = Annotated[RequestContext, Depends(_build_request_context)]
