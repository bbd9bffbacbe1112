import pytest

from adaptive_dd import load_problem
from adaptive_dd.proposers.tile_settings import TileSettings
from adaptive_dd.proposers.wavelengths import waves_of
from adaptive_dd.tiles.adaptivity.roots import MOST_ROOTS


def poisson(tmp_path, source, wall="0"):
    file = tmp_path / "waves.toml"
    file.write_text(f"""
        fields = ["u"]
        equations = ["laplace(u) = {source}"]
        conditions = ["u = {wall} on boundary"]
        domain = {{x = [0, 2], y = [0, 2]}}
        """)
    return load_problem(file)


@pytest.mark.parametrize(
    ("source", "wall", "waves"),
    [
        ("300 + cos(6*pi*x)*cos(2*pi*y)", "0", [6, 2]),
        ("1", "cos(9*pi*y)", [0, 9]),
        ("where(x < 1, 5, 0)", "0", [0.5, 0]),
        ("x + 0.001*sin(50*x)", "0", [0.5, 0]),
        ("sin(7*x)^2 + cos(7*x)^2 - 1", "0", [0, 0]),
    ],
)
def test_waves_are_counted_in_sources_and_conditions(tmp_path, source, wall, waves):
    assert waves_of(poisson(tmp_path, source, wall)) == waves


def test_the_first_grid_has_tiles_across_the_waves_and_not_along_them(tmp_path):
    tiles = TileSettings.of(poisson(tmp_path, "cos(12*pi*x)"), {}).roots().tiles
    assert len(tiles) == 8
    assert all(tile.half[1] == 1 for tile in tiles)


def test_very_short_waves_leave_the_rest_to_refinement(tmp_path):
    tiles = TileSettings.of(poisson(tmp_path, "cos(60*pi*x)*cos(60*pi*y)"), {}).roots().tiles
    assert 50 < len(tiles) <= MOST_ROOTS
