from datetime import date, datetime, timedelta

import pytest
from sqlalchemy import text

from veinkit import GalleryError, UnknownSubject, VeinkitError
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.decision_policy import DecisionReason


def test_update_changes_only_the_given_attributes(backend_gallery):
    backend_gallery.update_subject("bo", display_name="Bo Li", groups=["staff"], valid_until=date(2999, 1, 1))
    backend_gallery.update_subject("bo", valid_until=None)
    backend_gallery.suspend("bo")
    backend_gallery.rekey()
    assert str(backend_gallery.describe(["bo"])[0]) == "bo (Bo Li): main (1); groups: staff; suspended"


@pytest.mark.parametrize(
    "changes", [{"groups": "staff"}, {"valid_until": "2027-01-01"}, {"display_name": "a\nb"}]
)
def test_invalid_attribute_is_rejected(gallery, changes):
    with pytest.raises(VeinkitError):
        gallery.update_subject("bo", **changes)


@pytest.mark.parametrize("claimed_name", ["bo", None])
def test_subject_matches_until_the_end_of_its_last_day(backend_gallery, make_template, claimed_name):
    backend_gallery.update_subject("bo", valid_until=date(2030, 1, 31))
    midnight = datetime(2030, 2, 1)
    reasons = [
        backend_gallery.policy.decide_access(
            make_template(3, 1), DecisionContext(time=moment.timestamp()), claimed_name=claimed_name
        ).reason
        for moment in (midnight - timedelta(seconds=1), midnight)
    ]
    assert reasons == [DecisionReason.MATCH, DecisionReason.EXPIRED]
    assert len(backend_gallery.events(outcome="expired")) == 1


def test_removing_a_profile_row_does_not_remove_the_end_date(backend_gallery, make_template):
    backend_gallery.update_subject("bo", valid_until=date(2020, 1, 1))
    with backend_gallery.store.database.write_transaction() as connection:
        connection.execute(text("DELETE FROM veinkit_profiles"))
    with pytest.raises(GalleryError, match="damaged"):
        backend_gallery.verify("bo", make_template(3, 1))


def test_renamed_subject_keeps_its_fingers_and_events(backend_gallery, make_template):
    with pytest.raises(VeinkitError, match="already exists"):
        backend_gallery.rename_subject("bo", "ana")
    backend_gallery.rename_subject("bo", "e1042")
    assert backend_gallery.identify(make_template(3, 1)).subject == "e1042"
    assert [event.kind for event in backend_gallery.events(subject="e1042")] == [
        "enroll",
        "subject",
        "identify",
    ]
    with pytest.raises(UnknownSubject):
        backend_gallery.verify("bo", make_template(3, 1))
