"""A psycopg connection with a timeout on every call. libpq's own timeout covers only connecting."""

import selectors
import time
from contextlib import closing
from typing import Any, Self

import psycopg
from psycopg.abc import PQGen

RESPONSE_TIMEOUT_SECONDS = 5  # Without network traffic, before the server is asked whether it is working.
STATEMENT_TIMEOUT_SECONDS = 600  # Even if the server is working.

_SELECT_ACTIVE_BACKEND = (
    "SELECT 1 FROM pg_stat_activity "
    "WHERE pid = %s AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'"
)


class MonitoredConnection(psycopg.Connection[Any]):
    """A connection that closes itself and raises `OperationalError` when the server stops responding.

    A lock wait or a migration is as silent as a failed server. After each `RESPONSE_TIMEOUT_SECONDS` of
    silence in a transaction, a second connection therefore checks that the statement is still executing.
    """

    _parameters: dict[str, Any]

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        """Connect in autocommit mode, with the libpq `parameters`."""
        connection = cls.connect(autocommit=True, **parameters)
        connection._parameters = parameters
        return connection

    def wait[Result](self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        """Run the protocol generator `gen` under the timeouts. psycopg passes all I/O through this method."""
        return super().wait(self._enforce_timeouts(gen), *args, **kwargs)

    def _enforce_timeouts[Result](self, generator: PQGen[Result]) -> PQGen[Result]:
        start_time = time.monotonic()
        last_activity_time = start_time
        try:
            awaited_events = next(generator)
            while True:
                ready_events = yield awaited_events  # psycopg sends 0 after each idle polling interval.
                current_time = time.monotonic()
                if ready_events:
                    last_activity_time = current_time
                elif current_time - last_activity_time > RESPONSE_TIMEOUT_SECONDS:
                    self._check_server(current_time - start_time)
                    last_activity_time = time.monotonic()
                awaited_events = generator.send(ready_events)
        except StopIteration as stop:
            return stop.value

    def _check_server(self, elapsed_seconds: float) -> None:
        """Close the connection and raise an error, unless its silent call may still complete."""
        if elapsed_seconds < STATEMENT_TIMEOUT_SECONDS and self._is_backend_active():
            return
        if not self._has_response():  # The statement may have completed during the check.
            self.pgconn.finish()
            raise psycopg.OperationalError(f"the server did not respond for {elapsed_seconds:.0f} seconds")

    def _is_backend_active(self) -> bool:
        if self.autocommit:  # Only pings, session settings and this check run outside a transaction.
            return False
        address = {"host": self.info.host, "hostaddr": self.info.hostaddr, "port": self.info.port}
        try:
            with closing(self.from_parameters(self._parameters | address)) as connection:
                cursor = connection.execute(_SELECT_ACTIVE_BACKEND, [self.info.backend_pid])
                return cursor.fetchone() is not None
        except psycopg.Error:
            return False

    def _has_response(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self.fileno(), selectors.EVENT_READ)
            return bool(selector.select(timeout=0))
