"""What a machine's grids do to the ball walk, in words."""

from __future__ import annotations

import math

from fixedwalk.arithmetic.formats import FixedFormat
from fixedwalk.ballwalk.setup import Setup
from fixedwalk.runs.engine import Activity

__all__ = ["SYMMETRIC_MODES", "frozen_cause", "grid_notes"]

#: The modes that round −v to minus what they round v to.
SYMMETRIC_MODES = {"nearest-even", "nearest-away", "nearest-toward-zero", "toward-zero", "odd"}


def _grid_step(setup: Setup, row: str, size: float | None = None) -> float:
    return math.ldexp(1.0, min(setup.step_exponent(row, size), 1023)) if setup.rules[row].format else 0.0


def frozen_cause(setup: Setup, activity: Activity) -> str | None:
    """Say why a chain never moved or nearly always ran out of attempts, and what to change; or return None."""
    stalls = activity.tallies["stalls"]
    stalled = stalls >= 0.97 * activity.steps
    if activity.moves and not stalled:
        return None
    rules, r = setup.rules, setup.walk.radius
    overflowed = [name for name, count in activity.overflows.items() if count]
    after = f", and row {overflowed[0].replace('sum', 'R')} overflows" if overflowed else ""
    if stalled:
        return (
            f"{'almost ' * (stalls < activity.steps)}every attempt is void: R stays below "
            f"{float(setup.threshold[0]):.4g} when squares are summed in "
            f"{rules['sum'].format or 'exact arithmetic'}{after}; give row R or the accumulator a wider format, "
            "sum pairwise, or use a better normal sampler"
        )
    if not activity.tallies["stirred"]:
        return (
            f"the step rounds to zero: the radius is {r:.3g} and the grid step of row W is "
            f"{_grid_step(setup, 'W'):.3g}{after}; give more bits or a larger radius"
        )
    if not activity.accepted:
        return (
            f"nothing is accepted: all {activity.steps:,} proposals of radius {r:.3g} left the body, whose inradius "
            f"is {setup.walk.body.inradius:.3g}{after}; give a smaller radius or a start further inside"
        )
    return (
        f"the step rounds to zero when it is added to x: the radius is {r:.3g} and the grid step of row Y is about "
        f"{_grid_step(setup, 'Y', setup.walk.extent):.3g}{after}; give row Y more bits, or move the body to the origin"
    )


def grid_notes(setup: Setup, activity: Activity) -> list[str]:
    """Say which of the known effects of a grid apply."""
    w, y, machine = setup.rules["W"].format, setup.rules["Y"].format, setup.machine
    spacing = max(_grid_step(setup, "W"), _grid_step(setup, "Y", setup.walk.extent))
    usual = setup.walk.radius / math.sqrt(setup.n + 2)
    notes = list(setup.walk.body.notes)
    if spacing >= usual / 16:
        notes.append(
            f"The grid is about as coarse as the step: its spacing is {spacing:.3g}, and a coordinate "
            f"moves by about {usual:.3g}."
        )
    modes = {rule.mode for rule in setup.rules.values() if rule.format}
    for mode in sorted(modes & {"down", "up"}):
        notes.append(f"Rounding {mode} drifts every accepted step one way, and tilts the law.")
    if modes & {"nearest-up", "nearest-down"}:
        notes.append("Ties all round one way, which tilts the law where they are common.")
    if "stochastic" in modes and machine.random_bits <= 16:
        notes.append(
            f"With {machine.random_bits} random bits, stochastic rounding drifts down by up to "
            f"2^-{machine.random_bits + 1} of a grid step on average, and tilts the law."
        )
    if y is None:
        return notes
    if not (isinstance(w, FixedFormat) and isinstance(y, FixedFormat)):
        return [*notes, "Row Y rounds its sums, so the uniform law on its grid need not be stationary."]
    symmetric = modes <= SYMMETRIC_MODES and setup.normal.symmetric
    if y.fraction_bits < w.fraction_bits:
        notes.append("Row Y's grid is coarser than W's, so it may weight its points unevenly.")
    elif y.fraction_bits > w.fraction_bits:
        low_bits = y.fraction_bits - w.fraction_bits
        notes.append(f"Row Y's grid is finer than W's, so the lowest {low_bits} bits of the state never change.")
    elif symmetric and machine.membership == "exact" and not activity.overflows.total():
        notes.append(
            "W and Y share one grid and the proposal is symmetric, so without overflow the uniform law on the body's "
            "grid points is exactly stationary (proved). Real harm may be far below what a coupling shows."
        )
    return notes
