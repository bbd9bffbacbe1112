import pytest
from numba.core import caching

from adaptive_dd import compiling
from adaptive_dd.networks.kernels import lanes


def compile_again():
    def double(x):
        return 2 * x

    return compiling.cached("f8(f8)", lanes)(double)


def test_the_cache_is_used_until_the_lanes_change(tmp_path, monkeypatch):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(lanes, "__file__", str(tmp_path / "lanes.py"))
    hits = []
    for text in ("LANES = 16", "LANES = 16", "LANES = 8"):
        (tmp_path / "lanes.py").write_text(text)
        hits.append(sum(compile_again().stats.cache_hits.values()))
    assert hits == [0, 1, 0]


def test_with_nowhere_to_write_the_kernel_is_still_compiled(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert compile_again()(2.0) == 4.0
