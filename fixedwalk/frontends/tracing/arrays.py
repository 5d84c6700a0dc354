"""The array that a user's step sees, and how any operand becomes cells."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.api import operand
from fixedwalk.arithmetic.formats import NAMED_FORMATS
from fixedwalk.frontends.tracing.protocol import HOOKS, METHODS, Simulated
from fixedwalk.frontends.tracing.tracer import REAL, TRACER, Tracer, current_tracer, refusal
from fixedwalk.ir.instructions import Cells, Op, Rounds

__all__ = [
    "BOOLEAN",
    "INTEGER",
    "REAL",
    "Data",
    "Link",
    "Traced",
    "adopted",
    "arranged",
    "as_data",
    "assignable",
    "common_type",
    "depends_on_run",
    "dtype_of",
    "held_type",
    "integer_cells",
    "is_real",
    "leaves",
    "real_cells",
    "real_type",
    "replaced",
    "shape_of",
    "specimen",
]

INTEGER, BOOLEAN = np.dtype(np.int64), np.dtype(bool)


@dataclass
class Link:
    """Ties an array to another of which it would be a view in NumPy, though it has cells of its own.

    `pull` brings in what has been written to the other, and `push` hands on what has been written here.
    """

    pull: Callable[[], None]
    push: Callable[[], None]


class Traced(Simulated):
    """An array of real numbers, integers or booleans, as cells. Views of it are views of its cells.

    Without a `dtype`, it holds real numbers of the type in which operations now compute.
    """

    __slots__ = ("__weakref__", "dtype", "link", "may_hold_literals", "stored", "tracer")

    #: Whether it takes the type of what it meets, as Python's own numbers do.
    weak = False

    def __init__(
        self, cells: Any, dtype: np.dtype[Any] | None = None, *, like: Traced | None = None, literals: bool = False
    ) -> None:
        self.stored: Cells = np.asarray(cells)
        self.tracer: Tracer = current_tracer() if like is None else like.tracer
        self.dtype = self.tracer.real_type if dtype is None else dtype
        self.may_hold_literals: bool = literals if like is None else like.may_hold_literals
        self.link: Link | None = None
        self.tracer.track(self)

    @property
    def cells(self) -> Cells:
        """The cells as they are now."""
        if self.link is not None:
            self.link.pull()
        return self.stored

    def moved(self, cells: Any) -> Traced:
        """Return the array of some of this one's cells. It stays linked if they are a view."""
        result = Traced(cells, self.dtype, like=self)
        if self.link is not None and np.may_share_memory(result.stored, self.stored):
            result.link = self.link
        return result

    @property
    def literal(self) -> bool:
        """Whether every entry is a plain number."""
        return self.may_hold_literals and bool((self.cells < 0).all())

    def plain(self) -> Any:
        """Return the numbers of a `literal` array."""
        values = self.tracer.literal_values(self.stored, self.dtype)
        # They are a copy, so a write to them would be lost.
        values.flags.writeable = False
        return values if self.ndim else values[()]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return self.stored.ndim

    @property
    def size(self) -> int:
        return self.stored.size

    def __repr__(self) -> str:
        return repr(self.plain()) if self.literal else f"<simulated {self.dtype} of shape {self.shape}>"

    def __format__(self, spec: str) -> str:
        # The text of a whole number may be a key, so it must be the true one.
        if self.literal:
            return format(self.plain(), spec)
        if self.ndim or is_real(self) or self.tracer is not TRACER.get():
            return repr(self)
        return format(self.dtype.type(self.decided()), spec)

    def __str__(self) -> str:
        return format(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if self.literal or not self.size:
            return np.asarray(self.plain(), dtype)
        if not is_real(self) and (dtype is None or np.dtype(dtype).kind != "f"):
            raise refusal(
                "a plain array is indexed by simulated integers, or is made from them; write fw.data(array)[index]."
            )
        what = "np.asarray, np.array or assignment into a plain array"
        remedy = "use the value as it is, np.stack, or an array from np.zeros_like"
        self._leave(what, f"{remedy}, and import any function of SciPy outside the step")

    def __float__(self) -> float:
        if not self.literal:
            self._leave("float() or a function of math", "use NumPy's function of that name, such as np.exp")
        return float(self.plain())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("the truth value of an array with more than one element is ambiguous; use any() or all()")
        return bool((self if self.dtype == BOOLEAN else self != 0).decided())

    def __int__(self) -> int:
        return int(self.item()) if self.literal else self.__trunc__().decided()

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalars can be converted to an index")
        return self.decided()

    def __hash__(self) -> int:
        return hash(self.plain() if self.literal else self.__index__())

    def decided(self) -> int:
        """Return the value of a single integer or boolean on the path that is being traced."""
        if self.literal:
            return int(self.plain().item())
        outcome = current_tracer().decide(integer_cells(self))
        return outcome % 2**64 if self.dtype.kind == "u" else outcome


class Data(np.ndarray[Any, Any]):
    """A view of a plain array. In a step its arithmetic is simulated, and simulated integers and masks may index it."""

    __array_ufunc__: Any = Simulated.__array_ufunc__
    __array_function__: Any = Simulated.__array_function__

    def __getitem__(self, index: Any) -> Any:
        plain = np.asarray(self)
        return adopted(HOOKS["get"](plain, index) if depends_on_run(index) else plain[index], [self])

    def __setitem__(self, index: Any, value: Any) -> None:
        if depends_on_run((index, value)):
            raise refusal(
                "a simulated value is written into a plain array; write into np.array(array), or if the array is to "
                "last beyond this step, put it in the state."
            )
        super().__setitem__(index, value)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Do as an ndarray's method, which unlike the function needs only one limit."""
        return np.clip(self, min, max, **options)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


for _name in {*METHODS, "copy", "astype"} - {"clip"}:
    setattr(Data, _name, functools.partialmethod(getattr(np, _name)))


def as_data(x: Any) -> Any:
    """Return a view of a plain array of numbers as `Data`, and anything else as it is."""
    return x.view(Data) if type(x) is np.ndarray and x.dtype.kind in "biuf" and x.ndim else x


def adopted(result: Any, arrays: list[Any]) -> Any:
    """Return what NumPy has made from some arrays as the step's own. It may write into all but views of those."""

    def own(x: Any) -> Any:
        if issubclass(type(x), np.floating) and arrays and TRACER.get() is not None:
            return assignable(np.asarray(x))
        is_view = type(x) is np.ndarray and any(
            np.may_share_memory(x, np.asarray(y)) for y in arrays if type(y) is not Traced
        )
        return as_data(x if is_view else assignable(x))

    return replaced(result, own)


def leaves(x: Any) -> list[Any]:
    """Return all that nested lists, tuples and dictionaries hold."""
    if type(x) not in (list, tuple, dict):
        return [x]
    return [leaf for part in (x.values() if type(x) is dict else x) for leaf in leaves(part)]


def replaced(x: Any, replace: Callable[[Any], Any]) -> Any:
    """Apply a function to each of the `leaves`."""
    if type(x) is dict:
        return {name: replaced(value, replace) for name, value in x.items()}
    return type(x)(replaced(part, replace) for part in x) if type(x) in (list, tuple) else replace(x)


def depends_on_run(x: Any) -> bool:
    """Tell whether an argument, or anything in a list or a tuple, depends on the state or on a draw."""
    if isinstance(x, Simulated):
        return not (isinstance(x, Traced) and x.literal)
    return type(x) in (list, tuple) and any(map(depends_on_run, x))


def held_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that stands for one of NumPy's. Long doubles, and exact objects, count as float64."""
    return dtype if dtype.kind in "biu" or dtype.char in "ef" else REAL


def dtype_of(x: Any) -> np.dtype[Any]:
    """Return the type of an operand."""
    if type(x) is float:
        return REAL
    return x.dtype if isinstance(x, Simulated) else held_type(np.asarray(x).dtype)


def specimen(x: Any) -> Any:
    """Return what NumPy's rules of promotion see of an operand: a type, or one of Python's own numbers."""
    if type(x) is int:
        return x
    dtype = dtype_of(x)
    weak = x.weak if isinstance(x, Traced) else type(x) is float
    return dtype.type(1).item() if weak else dtype


_promoted = functools.lru_cache(maxsize=1024, typed=True)(np.result_type)


def common_type(*operands: Any) -> np.dtype[Any]:
    """Return the type to which NumPy promotes some operands."""
    return _promoted(*map(specimen, operands))


def real_type(*operands: Any) -> np.dtype[Any]:
    """Return their `common_type` if that is a floating one, and otherwise float64."""
    return common_type(*operands) if any(map(is_real, operands)) else REAL


def is_real(x: Any) -> bool:
    """Tell whether an operand holds real numbers, as against integers or booleans."""
    return dtype_of(x).kind == "f"


def shape_of(x: Any) -> tuple[int, ...]:
    """Return the shape of an operand."""
    return x.shape if isinstance(x, Traced) else np.shape(x)


def arranged(x: Any, rearrange: Callable[[Any], Any]) -> Any:
    """Apply a function that only moves entries, to a traced array or a plain one."""
    if isinstance(x, Traced):
        return x.moved(rearrange(x.cells))
    return as_data(rearrange(np.asarray(x))) if isinstance(x, Data) else rearrange(np.asarray(x))


def assignable(values: Any) -> Any:
    """Return a plain array, during a step, as one into which simulated values may be written."""
    tracer = TRACER.get()
    if tracer is None or not issubclass(type(values), np.ndarray) or values.dtype.kind not in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray | np.matrix):
        return values
    return Traced(tracer.literal_cells(np.asarray(values)), dtype_of(values), literals=True)


def _computed_cells(x: Traced, for_literals: Callable[[Any], Cells]) -> Cells:
    """Return an array's cells, with constants in place of its literals."""
    if x.tracer is not current_tracer():
        raise refusal(
            "a value was kept from another call of the step; put what a chain remembers in its state, "
            "and compute a table outside the step."
        )
    cells = x.cells
    if x.may_hold_literals and (literal := cells < 0).any():
        cells = cells.copy()
        cells[literal] = for_literals(x.tracer.literal_values(cells[literal], x.dtype))
    return cells


def _spread(values: NDArray[Any], shape: tuple[int, ...] | None) -> NDArray[Any]:
    """Broadcast constants once, so that no run has to."""
    return values if shape is None or values.size == 1 else np.broadcast_to(values, shape)


def integer_cells(x: Any, shape: tuple[int, ...] | None = None) -> Cells:
    """Return integers or booleans as cells. `shape` is the one to which they will be broadcast."""
    if isinstance(x, Traced) and not x.literal:
        return _computed_cells(x, integer_cells)
    if type(x) is int:
        return current_tracer().builder.integer(x)
    return current_tracer().builder.integers(_spread(np.asarray(x).astype(np.int64), shape))


def _stored_constants(values: NDArray[Any]) -> Cells:
    with current_tracer().computing_in(values.dtype):
        return real_cells(values, Rounds.TO_NEAREST)


def real_cells(x: Any, rounds: Rounds = Rounds.AS_OPERAND, shape: tuple[int, ...] | None = None) -> Cells:
    """Return any operand as real cells, of the type in which operations now compute.

    `rounds` applies to constants and whole numbers. With `Rounds.NEVER`, no value is changed.
    """
    tracer = current_tracer()
    builder = tracer.builder
    if not isinstance(x, Traced) or x.literal:
        quick = type(x) is float or isinstance(x, Traced | np.ndarray)
        values, dtype = operand("a constant", np.asarray(x) if quick else x), dtype_of(x)
        if dtype.char in "ef":
            builder.rounded_data.add(values, NAMED_FORMATS[dtype.name])
        if dtype != tracer.state_type or dtype == tracer.real_type or type(x) is float or rounds is Rounds.NEVER:
            return builder.constant(_spread(values, shape), rounds)
        # Data of the state's type are in the machine's format, whatever they meet.
        with tracer.computing_in(dtype):
            x = Traced(builder.constant(_spread(values, shape), rounds))
    if not is_real(x):
        sign = "unsigned" if x.dtype == np.uint64 else None
        cells = builder.arithmetic(Op.TO_REAL, integer_cells(x), rounds=rounds, detail=sign)
        return cells if rounds is Rounds.NEVER else builder.arithmetic(Op.CONVERT, cells, rounds=rounds)
    cells = _computed_cells(x, _stored_constants)
    return cells if rounds is Rounds.NEVER or x.dtype == tracer.real_type else builder.arithmetic(Op.CONVERT, cells)
