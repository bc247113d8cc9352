"""Subjects as records, and the encryption of the rows that the gallery's key protects.

The gallery's key encrypts each subject's name and subject key, and the subject key encrypts that subject's
fingers. Overwriting one subject row therefore makes any remains of the finger rows on a disk unreadable.
"""

import hashlib
import hmac
import struct
from dataclasses import dataclass, field

from veinkit.gallery.name_validation import MAX_NAME_BYTES
from veinkit.gallery.storage.encryption import NONCE_BYTES, TAG_BYTES, AuthenticatedCipher
from veinkit.gallery.storage.encryption_keys import MasterKey
from veinkit.gallery.storage.state import FIRST_MODEL_ID, GalleryState

# Stored galleries depend on all of these values.
SUBJECT_LAYOUT = struct.Struct(f"<32sB{MAX_NAME_BYTES + 1}p")  # Subject key, flags, name.
SUSPENDED_FLAG = 1
PROFILE_FLAG = 2
NAME_DIGEST_BYTES = 32
ERASURE_LAYOUT = struct.Struct(f"{NAME_DIGEST_BYTES}s{NAME_DIGEST_BYTES}s")
SUBJECT_CIPHERTEXT_BYTES = NONCE_BYTES + SUBJECT_LAYOUT.size + TAG_BYTES
BLIND_INDEX_BYTES = 16
ENCRYPTION_KEY_LABEL = "seal {}"  # HKDF labels, with the gallery id.
BLIND_INDEX_KEY_LABEL = "name {}"
STATE_ASSOCIATED_DATA = "state"
BUNDLE_ASSOCIATED_DATA = "bundle"
SUBJECT_ASSOCIATED_DATA = "person {}"  # With the row's id, like the next one.
ERASURE_ASSOCIATED_DATA = "erased {}"
COUNTER_ASSOCIATED_DATA = "counter {}"  # With the row's blind index in hex.
SENSOR_ASSOCIATED_DATA = "sensor {} {}"  # With the row's blind index in hex, and its frame size.
# A name contains no control character, so these blind indices never equal that of a subject row.
SENSOR_PREFIX = "\r"
SUBJECT_COUNTER_PREFIX = "\t"
DOOR_COUNTER_PREFIX = "\n"
UNUSABLE_IMAGE_COUNTER_PREFIX = "\v"


@dataclass(frozen=True, slots=True)
class SubjectRecord:
    """An enrolled subject. `key` encrypts its fingers, and its profile if it `has_profile`."""

    id: int
    name: str
    suspended: bool
    key: bytes = field(repr=False)
    has_profile: bool = False


@dataclass(frozen=True, slots=True)
class ErasureRecord:
    """What remains of an erased subject, so that an import or a restore does not bring it back.

    Attributes:
        name_digest: The digest of its last name.
        original_name_digest: The digest of the name under which it was enrolled.
    """

    name_digest: bytes
    original_name_digest: bytes


# Reserves the id of a subject that a restore removed. Nobody asked for its erasure.
ID_RESERVATION = ErasureRecord(bytes(NAME_DIGEST_BYTES), bytes(NAME_DIGEST_BYTES))


def compute_name_digest(name: str) -> bytes:
    """Return the digest of the subject name `name`. It has no key, so it is only stored encrypted."""
    return hashlib.sha256(name.encode()).digest()


class RowCipher:
    """Encrypts the rows of the gallery `gallery_id` under `master_key`. Threads may share it.

    Every decryption raises `GalleryError` if the ciphertext was modified, or moved from another row.
    """

    def __init__(self, master_key: MasterKey, gallery_id: str) -> None:
        self.master_key = master_key
        self.key_id = master_key.id
        self.gallery_id = gallery_id
        self._cipher = AuthenticatedCipher(master_key.derive_key(ENCRYPTION_KEY_LABEL.format(gallery_id)))
        self._blind_index_key = master_key.derive_key(BLIND_INDEX_KEY_LABEL.format(gallery_id))
        self._cached_state: tuple[bytes, GalleryState] | None = None

    def compute_blind_index(self, name: str) -> bytes:
        """Return the keyed hash by which `name` can be looked up without being stored."""
        return hmac.digest(self._blind_index_key, name.encode(), "sha256")[:BLIND_INDEX_BYTES]

    def encrypt_counter(self, description: bytes, blind_index: bytes) -> bytes:
        """Return the ciphertext of the `description` of the rate limit counter `blind_index`."""
        return self._cipher.encrypt(description, COUNTER_ASSOCIATED_DATA.format(blind_index.hex()))

    def decrypt_counter(self, ciphertext: bytes, blind_index: bytes) -> bytes:
        """Return the description in `ciphertext`, from the rate limit counter `blind_index`."""
        return self._cipher.decrypt(ciphertext, COUNTER_ASSOCIATED_DATA.format(blind_index.hex()))

    def compute_sensor_index(self, sensor_name: str) -> bytes:
        """Return the blind index of the states of the sensor `sensor_name`."""
        return self.compute_blind_index(SENSOR_PREFIX + sensor_name)

    def encrypt_sensor_state(self, plaintext: bytes, blind_index: bytes, frame_size: str) -> bytes:
        """Return the ciphertext of `plaintext` for the sensor row with `blind_index` and `frame_size`."""
        return self._cipher.encrypt(plaintext, SENSOR_ASSOCIATED_DATA.format(blind_index.hex(), frame_size))

    def decrypt_sensor_state(self, ciphertext: bytes, blind_index: bytes, frame_size: str) -> bytes:
        """Return the plaintext of `ciphertext`, from the sensor row with `blind_index` and `frame_size`."""
        return self._cipher.decrypt(ciphertext, SENSOR_ASSOCIATED_DATA.format(blind_index.hex(), frame_size))

    def encrypt_state(self, state: GalleryState) -> bytes:
        """Return the ciphertext of `state`."""
        return self._cipher.encrypt(state.to_json(), STATE_ASSOCIATED_DATA)

    def decrypt_state(self, ciphertext: bytes) -> GalleryState:
        """Return the state in `ciphertext`. Every transaction reads it, so the last result is cached."""
        cached_state = self._cached_state
        if cached_state is not None and cached_state[0] == ciphertext:
            return cached_state[1]
        state = GalleryState.from_json(self._cipher.decrypt(ciphertext, STATE_ASSOCIATED_DATA))
        self._cached_state = (ciphertext, state)
        return state

    def encrypt_bundle(self, packed_bundle: bytes, model_id: int) -> bytes:
        """Return the ciphertext of `packed_bundle`, for the row `model_id`."""
        return self._cipher.encrypt(packed_bundle, _get_bundle_associated_data(model_id))

    def decrypt_bundle(self, ciphertext: bytes, model_id: int) -> bytes:
        """Return the packed bundle in `ciphertext`, from the row `model_id`."""
        return self._cipher.decrypt(ciphertext, _get_bundle_associated_data(model_id))

    def encrypt_subject(self, subject: SubjectRecord) -> bytes:
        """Return the ciphertext of `subject`, which has the same length for every name."""
        flags = (SUSPENDED_FLAG if subject.suspended else 0) | (PROFILE_FLAG if subject.has_profile else 0)
        plaintext = SUBJECT_LAYOUT.pack(subject.key, flags, subject.name.encode())
        return self._cipher.encrypt(plaintext, SUBJECT_ASSOCIATED_DATA.format(subject.id))

    def decrypt_subject(self, subject_id: int, ciphertext: bytes) -> SubjectRecord:
        """Return the subject in `ciphertext`, from the row `subject_id`."""
        plaintext = self._cipher.decrypt(ciphertext, SUBJECT_ASSOCIATED_DATA.format(subject_id))
        key, flags, name = SUBJECT_LAYOUT.unpack(plaintext)
        return SubjectRecord(
            subject_id, name.decode(), bool(flags & SUSPENDED_FLAG), key, bool(flags & PROFILE_FLAG)
        )

    def encrypt_erasure(self, subject_id: int, erasure: ErasureRecord) -> bytes:
        """Return the ciphertext of `erasure` for the row `subject_id`, with the length of a subject's."""
        plaintext = ERASURE_LAYOUT.pack(erasure.name_digest, erasure.original_name_digest)
        return self._cipher.encrypt(
            plaintext.ljust(SUBJECT_LAYOUT.size, b"\0"), ERASURE_ASSOCIATED_DATA.format(subject_id)
        )

    def decrypt_erasure(self, subject_id: int, ciphertext: bytes) -> ErasureRecord | None:
        """Return the record in `ciphertext`, from the row `subject_id`, or None for the zeros of format 1."""
        if ciphertext == bytes(SUBJECT_CIPHERTEXT_BYTES):
            return None
        plaintext = self._cipher.decrypt(ciphertext, ERASURE_ASSOCIATED_DATA.format(subject_id))
        return ErasureRecord(*ERASURE_LAYOUT.unpack_from(plaintext))


def _get_bundle_associated_data(model_id: int) -> str:
    return BUNDLE_ASSOCIATED_DATA if model_id == FIRST_MODEL_ID else f"{BUNDLE_ASSOCIATED_DATA} {model_id}"
