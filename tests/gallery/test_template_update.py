import pytest

from veinkit import EnrollmentRefused, Gallery, TemplateError, load
from veinkit.gallery import template_update
from veinkit.gallery.duplicates import find_duplicates
from veinkit.gallery.search import Probe
from veinkit.gallery.threshold_adjustment import ThresholdAdjustment

GENERATION_1 = "40859d8736df2ca4842f27df16f27c75"


@pytest.fixture
def old_gallery(location, frames):
    """A gallery of generation 1, with ana's reference frame and the impostor frame as bo."""
    with Gallery.open(location, create=True, method=GENERATION_1) as gallery:
        gallery.enroll("ana", frames[0])
        gallery.enroll("bo", frames[2])
        yield gallery


def test_finger_moves_to_the_new_model_at_its_next_match(old_gallery, location, frames, recognizer, tmp_path):
    old_template = old_gallery.recognizer.extract(frames[1])
    new_template = recognizer.extract(frames[0])
    with Gallery.open(location) as other_connection:
        assert other_connection.upgrade()
    assert old_gallery.recognizer.extractor == recognizer.extractor
    assert old_gallery.list_pending_fingers() == {"ana": ["main"], "bo": ["main"]}
    assert not old_gallery.identify(new_template)

    assert old_gallery.identify(frames[1]).subject == "ana"
    assert old_gallery.list_pending_fingers() == {"bo": ["main"]}
    assert [event.outcome for event in old_gallery.events(kind="template")] == ["upgraded"]
    old_gallery.rekey()
    old_gallery.backup(tmp_path / "backup")
    with Gallery.restore(tmp_path / "backup", tmp_path / "restored") as restored:
        assert restored.identify(new_template).subject == "ana"
        assert restored.identify(old_template).subject == "ana"
        assert restored.identify(frames[2]).subject == "bo"
    assert old_gallery.verify("ana", new_template).threshold == pytest.approx(43, abs=0.02)
    assert load(old_template.extractor).compare(old_template, old_template)


def test_enrollment_and_duplicate_search_cover_fingers_that_have_not_moved(old_gallery, frames):
    old_template = old_gallery.recognizer.extract(frames[1])
    old_gallery.enroll("copy", frames[2], check_duplicates=False)
    old_gallery.upgrade()
    assert [(pair.subject, pair.other_subject) for pair in find_duplicates(old_gallery)] == [("bo", "copy")]
    with pytest.raises(EnrollmentRefused, match="already enrolled"):
        old_gallery.enroll("cy", frames[1])
    with pytest.raises(TemplateError):
        old_gallery.enroll("ana", old_template)
    old_gallery.enroll("ana", frames[1])
    assert "ana" not in old_gallery.list_pending_fingers()


def test_upgrade_can_be_reverted(old_gallery, frames):
    old_gallery.upgrade()
    assert old_gallery.upgrade(GENERATION_1)
    assert old_gallery.status().pending_fingers == 0
    assert old_gallery.identify(frames[1]).subject == "ana"


def test_earlier_model_keeps_its_threshold_adjustment(old_gallery, frames):
    score = old_gallery.verify("ana", frames[1]).score
    with old_gallery.store.write_transaction() as repository:
        repository.set_threshold_adjustment(ThresholdAdjustment(offset=score))
    old_gallery.upgrade()
    assert not old_gallery.verify("ana", frames[1])


def test_only_a_granted_match_with_the_margin_moves_a_finger(old_gallery, frames, monkeypatch):
    old_gallery.upgrade()
    assert old_gallery.verify("bo", frames[1], fmr=0.999).score < 40
    old_gallery.suspend("ana")
    old_gallery.identify(frames[1])
    old_gallery.suspend("ana", False)
    monkeypatch.setattr(template_update, "UPDATE_FMR", 1e-100)
    assert old_gallery.verify("ana", frames[1])
    assert old_gallery.status().pending_fingers == 2


def test_templates_follow_a_changing_finger(backend_gallery, make_template, set_clock_offset, monkeypatch):
    # Random bits score far higher than real fingers, until the prefilter rejects them at about 200.
    monkeypatch.setattr(template_update, "REFRESH_SCORE_RANGE", 400)

    def make_probe(day):
        return Probe((make_template(3, day, shared_fraction=day / 20),), quality=1.0)

    assert not backend_gallery.verify("bo", make_probe(18))
    for day in range(1, 19):
        set_clock_offset(day)
        assert backend_gallery.verify("bo", make_probe(day))
    assert 0 < len(backend_gallery.events(outcome="refreshed")) < 18
    assert backend_gallery.status().captures <= 4 + template_update.MAX_ADAPTIVE_CAPTURES
    assert backend_gallery.describe(["bo"])[0].fingers == {"main": 1}
    assert backend_gallery.verify("bo", make_template(3, 99))


def test_refresh_needs_an_image_and_happens_at_most_daily(
    gallery, make_template, set_clock_offset, monkeypatch
):
    monkeypatch.setattr(template_update, "REFRESH_SCORE_RANGE", 10**6)
    probe = Probe((make_template(3, 1),), quality=1.0)
    assert gallery.verify("bo", probe)
    set_clock_offset(2)
    assert gallery.verify("bo", make_template(3, 1))
    assert gallery.events(kind="template") == []
    for _ in range(3):
        assert gallery.verify("bo", probe)
    assert len(gallery.events(kind="template")) == 1


def test_impostor_attempts_change_no_template(gallery, make_template, set_clock_offset):
    set_clock_offset(2)
    decisions = [
        gallery.identify(Probe((make_template(finger),), quality=1.0), fmr=0.999)
        for finger in range(100, 150)
    ]
    assert any(decision.candidates for decision in decisions)
    assert gallery.events(kind="template") == []
