"""Format 2: sensor states, subject profiles, event details and the names of lockouts.

It only adds tables and nullable columns. Encrypted values of format 1 remain readable as they are.
"""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Float, Integer, LargeBinary, String

revision = "2"
down_revision = "1"
ID_TYPE = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    """Add the tables and columns of format 2."""
    op.create_table(
        "veinkit_sensors",
        Column("blind_index", LargeBinary, primary_key=True),
        Column("frame_size", String, primary_key=True),
        Column("revision", ID_TYPE, nullable=False),
        Column("is_dirty", Boolean, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
    )
    op.create_table(
        "veinkit_profiles",
        Column("id", ID_TYPE, primary_key=True, autoincrement=False),
        Column("sealed", LargeBinary, nullable=False),
    )
    op.add_column("veinkit_events", Column("door", String))
    op.add_column("veinkit_events", Column("enrollment_id", ID_TYPE))
    op.add_column("veinkit_events", Column("score", Float(53)))
    op.add_column("veinkit_events", Column("quality", Float(53)))
    op.add_column("veinkit_events", Column("reason", String))
    op.add_column("veinkit_events", Column("idempotency_key", String))
    op.create_index("ix_veinkit_events_idempotency_key", "veinkit_events", ["idempotency_key"], unique=True)
    op.add_column("veinkit_limits", Column("rejection_count", Integer))
    op.add_column("veinkit_limits", Column("sealed", LargeBinary))
