"""The public interface of a gallery."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from types import EllipsisType
from typing import Any, Self

from veinkit.core.decision import DEFAULT_FMR, Decision
from veinkit.gallery import subject_transfer
from veinkit.gallery.administration import GalleryAdministration, MethodSource, load_calibrated_bundle
from veinkit.gallery.audit_log import AuditLog
from veinkit.gallery.backup import restore_backup
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.decision_policy import DecisionPolicy
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import Identification, RestoreReport, Subject
from veinkit.gallery.search import Samples
from veinkit.gallery.storage.database import Location, open_database
from veinkit.gallery.storage.store import GalleryStore
from veinkit.gallery.subject_manager import SubjectManager, describe_subjects
from veinkit.methods.recognizer import Recognizer

DEFAULT_FINGER_NAME = "main"


class Gallery(GalleryAdministration):
    """An encrypted database of enrolled subjects. Create it with `Gallery.open`.

    Threads may share an instance, and processes may share its database. Any method may raise `GalleryError`
    if the database is unavailable or damaged, and `BadName` for an invalid name.

    Attributes:
        created: Whether `open` created the gallery.
        restore_report: What `restore` kept of the overwritten gallery, or None after `open`.
        policy: Makes the decisions of `verify` and `identify`, and takes a `DecisionContext`.
        subject_manager: Performs `enroll`, `delete` and `suspend`, and takes a `DecisionContext`.
    """

    restore_report: RestoreReport | None

    def __init__(self, store: GalleryStore, *, created: bool = False) -> None:
        super().__init__(store)
        audit_log = AuditLog(store)
        self.created = created
        self.restore_report = None
        self.policy = DecisionPolicy(store, self.search_engine, self.rate_limiter, audit_log)
        self.subject_manager = SubjectManager(store, self.search_engine, audit_log)

    @classmethod
    def open(
        cls,
        location: Location = None,
        *,
        create: bool = False,
        method: MethodSource | None = None,
        threads: int | None = None,
    ) -> Self:
        """Open a gallery.

        Args:
            location: An SQLite path or a PostgreSQL URL. None selects `VEINKIT_GALLERY`, or else a file in
                the user's data directory.
            create: Whether to create the gallery if it does not exist.
            method: The method of a new gallery, as for `veinkit.load`. An existing gallery must have the
                same extractor, or any built-in generation of a method that is given by name. None accepts
                any existing gallery, and gives a new one the default method.
            threads: The thread count for extraction and search. Defaults to the CPU count.

        Returns:
            The gallery. Close it, or use it as a context manager.

        Raises:
            GalleryKeyError: The encryption key is missing, wrong or unsafe.
            GalleryError: The gallery is missing, damaged, too new, or has another `method`.
            NotCalibrated: `method` has no calibration.
        """
        load_bundle = cache(lambda: load_calibrated_bundle(method or "default"))
        if method:
            load_bundle()  # An invalid method must fail before a file is created.
        store = GalleryStore(open_database(location, create=create), thread_count=threads)
        try:
            gallery = cls(store, created=store.initialize(load_bundle if create else None))
            if method and load_bundle().extractor != gallery.recognizer.extractor:
                gallery._load_own_bundle(method)
        except BaseException:
            store.close()
            raise
        return gallery

    @classmethod
    def restore(
        cls,
        backup: str | os.PathLike[str],
        location: Location = None,
        *,
        replace: bool = False,
        exact: bool = False,
    ) -> Self:
        """Create a gallery from a backup.

        Args:
            backup: The backup file. It is fully verified before anything is changed.
            location: The location of the restored gallery, as for `open`.
            replace: Whether to overwrite an existing gallery. Its later deletions, suspensions, revocations
                and events are kept, and so is its encryption key.
            exact: Whether to discard those too, and restore the backup as it was.

        Returns:
            The restored gallery, opened and with a `restore_report`.

        Raises:
            GalleryError: The backup is missing or damaged, or a gallery exists and `replace` is False.
        """
        report = restore_backup(Path(backup), location, replace=replace, exact=exact)
        gallery = cls.open(location)
        gallery.restore_report = report
        return gallery

    def close(self) -> None:
        """Close the database connections."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def recognizer(self) -> Recognizer:
        """The recognizer of the current model. Its templates are accepted wherever an image is."""
        return self.search_engine.get_recognizer()

    def warm_up(self) -> None:
        """Load the index and the compiled kernels, which the first search would otherwise load."""
        self.search_engine.warm_up()

    def enroll(
        self,
        subject: str,
        images: Samples,
        *,
        finger: str = DEFAULT_FINGER_NAME,
        replace: bool = False,
        check_duplicates: bool = True,
        create_only: bool = False,
    ) -> None:
        """Enroll captures of one finger atomically.

        Args:
            subject: The name of a new or existing subject.
            images: One image or template, or a list of up to 20.
            finger: The name of a new or existing finger of the subject.
            replace: Whether to discard the finger's existing captures.
            check_duplicates: Whether to search the other subjects for this finger.
            create_only: Whether to reject a `subject` that exists, and may be a namesake.

        Raises:
            UnusableImage: An image yields no template.
            EnrollmentRefused: The captures violate an enrollment rule, which `reason` identifies.
        """
        self.subject_manager.enroll_finger(
            subject,
            images,
            DecisionContext(),
            finger_name=finger,
            replace=replace,
            check_duplicates=check_duplicates,
            create_only=create_only,
        )

    def verify(self, subject: str, image: Samples, *, fmr: float = DEFAULT_FMR) -> Decision:
        """Decide whether an image shows a finger of the claimed subject (1:1), and log the decision.

        Args:
            subject: The claimed name.
            image: An image or template, or a list of two that must match two different fingers.
            fmr: The target FMR over all of the subject's captures.

        Returns:
            The decision. A suspended or expired subject never matches, and has a score of 0.

        Raises:
            UnknownSubject: `subject` is not enrolled.
            UnusableImage: An image yields no template.
        """
        claimed_name = validate_name(subject)  # Rejects None, which would request an identification.
        decision = self.policy.decide_access(image, DecisionContext(), claimed_name=claimed_name, fmr=fmr)
        return decision.to_verification()

    def identify(self, image: Samples, *, fmr: float = DEFAULT_FMR) -> Identification:
        """Search all subjects for the finger in an image (1:N), and log the decision.

        Args:
            image: An image or template, or a list of two that must match two fingers of one subject.
            fmr: The target FMR of the whole search.

        Returns:
            The result. Its `subject` is None unless exactly one subject matches and is not suspended.

        Raises:
            UnusableImage: An image yields no template.
        """
        return self.policy.decide_access(image, DecisionContext(), fmr=fmr).to_identification()

    def subjects(self) -> list[str]:
        """Return the sorted names of all subjects."""
        with self.store.read_transaction() as repository:
            return sorted(subject.name for subject in repository.iter_subjects())

    def describe(self, subjects: Sequence[str] | None = None) -> list[Subject]:
        """Return the named `subjects`, or all subjects, with their fingers and sorted by name.

        Raises:
            UnknownSubject: One of `subjects` is not enrolled.
        """
        with self.store.read_transaction() as repository:
            return describe_subjects(repository, subjects)

    def update_subject(
        self,
        subject: str,
        *,
        display_name: str | EllipsisType | None = ...,
        groups: Sequence[str] | EllipsisType = ...,
        valid_until: date | EllipsisType | None = ...,
    ) -> None:
        """Set attributes of a subject. Those that are not given remain unchanged.

        Args:
            subject: The subject's name.
            display_name: A name for people to read, or None to remove it.
            groups: The names of all of its groups.
            valid_until: The last day on which it may match, in the deciding machine's time zone, or None.

        Raises:
            UnknownSubject: `subject` is not enrolled.
            VeinkitError: A value is invalid.
        """
        self.subject_manager.update_subject(
            subject, DecisionContext(), display_name=display_name, groups=groups, valid_until=valid_until
        )

    def rename_subject(self, subject: str, new_name: str) -> None:
        """Change the name of `subject` to `new_name`. It keeps its fingers and its events.

        Raises:
            UnknownSubject: `subject` is not enrolled.
            VeinkitError: `new_name` exists.
        """
        self.subject_manager.rename_subject(subject, new_name, DecisionContext())

    def export_subject(self, subject: str) -> dict[str, Any]:
        """Return a JSON document with the readable data and events of `subject`, and its encrypted templates.

        Their key is `VEINKIT_TRANSFER_KEY`, or else the gallery's key.

        Raises:
            UnknownSubject: `subject` is not enrolled.
        """
        with self.search_engine.write_transaction() as search:
            return subject_transfer.export_subject(search, validate_name(subject))

    def import_subject(self, document: Mapping[str, Any], *, name: str | None = None) -> str:
        """Create the subject in `document`, a result of `export_subject`, under `name` or its own name.

        Returns:
            The subject's name.

        Raises:
            EnrollmentRefused: The name exists, or a finger is already enrolled.
            GalleryKeyError: The document's key is not available.
            TemplateError: A finger has no template of this gallery's models.
            VeinkitError: The document is damaged.
        """
        with self.search_engine.write_transaction() as search:
            return subject_transfer.import_subject(
                search, document, None if name is None else validate_name(name)
            )

    def delete(self, subject: str, *, finger: str | None = None) -> int:
        """Erase `subject`, or only its `finger`. Deleting the last finger also erases the subject.

        Returns:
            The number of earlier events that lose the subject's name.

        Raises:
            UnknownSubject: The subject or the finger is not enrolled.
        """
        return self.subject_manager.delete_subject(subject, DecisionContext(), finger_name=finger)

    def suspend(self, subject: str, suspended: bool = True) -> None:
        """Set whether `subject` is `suspended`: it then never matches, but its fingers remain reserved.

        Raises:
            UnknownSubject: `subject` is not enrolled.
        """
        self.subject_manager.set_suspended(subject, DecisionContext(), suspended=suspended)
