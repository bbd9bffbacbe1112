from dataclasses import replace
from math import exp, isfinite, log, sqrt

import numpy as np
import pytest
from scipy.optimize import brentq

from adaptive_dd.bounds import theorem
from adaptive_dd.bounds.prior import xpinn_over_pinn
from adaptive_dd.bounds.scores import LayerNorms, SubnetBound
from adaptive_dd.loss.tally import Tally
from tests.examples import fit_of, problem_of

# M = (3, 2) and N = (2, 1), so prod M = 6 and delta(M, N) = delta / (12 * 6 * 6 * 2).
LAYERS = (LayerNorms(2.5, 4.0), LayerNorms(2.0, 2.0))


def test_norms_take_the_bias_as_a_column_and_sum_the_rows():
    subnet = fit_of(problem_of(network={"width": 2, "depth": 1})).checkpoint.subnets[0]
    subnet = replace(subnet, weights=np.array([3.0, 0, 0, 2, 4, 0, 1, 2, 2]))
    first, last = subnet.norms
    assert (first.spectral, first.norm21) == pytest.approx((5, 7))
    assert [theorem.rounded_up(first), theorem.rounded_up(last)] == [(5, 2), (3, 1)]


def test_both_gaps_equal_values_worked_by_hand():
    # With n = 100, d = 2, h = 4 and delta = 0.1:
    #   complexity = 6 * (2^(2/3) + 1)^1.5             = 24.97163
    #   Rademacher = 144 * sqrt(2 ln 32) * ln(100) / 10 = 174.5904
    #   confidence = 2 * sqrt(ln(17280) / 200)          = 0.441754
    #   bracket    = 1 + 12 sqrt(2) + 216 sqrt(2)       = 323.4407
    common = 174.5904 * 24.97163
    assert exp(theorem.log_boundary_gap(LAYERS, 100, 2, 4, 0.1)) == pytest.approx(
        0.032 + common + 0.441754, rel=2e-6
    )
    assert exp(theorem.log_residual_gap(LAYERS, 100, 2, 4, 0.1, 3.0)) == pytest.approx(
        3 * common * 323.4407, rel=3e-6
    )
    tiny = exp(theorem.log_residual_gap(LAYERS, 100, 2, 4, 0.1, 1e-12))
    assert tiny == pytest.approx(0.441754, rel=1e-5)


def test_subnets_are_averaged_by_their_points():
    first = SubnetBound(300, 50, 1, 4, LAYERS, 0, log(8), log(5))
    second = SubnetBound(100, 0, 1, 4, LAYERS, 0, log(40), None)
    found = theorem.log_bound([first, second], [Tally(300, 50, 30, 25), Tally(100, 0, 10, 0)])
    assert exp(found) == pytest.approx(sqrt(2 * (0.1 + 0.75 * 8 + 0.25 * 40 + 0.5 + 5)))


def test_subnets_share_delta():
    _, (subnet, _) = theorem.theorem_bound(fit_of(problem_of(), ["x = 0.5"]))
    assert subnet.log_boundary_gap == theorem.log_boundary_gap(
        subnet.layers, subnet.n_boundary, 2, subnet.width, 0.05
    )


def test_k_grows_with_the_square_of_a_subdomains_thinness():
    whole, (thin, _) = (
        theorem.theorem_bound(fit_of(problem_of(), cuts))[1] for cuts in ([], ["x = 0.1"])
    )
    assert pytest.approx(100, rel=1e-6) == thin.K / whole[0].K


def test_a_deep_network_does_not_overflow():
    assert isfinite(theorem.log_residual_gap([LayerNorms(1e9, 3e9)] * 32, 100, 2, 20, 0.1, 1))


def test_the_papers_three_analytic_examples():
    halves = [0.5, 0.5]
    assert xpinn_over_pinn(3, [2, 1], halves) == pytest.approx(9 / sqrt(2) / 27)
    assert xpinn_over_pinn(2.5, [2, 2.5], halves) == pytest.approx(16.70 / 15.625, rel=1e-3)
    for points, threshold in ((None, 0.683), (2000, 0.432)):
        found = brentq(lambda q, n=points: xpinn_over_pinn(2 + q, [2, 2 + q], halves, n) - 1, 0, 2)
        assert found == pytest.approx(threshold, abs=5e-4)
