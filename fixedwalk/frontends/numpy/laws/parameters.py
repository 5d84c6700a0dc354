"""The parameters of the laws, and NumPy's refusals. A plain one is checked at once, and a simulated one in the run."""

from __future__ import annotations

from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.arrays import REAL, Traced
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, exactly, require, where
from fixedwalk.frontends.tracing.formulas import holds

__all__ = ["meets", "non_negative", "positive", "probability", "real", "unless_zero"]


def real(given: Any) -> Any:
    """Return a parameter as real numbers. Plain ones stay plain, in float64."""
    given = as_array(given)
    return cast(given, REAL) if depends_on_run(given) else np.asarray(given, np.float64)[()]


def meets(value: Any, comparison: str, bound: float) -> Any:
    """Compare with a bound that no format rounds. No pair parts by it."""
    return holds(comparison, value, exactly(bound) if depends_on_run(value) else bound)


def unless_zero(divisor: Any) -> Traced:
    """Put 1 in the place of 0, so that a result that will be discarded counts no overflow."""
    return where(meets(divisor, "equal", 0), 1.0, divisor)


def non_negative(method: str, name: str, given: Any) -> Any:
    """Return a real parameter that may be NaN. NumPy refuses −0.0, but a simulated one may come from rounding."""
    value = real(given)
    negative = meets(value, "less", 0) if depends_on_run(value) else np.signbit(value) & ~np.isnan(value)
    require(~negative, f"rng.{method} has {name} < 0; give a value of at least 0.")
    return value


def positive(method: str, name: str, given: Any) -> Any:
    """Return a real parameter that is above 0, or NaN."""
    value = real(given)
    require(~meets(value, "less_equal", 0), f"rng.{method} has {name} <= 0; give a value above 0.")
    return value


def probability(method: str, name: str, given: Any, *, may_be_zero: bool = True) -> Any:
    """Return a real parameter from 0 to 1."""
    value = real(given)
    above, interval = ("greater_equal", "[0, 1]") if may_be_zero else ("greater", "(0, 1]")
    inside = meets(value, above, 0) & meets(value, "less_equal", 1)
    require(inside, f"rng.{method} has {name} outside {interval}, or NaN; give a probability.")
    return value
