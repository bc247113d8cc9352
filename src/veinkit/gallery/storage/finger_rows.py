"""Fingers as records, and the encryption of their rows under the subject key."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from veinkit.gallery.storage.encryption import AuthenticatedCipher
from veinkit.gallery.storage.rows import SubjectRecord
from veinkit.gallery.storage.state import FIRST_MODEL_ID

# Stored galleries depend on all of these values.
# Capture count, name length. The name follows. In format 1, the index codes follow the name.
FINGER_HEADER = struct.Struct("<HB")
FORMAT_2_MARKER = 0  # In place of the capture count, which is positive in format 1.
# Enrollment id, capture set count. The header and the index codes of each set follow.
CAPTURE_SETS_HEADER = struct.Struct("<QB")
# Model id, capture count, is adaptive, creation time, length of the index codes, length of the codes.
CAPTURE_SET_HEADER = struct.Struct("<HB?dII")
FINGER_ASSOCIATED_DATA = "finger {}"  # With the row's id, like the next one.
TEMPLATES_ASSOCIATED_DATA = "templates {}"


@dataclass(frozen=True, slots=True, kw_only=True)
class CaptureSet:
    """Captures of one finger that one model extracted.

    Attributes:
        model_id: The gallery's id of that model.
        capture_count: The number of captures.
        index_codes: Their concatenated index codes.
        codes: Their concatenated template codes. Empty unless the query included them.
        is_adaptive: Whether they were stored after a match, and not by an enrollment.
        creation_time: The Unix time at which they were stored, or 0 if it is unknown.
    """

    model_id: int
    capture_count: int
    index_codes: bytes = field(repr=False)
    codes: bytes = field(repr=False)
    is_adaptive: bool = False
    creation_time: float = 0.0

    @property
    def index_code_matrix(self) -> np.ndarray:
        """The index codes as a uint8 array with one row per capture."""
        return np.frombuffer(self.index_codes, np.uint8).reshape(self.capture_count, -1)

    def iter_codes(self) -> Iterator[bytes]:
        """Yield the template code of each capture."""
        code_bytes = len(self.codes) // self.capture_count
        return (self.codes[start : start + code_bytes] for start in range(0, len(self.codes), code_bytes))


@dataclass(frozen=True, slots=True)
class FingerRecord:
    """An enrolled finger.

    Attributes:
        id: The row id, which changes with the captures. It is ignored when the finger is added.
        subject: The finger's owner.
        name: The finger's name, such as "right-index".
        capture_sets: The stored captures, oldest first.
        enrollment_id: The row id of the first enrollment, by which events refer to the finger. 0 for a new
            finger.
    """

    id: int
    subject: SubjectRecord
    name: str
    capture_sets: tuple[CaptureSet, ...]
    enrollment_id: int = 0

    @property
    def capture_count(self) -> int:
        """The number of stored captures of all models, including adaptive ones."""
        return sum(captures.capture_count for captures in self.capture_sets)

    @property
    def enrolled_capture_count(self) -> int:
        """The number of captures that enrollments stored."""
        return sum(captures.capture_count for captures in self.capture_sets if not captures.is_adaptive)

    def get_capture_sets(self, model_id: int) -> list[CaptureSet]:
        """Return the capture sets of the model `model_id`."""
        return [captures for captures in self.capture_sets if captures.model_id == model_id]


def encrypt_finger(finger_id: int, finger: FingerRecord) -> tuple[bytes, bytes]:
    """Return the ciphertexts of `finger` for the rows `finger_id` of the finger and the template table."""
    cipher = AuthenticatedCipher(finger.subject.key)
    name = finger.name.encode()
    parts = [
        FINGER_HEADER.pack(FORMAT_2_MARKER, len(name)),
        name,
        CAPTURE_SETS_HEADER.pack(finger.enrollment_id or finger_id, len(finger.capture_sets)),
    ]
    for captures in finger.capture_sets:
        header = CAPTURE_SET_HEADER.pack(
            captures.model_id,
            captures.capture_count,
            captures.is_adaptive,
            captures.creation_time,
            len(captures.index_codes),
            len(captures.codes),
        )
        parts += [header, captures.index_codes]
    codes = b"".join(captures.codes for captures in finger.capture_sets)
    return (
        cipher.encrypt(b"".join(parts), FINGER_ASSOCIATED_DATA.format(finger_id)),
        cipher.encrypt(codes, TEMPLATES_ASSOCIATED_DATA.format(finger_id)),
    )


def decrypt_finger(
    finger_id: int, subject: SubjectRecord, finger_ciphertext: bytes, template_ciphertext: bytes | None
) -> FingerRecord:
    """Decrypt the rows of one finger, in format 1 or 2.

    Args:
        finger_id: The id of the rows.
        subject: The finger's owner.
        finger_ciphertext: The value in the finger table.
        template_ciphertext: The value in the template table, or None to leave the codes empty.

    Returns:
        The finger.

    Raises:
        GalleryError: A ciphertext was modified, or belongs to another finger or subject.
    """
    cipher = AuthenticatedCipher(subject.key)
    plaintext = cipher.decrypt(finger_ciphertext, FINGER_ASSOCIATED_DATA.format(finger_id))
    capture_count, name_length = FINGER_HEADER.unpack_from(plaintext)
    name_end = FINGER_HEADER.size + name_length
    name = plaintext[FINGER_HEADER.size : name_end].decode()
    codes = b""
    if template_ciphertext is not None:
        codes = cipher.decrypt(template_ciphertext, TEMPLATES_ASSOCIATED_DATA.format(finger_id))
    if capture_count != FORMAT_2_MARKER:
        captures = CaptureSet(
            model_id=FIRST_MODEL_ID,
            capture_count=capture_count,
            index_codes=plaintext[name_end:],
            codes=codes,
        )
        return FingerRecord(finger_id, subject, name, (captures,), finger_id)
    enrollment_id, set_count = CAPTURE_SETS_HEADER.unpack_from(plaintext, name_end)
    capture_sets = _unpack_capture_sets(plaintext[name_end + CAPTURE_SETS_HEADER.size :], set_count, codes)
    return FingerRecord(finger_id, subject, name, tuple(capture_sets), enrollment_id)


def _unpack_capture_sets(data: bytes, set_count: int, codes: bytes) -> Iterator[CaptureSet]:
    offset = 0
    code_offset = 0
    for _ in range(set_count):
        model_id, capture_count, is_adaptive, creation_time, index_length, code_length = (
            CAPTURE_SET_HEADER.unpack_from(data, offset)
        )
        offset += CAPTURE_SET_HEADER.size
        yield CaptureSet(
            model_id=model_id,
            capture_count=capture_count,
            index_codes=data[offset : offset + index_length],
            codes=codes[code_offset : code_offset + code_length],
            is_adaptive=is_adaptive,
            creation_time=creation_time,
        )
        offset += index_length
        code_offset += code_length
