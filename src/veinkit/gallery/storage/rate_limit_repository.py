"""The SQL of the rate limit table. A counter is identified by a blind index, and times are Unix times."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from veinkit.gallery.storage.schema import rate_limits

_INCREMENT_COUNTER = text(
    "INSERT INTO veinkit_limits (lookup, failures, until, sealed) "
    "VALUES (:blind_index, 1, :expiry_time, :ciphertext) ON CONFLICT (lookup) "
    "DO UPDATE SET failures = veinkit_limits.failures + 1, sealed = excluded.sealed RETURNING failures, until"
)
_SET_COUNTER = text(
    "UPDATE veinkit_limits SET failures = :failure_count, until = :expiry_time, rejection_count = 0 "
    "WHERE lookup = :blind_index"
)
_DECREMENT_COUNTER = text(
    "UPDATE veinkit_limits SET failures = failures - 1 WHERE lookup = :blind_index AND until = :expiry_time"
)
_COUNT_REJECTION = text(
    "UPDATE veinkit_limits SET rejection_count = coalesce(rejection_count, 0) + 1 "
    "WHERE lookup = :blind_index RETURNING rejection_count"
)
_DELETE_COUNTER = text("DELETE FROM veinkit_limits WHERE lookup = :blind_index")
_SELECT_COUNTER = select(rate_limits).where(rate_limits.c.blind_index == bindparam("index"))


class CounterRow(NamedTuple):
    """A counter. `ciphertext` describes what it counts. The optional fields are None in format 1."""

    blind_index: bytes
    failure_count: int
    expiry_time: float
    rejection_count: int | None
    ciphertext: bytes | None


class RateLimitRepository:
    """The counters of failed attempts, within the transaction of `connection`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def find_counter(self, blind_index: bytes) -> CounterRow | None:
        """Return the counter `blind_index`, or None."""
        row = self._connection.execute(_SELECT_COUNTER, {"index": blind_index}).first()
        return None if row is None else CounterRow(*row)

    def list_counters(self, current_time: float) -> list[CounterRow]:
        """Return the counters that expire after `current_time`, the earliest first."""
        query = select(rate_limits).where(rate_limits.c.expiry_time > current_time)
        return [
            CounterRow(*row) for row in self._connection.execute(query.order_by(rate_limits.c.expiry_time))
        ]

    def increment_counter(
        self, blind_index: bytes, initial_expiry_time: float, ciphertext: bytes
    ) -> tuple[int, float]:
        """Atomically count one failure for `blind_index`, and store its description `ciphertext`.

        Returns:
            The new failure count, and the counter's expiry time. A new counter gets `initial_expiry_time`.
        """
        parameters = {
            "blind_index": blind_index,
            "expiry_time": initial_expiry_time,
            "ciphertext": ciphertext,
        }
        failure_count, expiry_time = self._connection.execute(_INCREMENT_COUNTER, parameters).one()
        return failure_count, expiry_time

    def set_counter(self, blind_index: bytes, failure_count: int, expiry_time: float) -> None:
        """Give the existing counter `blind_index` a `failure_count`, an `expiry_time` and no rejections."""
        parameters = {"blind_index": blind_index, "failure_count": failure_count, "expiry_time": expiry_time}
        self._connection.execute(_SET_COUNTER, parameters)

    def decrement_counter(self, blind_index: bytes, expiry_time: float) -> None:
        """Subtract one failure from the counter `blind_index`, if it still has `expiry_time`."""
        self._connection.execute(_DECREMENT_COUNTER, {"blind_index": blind_index, "expiry_time": expiry_time})

    def count_rejection(self, blind_index: bytes) -> int:
        """Count an attempt during the lockout of `blind_index`. Return the count, or 0 if it has ended."""
        return self._connection.scalar(_COUNT_REJECTION, {"blind_index": blind_index}) or 0

    def delete_counter(self, blind_index: bytes) -> bool:
        """Delete the counter `blind_index`, and return whether it existed."""
        return self._connection.execute(_DELETE_COUNTER, {"blind_index": blind_index}).rowcount > 0

    def delete_expired(self, min_expiry_time: float, max_expiry_time: float) -> None:
        """Delete the counters whose expiry time is not between `min_expiry_time` and `max_expiry_time`."""
        is_current = rate_limits.c.expiry_time.between(min_expiry_time, max_expiry_time)
        self._connection.execute(rate_limits.delete().where(~is_current))

    def delete_all(self) -> None:
        """Delete every counter."""
        self._connection.execute(rate_limits.delete())
