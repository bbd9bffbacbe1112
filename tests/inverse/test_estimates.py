"""Fits against closed forms, and the warnings about those that cannot be trusted."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.stats import t as student

from adaptive_dd.inverse.estimate import estimated
from benchmarks.bands import KINDS, errors_of
from tests.inverse.measured import LINE, T, X, cooling, measured, noisy, rod

TWO = {"a": {"guess": 1}, "b": {"guess": 1}}


def off(entry, truth):
    return abs(entry["value"] - truth) / entry["standard_error"]


def covered(entry, truth):
    band = entry["band"]
    expected = truth(np.array(*band["at"].values()))
    return np.mean((band["lower"] <= expected) & (expected <= band["upper"]))


@pytest.mark.parametrize("noise", [0.01, None])
def test_a_constant_and_an_output_are_those_of_a_fit_to_the_closed_form(tmp_path, noise):
    values = noisy(cooling(), 0.01)
    estimate = estimated(rod(tmp_path, noise, values, outputs={"middle": "u(0.5, 1)"}))
    (a,), ((variance,),) = curve_fit(cooling, X, values, [0.1], 0.01 + 0 * X, bool(noise))
    found, error = estimate.unknowns["a"], variance**0.5
    assert (found["value"], found["standard_error"]) == pytest.approx((a, error), rel=1e-4)
    reach = (1.96 if noise else student.ppf(0.975, len(X) - 1)) * error
    assert np.ptp(found["interval"]) == pytest.approx(2 * reach, rel=1e-3)
    slope = np.pi**2 * np.exp(-a * np.pi**2)
    assert estimate.outputs["middle"] == pytest.approx(slope * error, rel=1e-2)
    assert estimate.inference["fields"]["u"]["noise_is_estimated"] == (noise is None)
    assert estimate.warnings == []


def test_exact_data_give_the_constant_to_rounding(tmp_path):
    estimate = estimated(rod(tmp_path, None, cooling()))
    assert (estimate.unknowns["a"]["value"], estimate.warnings) == (pytest.approx(0.1, 1e-8), [])


def test_an_oscillator_is_found_without_its_starting_values_from_a_distant_frequency(tmp_path):
    t = np.linspace(0.1, 4, 60)
    document = {
        "fields": ["y"],
        "equations": ["y_tt + k*y = 0"],
        "conditions": [],
        "domain": {"t": [0, 4]},
        "unknowns": {"k": {"guess": 2.5}},
    }
    values = noisy(np.cos(5 * t) + 0.4 * np.sin(5 * t), 0.03)
    estimate = estimated(measured(tmp_path, document, 0.03, t=t, y=values))
    starts = estimate.inference["stand_ins"]
    found = [estimate.unknowns["k"], starts["y_start"], starts["y_t_start"]]
    assert max(map(off, found, (25, 1, 2))) < 3 and estimate.warnings == []
    _, covariance = curve_fit(
        lambda t, k, y, v: y * np.cos(k**0.5 * t) + v / k**0.5 * np.sin(k**0.5 * t),
        *(t, values, (25, 1, 2)),
    )
    expected = covariance[0, 2] / np.sqrt(covariance[0, 0] * covariance[2, 2])
    assert estimate.inference["correlations"]["k"]["y_t_start"] == pytest.approx(expected, abs=1e-3)


def test_a_constant_changes_sign_if_it_may(tmp_path):
    problem = rod(
        tmp_path,
        values=noisy(cooling() * np.exp(0.5 * T), 0.01),
        equations=["u_t = 0.1*u_xx - a*u"],
    )
    assert off(estimated(problem).unknowns["a"], -0.5) < 3


def test_observations_stand_in_for_the_start_and_a_wall(tmp_path):
    problem = rod(tmp_path, conditions=["u = 0 at x = 0"], unknowns={"a": {"guess": 0.2}})
    estimate = estimated(problem)
    stand_ins = estimate.inference["stand_ins"]
    assert list(stand_ins) == ["u_start", "u_right"] and estimate.warnings == []
    assert off(estimate.unknowns["a"], 0.1) < 3
    assert covered(stand_ins["u_start"], lambda x: np.sin(np.pi * x)) > 0.8
    assert estimate.problem.evolution == (1, -1.0)


def test_the_place_of_a_jump_moves_its_cut(tmp_path):
    document = {
        "fields": ["u"],
        "equations": ["div(where(x < s, 1, k)*grad(u)) = 0"],
        "conditions": ["u = 0 at x = 0", "u = 1 at x = 1"],
        "domain": {"x": [0, 1]},
        "unknowns": {"s": {"guess": 0.3, "range": [0.05, 0.95]}, "k": {"guess": 2}},
    }
    values = noisy(np.minimum(LINE, 0.48 + LINE / 5) / 0.68, 0.005)
    estimate = estimated(measured(tmp_path, document, 0.005, x=LINE, u=values))
    assert off(estimate.unknowns["s"], 0.6) < 3 and off(estimate.unknowns["k"], 5) < 3
    (cut,) = estimate.problem.pinned
    assert (cut.offset / cut.normal[0] + 1) / 2 == pytest.approx(estimate.unknowns["s"]["value"])


def wall(folder, *constraints):
    """k = 10 + (T - 300)/10 makes the integral of k linear in x."""
    document = {
        "fields": ["T"],
        "equations": ["div(k*grad(T)) = 0"],
        "conditions": ["T = 300 at x = 0", "T = 400 at x = 1", *constraints],
        "domain": {"x": [0, 1]},
        "unknowns": {"k": {"guess": 50, "of": ["T"]}},
    }
    values = noisy(200 + 100 * np.sqrt(1 + 3 * LINE), 0.1)
    return measured(folder, document, 0.1, x=LINE, T=values)


def test_a_function_of_a_field_lies_in_its_band_and_meets_its_constraint(tmp_path):
    estimate = estimated(wall(tmp_path, "k(300) = 10"))
    band = estimate.unknowns["k"]["band"]
    assert band["value"] == pytest.approx(np.array(band["at"]["T"]) / 10 - 20, rel=0.02)
    assert band["value"][0] == pytest.approx(10, rel=1e-5) and estimate.warnings == []
    assert covered(estimate.unknowns["k"], lambda T: T / 10 - 20 + 1e-9) > 0.8


def test_a_function_whose_level_is_free_is_reported(tmp_path):
    assert "do not determine the level of the function k" in estimated(wall(tmp_path)).warnings[0]


def test_the_data_choose_a_shorter_length_for_a_faster_source(tmp_path):
    document = {
        "fields": ["u"],
        "equations": ["-u_xx = f"],
        "conditions": ["u = 0 on boundary"],
        "domain": {"x": [0, 1]},
        "unknowns": {"f": {"guess": 0, "of": ["x"]}},
    }

    def length(waves):
        values = noisy(np.sin(waves * np.pi * LINE), 0.01)
        found = estimated(measured(tmp_path, document, x=LINE, u=values)).unknowns["f"]
        assert covered(found, lambda x: (waves * np.pi) ** 2 * np.sin(waves * np.pi * x)) > 0.8
        return found["smoothing"]["lengths"]["x"]

    assert length(5) < length(1) / 2


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("a*b", "the product a*b = 0.1"),
        ("a/b", "the ratio a/b = 0.1"),
        ("(a + b)", "the sum a + b"),
    ],
)
def test_the_combination_that_is_determined_is_named(tmp_path, formula, words):
    problem = rod(tmp_path, None, cooling(), equations=[f"u_t = {formula}*u_xx"], unknowns=TWO)
    (warning,) = estimated(problem).warnings
    assert f"only {words}" in warning


@pytest.mark.parametrize(("noise", "words"), [(0.01, "times its noise"), (None, "is not noise")])
def test_a_wrong_model_is_reported(tmp_path, noise, words):
    problem = rod(tmp_path, noise, noisy(cooling() + 0.3 * X * T, 0.01))
    assert words in estimated(problem).warnings[0]


@pytest.mark.parametrize("noise", [0.01, None])
@pytest.mark.parametrize(
    ("fault", "words"),
    [(0.025 + 0 * T, "reads 0.02"), (0.08 * (T - 0.5), "drifts by 0.0")],
)
def test_a_faulty_sensor_is_named_and_widens_the_interval(tmp_path, noise, fault, words):
    estimate = estimated(rod(tmp_path, noise, noisy(cooling(), 0.01) + fault * (X == 0.5)))
    assert f"the sensor of u at x = 0.5 {words}" in estimate.warnings[-1]
    low, high = estimate.unknowns["a"]["interval"]
    assert low < 0.1 < high


def test_the_band_of_a_function_holds_a_kink_that_the_data_hardly_show():
    held = [errors_of(KINDS["source"], "kink", seed)[0] for seed in range(3)]
    assert np.mean(held) > 0.9


def test_a_constant_stays_in_its_range_and_says_that_it_would_leave(tmp_path):
    estimate = estimated(rod(tmp_path, unknowns={"a": {"guess": 1, "range": [0.105, 2]}}))
    assert estimate.unknowns["a"]["value"] == pytest.approx(0.105)
    assert "an end of its range" in estimate.warnings[0]


def test_a_fit_that_the_clock_cuts_short_says_so_and_goes_on(tmp_path):
    problem = rod(tmp_path)
    begun = estimated(problem, seconds=1e-6)
    assert not begun.finished and "had not converged" in begun.warnings[0]
    ended = estimated(problem, start=begun)
    assert ended.finished and ended.warnings == [] and off(ended.unknowns["a"], 0.1) < 3
