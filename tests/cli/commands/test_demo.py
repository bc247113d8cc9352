"""The command `demo`. tests/service/test_page.py covers `demo --serve`."""


def test_demo_prints_a_match_a_non_match_and_the_visualization_path(run_command, tmp_path):
    lines = run_command("demo").stdout.splitlines()
    assert ": match" in lines[1]
    assert ": no match" in lines[2]
    assert lines[3].endswith("demo.png")
    assert (tmp_path / "veinkit-demo/demo.png").exists()


def test_demo_skips_unusable_and_identical_files_of_a_dataset(run_json, mutable_dataset):
    finger_directory = mutable_dataset / "001/right-index"
    (finger_directory / "1-01.png").write_bytes(b"")
    (finger_directory / "2-01.png").write_bytes((finger_directory / "1-02.png").read_bytes())
    output = run_json("demo", mutable_dataset)
    assert output["images"] == [
        "001/right-index/1-02.png",
        "001/right-index/2-02.png",
        "001/left-index/1-01.png",
    ]
    assert output["same"]["match"]
    assert not output["different"]["match"]


def test_demo_gallery_recognizes_only_enrolled_subjects_and_leaves_no_key(run_json, user_home):
    output = run_json("demo")
    assert output["verified"]["match"]
    assert output["identified"] == "bo"
    assert output["stranger"] is None
    assert list(user_home.iterdir()) == []
