"""Reading, from the values of a step's operations, the classic ways in which rounding goes wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.arithmetic.formats import FixedFormat, FloatFormat
from fixedwalk.ir.instructions import Line
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.runs.operations import Operation

__all__ = ["Sign", "absorption", "cancellation", "grid_step", "rounded_constants", "vanishing_uniform", "worst_sum"]

#: A difference cancels if it is this share of its operands, and that matters if it is then wrong by this share.
_CANCELLED, _MATERIAL = 1 / 16, 1 / 4
_MOST_CONSTANTS = 3


class Sign(NamedTuple):
    """A kind of fault, a clause that describes it, and the line at which it shows."""

    fault: str
    words: str
    line: Line | None = None


def grid_step(spec: Any, size: float) -> float:
    """Return the grid step of a format, or of so many fraction bits, near a value."""
    exponent = -spec if isinstance(spec, int) else spec.step_exponent(math.frexp(size)[1])
    return math.ldexp(1.0, min(exponent, 1023))


def _about(size: float, digits: int = 3) -> str:
    """Spell a size to a few digits, and with no exponent if it is some hundreds or thousands."""
    rounded = f"{size:.{digits}g}"
    return f"{float(rounded):,.0f}" if 100 <= size < 1e6 else rounded


def _usual(values: Floats) -> Floats:
    """Return each entry's median size over the steps. What is not finite counts as zero."""
    return np.asarray(np.median(np.nan_to_num(np.abs(values), posinf=0.0), axis=1))


class _Sizes(NamedTuple):
    """The usual sizes at one entry of an addition."""

    larger: float
    smaller: float
    result: float
    error: float
    line: Line | None


def _additions(operations: Sequence[Operation]) -> list[_Sizes]:
    found = []
    for operation in operations:
        if operation.kind == "addition":
            first, second = np.broadcast_arrays(*map(np.abs, operation.operands))
            arrays = np.maximum(first, second), np.minimum(first, second), operation.right
            # An error that is a whole grid step now and then, and nothing otherwise, has a median of zero.
            errors = np.quantile(np.nan_to_num(np.abs(operation.found - operation.right), posinf=0.0), 0.75, axis=1)
            entries = np.array([*map(_usual, arrays), errors]).T.tolist()
            found += [_Sizes(*entry, operation.line) for entry in entries]  # type: ignore[call-arg]
    return found


def cancellation(operations: Sequence[Operation]) -> Sign | None:
    """Find the first difference of nearly equal values that is left with a large share of error."""
    for sizes in _additions(operations):
        if 0 < sizes.result < _CANCELLED * sizes.larger and sizes.error > _MATERIAL * sizes.result:
            words = (
                f"a difference cancels: two values near {_about(sizes.larger)} differ by about {sizes.result:.2g}, "
                f"and rounding puts that off by {sizes.error:.2g}"
            )
            return Sign("cancellation", words, sizes.line)
    return None


def absorption(operations: Sequence[Operation], spec: Any) -> Sign | None:
    """Find the addition whose smaller operand is furthest below one grid step of the result."""
    lost = [sizes for sizes in _additions(operations) if 0 < sizes.smaller < grid_step(spec, sizes.result)]
    if not lost:
        return None
    worst = min(lost, key=lambda sizes: sizes.smaller / grid_step(spec, sizes.result))
    words = (
        f"a step is under one ulp: about {worst.smaller:.2g} is added to {_about(worst.larger)}, "
        f"where the grid step is {grid_step(spec, worst.result):.2g}"
    )
    return Sign("absorption", words, worst.line)


def worst_sum(operations: Sequence[Operation], spec: Any) -> Sign:
    """Describe the sum that errs most, given that its accumulator, of this format, is at fault."""
    sums = [operation for operation in operations if operation.kind == "sum" and operation.terms > 1]
    if not sums:
        return Sign("sum", "a sum gathers too much rounding error")
    worst = max(sums, key=lambda operation: _usual(operation.found - operation.right).max())
    term = math.prod(float(np.median(_usual(factor))) for factor in worst.operands)
    total = float(_usual(worst.right).max())
    step = grid_step(spec, total)
    start = "a sum stagnates" if term < 2 * step else "a sum gathers too much rounding error"
    making = f"{worst.terms:,} terms of about {_about(term, 2)} make {_about(total)}"
    words = f"{start}: {making}, where the grid step is {step:.2g}"
    return Sign("sum", words, worst.line)


def rounded_constants(operations: Sequence[Operation]) -> Sign | None:
    """List the constants that rounding changes most. One that becomes 0, 1 or infinite comes first."""
    changes = {}
    for operation in operations:
        if operation.kind == "constant":
            right, found = operation.right[:, 0], operation.found[:, 0]
            shares = np.nan_to_num(np.abs(found / right - 1))
            shares = np.where((shares > 0) & (np.abs(found) == 1), 1.0, shares)
            if shares.max() > 0:
                worst = shares.argmax()
                changes[f"{right[worst]:.10g} becomes {found[worst]:.10g}"] = shares[worst]
    listed = sorted(changes, key=changes.__getitem__, reverse=True)[:_MOST_CONSTANTS]
    return Sign("constant", f"a constant is at fault: {', '.join(listed)}") if listed else None


def vanishing_uniform(operations: Sequence[Operation], spec: Any) -> Sign | None:
    """Say so if uniforms are drawn into a format that rounds them to zero noticeably often."""
    least = spec.least_exponent if isinstance(spec, FixedFormat | FloatFormat) else -spec
    if least < -12 or not any(operation.kind == "uniform" for operation in operations):
        return None
    return Sign("zero", f"a uniform rounds to 0 about once in {2 ** max(1 - least, 0):,}")
