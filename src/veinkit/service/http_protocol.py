"""An HTTP connection that is closed when its client stalls. uvicorn would keep it open indefinitely."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_CHECK_INTERVAL_SECONDS = 30
MAX_PIPELINED_REQUESTS = 16


class StallTimeoutProtocol(HttpToolsProtocol):
    """Aborts a connection whose client neither completes a request nor reads during a whole interval."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._response_count = 0
        self._schedule_stall_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stall_timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._response_count += 1
        if len(self.pipeline) > MAX_PIPELINED_REQUESTS:  # uvicorn's queue has no limit.
            self.pipeline.clear()
            self.transport.close()
        super().on_response_complete()

    def _get_progress(self) -> tuple[int, int]:
        return self._response_count, self.transport.get_write_buffer_size()

    def _schedule_stall_check(self) -> None:
        self._stall_timer = self.loop.call_later(
            STALL_CHECK_INTERVAL_SECONDS, self._abort_if_stalled, self._get_progress()
        )

    def _abort_if_stalled(self, previous_progress: tuple[int, int]) -> None:
        has_open_request = self.cycle is not None and not self.cycle.response_complete
        # The middleware limits the duration of an upload, and the database limits that of a query.
        is_processing = has_open_request and not self.flow.write_paused and not self.transport.is_closing()
        if is_processing or self._get_progress() != previous_progress:
            self._schedule_stall_check()
        else:
            self.transport.abort()
