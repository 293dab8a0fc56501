import pytest

from darts_ext.support.files import atomic_write


def test_a_failed_write_leaves_only_the_earlier_file(tmp_path):
    (path := tmp_path / "result.txt").write_text("earlier")
    with pytest.raises(OSError, match="disk full"), atomic_write(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="create the folder"):
        atomic_write(tmp_path / "absent" / "result.txt").__enter__()
