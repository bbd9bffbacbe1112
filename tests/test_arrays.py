import numpy as np
import pytest
from scipy.stats import qmc

from adaptive_dd.arrays import sobol


@pytest.mark.parametrize("dimension", range(10))
def test_the_sobol_points_are_scipys(dimension):
    for log2_count, seed in ((0, 0), (3, 5), (13, 4)):
        expected = 2 * qmc.Sobol(dimension, seed=seed).random_base2(log2_count) - 1
        assert np.array_equal(sobol(dimension, log2_count, seed), expected)
