import base64
import json

import pytest

from veinkit import EnrollmentRefused, Gallery, GalleryKeyError, TemplateError, VeinkitError


def test_export_is_readable_and_moves_a_subject_to_a_gallery_with_another_key(
    gallery, location, make_template, monkeypatch
):
    gallery.update_subject("ana", display_name="Ana Silva")
    gallery.suspend("ana")
    monkeypatch.setenv("VEINKIT_TRANSFER_KEY", "t" * 32)
    document = json.loads(json.dumps(gallery.export_subject("ana")))
    assert document["subject"] == gallery.describe(["ana"])[0].to_dict()
    assert [event["outcome"] for event in document["events"]] == [
        "enrolled",
        "enrolled",
        "updated",
        "suspended",
        "exported",
    ]
    assert b"right" not in base64.b64decode(document["templates"]["ciphertext"])

    monkeypatch.setenv("VEINKIT_KEY", "k" * 32)
    with Gallery.open(location, create=True) as target:
        with monkeypatch.context() as patch, pytest.raises(GalleryKeyError, match="VEINKIT_TRANSFER_KEY"):
            patch.delenv("VEINKIT_TRANSFER_KEY")
            target.import_subject(document)
        document["subject"]["suspended"] = False  # Only the encrypted part is trusted.
        assert target.import_subject(document) == "ana"
        assert target.describe() == gallery.describe(["ana"])
        target.suspend("ana", False)
        assert target.verify("ana", [make_template(1, 2), make_template(2, 2)])


def test_import_rejects_an_existing_name_or_finger_and_a_damaged_file(backend_gallery):
    document = backend_gallery.export_subject("bo")
    for name, expected_reason in [(None, "exists"), ("cy", "duplicate")]:
        with pytest.raises(EnrollmentRefused) as error_info:
            backend_gallery.import_subject(document, name=name)
        assert error_info.value.reason == expected_reason
    document["templates"]["ciphertext"] = document["templates"]["ciphertext"][4:]
    for damaged_document in (document, [], {"format": 1}):
        with pytest.raises(VeinkitError, match="damaged"):
            backend_gallery.import_subject(damaged_document, name="cy")
    assert backend_gallery.subjects() == ["ana", "bo"]


def test_import_needs_a_template_of_a_model_of_the_gallery(gallery, tmp_path):
    with Gallery.open(
        tmp_path / "other.db", create=True, method="40859d8736df2ca4842f27df16f27c75"
    ) as target:
        with pytest.raises(TemplateError, match="no template of this gallery's model"):
            target.import_subject(gallery.export_subject("bo"))
        assert target.subjects() == []
