import pytest

from veinkit.core.atomic_io import write_atomically


def test_the_destination_changes_only_when_the_block_succeeds(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as staging_path:
        staging_path.write_text("partial")
        raise KeyboardInterrupt
    with write_atomically(path) as staging_path:
        staging_path.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_an_existing_file_is_kept_without_overwrite(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(FileExistsError), write_atomically(path, overwrite=False) as staging_path:
        staging_path.write_text("second")
        path.write_text("first")
    assert path.read_text() == "first"


def test_a_directory_appears_with_all_its_files(tmp_path):
    with write_atomically(tmp_path / "directory") as staging_path:
        staging_path.mkdir()
        (staging_path / "file").write_text("new")
        assert not (tmp_path / "directory").exists()
    assert (tmp_path / "directory/file").read_text() == "new"
