"""Constants that a step takes from its state's floating type, such as ``finfo(x.dtype).eps``.

Each side has its own: the ideal one those of float64, and the machine those of its format.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.formats import NAMED_FORMATS, FloatFormat, Format

__all__ = ["TypeLimit", "limit_of", "named_limit"]

_TWO = Fraction(2)


@functools.cache
def _limits(format: Format) -> dict[str, Fraction]:
    """Return a format's limits under the names of ``finfo``. In fixed point all the small ones are the grid step."""
    least = _TWO**format.least_exponent
    eps, epsneg = _TWO ** format.step_exponent(1), _TWO ** format.step_exponent(0)
    return {
        "tiny": _TWO**format.normal_exponent if isinstance(format, FloatFormat) else least,
        "smallest_subnormal": least,
        "max": format.largest,
        "eps": eps,
        "epsneg": epsneg,
        "1 - eps": 1 - eps,
        "1 - epsneg": 1 - epsneg,
        "1 + eps": 1 + eps,
    }


@dataclass(frozen=True)
class TypeLimit:
    """The detail of such an `Op.CONSTANT`.

    Attributes
    ----------
    name
        Its size among the limits that every format has, or None for any other function of the type.
    written, wide
        Its value in the step as written, and its value in float64.
    """

    name: str | None
    written: float
    wide: float

    @property
    def entries(self) -> NDArray[np.float64]:
        """Its value where nothing rounds."""
        return np.array([self.wide])

    def entries_in(self, format: Format) -> NDArray[np.float64] | NDArray[np.object_]:
        """Return its value in a format. Of another function, only the two values that were traced are known."""
        if self.name is None:
            return np.array([self.written if format.precision < 53 else self.wide])
        size = _limits(format)[self.name]
        return np.array([size if self.written > 0 else -size], float if format.fits_float64 else object)


def named_limit(name: str, format: Format, sign: float = 1.0) -> TypeLimit:
    """Return one of the limits of a format, such as ``eps``."""
    written, wide = (sign * float(_limits(x)[name]) for x in (format, NAMED_FORMATS["float64"]))
    return TypeLimit(name, written, wide)


def limit_of(value: float, format: Format) -> TypeLimit | None:
    """Return a number as the limit of a format that it equals in size, if there is one."""
    for name, size in _limits(format).items():
        if abs(value) == size:
            return named_limit(name, format, 1.0 if value > 0 else -1.0)
    return None
