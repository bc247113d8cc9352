"""A gallery's database, together with its cached cipher and recognizers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from veinkit.core.bundle import Bundle
from veinkit.gallery.storage import schema
from veinkit.gallery.storage.database import Database, build_missing_gallery_error
from veinkit.gallery.storage.encryption_keys import find_key, load_or_create_key
from veinkit.gallery.storage.repository import Repository, read_metadata_row
from veinkit.gallery.storage.rows import RowCipher
from veinkit.gallery.storage.schema_version import migrate_schema, read_schema_version
from veinkit.gallery.storage.state import FIRST_MODEL_ID, GalleryState, generate_random_id
from veinkit.methods.loader import load
from veinkit.methods.recognizer import Recognizer


class GalleryStore:
    """Opens transactions on a gallery. Threads may share it.

    Every transaction reads the metadata row, and so observes the changes of other processes.

    Args:
        database: The gallery's database.
        thread_count: The recognizer's thread count. Defaults to the CPU count.
    """

    def __init__(self, database: Database, *, thread_count: int | None = None) -> None:
        self.database = database
        self._thread_count = thread_count
        self._cipher: RowCipher | None = None
        self._recognizers: dict[int, Recognizer] = {}
        self._recognizer_generation: str | None = None
        self._recognizer_lock = threading.Lock()

    def initialize(self, load_bundle: Callable[[], Bundle] | None) -> bool:
        """Migrate an older gallery, or create one if the database has none.

        Args:
            load_bundle: Returns the bundle of a new gallery. None forbids creating one.

        Returns:
            Whether this call created the gallery.

        Raises:
            GalleryError: There is no gallery and `load_bundle` is None, or the gallery cannot be read.
        """
        with self.database.read_transaction() as connection:
            version = read_schema_version(connection, self.database.name)
            if version is not None:
                self.open_repository(connection)  # A missing key must fail before any migration.
        if version == schema.VERSION:
            return False
        if version is None and load_bundle is None:
            raise build_missing_gallery_error(self.database.name)
        self.database.configure_storage()
        with self.database.write_transaction() as connection:
            is_new = read_schema_version(connection, self.database.name) is None
            migrate_schema(connection)
            if is_new and load_bundle is not None:
                cipher = RowCipher(load_or_create_key(), generate_random_id())
                repository = Repository(connection, cipher, GalleryState())
                repository.write_bundle(load_bundle().pack(), FIRST_MODEL_ID)
                repository.insert_metadata_row()
            else:
                self.open_repository(connection).update_metadata_row()  # In the current state version.
        return is_new

    def open_repository(self, connection: Connection) -> Repository:
        """Return the repository for the open transaction of `connection`.

        Raises:
            GalleryKeyError: The gallery's key is not available.
            GalleryError: The metadata row is damaged.
        """
        gallery_id, key_id, state_ciphertext = read_metadata_row(connection)
        cipher = self._cipher
        if cipher is None or (cipher.key_id, cipher.gallery_id) != (key_id, gallery_id):
            cipher = RowCipher(find_key(key_id, self.database.name), gallery_id)
            self._cipher = cipher
        return Repository(connection, cipher, cipher.decrypt_state(state_ciphertext))

    @contextmanager
    def read_transaction(self) -> Iterator[Repository]:
        """Yield a repository on a consistent snapshot."""
        with self.database.read_transaction() as connection:
            yield self.open_repository(connection)

    @contextmanager
    def write_transaction(self, *, exclusive: bool = True) -> Iterator[Repository]:
        """Yield a repository whose rows and state commit when the block ends.

        Args:
            exclusive: Whether to take the write lock. Without it, only events and counters may change.
        """
        with self.database.write_transaction(exclusive=exclusive) as connection:
            repository = self.open_repository(connection)
            initial_state = repository.state
            yield repository
            if repository.state != initial_state:
                repository.update_metadata_row()

    def get_recognizer(self, repository: Repository, model_id: int | None = None) -> Recognizer:
        """Return the recognizer of `model_id` in `repository`, or of the current model.

        It is loaded once per generation.
        """
        model_id = model_id or repository.state.current_model.id
        with self._recognizer_lock:
            if self._recognizer_generation != repository.state.generation:
                self._recognizers = {}
                self._recognizer_generation = repository.state.generation
            if model_id not in self._recognizers:
                bundle = Bundle.unpack(repository.read_bundle(model_id), self.database.name)
                self._recognizers[model_id] = load(bundle, threads=self._thread_count)
            return self._recognizers[model_id]

    def close(self) -> None:
        """Close the database's connections."""
        self.database.close()
