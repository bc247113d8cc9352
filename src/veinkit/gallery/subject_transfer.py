"""Export one subject for an access request or for a move to another gallery, and import it."""

import base64
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from veinkit.core.errors import GalleryError, GalleryKeyError, TemplateError, VeinkitError
from veinkit.core.template import Template
from veinkit.gallery import enrollment
from veinkit.gallery.events import EventFilter
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.search import GallerySearch, Probe
from veinkit.gallery.storage.encryption import AuthenticatedCipher
from veinkit.gallery.storage.encryption_keys import MasterKey, find_key
from veinkit.gallery.storage.finger_rows import CaptureSet, FingerRecord
from veinkit.gallery.storage.profile_rows import SubjectProfile
from veinkit.gallery.subject_manager import describe_subjects

TRANSFER_KEY_VARIABLE = "VEINKIT_TRANSFER_KEY"
# Exported files depend on these values.
EXPORT_FORMAT = 1
TRANSFER_KEY_LABEL = "transfer"
TRANSFER_ASSOCIATED_DATA = "subject"


def export_subject(search: GallerySearch, subject_name: str) -> dict[str, Any]:
    """Return the JSON document of `subject_name`, and log that in the write transaction of `search`.

    Raises:
        UnknownSubject: `subject_name` is not enrolled.
        GalleryKeyError: `VEINKIT_TRANSFER_KEY` is too short.
    """
    repository = search.repository
    subject = repository.get_subject(subject_name)
    payload = {
        "name": subject.name,
        "suspended": subject.suspended,
        "profile": repository.read_profile(subject).to_document(),
        "fingers": {
            finger.name: _serialize_captures(search, finger)
            for finger in repository.get_subject_fingers(subject)
        },
    }
    key = _read_transfer_key() or repository.cipher.master_key
    ciphertext = _build_cipher(key).encrypt(json.dumps(payload).encode(), TRANSFER_ASSOCIATED_DATA)
    repository.events.add("subject", "exported", subject_id=subject.id)
    return {
        "format": EXPORT_FORMAT,
        "subject": describe_subjects(repository, [subject_name])[0].to_dict(),
        "events": [event.to_dict() for event in repository.find_events(EventFilter(subject_id=subject.id))],
        "templates": {"key_id": key.id, "ciphertext": base64.b64encode(ciphertext).decode()},
    }


def import_subject(search: GallerySearch, document: Mapping[str, Any], new_name: str | None) -> str:
    """Create a subject from the encrypted part of an exported document.

    Args:
        search: A search in a write transaction.
        document: A result of `export_subject`.
        new_name: The validated name of the new subject. None keeps the exported name.

    Returns:
        The subject's name.

    Raises:
        EnrollmentRefused: The name exists, or a finger is already enrolled.
        GalleryKeyError: The document's key is not available.
        TemplateError: A finger has no template of this gallery's models.
        VeinkitError: The document is damaged or too new.
    """
    repository = search.repository
    payload = _decrypt_payload(document)
    name = new_name or validate_name(payload["name"])
    enrollment.check_new_subject(search, name)
    capture_sets = {}
    for finger_name, captures in payload["fingers"].items():
        capture_sets[finger_name] = _parse_captures(search, captures, finger_name)
        probes = [Probe((_parse_template(text),)) for entry in captures for text in entry["templates"]]
        enrollment.check_no_duplicate(search, probes, name)
    [subject] = repository.add_subjects([name])
    profile = replace(SubjectProfile.from_document(payload["profile"]), original_name_digest=None)
    subject = repository.write_profile(replace(subject, suspended=payload["suspended"]), profile)
    repository.add_fingers(
        FingerRecord(0, subject, finger_name, sets) for finger_name, sets in capture_sets.items()
    )
    repository.events.add("subject", "imported", subject_id=subject.id)
    return name


def _serialize_captures(search: GallerySearch, finger: FingerRecord) -> list[dict[str, Any]]:
    extractors = {model.id: model.recognizer.extractor for model in search.models}
    return [
        {
            "is_adaptive": captures.is_adaptive,
            "templates": [
                base64.b64encode(Template(extractors[captures.model_id], code).to_bytes()).decode()
                for code in captures.iter_codes()
            ],
        }
        for captures in finger.capture_sets
    ]


def _parse_template(text: str) -> Template:
    return Template.from_bytes(base64.b64decode(text))


def _parse_captures(
    search: GallerySearch, entries: list[dict[str, Any]], finger_name: str
) -> tuple[CaptureSet, ...]:
    """Return those of the serialized capture sets `entries` whose models `search` has."""
    models = {model.recognizer.extractor: model for model in search.models}
    capture_sets = []
    for entry in entries:
        templates = list(map(_parse_template, entry["templates"]))
        if templates[0].extractor in models:
            capture_sets.append(
                models[templates[0].extractor].build_capture_set(templates, is_adaptive=entry["is_adaptive"])
            )
    if not capture_sets:
        raise TemplateError(
            f"the finger {finger_name} has no template of this gallery's model. Upgrade the other gallery to "
            "it, and export the subject after its next match. Otherwise, enroll the subject again."
        )
    if all(captures.is_adaptive for captures in capture_sets):  # A finger needs a capture that never expires.
        capture_sets[0] = replace(capture_sets[0], is_adaptive=False)
    return tuple(capture_sets)


def _decrypt_payload(document: Mapping[str, Any]) -> dict[str, Any]:
    try:
        if document["format"] != EXPORT_FORMAT:
            raise VeinkitError(
                f"the export has format {document['format']}, and this veinkit reads {EXPORT_FORMAT}."
            )
        cipher = _build_cipher(_find_transfer_key(document["templates"]["key_id"]))
        return json.loads(
            cipher.decrypt(base64.b64decode(document["templates"]["ciphertext"]), TRANSFER_ASSOCIATED_DATA)
        )
    except GalleryKeyError:
        raise
    except GalleryError, KeyError, TypeError, ValueError:
        raise VeinkitError("the file is damaged, or is not a result of `veinkit subjects export`.") from None


def _find_transfer_key(key_id: str) -> MasterKey:
    transfer_key = _read_transfer_key()
    if transfer_key is not None and transfer_key.id == key_id:
        return transfer_key
    try:
        return find_key(key_id, "the export")
    except GalleryKeyError:
        raise GalleryKeyError(
            f"the export's key is not available. Set {TRANSFER_KEY_VARIABLE} to the same secret for the "
            "export and the import."
        ) from None


def _read_transfer_key() -> MasterKey | None:
    secret = os.environ.get(TRANSFER_KEY_VARIABLE)
    return None if secret is None else MasterKey(secret.strip(), TRANSFER_KEY_VARIABLE)


def _build_cipher(key: MasterKey) -> AuthenticatedCipher:
    return AuthenticatedCipher(key.derive_key(TRANSFER_KEY_LABEL))
