"""Reading, from the values of a step's operations, the classic ways in which rounding goes wrong.

Each function returns the one sign that it finds, or none. Sizes are medians over steps from ideal states.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.blame.parts import Sign
from fixedwalk.runs.operations import Operation

__all__ = ["grid_step", "is_exact", "lost_digits", "offset", "rounded_constants", "vanishing_uniform", "worst_sum"]

#: A difference cancels if it is this share of its operands, and that matters if it is then wrong by this share.
_CANCELLED, _MATERIAL = 1 / 16, 1 / 4
_MOST_CONSTANTS = 3
#: Fewer numbers are not taken for a column of data.
_FEWEST_ROWS = 8


def grid_step(spec: Any, size: float) -> float:
    """Return the grid step of a format, or of so many fraction bits, near a value."""
    exponent = -spec if isinstance(spec, int) else spec.step_exponent(math.frexp(size)[1])
    return math.ldexp(1.0, min(exponent, 1023))


def _about(size: float) -> str:
    """Spell a size to three digits, and with no exponent if it is some hundreds or thousands."""
    rounded = f"{size:.3g}"
    return f"{float(rounded):,.0f}" if 100 <= size < 1e6 else rounded


def _usual(values: Floats, share: float = 0.5) -> Floats:
    """Return the size that each entry stays within in a share of the steps. What is not finite counts as zero."""
    sizes = np.sort(np.where(np.isfinite(values), np.abs(values), 0.0), axis=1)
    return sizes[:, int(share * sizes.shape[1])]


def is_exact(operation: Operation) -> bool:
    """Tell whether an operation changes at most a sign, or is a constant that every format holds."""
    if operation.kind == "constant":
        return bool(np.isin(operation.right, (-1, 0, 1)).all())
    return operation.kind == "other" and bool((np.abs(operation.right) == np.abs(operation.operands[0])).all())


def _additions(operations: Sequence[Operation]) -> Iterator[tuple[Operation, Floats, Floats, Floats]]:
    """Yield each addition, with the usual sizes of its larger operand, its smaller one and its result."""
    for operation in operations:
        if operation.kind == "addition":
            first, second = map(np.abs, operation.operands)
            larger, smaller = np.maximum(first, second), np.minimum(first, second)
            yield operation, _usual(larger), _usual(smaller), _usual(operation.right)


def _cancellation(operations: Sequence[Operation]) -> list[Sign]:
    """Find the first difference of nearly equal values that is left with a large share of error."""
    for operation, larger, _, result in _additions(operations):
        # An error that is a whole grid step now and then, and nothing otherwise, has a median of zero.
        error = _usual(operation.found - operation.right, 0.75)
        for k in np.flatnonzero((result > 0) & (result < _CANCELLED * larger) & (error > _MATERIAL * result)):
            words = (
                f"a difference cancels: two values near {_about(larger[k])} differ by about {result[k]:.2g}, "
                f"and rounding puts that off by {error[k]:.2g}"
            )
            return [Sign("cancellation", words, operation.line)]
    return []


def _absorption(operations: Sequence[Operation], spec: Any) -> list[Sign]:
    """Find the largest term that is under one grid step of what it is added to."""
    lost = [
        (small, large, operation.line)
        for operation, larger, smaller, _ in _additions(operations)
        for small, large in zip(smaller.tolist(), larger.tolist(), strict=True)
        if 0 < small < grid_step(spec, large)
    ]
    if not lost:
        return []
    small, large, line = max(lost, key=lambda sizes: sizes[0])
    words = f"about {small:.2g} is added to {_about(large)}, where the grid step is {grid_step(spec, large):.2g}"
    return [Sign("absorption", f"a step is under one ulp: {words}", line)]


def lost_digits(own: Sequence[Operation], every: Sequence[Operation], spec: Any) -> list[Sign]:
    """Find where a part's `own` operations lose digits, or else the later difference in which their errors show."""
    return _cancellation(own) or _absorption(own, spec) or _cancellation(every)


def worst_sum(operations: Sequence[Operation], spec: Any) -> list[Sign]:
    """Describe the sum that errs most, given that its accumulator, of this format, is at fault."""
    sums = [operation for operation in operations if operation.kind == "sum" and operation.terms > 2]
    if not sums:
        return []
    worst = max(sums, key=lambda operation: _usual(operation.found - operation.right).max())
    total = _usual(worst.right).max()
    words = f"{worst.terms:,} terms make about {_about(total)}, where the grid step is {grid_step(spec, total):.2g}"
    return [Sign("sum", f"a sum gathers rounding error: {words}", worst.line)]


def rounded_constants(operations: Sequence[Operation]) -> list[Sign]:
    """List the constants that rounding changes most. One that becomes 0, 1 or infinite comes first."""
    changes = {}
    for operation in operations:
        if operation.kind == "constant":
            right, found = operation.right[:, 0], operation.found[:, 0]
            shares = np.nan_to_num(np.abs(found / right - 1))
            shares = np.where((shares > 0) & (np.abs(found) == 1), 1.0, shares)
            if shares.max() > 0:
                worst = shares.argmax()
                given = operation.operands[0][worst]
                changes[f"{given:.10g} becomes {found[worst]:.10g}"] = shares[worst]
    listed = sorted(changes, key=changes.__getitem__, reverse=True)[:_MOST_CONSTANTS]
    return [Sign("constant", f"a constant is at fault: {', '.join(listed)}")] if listed else []


def vanishing_uniform(operations: Sequence[Operation], spec: Any) -> list[Sign]:
    """Say so if uniforms are drawn into a format that rounds them to zero noticeably often."""
    least = -spec if isinstance(spec, int) else spec.least_exponent
    if least < -12 or not any(operation.kind == "uniform" for operation in operations):
        return []
    return [Sign("zero", f"a uniform rounds to 0 too often: the next value is 2^{least}")]


def offset(operations: Sequence[Operation]) -> list[Sign]:
    """Find data that lie far from 0 beside their range: a vector, or a column of a tall matrix in a product."""
    widths = {1} | {operation.terms for operation in operations if len(operation.operands) == 2}
    for operation in operations:
        data = operation.operands[0] if operation.kind == "constant" else np.empty(0)
        for width in sorted(widths):
            if data.size % width or data.size < width * max(width, _FEWEST_ROWS):
                continue
            for column in (*data.reshape(width, -1), *data.reshape(-1, width).T):
                if 0 < np.ptp(column) < _CANCELLED * abs(column[0]):
                    span = f"from {column.min():.7g} to {column.max():.7g}"
                    return [Sign("offset", f"a column of data runs only {span}", operation.line, "centre that column")]
    return []
