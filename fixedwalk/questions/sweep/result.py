"""`Sweep`: the records of a sweep, and what is fitted to them."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from fixedwalk.files.output import whole_file
from fixedwalk.files.spreadsheets import csv_line
from fixedwalk.questions.sweep.growth import GrowthFit, ScalingTest, fit_growth, judge_scaling
from fixedwalk.support.results import Result
from fixedwalk.support.version import __version__

__all__ = ["Sweep", "make_sweep"]

Record: TypeAlias = dict[str, Any]

#: The names in reports of the built-in measures whose functions have others.
_REPORTED_NAMES = {"required_bits": "bits", "growth_point": "growth"}
#: The columns that the fits and the report on growth need. A user's function may share a built-in measure's name.
_GROWTH_COLUMNS = {
    "dimension", "steps", "tau", "epsilon", "measured", "extrapolated", "proved", "too_few", "integer_bits",
    "floating", "walk.chain",
}  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweep(Result, Sequence[Record]):
    """The records of `sweep`, in the grid's order. It is a sequence of them, so ``pandas.DataFrame(result)`` works.

    Attributes
    ----------
    version
        The release that made the records.
    points
        Flat records, all with the same keys: the settings, what was measured, and ``error``, which
        is None unless the point failed. Infinity is None, as in JSON.
    planned
        How many points the grid has: more than there are records if the sweep is unfinished. None if its file
        does not tell.
    settings
        The values that each setting takes, as the records spell them.
    fit, proved_fit, too_few_fit
        How the measured, proved and too-few widths grow, if only the dimension varies. Where every point has a proved
        width, the too-few verdict is never faster growth than the proved one.
    scaling
        The test of the paper's scaling of the samplers, which the default measure makes.
    """

    view: ClassVar[str] = "sweep"

    version: str
    measure: str
    seed: int
    settings: Mapping[str, Sequence[Any]]
    planned: int | None
    points: Sequence[Mapping[str, Any]]
    fit: GrowthFit | None = None
    proved_fit: GrowthFit | None = None
    too_few_fit: GrowthFit | None = None
    scaling: ScalingTest | None = None

    @property
    def varied(self) -> tuple[str, ...]:
        """The settings that take more than one value."""
        return tuple(name for name, values in self.settings.items() if len(values) > 1)

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys of every record."""
        return tuple(self.points[0]) if self.points else (*self.settings, "error")

    @property
    def records(self) -> list[Record]:
        """The points as a new list of plain dictionaries."""
        return [dict(point) for point in self.points]

    @property
    def successes(self) -> list[Record]:
        """The records of the points that did not fail."""
        return [dict(point) for point in self.points if point["error"] is None]

    @property
    def failures(self) -> list[Record]:
        """The records of the points that failed."""
        return [dict(point) for point in self.points if point["error"] is not None]

    @property
    def shows_growth(self) -> bool:
        """Whether the records give the bits that one kind of run needs, with nothing varied but the dimension."""
        of_bits = self.measure in _REPORTED_NAMES.values() and _GROWTH_COLUMNS.issubset(self.columns)
        if not of_bits or not {*self.varied} <= {"dimension", "seed"}:
            return False
        # In a file of the first release, different settings may share a label. They then share a seed as well.
        successes = self.successes
        by_seed = {(point["dimension"], point.get("seed")): point for point in successes}
        return bool(successes) and all(by_seed[point["dimension"], point.get("seed")] == point for point in successes)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return self.records[index] if isinstance(index, slice) else dict(self.points[index])

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the records as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        with whole_file(path) as file:
            for cells in (self.columns, *(point.values() for point in self.points)):
                file.write(csv_line(cells, "\r\n"))


def _fit_of(records: Sequence[Record], column: str) -> GrowthFit | None:
    known = [record for record in records if record[column] is not None]
    dimensions = [record["dimension"] for record in known]
    widths = [record[column] for record in known]
    return fit_growth(dimensions, widths) if len(set(dimensions)) > 1 else None


def _too_few_fit(records: Sequence[Record]) -> GrowthFit | None:
    """Fit the too-few widths. They lie below the proved ones, so their verdict can be no faster growth than those have.

    Alone they may look like a power, since the curve bends upwards where a stronger witness takes over.
    """
    fit, proved = _fit_of(records, "too_few"), _fit_of(records, "proved")
    if fit is None or proved is None or any(record["proved"] is None for record in records):
        return fit
    slowest = min(fit.verdict, proved.verdict, key=("logarithmic", "undecided", "power").index)
    return dataclasses.replace(fit, verdict=slowest)


def _scaling_of(records: Sequence[Record]) -> ScalingTest | None:
    rows = {name.removeprefix("scaling."): name for name in records[0] if name.startswith("scaling.")}
    attained = [{row: record[name] for row, name in rows.items()} for record in records]
    complete = [deltas for deltas in attained if deltas and None not in deltas.values()]
    return judge_scaling(complete) if len(complete) == len(records) else None


def make_sweep(
    records: Mapping[int, Mapping[str, Any]],
    *,
    measure: str,
    seed: int,
    settings: Mapping[str, Sequence[Any]],
    planned: int | None,
    version: str = __version__,
) -> Sweep:
    """Put records in the order of their indices, give them all the same keys, and fit their growth."""
    ordered = [records[index] for index in sorted(records)]
    measured = (name for record in ordered for name in record if name != "error")
    blank = dict.fromkeys([*settings, *measured, "error"])
    result = Sweep(
        version=version,
        measure=_REPORTED_NAMES.get(measure, measure),
        seed=seed,
        settings=settings,
        planned=planned,
        points=[{**blank, **record} for record in ordered],
    )
    if not result.shows_growth:
        return result

    by_dimension = sorted(result.successes, key=lambda record: record["dimension"])
    return dataclasses.replace(
        result,
        fit=_fit_of(by_dimension, "measured"),
        proved_fit=_fit_of(by_dimension, "proved"),
        too_few_fit=_too_few_fit(by_dimension),
        scaling=_scaling_of(by_dimension),
    )
