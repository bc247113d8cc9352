"""Format 1: subjects, fingers, templates, events and rate limit counters."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Float, Integer, LargeBinary, String

revision = "1"
down_revision = None
ID_TYPE = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    """Create the tables of format 1."""
    encrypted_tables: dict[str, list[Column]] = {
        "head": [Column("gallery", String(32), nullable=False), Column("key", String(16), nullable=False)],
        "bundles": [],
        "people": [
            Column("lookup", LargeBinary, nullable=False, unique=True, index=True),
            Column("deleted", Boolean, nullable=False),
        ],
        "fingers": [Column("person", ID_TYPE, nullable=False, index=True)],
        "templates": [],
    }
    for name, columns in encrypted_tables.items():
        op.create_table(
            f"veinkit_{name}",
            Column("id", ID_TYPE, primary_key=True, autoincrement=False),
            *columns,
            Column("sealed", LargeBinary, nullable=False),
        )
    op.create_table(
        "veinkit_removals",
        Column("id", ID_TYPE, primary_key=True, autoincrement=False),
        Column("finger", ID_TYPE, nullable=False),
    )
    op.create_table(
        "veinkit_events",
        Column("id", ID_TYPE, primary_key=True),
        Column("time", Float(53), nullable=False, index=True),
        Column("kind", String, nullable=False),
        Column("outcome", String, nullable=False),
        Column("person", ID_TYPE, index=True),
        Column("actor", String, nullable=False),
        Column("detail", String, nullable=False),
    )
    op.create_table(
        "veinkit_limits",
        Column("lookup", LargeBinary, primary_key=True),
        Column("failures", Integer, nullable=False),
        Column("until", Float(53), nullable=False),
    )
