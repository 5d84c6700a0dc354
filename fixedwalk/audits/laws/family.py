"""One of SciPy's families of laws, with its parameters."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.large_gamma import is_large, large_values
from fixedwalk.audits.laws.standard import Law

__all__ = ["ScipyLaw"]


class ScipyLaw(Law):
    """The law of ``loc + scale·Z``, where Z has the law ``family(*shapes)``."""

    def __init__(self, name: str, family: Any, shapes: list[float], loc: float = 0, scale: float = 1) -> None:
        self.name = name
        self.family = family
        self.shapes = shapes
        self.loc, self.scale = loc, scale
        self.support = tuple((loc + scale * self.call("support")).tolist())
        mean, variance = self.call("stats").tolist()
        self.mean = loc + scale * mean
        self.deviation = scale * math.sqrt(variance) if 0 < variance < math.inf else math.nan

    def call(self, method: str, *arguments: Any) -> Floats:
        """Call a method of Z's law. SciPy warns of much that is ordinary far out in a tail."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if method in ("cdf", "sf", "pdf") and is_large(self.family.name, self.shapes):
                return large_values(self.family.name, self.shapes[0], *arguments)[method]
            return np.asarray(getattr(self.family, method)(*arguments, *self.shapes), np.float64)
