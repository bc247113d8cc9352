"""Re-encrypt a gallery under a new master key."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from veinkit.core.errors import GalleryError
from veinkit.gallery.storage.encryption_keys import (
    activate_key,
    discard_staged_key,
    stage_replacement_key,
)
from veinkit.gallery.storage.reencryption import reencrypt_gallery
from veinkit.gallery.storage.store import GalleryStore


def rotate_key(store: GalleryStore) -> None:
    """Re-encrypt the gallery in `store` with a new master key and new subject keys, in one transaction.

    The new key is archived before the commit, so a crash leaves the gallery readable under one of the keys.
    It replaces `gallery.key` only after the commit.

    Raises:
        GalleryKeyError: No new key is available.
        GalleryError: The gallery is damaged or unavailable. The message states if the key has changed.
    """
    with ExitStack() as transaction:
        repository = transaction.enter_context(store.write_transaction())
        repository.check_integrity()
        new_key = stage_replacement_key(repository.cipher.master_key)
        try:
            reencrypt_gallery(repository, new_key)
            repository.events.add("gallery", "rekeyed")
        except BaseException:
            discard_staged_key(new_key)
            raise
        # A commit that reports an error may have succeeded, so the staged key must remain.
        with _explain_errors("The key may have changed: `veinkit status` shows the file to back up."):
            transaction.close()
    with _explain_errors("The gallery now has the new key. Back it up."):
        activate_key(new_key)
        store.database.purge_deleted_pages()


@contextmanager
def _explain_errors(explanation: str) -> Iterator[None]:
    try:
        yield
    except GalleryError as error:
        raise type(error)(f"{error} {explanation}") from None
