"""The current tables. Any change needs a migration.

A `Column` or `Table` is created with its stored name, which never changes. `key` is its name in Python.
"""

from sqlalchemy import BigInteger, Boolean, Column, Float, Integer, LargeBinary, MetaData, String, Table

VERSION = "2"  # The revision of the latest migration.
VERSION_TABLE = "veinkit_version"
BLIND_INDEX_NAME = "ix_veinkit_people_lookup"
ID_TYPE = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()


def _build_id_column() -> Column[int]:
    """Ids are assigned under the gallery's write lock, so they increase in commit order."""
    return Column("id", ID_TYPE, primary_key=True, autoincrement=False)


def _build_ciphertext_column() -> Column[bytes]:
    return Column("sealed", LargeBinary, key="ciphertext", nullable=False)


# One row with the encrypted `GalleryState`, from which a reader detects any change.
gallery_metadata = Table(
    "veinkit_head",
    metadata,
    _build_id_column(),
    Column("gallery", String(32), key="gallery_id", nullable=False),
    Column("key", String(16), key="key_id", nullable=False),
    _build_ciphertext_column(),
)
bundles = Table("veinkit_bundles", metadata, _build_id_column(), _build_ciphertext_column())
# Rows have a fixed size and are overwritten, never deleted, so that SQLite leaves no stale copy of one.
subjects = Table(
    "veinkit_people",
    metadata,
    _build_id_column(),
    Column("lookup", LargeBinary, key="blind_index", nullable=False, unique=True, index=True),
    Column("deleted", Boolean, nullable=False),
    _build_ciphertext_column(),
)
# The optional attributes of the subject with the same id, encrypted under its subject key.
profiles = Table("veinkit_profiles", metadata, _build_id_column(), _build_ciphertext_column())
# A finger's rows are immutable: adding captures gives it a new id.
fingers = Table(
    "veinkit_fingers",
    metadata,
    _build_id_column(),
    Column("person", ID_TYPE, key="subject_id", nullable=False, index=True),
    _build_ciphertext_column(),
)
templates = Table("veinkit_templates", metadata, _build_id_column(), _build_ciphertext_column())
tombstones = Table(
    "veinkit_removals",
    metadata,
    _build_id_column(),
    Column("finger", ID_TYPE, key="finger_id", nullable=False),
)
events = Table(
    "veinkit_events",
    metadata,
    Column("id", ID_TYPE, primary_key=True),
    Column("time", Float(53), nullable=False, index=True),
    Column("kind", String, nullable=False),
    Column("outcome", String, nullable=False),
    Column("person", ID_TYPE, key="subject_id", index=True),
    Column("actor", String, nullable=False),
    Column("detail", String, nullable=False),
    Column("door", String),
    Column("enrollment_id", ID_TYPE),
    Column("score", Float(53)),
    Column("quality", Float(53)),
    Column("reason", String),
    # Reserved for events that a terminal submits, so that a repeated submission is stored once.
    Column("idempotency_key", String, unique=True, index=True),
)
rate_limits = Table(
    "veinkit_limits",
    metadata,
    Column("lookup", LargeBinary, key="blind_index", primary_key=True),
    Column("failures", Integer, key="failure_count", nullable=False),
    Column("until", Float(53), key="expiry_time", nullable=False),
    Column("rejection_count", Integer),
    Column("sealed", LargeBinary, key="ciphertext"),
)
sensors = Table(
    "veinkit_sensors",
    metadata,
    Column("blind_index", LargeBinary, primary_key=True),
    Column("frame_size", String, primary_key=True),
    Column("revision", ID_TYPE, nullable=False),  # Higher for a more recent update.
    Column("is_dirty", Boolean, nullable=False),
    _build_ciphertext_column(),
)
