"""The `keys` commands."""


def test_api_key_is_listed_and_revoked_but_never_stored(run_json, run_failing, tmp_path):
    gallery_option = ("--gallery", "gallery.db")
    run_json("enroll", "ana", "reference.png", *gallery_option)
    secret = run_json("keys", "add", "door", "--role", "terminal", *gallery_option)["key"]
    api_keys = run_json("keys", "list", *gallery_option)
    assert [(api_key["name"], api_key["role"]) for api_key in api_keys] == [("door", "terminal")]
    assert secret.encode() not in (tmp_path / "gallery.db").read_bytes()
    assert "already" in run_failing("keys", "add", "door", "--role", "admin", *gallery_option)
    run_json("keys", "revoke", "door", *gallery_option)
    events = run_json("events", "--kind", "key", *gallery_option)
    assert [event["outcome"] for event in events] == ["added", "revoked"]
