"""The API keys with which terminals and operators call the service. Only their hashes are stored."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import get_args

from veinkit.core.errors import VeinkitError
from veinkit.gallery.access.rate_limits import FailureCounter
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import ApiKey, Role
from veinkit.gallery.storage.store import GalleryStore

MAX_API_KEYS = 1000


class ApiKeyManager:
    """The API keys of the gallery in `store`. Threads may share it.

    They are part of the encrypted state, so adding or modifying one requires the gallery's encryption key.
    """

    def __init__(self, store: GalleryStore) -> None:
        self._store = store

    def add(self, name: str, role: Role) -> str:
        """Create an API key.

        Args:
            name: A unique name, which events show as their actor.
            role: "admin" or "terminal".

        Returns:
            The key's secret, which cannot be retrieved later.

        Raises:
            VeinkitError: `name` is invalid or taken, `role` is invalid, or `MAX_API_KEYS` is reached.
        """
        name = validate_name(name, "key")
        if role not in get_args(Role):
            raise VeinkitError(f"role must be 'admin' or 'terminal', got {role!r}.")
        secret = f"vk_{secrets.token_urlsafe(32)}"
        with self._store.write_transaction() as repository:
            api_keys = repository.state.api_keys
            if any(api_key.name == name for api_key in api_keys.values()):
                raise VeinkitError(f"a key named {name} already exists. Revoke it, or choose another name.")
            if len(api_keys) >= MAX_API_KEYS:
                raise VeinkitError(f"a gallery can have at most {MAX_API_KEYS:,} keys. Revoke one first.")
            new_key = ApiKey(name, role, created=datetime.now(UTC).isoformat(timespec="seconds"))
            repository.update_state(api_keys={**api_keys, _hash_secret(secret): new_key})
            repository.events.add("key", "added", detail=f"{role} {name}")
        return secret

    def revoke(self, name: str) -> None:
        """Revoke the key `name` in every process, or raise `VeinkitError` if it does not exist."""
        name = validate_name(name, "key")
        with self._store.write_transaction() as repository:
            api_keys = repository.state.api_keys
            remaining_keys = {digest: api_key for digest, api_key in api_keys.items() if api_key.name != name}
            if len(remaining_keys) == len(api_keys):
                raise VeinkitError(f"there is no key named {name}.")
            repository.update_state(api_keys=remaining_keys)
            repository.sensors.delete_sensor(name)
            repository.rate_limits.delete_counter(
                FailureCounter("door", name).compute_blind_index(repository)
            )
            repository.events.add("key", "revoked", detail=name)

    def list_all(self) -> list[ApiKey]:
        """Return all keys, oldest first."""
        with self._store.read_transaction() as repository:
            return list(repository.state.api_keys.values())

    def find(self, secret: str) -> ApiKey | None:
        """Return the key that has `secret`, or None if it is unknown or revoked."""
        with self._store.read_transaction() as repository:
            return repository.state.api_keys.get(_hash_secret(secret))


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
