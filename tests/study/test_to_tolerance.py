"""`train` with a tolerance, against closed forms."""

import numpy as np
import pytest

from adaptive_dd import InputError, train

WAVE = {
    "fields": ["u"],
    "equations": ["u_tt = u_xx"],
    "conditions": ["u = sin(pi*x) at t = 0", "u_t = 0 at t = 0", "u = 0 on boundary"],
    "domain": {"x": [0, 1], "t": [0, 3]},
    "outputs": {"end": "u(0.5, 3)"},
}


@pytest.mark.parametrize(("tolerance", "cuts"), [(1e-3, None), (1e-8, None), (1e-5, ["t = 1.5"])])
def test_it_is_trusted_and_within_its_tolerance(tolerance, cuts):
    solution = train(WAVE, cuts, tolerance=tolerance)
    x, t = (points := np.random.default_rng(0).random((200, 2)) * [1, 3]).T
    misses = solution.predict(points)[:, 0] - np.sin(np.pi * x) * np.cos(np.pi * t)
    summary = solution.to_json()
    assert summary["trusted"] and not summary["warnings"]
    assert np.sqrt(np.mean(misses**2)) < tolerance / 2
    assert summary["best"]["outputs"]["end"]["value"] == pytest.approx(-1, abs=tolerance)
    assert cuts is None or summary["best"]["subdomains"] == 2


def test_a_tolerance_below_rounding_ends_with_a_warning():
    decay = {"equations": ["u' = -u"], "conditions": ["u(0) = 1"], "domain": {"t": [0, 1]}}
    warnings = train(decay | {"fields": ["u"]}, tolerance=1e-18, seconds=20).to_json()["warnings"]
    assert any("was not reached" in each for each in warnings)


@pytest.mark.parametrize("tolerance", [0, -1e-3, np.nan, np.inf])
def test_a_tolerance_is_a_number_above_zero(tolerance):
    with pytest.raises(InputError, match="tolerance must be a number above zero"):
        train(WAVE, tolerance=tolerance)
