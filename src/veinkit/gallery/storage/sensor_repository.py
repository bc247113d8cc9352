"""The SQL of the sensor table, which has an encrypted state for each sensor and frame size."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection, bindparam, func, select

from veinkit.gallery.storage.rows import RowCipher
from veinkit.gallery.storage.schema import sensors
from veinkit.imaging.fixed_pattern import FixedPattern

MAX_FRAME_SIZES_PER_SENSOR = 4
MAX_SENSOR_STATES = 2000

_HAS_KEY = (sensors.c.blind_index == bindparam("index")) & (sensors.c.frame_size == bindparam("size"))
_SELECT_STATE = select(sensors).where(_HAS_KEY)
_SELECT_REVISION = select(sensors.c.revision).where(_HAS_KEY)
_SELECT_LAST_REVISION = select(func.max(sensors.c.revision))
_UPDATE_STATE = sensors.update().where(_HAS_KEY)
_DELETE_STATE = sensors.delete().where(_HAS_KEY)


@dataclass(frozen=True, kw_only=True)
class SensorState:
    """What a gallery has learned about one sensor from its frames of one size.

    Attributes:
        name: The door or the actor that submits the frames. It is empty for the local sensor.
        frame_size: The width and height of the frames, such as "640x480".
        pattern: The estimate of the fixed pattern.
        enrolled_subject_ids: For each recent sample, the subject that it enrolled uncorrected, or 0.
        revision: The revision of the row from which the state was read, or None if it is new.
    """

    name: str
    frame_size: str
    pattern: FixedPattern
    enrolled_subject_ids: tuple[int, ...] = ()
    revision: int | None = None

    def to_bytes(self) -> bytes:
        """Return the stored form: a line of JSON, and the pattern."""
        header = {"name": self.name, "enrolled_subject_ids": self.enrolled_subject_ids}
        return json.dumps(header).encode() + b"\n" + self.pattern.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes, frame_size: str, revision: int) -> Self:
        """Return the state that `to_bytes` stored in `data`, in the row with `frame_size` and `revision`."""
        header_line, _, pattern_bytes = data.partition(b"\n")
        header = json.loads(header_line)
        return cls(
            name=header["name"],
            frame_size=frame_size,
            pattern=FixedPattern.from_bytes(pattern_bytes),
            enrolled_subject_ids=tuple(header["enrolled_subject_ids"]),
            revision=revision,
        )


class SensorRepository:
    """The sensor states that `cipher` encrypts, within the transaction of `connection`.

    Changes require the gallery's write lock. Reading a damaged row raises `GalleryError`.
    """

    def __init__(self, connection: Connection, cipher: RowCipher) -> None:
        self._connection = connection
        self._cipher = cipher

    def find_state(self, name: str, frame_size: str) -> SensorState | None:
        """Return the state of the sensor `name` for `frame_size`, or None."""
        row = self._connection.execute(_SELECT_STATE, self._build_key(name, frame_size)).first()
        return None if row is None else self._decrypt_state(row)

    def is_current(self, state: SensorState) -> bool:
        """Return whether the row of `state` still has the revision from which `state` was read."""
        key = self._build_key(state.name, state.frame_size)
        return self._connection.scalar(_SELECT_REVISION, key) == state.revision

    def iter_states(self, *, dirty_only: bool = False) -> Iterator[SensorState]:
        """Yield all states, or with `dirty_only` those with a detected pattern. The oldest is first."""
        query = select(sensors).order_by(sensors.c.revision)
        if dirty_only:
            query = query.where(sensors.c.is_dirty)
        return map(self._decrypt_state, self._connection.execute(query).all())

    def write_state(self, state: SensorState) -> None:
        """Store `state`. If it is new, evict the states that exceed the limits."""
        key = self._build_key(state.name, state.frame_size)
        values = {
            "revision": (self._connection.scalar(_SELECT_LAST_REVISION) or 0) + 1,
            "is_dirty": state.pattern.is_detected,
            "ciphertext": self._cipher.encrypt_sensor_state(state.to_bytes(), key["index"], state.frame_size),
        }
        if self._connection.execute(_UPDATE_STATE, key | values).rowcount == 0:
            self._evict_states(sensors.c.blind_index == key["index"], limit=MAX_FRAME_SIZES_PER_SENSOR - 1)
            self._evict_states(limit=MAX_SENSOR_STATES - 1)
            new_row = {"blind_index": key["index"], "frame_size": state.frame_size, **values}
            self._connection.execute(sensors.insert(), new_row)

    def delete_sensor(self, name: str) -> None:
        """Delete all states of the sensor `name`."""
        blind_index = self._cipher.compute_sensor_index(name)
        self._connection.execute(sensors.delete().where(sensors.c.blind_index == blind_index))

    def delete_states_of_subject(self, subject_id: int) -> None:
        """Delete the states that have a recent sample of the subject `subject_id`."""
        for state in self.iter_states():
            if subject_id in state.pattern.subject_ids:
                self._connection.execute(_DELETE_STATE, self._build_key(state.name, state.frame_size))

    def delete_all(self) -> None:
        """Delete every state."""
        self._connection.execute(sensors.delete())

    def _evict_states(self, *conditions: Any, limit: int) -> None:
        """Keep `limit` of the rows that meet `conditions`: the dirty ones first, and then the latest."""
        query = select(sensors.c.blind_index, sensors.c.frame_size).where(*conditions)
        query = query.order_by(sensors.c.is_dirty.desc(), sensors.c.revision.desc()).offset(limit)
        for blind_index, frame_size in self._connection.execute(query).all():
            self._connection.execute(_DELETE_STATE, {"index": blind_index, "size": frame_size})

    def _build_key(self, name: str, frame_size: str) -> dict[str, Any]:
        return {"index": self._cipher.compute_sensor_index(name), "size": frame_size}

    def _decrypt_state(self, row: Any) -> SensorState:
        blind_index, frame_size, revision, _, ciphertext = row
        plaintext = self._cipher.decrypt_sensor_state(ciphertext, blind_index, frame_size)
        return SensorState.from_bytes(plaintext, frame_size, revision)
