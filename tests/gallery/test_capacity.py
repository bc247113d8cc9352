import pytest


def test_status_gives_the_threshold_of_identify_and_estimates_its_rejections(backend_gallery, make_template):
    status = backend_gallery.status()
    threshold = backend_gallery.identify(make_template(9)).threshold
    assert status.identify_threshold == threshold > status.threshold
    assert (status.identify_rejection_rate, status.rejection_rate_source) == (0, "enrollments")

    with backend_gallery.store.write_transaction() as repository:
        for outcome, score, count in [
            ("match", 150, 30),
            ("no-match", threshold - 5, 10),
            ("no-match", 5, 50),
        ]:
            for _ in range(count):
                repository.events.add("identify", outcome, score=score)
    status = backend_gallery.status()
    assert (status.identify_rejection_rate, status.rejection_rate_source) == (pytest.approx(0.25), "attempts")


def test_status_gives_no_estimate_without_genuine_pairs(empty_gallery, make_template):
    empty_gallery.enroll("ana", make_template(1))
    assert empty_gallery.status().identify_rejection_rate is None
