"""How NumPy's functions, operators and methods find what stands in for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy as np

from fixedwalk.frontends.tracing.tracer import refusal, unsupported

__all__ = ["HOOKS", "IMPLEMENTATIONS", "METHODS", "Function", "Simulated", "implements", "name_of"]

Function = TypeVar("Function", bound=Callable[..., Any])

#: What stands in for each of NumPy's functions, and for each ufunc or method of one under its name: ``add.reduce``.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
#: ``call(function, args, kwargs)``, ``get(array, index)``, ``put(array, index, value)``, ``quantize(array, rule)``,
#: ``python(scalar)`` and ``data(function, simulate, args, kwargs)``. The modules that define them build on the arrays,
#: so they enter themselves here.
HOOKS: dict[str, Callable[..., Any]] = {}

#: These methods do what NumPy's function of the same name does.
METHODS = frozenset(
    "all any argmax argmin argsort clip conj conjugate cumprod cumsum diagonal dot max mean min nonzero prod "  # noqa: SIM905
    "ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)


def implements(*functions: Any) -> Callable[[Function], Function]:
    """Let a function stand in for some of NumPy's. It is called only if an argument depends on the state or a draw."""

    def register(implementation: Function) -> Function:
        for function in functions:
            IMPLEMENTATIONS[function.__name__ if isinstance(function, np.ufunc) else function] = implementation
        return implementation

    return register


def name_of(function: Any) -> str:
    """Name a function as users write it."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    if isinstance(function, np.ufunc):
        return f"np.{function.__name__}" if hasattr(np, function.__name__) else function.__name__
    module = function.__module__.partition("._")[0]
    return f"{module.replace('numpy', 'np')}.{function.__name__}"


def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        declines = getattr(type(operands[-1]), "__array_ufunc__", True) is None
        return NotImplemented if declines else HOOKS["call"](ufunc, operands, {})

    return operate


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """Return an operator, its reflected form and its form in place. A scalar is never changed in place."""
    return (
        _operator(ufunc),
        lambda self, other: HOOKS["call"](ufunc, (other, self), {}),
        lambda self, other: HOOKS["call"](ufunc, (self, other), {"out": (self,)} if self.ndim else {}),
    )


class Simulated:
    """The part of an ndarray's interface that only hands over to NumPy's functions."""

    __slots__ = ()

    #: Above a DataFrame's, so that pandas leaves its operators to us.
    __pandas_priority__ = 5000

    ndim: int
    dtype: np.dtype[Any]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Let ``isinstance`` answer as it would on plain NumPy."""
        return np.ndarray if self.ndim else self.dtype.type

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return HOOKS["call"](ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return HOOKS["call"](function, args, kwargs)

    def __quantize__(self, rule: Any) -> Any:
        return HOOKS["quantize"](self, rule)

    def __getitem__(self, index: Any) -> Any:
        return HOOKS["get"](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        HOOKS["put"](self, index, value)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **kwargs: HOOKS["call"](getattr(np, name), (self, *args), kwargs)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise unsupported(f"ndarray.{name}")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __format__(self, spec: str) -> str:
        return repr(self)

    def _leave(self, what: str, remedy: str) -> NoReturn:
        raise refusal(f"{what} would take a simulated value into float64; {remedy}.")

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> Any:
        return np.zeros_like(self)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)  # type: ignore[call-overload]

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return HOOKS["call"](np.astype, (self, dtype), {"copy": copy})

    def copy(self, order: str = "C") -> Any:
        return HOOKS["call"](np.copy, (self,), {"order": order})

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis)

    def item(self, *index: Any) -> Any:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return HOOKS["python"](self[index] if len(index) > 1 else self.ravel()[index[0] if index else 0])

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.ndim else self.item()

    def __floor__(self) -> Any:
        return np.floor(self.item()).astype(np.int64).item()

    def __ceil__(self) -> Any:
        return np.ceil(self.item()).astype(np.int64).item()

    def __trunc__(self) -> Any:
        return self.item().astype(np.int64).item()

    def __round__(self, digits: int | None = None) -> Any:
        return self.round().astype(np.int64).item() if digits is None else self.round(digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __neg__, __pos__, __abs__, __invert__ = map(_operator, (np.negative, np.positive, np.absolute, np.invert))
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = map(_operator, (np.equal, np.not_equal))
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
