"""The scripts that reproduce published results."""

import runpy
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.mark.slow
def test_low_precision_sgld_is_inflated_as_predicted_and_the_correction_mends_it():
    script = runpy.run_path(str(SCRIPTS / "low_precision_sgld.py"))
    verdict, _, variance = script["variances"](script["plain"](1e-3), 1e-3)
    assert (verdict, variance) == ("harmful", pytest.approx(script["predicted_variance"](1e-3), rel=0.06))
    verdict, _, variance = script["variances"](script["corrected"](1e-3), 1e-3)
    assert (verdict, variance) == ("enough", pytest.approx(1, rel=0.06))


@pytest.mark.slow
def test_r250_spoils_the_wolff_algorithm_and_a_sound_generator_does_not():
    """With a sound generator the interval misses zero with probability under 0.05, and the seeds are fixed."""
    pytest.importorskip("jax")
    script = runpy.run_path(str(SCRIPTS / "wolff_r250.py"))
    ideal, found, lower, _ = script["judge"](script["R250"](1), 8000)
    assert (ideal, found) == pytest.approx((script["EXACT"], 1.4548), abs=0.0012)
    assert lower > 0
    *_, lower, upper = script["judge"](np.random.default_rng(1), 8000)
    assert lower < 0 < upper
