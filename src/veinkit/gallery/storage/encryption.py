"""Authenticated encryption, which binds a value to the row in which it is stored."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from veinkit.core.errors import GalleryError

KEY_BYTES = 32
NONCE_BYTES = 12
TAG_BYTES = 16


class AuthenticatedCipher:
    """AES-256-GCM under `key`, with random nonces. Threads may share it."""

    def __init__(self, key: bytes) -> None:
        self._aes_gcm = AESGCM(key)

    def encrypt(self, plaintext: bytes, associated_data: str) -> bytes:
        """Return a nonce, the encrypted `plaintext`, and a tag that also authenticates `associated_data`."""
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._aes_gcm.encrypt(nonce, plaintext, associated_data.encode())

    def decrypt(self, ciphertext: bytes, associated_data: str) -> bytes:
        """Return the plaintext of `ciphertext`, a result of `encrypt`.

        Raises:
            GalleryError: `ciphertext` was modified, or has another key or other `associated_data`.
        """
        try:
            return self._aes_gcm.decrypt(
                ciphertext[:NONCE_BYTES], ciphertext[NONCE_BYTES:], associated_data.encode()
            )
        except InvalidTag, ValueError, TypeError:
            raise build_integrity_error(f"the record {associated_data!r} cannot be decrypted") from None


def build_integrity_error(cause: str) -> GalleryError:
    """Return the error for stored data that fails an integrity check, which `cause` describes."""
    return GalleryError(
        f"the gallery is damaged, or was modified without its key: {cause}. Restore a backup."
    )
