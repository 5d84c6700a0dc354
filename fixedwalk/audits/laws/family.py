"""One of SciPy's families of laws, with its parameters."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fixedwalk.audits.findings import Floats
from fixedwalk.audits.laws.large_gamma import is_large, large_values

__all__ = ["ScipyLaw", "written"]


def written(number: float) -> str:
    """Write a parameter so that it reads back the same."""
    return repr(number).removesuffix(".0")


@dataclass(frozen=True)
class ScipyLaw:
    """The law of ``loc + scale·Z``, where Z has the law ``family(*shapes)``."""

    family: Any
    shapes: tuple[float, ...] = ()
    loc: float = 0
    scale: float = 1

    @property
    def name(self) -> str:
        """The call that makes it."""
        arguments = [written(shape) for shape in self.shapes]
        arguments += [f"loc={written(self.loc)}"] if self.loc else []
        arguments += [f"scale={written(self.scale)}"] if self.scale != 1 else []
        return f"{self.family.name}({', '.join(arguments)})" if arguments else str(self.family.name)

    def standard(self, method: str, *arguments: Any) -> Floats:
        """Call a method of Z's law. SciPy warns of much that is ordinary far out in a tail."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if method in ("cdf", "sf", "pdf") and is_large(self.family.name, self.shapes):
                return np.asarray(large_values(self.family.name, self.shapes[0], *arguments)[method])
            return np.asarray(getattr(self.family, method)(*arguments, *self.shapes), np.float64)

    def support(self) -> tuple[float, float]:
        """Return the least and the greatest value, which are NaN if the parameters are not allowed."""
        low, high = self.loc + self.scale * self.standard("support")
        return float(low), float(high)

    def moments(self) -> tuple[float, float]:
        """Return the mean and the variance."""
        mean, variance = self.standard("stats").tolist()
        return self.loc + self.scale * mean, self.scale * self.scale * variance
