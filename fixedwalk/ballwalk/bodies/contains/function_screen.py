"""Lets a kernel ask a Python function about each point, so that the rest of a step stays compiled."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fixedwalk.arithmetic.carriers.base import Array
from fixedwalk.ballwalk.bodies.contains.screen import INSIDE, OUTSIDE, locates_by

__all__ = ["FunctionScreen"]


class FunctionScreen(NamedTuple):
    """A function of one float64 vector, laid out for `locate`. Whoever makes this keeps the function alive."""

    #: The `id` of the function, and that of `point`.
    function_id: int
    point_id: int
    point: NDArray[np.float64]

    def for_this_thread(self) -> FunctionScreen:
        """Return the same screen with scratch space of its own."""
        point = self.point.copy()
        return self._replace(point_id=id(point), point=point)

    @property
    def work(self) -> int:
        """About how many lanes of plain products take as long as one point."""
        return 2**16


@intrinsic  # type: ignore[untyped-decorator]
def _is_true(_typing_context: Any, function_id: Any, argument_id: Any) -> Any:
    """Call one Python object on another, and tell whether that gives True. What it raises ends the kernel."""

    def emit(context: Any, builder: Any, _signature: Any, ids: Any) -> Any:
        python = context.get_python_api(builder)
        function, argument = (builder.inttoptr(each, python.pyobj) for each in ids)
        held = python.gil_ensure()
        answer = python.call_function_objargs(function, [argument])
        raised = builder.icmp_unsigned("==", answer, python.get_null_object())
        truth = builder.icmp_unsigned("==", answer, python.get_c_object("_Py_TrueStruct"))
        python.decref(answer)
        python.gil_release(held)
        with builder.if_then(raised, likely=False):
            context.call_conv.return_exc(builder)
        return truth

    return types.boolean(function_id, argument_id), emit


@locates_by(FunctionScreen)
def _locate(screen: FunctionScreen, points: Array, row: int, shift: Array | None, slack: float) -> int:
    for k in range(len(screen.point)):
        coordinate = points[row, k] if shift is None else points[row, k] + shift[0, k]
        if not abs(coordinate) < np.inf:
            return OUTSIDE
        # Adding drops the sign of a zero.
        screen.point[k] = coordinate + 0.0
    return INSIDE if _is_true(screen.function_id, screen.point_id) else OUTSIDE
