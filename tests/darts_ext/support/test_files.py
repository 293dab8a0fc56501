import pytest

from darts_ext import LongHorizonTransformerModel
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


@pytest.mark.parametrize("save", ["save", "save_safetensors"])
def test_a_full_disk_is_named_and_spares_the_earlier_model(save, fit_once, inputs, tmp_path):
    resource = pytest.importorskip("resource")
    model, path = fit_once(LongHorizonTransformerModel), tmp_path / "model"
    getattr(model, save)(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"no room to write .*model.*Free some space"):
            getattr(model, save)(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert model.load(path).predict(4, **inputs) == model.predict(4, **inputs)
