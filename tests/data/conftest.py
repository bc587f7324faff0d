import pytest

from tfpoint.data import loading


@pytest.fixture
def data_cache(tmp_path, monkeypatch):
    """An empty cache, and no way to reach a real download."""
    monkeypatch.setenv("TFPOINT_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("modelnet40", "shapenetpart"):
        task, _ = loading.BENCHMARKS[name]
        monkeypatch.setitem(loading.BENCHMARKS, name, (task, lambda: pytest.fail("a download")))
    return tmp_path / "cache" / "data"
