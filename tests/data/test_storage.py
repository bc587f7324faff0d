import shutil
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from releases import write_shapenet_hdf5, write_shapenet_text
from support import write_modelnet

from tfpoint.data import load, storage, text
from tfpoint.data.cache import cached_folder
from tfpoint.errors import InputError

pytestmark = pytest.mark.usefixtures("data_cache")


@pytest.fixture
def tables(tmp_path):
    return write_shapenet_text(tmp_path / "release", normals=True)


def test_a_large_split_is_mapped_and_equal(tmp_path, monkeypatch):
    folder = write_shapenet_hdf5(tmp_path / "release")
    small = load(folder).train
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(storage, "POINTS_IN_BLOCK", 32)
    large = load(folder).train
    assert (type(small.points), type(large.points)) == (np.ndarray, np.memmap)
    for key in ("points", "labels", "parts"):
        assert_array_equal(getattr(large, key), getattr(small, key), strict=True)


def test_a_large_shard_is_never_whole_in_memory(tmp_path, monkeypatch):
    folder = write_modelnet(tmp_path / "release", train=(1000,), points=1024)
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 2**20)
    monkeypatch.setattr(storage, "POINTS_IN_BLOCK", 2**14)
    load(folder, num_points=512)  # The first conversion imports the progress bar.
    tracemalloc.start()
    try:
        points = load(folder).train.points
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < points.nbytes / 4


def test_text_is_converted_once_for_every_setting(tables, monkeypatch):
    first = load(tables, normals=True)
    monkeypatch.setattr(text, "read_table", lambda *_: pytest.fail("read again"))
    again = load(tables, num_points=5)
    assert_array_equal(again.train.points, first.train.points[..., :3])


def test_a_changed_file_replaces_the_conversion(tables, data_cache):
    load(tables)
    (tables / "03001627" / "test.txt").write_text("0 0 0 0 1 0 15\n")
    assert load(tables).test.parts[1, :2].tolist() == [15, -1]
    assert len(list(data_cache.rglob("points.npy"))) == 2


def test_an_interrupted_conversion_starts_again(tables, data_cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(text, "read_table", interrupt)
        load(tables)
    [entry] = data_cache.glob("*/")
    assert not list(entry.iterdir())
    # What `kill -9` would have left.
    (entry / "partial").mkdir()
    (entry / "partial" / "points.npy").write_text("half")
    assert len(load(tables).train) == 6
    assert not (entry / "partial").exists()


def test_only_one_of_several_writers_fills_a_folder():
    filled = []

    def fill(folder):
        time.sleep(0.1)
        filled.append((folder / "file").write_text("whole"))

    def read(_):
        return (cached_folder("entry", "1", fill) / "file").read_text()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, range(3))) == ["whole"] * 3
    assert len(filled) == 1


def test_a_damaged_cache_is_named(tables, data_cache):
    load(tables)
    next(data_cache.rglob("labels.npy")).write_bytes(b"")
    with pytest.raises(InputError, match=r"is damaged.*Delete it"):
        load(tables)


def test_an_unusable_cache_names_the_remedy(tables, data_cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
        with pytest.raises(InputError, match=r"GB free\. TFPOINT_CACHE_DIR"):
            load(tables)
    shutil.rmtree(data_cache)
    data_cache.touch()
    with pytest.raises(InputError, match=r"Cannot write.*TFPOINT_CACHE_DIR"):
        load(tables)


@pytest.mark.parametrize("shape", [(2**40, 32, 3), (1, 2**25, 3)])
def test_an_absurd_header_is_refused_unread(tmp_path, shape):
    folder = write_modelnet(tmp_path / "release", train=(1,))
    with h5py.File(folder / "ply_data_train0.h5", "w") as file:
        file.create_dataset("data", shape, np.float32, chunks=(1, 32, 3))
    with pytest.raises(InputError, match="past the limit"):
        load(folder, num_points=shape[1])
