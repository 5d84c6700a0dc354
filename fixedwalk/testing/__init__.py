"""Assertions for tests of code that computes in finite precision.

Each is seeded, so it gives the same verdict on every run. A failure is an ``AssertionError`` that shows the smallest
case found and how to reproduce it. Searching for cases needs Hypothesis; checking given `cases` does not.
"""

from fixedwalk.testing.chains import assert_stays_close
from fixedwalk.testing.estimates import assert_unbiased
from fixedwalk.testing.generators import assert_passes_audit
from fixedwalk.testing.rounding import assert_correctly_rounded, assert_within_ulps
from fixedwalk.testing.steps import assert_step_matches

__all__ = [
    "assert_correctly_rounded",
    "assert_passes_audit",
    "assert_stays_close",
    "assert_step_matches",
    "assert_unbiased",
    "assert_within_ulps",
]
