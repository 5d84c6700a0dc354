"""Complex numbers, as pairs of real ones. Each real operation of the textbook formula is rounded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.frontends.tracing.protocol import Simulated, name_of
from fixedwalk.frontends.tracing.tracer import unsupported

__all__ = ["Complex", "call_with_complex", "is_complex"]

#: These act on the real and the imaginary parts alike. So many of their first arguments hold the numbers.
_LINEAR: dict[Any, slice] = {
    **dict.fromkeys((np.add, np.subtract), slice(2)),
    **dict.fromkeys((np.negative, np.positive, np.sum, np.mean, np.cumsum, np.trace, np.diagonal), slice(1)),
    **dict.fromkeys((np.roll, np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.flip), slice(1)),
    **dict.fromkeys((np.stack, np.concatenate, np.take, np.squeeze, np.expand_dims, np.copy, np.zeros_like), slice(1)),
    np.where: slice(1, 3),
}
_PRODUCTS = (np.multiply, np.matmul, np.dot, np.outer)


class Complex(Simulated):
    """An array whose parts are simulated or plain, and have one shape."""

    def __init__(self, real: Any, imaginary: Any) -> None:
        self.parts = (real, imaginary) if real.shape == imaginary.shape else np.broadcast_arrays(real, imaginary)
        self.shape, self.ndim, self.size = self.parts[0].shape, self.parts[0].ndim, self.parts[0].size
        self.dtype = np.result_type(real.dtype, imaginary.dtype, np.complex64)

    @property
    def real(self) -> Any:
        return self.parts[0]

    @property
    def imag(self) -> Any:
        return self.parts[1]

    def __getitem__(self, index: Any) -> Complex:
        return Complex(*(part[index] for part in self.parts))

    def __setitem__(self, index: Any, value: Any) -> None:
        for part, new in zip(self.parts, _parts(value), strict=True):
            part[index] = new


def is_complex(x: Any) -> bool:
    """Tell whether an operand is complex, simulated or not."""
    return isinstance(x, complex) or getattr(getattr(x, "dtype", None), "kind", None) == "c"


def _parts(x: Any) -> tuple[Any, Any]:
    if type(x) in (list, tuple):
        return [_parts(item)[0] for item in x], [_parts(item)[1] for item in x]
    return (x.real, x.imag) if is_complex(x) else (x, 0.0 if type(x) in (int, float) else np.zeros_like(x))


def _product(times: Callable[[Any, Any], Any], a: Any, b: Any) -> Complex:
    if not is_complex(a):
        return Complex(times(a, b.real), times(a, b.imag))
    if not is_complex(b):
        return Complex(times(a.real, b), times(a.imag, b))
    return Complex(times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real))


def _quotient(a: Any, b: Any) -> Any:
    if not is_complex(b):
        return Complex(a.real / b, a.imag / b)
    size = abs(b)
    return a * (b.conjugate() / size) / size


def _exp(z: Complex) -> Complex:
    size = np.exp(z.real)
    return Complex(size * np.cos(z.imag), size * np.sin(z.imag))


def _power(z: Any, exponent: Any) -> Any:
    if type(exponent) is not int or exponent < 1:
        raise unsupported("a power of complex numbers, but for a positive int,")
    return z if exponent == 1 else z * _power(z, exponent - 1)


_FORMULAS: dict[Any, Callable[..., Any]] = {
    np.divide: _quotient,
    np.exp: _exp,
    np.power: _power,
    np.square: lambda z: z * z,
    np.conjugate: lambda z: Complex(z.real.copy(), -z.imag),
    np.absolute: lambda z: np.hypot(z.real, z.imag),
    np.angle: lambda z: np.arctan2(z.imag, z.real),
    np.real: lambda z: z.real,
    np.imag: lambda z: z.imag,
    np.shape: lambda z: z.shape,
    np.ndim: lambda z: z.ndim,
    np.astype: lambda z, dtype, copy=True: Complex(*(part.astype(np.finfo(dtype).dtype) for part in z.parts)),
}


def call_with_complex(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call one of NumPy's functions, given arguments of which some are complex and some are simulated."""
    if function in _PRODUCTS and not kwargs:
        return _product(function, *args)
    if function in _FORMULAS and (function is not np.astype or np.dtype(args[1]).kind == "c"):
        return _FORMULAS[function](*args, **kwargs)
    if function not in _LINEAR or "dtype" in kwargs:
        raise unsupported(f"{name_of(function)} of complex numbers")
    results = []
    for part in _parts(list(args[_LINEAR[function]])):
        given = list(args)
        given[_LINEAR[function]] = part
        results.append(function(*given, **kwargs))
    return Complex(*results)
