"""The optional attributes of a subject, and their encryption under the subject key."""

import json
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from veinkit.gallery.storage.encryption import AuthenticatedCipher
from veinkit.gallery.storage.rows import ErasureRecord, SubjectRecord, compute_name_digest

PROFILE_ASSOCIATED_DATA = "profile {}"  # With the subject's id. Stored galleries depend on it.


@dataclass(frozen=True, kw_only=True)
class SubjectProfile:
    """The attributes of a subject that do not fit its fixed-size row.

    Attributes:
        display_name: A name for people to read. It need not be unique.
        groups: The names of the subject's groups.
        valid_until: The last day on which the subject may match.
        original_name_digest: The digest of the name before the first rename, if there was one.
        deleted_finger_names: The names of the fingers that were ever deleted or replaced.
    """

    display_name: str | None = None
    groups: tuple[str, ...] = ()
    valid_until: date | None = None
    original_name_digest: bytes | None = None
    deleted_finger_names: frozenset[str] = frozenset()

    def get_identity(self, subject: SubjectRecord) -> bytes:
        """Return the digest by which the profile's `subject` is recognized in a backup, despite renames."""
        return self.original_name_digest or compute_name_digest(subject.name)

    def build_erasure_record(self, subject: SubjectRecord) -> ErasureRecord:
        """Return what remains of the profile's `subject` after its erasure."""
        return ErasureRecord(compute_name_digest(subject.name), self.get_identity(subject))

    def to_document(self) -> dict[str, Any]:
        """Return the stored JSON form. Its keys belong to the gallery format, and never change."""
        return {
            "display_name": self.display_name,
            "groups": list(self.groups),
            "valid_until": self.valid_until.isoformat() if self.valid_until else None,
            "original_name_digest": self.original_name_digest.hex() if self.original_name_digest else None,
            "deleted_finger_names": sorted(self.deleted_finger_names),
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """Return the profile that `to_document` stored in `document`."""
        digest = document["original_name_digest"]
        return cls(
            display_name=document["display_name"],
            groups=tuple(document["groups"]),
            valid_until=date.fromisoformat(document["valid_until"]) if document["valid_until"] else None,
            original_name_digest=bytes.fromhex(digest) if digest else None,
            deleted_finger_names=frozenset(document["deleted_finger_names"]),
        )


EMPTY_PROFILE = SubjectProfile()


def encrypt_profile(subject: SubjectRecord, profile: SubjectProfile) -> bytes:
    """Return the ciphertext of the `profile` of `subject`."""
    plaintext = json.dumps(profile.to_document()).encode()
    return AuthenticatedCipher(subject.key).encrypt(plaintext, PROFILE_ASSOCIATED_DATA.format(subject.id))


def decrypt_profile(subject: SubjectRecord, ciphertext: bytes) -> SubjectProfile:
    """Return the profile of `subject` in `ciphertext`, or raise `GalleryError` if it was modified."""
    plaintext = AuthenticatedCipher(subject.key).decrypt(
        ciphertext, PROFILE_ASSOCIATED_DATA.format(subject.id)
    )
    return SubjectProfile.from_document(json.loads(plaintext))
