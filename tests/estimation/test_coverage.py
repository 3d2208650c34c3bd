"""A quick, seeded run of the coverage benchmark."""

import numpy as np
import pytest

from benchmarks import coverage
from samples import ignore_pcareg_warnings

pytestmark = ignore_pcareg_warnings

SAMPLE_COUNT = 600
STANDARD_ERROR = np.sqrt(0.92 * 0.08 / SAMPLE_COUNT)


@pytest.mark.parametrize("design", coverage.DESIGNS, ids=lambda design: design.name)
def test_default_intervals_cover(design):
    for result in coverage.simulate_design(design, SAMPLE_COUNT):
        assert result.coverage > 0.92 - 2 * STANDARD_ERROR
        if design.is_regular:
            assert result.coverage < 0.97 + 2 * STANDARD_ERROR
            assert result.infinite_fraction < 0.01


@pytest.mark.parametrize("horizon", [1, 12])
def test_forecast_tests_have_their_size(horizon):
    dm_size, cw_size = coverage.simulate_test_sizes(480, horizon, SAMPLE_COUNT)
    assert 0.02 < dm_size < 0.085
    assert 0 < cw_size < 0.05  # it is conservative, with a size near 2%
