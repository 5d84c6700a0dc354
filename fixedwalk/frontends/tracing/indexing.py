"""Reading and writing by index. A plain index is NumPy's own, on the cells; the run works out a simulated one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fixedwalk.arithmetic.api import operand
from fixedwalk.frontends.tracing.arrays import (
    BOOLEAN,
    INTEGER,
    Link,
    Traced,
    arranged,
    dtype_of,
    integer_cells,
    is_real,
    real_cells,
    shape_of,
)
from fixedwalk.frontends.tracing.dispatch import as_array, depends_on_run
from fixedwalk.frontends.tracing.elementwise import cast, where
from fixedwalk.frontends.tracing.protocol import HOOKS
from fixedwalk.frontends.tracing.selections import Selected, true_places
from fixedwalk.frontends.tracing.tracer import StateTypeError, current_tracer, refusal
from fixedwalk.ir.instructions import Cells, Op, Rounds

__all__ = ["get", "put", "stored_cells"]

Index = tuple[Any, ...]


def _parts(index: Any) -> Index:
    parts = tuple(as_array(part) for part in (index if type(index) is tuple else (index,)))
    if any(isinstance(part, Traced) and is_real(part) for part in parts):
        raise refusal("a real number is no index; cast it with astype(int), or use rng.integers or np.argmax.")
    return parts


def stored_cells(value: Any, dtype: np.dtype[Any]) -> Cells:
    """Return a value as the cells that an array of a given type would hold."""
    with current_tracer().computing_in(dtype):
        return real_cells(value, Rounds.TO_NEAREST) if dtype.kind == "f" else integer_cells(cast(value, dtype))


def _fitted(value: Any, shape: tuple[int, ...]) -> Any:
    """Broadcast a value that is assigned. NumPy lets it have more axes, if those have length 1."""
    extra = max(len(shape_of(value)) - len(shape), 0)
    return arranged(value, lambda x: np.broadcast_to(x.reshape(x.shape[extra:]), shape))


# Masks


def _leading_mask(shape: tuple[int, ...], parts: Index) -> bool:
    """Tell whether an index is a simulated mask over the first axes, followed by plain numbers and slices."""
    mask, *rest = parts
    if not (isinstance(mask, Traced) and mask.dtype == BOOLEAN and mask.ndim):
        return False
    if mask.shape != shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {shape}")
    return not depends_on_run(rest) and all(part is Ellipsis or np.ndim(part) == 0 for part in rest)


def _under_mask(parts: Index) -> Index:
    """Return the index that picks what a leading mask would if it were all true, with the mask's axes kept."""
    return (*[slice(None)] * parts[0].ndim, *parts[1:], *([] if Ellipsis in parts[1:] else [Ellipsis]))


def _flat_mask(mask: Traced) -> Traced:
    return Traced(integer_cells(mask).flatten(), BOOLEAN)


def _put_under_mask(array: Traced, parts: Index, value: Any) -> bool:
    """Write through a mask, and tell whether that could be done without deciding how many entries it selects."""
    mask, view = parts[0], array[_under_mask(parts)]
    entry_shape = view.shape[mask.ndim :]
    if isinstance(value, Selected):
        if not (value.matches(_flat_mask(mask)) and value.ndim == len(entry_shape) + 1):
            return False
        value = arranged(value.full, lambda x: x.reshape(mask.shape + x.shape[1:]))
    else:
        value = as_array(value)
        # A value that has an entry for each selected one needs their number.
        along_selection = shape_of(value)[: -len(entry_shape) or None]
        if math.prod(along_selection) != 1:
            return False
        value = _fitted(value, entry_shape) if np.size(value) > 1 else arranged(value, lambda x: x.reshape(()))
    truths = arranged(mask, lambda x: x.reshape(x.shape + (1,) * len(entry_shape)))
    view[...] = where(truths, Traced(stored_cells(value, array.dtype), array.dtype), view)
    return True


# Computed places


def _unmasked(parts: Index) -> Index:
    """Replace each mask by the places at which it is true."""
    result: list[Any] = []
    for part in parts:
        if isinstance(part, Traced) and part.dtype == BOOLEAN:
            if not part.ndim:
                result.append(bool(part))
                continue
            places = true_places(_flat_mask(part))
            result += [places // math.prod(part.shape[k + 1 :]) % size for k, size in enumerate(part.shape)]
        elif isinstance(part, np.ndarray) and part.dtype == BOOLEAN and part.ndim:
            result += part.nonzero()
        else:
            result.append(part)
    return tuple(as_array(part) for part in result)


def _axes_spanned(part: Any, by_ellipsis: int) -> int:
    """Return how many of the array's axes one part of an index stands for."""
    if part is Ellipsis:
        return by_ellipsis
    return 0 if part is None else 1


def _axes_after_index_arrays(parts: Index, by_ellipsis: int, result_axes: int) -> int:
    """NumPy puts the axes of the index arrays where those stand if they are neighbours, and otherwise first."""
    basic = [part is None or part is Ellipsis or type(part) is slice for part in parts]
    arrays = [k for k, is_basic in enumerate(basic) if not is_basic]
    own = max(len(shape_of(parts[k])) for k in arrays)
    if any(basic[arrays[0] : arrays[-1]]):
        return result_axes - own
    before = sum(by_ellipsis if part is Ellipsis else 1 for part in parts[: arrays[0]])
    return result_axes - before - own


def _places(shape: tuple[int, ...], parts: Index) -> Any:
    """Return the places, first axis fastest, that an index of simulated integers picks."""
    builder = current_tracer().builder
    # NumPy works out the places as if every simulated index were 0, and each then adds its own term.
    places = np.arange(math.prod(shape)).reshape(shape, order="F")[tuple(map(_plain_part, parts))]
    by_ellipsis = len(shape) - sum(_axes_spanned(part, 0) for part in parts)
    after = _axes_after_index_arrays(parts, by_ellipsis, places.ndim)

    axis = 0
    for part in parts:
        if isinstance(part, Traced):
            checked = builder.exact(Op.INTEGER, integer_cells(part), integer_cells(shape[axis]), detail="index")
            term = Traced(checked.reshape(part.shape + (1,) * after), INTEGER)
            places = places + (term * math.prod(shape[:axis]) if axis else term)
        axis += _axes_spanned(part, by_ellipsis)
    return places


def _looked_up(array: Any, parts: Index) -> Traced:
    builder, dtype = current_tracer().builder, dtype_of(array)
    places = integer_cells(_places(shape_of(array), parts))
    if dtype.kind != "f" or depends_on_run(array) or operand("a table", np.asarray(array)).dtype == object:
        return Traced(builder.lookup(stored_cells(array, dtype), places), dtype)
    # Rounding what is picked, and not the table, counts just the overflows that happen.
    with current_tracer().computing_in(dtype):
        picked = builder.lookup(real_cells(array, Rounds.NEVER), places)
        return Traced(builder.arithmetic(Op.CONVERT, picked, rounds=Rounds.TO_NEAREST))


def _linked(array: Traced, parts: Index, result: Traced) -> Traced:
    """Tie a result to the array of which NumPy would make it a view."""
    own, seen = Traced(result.stored, result.dtype), array.cells.copy()

    def pull() -> None:
        if not np.array_equal(array.cells, seen):
            own.stored[...] = _looked_up(array, parts).stored
            seen[...] = array.stored

    def push() -> None:
        array[parts] = own
        seen[...] = array.stored

    result.link = Link(pull, push)
    return result


def get(array: Any, index: Any) -> Any:
    """Return ``array[index]``, for a traced array or a plain one."""
    parts = _parts(index)
    if depends_on_run(parts):
        if _leading_mask(shape_of(array), parts):
            picked = arranged(array, lambda x: x[_under_mask(parts)])
            full = arranged(picked, lambda x: x.reshape(-1, *x.shape[parts[0].ndim :]))
            return Selected(full, _flat_mask(parts[0]))
        parts = _unmasked(parts)
    if not depends_on_run(parts) or not all(np.size(part) for part in parts if isinstance(part, Traced)):
        result = arranged(array, lambda x: x[tuple(map(_plain_part, parts))])
        return (
            result.plain()
            if isinstance(result, Traced) and not (result.ndim or is_real(result)) and result.literal
            else result
        )
    result = _looked_up(array, parts)
    is_view = result.ndim and not any(shape_of(part) for part in parts if isinstance(part, Traced | np.ndarray))
    return _linked(array, parts, result) if is_view and isinstance(array, Traced) else result


def _plain_part(part: Any) -> Any:
    return np.zeros(part.shape, np.intp) if isinstance(part, Traced) else part


def put(array: Traced, index: Any, value: Any) -> None:
    """Carry out ``array[index] = value``."""
    parts, cells = _parts(index), array.cells
    if array.tracer.whole_state and not is_real(array) and depends_on_run(value) and is_real(value):
        raise StateTypeError("a real number is written among integers; give a start of floats, or cast the number.")
    if depends_on_run(parts):
        if _leading_mask(array.shape, parts) and _put_under_mask(array, parts, value):
            return
        parts = _unmasked(parts)
    value = as_array(value)
    changes_real_type = is_real(array) and is_real(value) and dtype_of(value) != array.dtype
    if depends_on_run(parts) and all(part.size for part in parts if isinstance(part, Traced)):
        places = integer_cells(_places(array.shape, parts))
        entries = np.broadcast_to(stored_cells(_fitted(value, places.shape), array.dtype), places.shape)
        cells[...] = current_tracer().builder.scatter(stored_cells(array, array.dtype), places, entries)
    elif array.may_hold_literals and not depends_on_run(value) and not changes_real_type:
        cells[tuple(map(_plain_part, parts))] = array.tracer.literal_cells(np.asarray(value).astype(array.dtype))
    else:
        if array.tracer is not current_tracer():
            raise refusal("an array is kept from another call of the step; make it inside the step.")
        picked = tuple(map(_plain_part, parts))
        cells[picked] = _fitted(stored_cells(value, array.dtype), np.shape(cells[picked]))
    if array.link is not None:
        array.link.push()


HOOKS.update(get=get, put=put)
