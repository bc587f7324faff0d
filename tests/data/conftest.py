import pytest

from tfpoint.data import loading


@pytest.fixture
def data_cache(empty_cache, monkeypatch):
    """An empty cache, and no way to reach a real download."""
    for name in ("modelnet40", "shapenetpart"):
        task, _ = loading.BENCHMARKS[name]
        monkeypatch.setitem(loading.BENCHMARKS, name, (task, lambda: pytest.fail("a download")))
    return empty_cache / "data"
