"""`sample`: the implemented chain alone."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fixedwalk.arithmetic.export import exact_text, storable
from fixedwalk.arithmetic.wide.numbers import own_settings
from fixedwalk.distances.mixing import least_mixed
from fixedwalk.files.output import check_writable, whole_file
from fixedwalk.files.spreadsheets import csv_line
from fixedwalk.frontends.names import Variables, by_variable, coordinate_names, variables_of
from fixedwalk.questions.kinds.base import Horizon, Subject
from fixedwalk.questions.runs import Run, affordable, make_job, run_fields, side_work, subject_of
from fixedwalk.runs.machine import Machine
from fixedwalk.runs.native import Native, check_machine_or_native
from fixedwalk.runs.paths import run_draws
from fixedwalk.samplers.streams import MAX_CHAINS, MAX_STEPS
from fixedwalk.support.checks import check_count
from fixedwalk.support.errors import FixedwalkError
from fixedwalk.support.progress import shows_progress
from fixedwalk.support.results import BULK

__all__ = ["Sample", "sample"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sample(Run):
    """The draws of `sample`. It also has the attributes of every run.

    Attributes
    ----------
    draws
        The states after steps thin, 2·thin, and so on, as (chain, draw, dimension) in the user's coordinates.
        They are float64 where the format fits one, and otherwise exact objects.
    variables, named
        The shape of each variable that a draw holds, in order, and whether the chain names them. If not, it is ``x``.
    unmixed
        Whether the run has plainly not mixed, which a note then describes. False does not show that it has.
    """

    view: ClassVar[str] = "sample"

    steps: int
    chains: int
    thin: int
    unmixed: bool = False
    named: bool
    variables: Variables
    draws: NDArray[Any] = field(metadata=BULK)

    @property
    def names(self) -> list[str]:
        """The name of each coordinate of a flattened draw."""
        return coordinate_names(self.variables)

    def to_record(self) -> dict[str, Any]:
        return {name: value for name, value in self.to_dict().items() if name != "variables"}

    def to_arviz(self) -> Any:
        """Return the draws as the posterior of ArviZ's own container, by variable. Wide formats become float64."""
        try:
            import arviz
        except ImportError:
            raise FixedwalkError("to_arviz needs ArviZ; install it, or fixedwalk's arviz extra.") from None
        posterior = by_variable(
            np.array(self.draws, np.float64 if self.draws.dtype == object else None), self.variables
        )
        if int(arviz.__version__.split(".")[0]) < 1:
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws to ``.npy``, or to ``.csv`` with a line for each. Nothing is rounded or pickled."""
        target = check_writable(path, (".npy", ".csv"))
        with whole_file(target) as file:
            if target.suffix.lower() == ".npy":
                np.save(file, storable(self.draws), allow_pickle=False)
                return
            length, dimension = self.draws.shape[1], self.draws[0, 0].size
            file.write(csv_line(["chain", "draw", *self.names], "\n"))
            points, spell = (self.draws.reshape(-1, dimension), exact_text if self.draws.dtype == object else repr)
            batch = max(2**16 // dimension, 1)
            for first in range(0, len(points), batch):
                numbered = enumerate(points[first : first + batch].tolist(), first)
                lines = (f"{k // length},{k % length},{','.join(map(spell, point))}\n" for k, point in numbered)
                file.write("".join(lines).encode())


def _with_mixing(found: Sample, kind: Subject) -> Sample:
    """Say so if a run has plainly not mixed."""
    unmixed = least_mixed(found.draws.reshape(*found.draws.shape[:2], -1))
    if unmixed is None:
        return found
    note = (
        f"The run has not mixed: {found.names[unmixed.coordinate]} has an R-hat of {unmixed.r_hat:.2f}, and about "
        f"{unmixed.effective_draws:.2g} effective draws in a chain (estimated). {kind.mixing_advice()}"
    )
    return dataclasses.replace(found, unmixed=True, notes=(*found.notes, note))


@own_settings
@shows_progress
def sample(
    walk: Any,
    machine: Machine | Native | None = None,
    *,
    steps: int | None = None,
    chains: int = 1,
    thin: int = 1,
    rng: Any = None,
    workers: int = 1,
    progress: Any = None,
) -> Sample:
    """Run a chain on a machine, bit for bit. The paths are those that `couple` takes from the same seed.

    Parameters
    ----------
    walk
        A `BallWalk` or a `Chain`.
    machine
        A `Machine`, or `Native` for a run by the step's own library.
    steps
        The length of each chain: by default 10,000, or 1,000 for a `Chain`, or fewer where steps are slow.
    thin
        Keep every `thin`-th state.
    workers
        Threads, which share the chains. They do not change the result.

    Examples
    --------
    >>> import fixedwalk as fw
    >>> fw.sample(fw.BallWalk(fw.ball(3)), fw.Machine(format="bfloat16"), steps=1000, chains=4, thin=10).draws.shape
    (4, 100, 3)
    """
    job = make_job(rng, "auto", workers, progress)
    machine = check_machine_or_native(machine)
    kind = subject_of(walk, machine)
    engine = kind.engine(machine)
    chains = check_count("chains", chains, most=MAX_CHAINS)
    if steps is None:
        steps = affordable(kind.usual_steps, engine.cost(), 10)
    steps = check_count("steps", steps, most=MAX_STEPS)
    thin = check_count("thin", thin, most=steps)

    states, activity = run_draws(engine, job, chains, steps, thin)
    horizon = Horizon(steps=steps, work=side_work(engine.cost(), chains, steps), scaled=False)
    fields = run_fields(kind.over(horizon), engine, job, activity, (chains, steps))
    draws = engine.to_user(states)
    variables = variables_of(kind.names, draws.shape[2:])
    found = Sample(
        **fields,
        steps=steps,
        chains=chains,
        thin=thin,
        named=bool(kind.names),
        variables=variables,
        draws=draws,
    )
    return found if found.frozen else _with_mixing(found, kind)
