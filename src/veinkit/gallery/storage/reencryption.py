"""Re-encrypt every row of a gallery."""

import os
from dataclasses import replace
from itertools import batched

from veinkit.gallery.storage.encryption import KEY_BYTES
from veinkit.gallery.storage.encryption_keys import MasterKey
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.rows import RowCipher
from veinkit.gallery.storage.subject_repository import BATCH_ROWS


def reencrypt_gallery(repository: Repository, master_key: MasterKey) -> None:
    """Re-encrypt the rows of `repository` under `master_key` and new subject keys.

    The transaction must hold the write lock. It starts a new generation, so that every process reloads.

    Raises:
        GalleryError: A row is damaged.
    """
    source = repository.with_cipher(repository.cipher)
    repository.cipher = RowCipher(master_key, source.cipher.gallery_id)
    for model in source.state.models:
        repository.write_bundle(source.read_bundle(model.id), model.id)
    for subject_id, erasure in source.read_erasures().items():
        if erasure is not None:
            repository.write_erasure(subject_id, erasure)
    for subject_ids in batched(range(1, source.get_last_subject_id() + 1), BATCH_ROWS, strict=False):
        _reencrypt_subjects(source, repository, subject_ids)
    sensor_states = source.sensors.iter_states()  # Its rows are read before they are deleted.
    source.sensors.delete_all()
    for state in sensor_states:
        repository.sensors.write_state(state)
    repository.delete_tombstones()
    repository.rate_limits.delete_all()  # Their blind indices depend on the old key.


def _reencrypt_subjects(source: Repository, target: Repository, subject_ids: tuple[int, ...]) -> None:
    old_subjects = list(source.iter_subjects(subject_ids))
    subjects = {subject.id: replace(subject, key=os.urandom(KEY_BYTES)) for subject in old_subjects}
    fingers = list(source.iter_fingers(subject_ids=subject_ids, include_codes=True))
    target.delete_fingers(fingers)
    target.update_subjects(subjects.values())
    for subject in old_subjects:
        if subject.has_profile:
            target.write_profile(subjects[subject.id], source.read_profile(subject))
    target.add_fingers(replace(finger, subject=subjects[finger.subject.id]) for finger in fingers)
