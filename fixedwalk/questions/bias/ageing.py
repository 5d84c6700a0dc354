"""Moving a chain's counters, clocks, schedules and running sums forward, to where a long run would take them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from fixedwalk.questions.bias.averages import Keep, Length, take_runs
from fixedwalk.questions.bias.intervals import Floats
from fixedwalk.questions.bias.mixing import keeps_changing
from fixedwalk.runs.blocks import Job
from fixedwalk.runs.sides import Side

__all__ = ["Growth"]

#: The value of a coordinate after so many times the steps that were watched.
_Model: TypeAlias = Callable[[float], float]

#: So many ideal runs are watched, at so many evenly spaced steps, for about this much work.
_RUNS, _MARKS, _WORK = 64, 8, 4e7
#: A random coordinate grows if its distance from the start has at least this power of the steps. Diffusion has ½.
_LEAST_POWER = 0.35
#: A model may miss a mark by this share of the last half's change. One that misses by the second share is exact.
_MISFIT, _EXACT = 0.02, 1e-9
#: A counter that is still beyond this after a step has thrown it back has outgrown its integer type.
_WRAPPED = 2**24


def _models(path: Floats) -> Iterator[_Model]:
    """Yield the ways in which a path with no chance in it may go on, the simplest first. It ends at the time 1."""
    half, later, last = path[_MARKS // 2 - 1], path[3 * _MARKS // 4 - 1], path[-1]
    yield lambda time: last + 2 * (last - half) * (time - 1)
    yield lambda time: last * (last / half) ** (2 * (time - 1))
    yield lambda time: last * time ** np.log2(last / half)
    ratio = (last - later) / (later - half)
    yield lambda time: last + (last - later) * ratio * (ratio ** (4 * (time - 1)) - 1) / (ratio - 1)


def _fitted(path: Floats) -> _Model | None:
    times = np.arange(_MARKS // 2 - 1, _MARKS + 1) / _MARKS
    change = abs(path[-1] - path[_MARKS // 2 - 1])
    # A counter that moves now and then is only within 1 of its line.
    slack = float((path % 1 == 0).all() and change > 4)
    misfits = {
        model: np.nan_to_num((np.abs(model(times) - path[-len(times) :]).max() - slack) / change, nan=np.inf)  # type: ignore[arg-type]
        for model in _models(path)
    }
    best = min(misfits, key=lambda model: max(misfits[model], _EXACT))
    return best if misfits[best] <= _MISFIT else None


def _spreading(paths: Floats, start: float) -> _Model | None:
    """Return how far a running sum gets from its start, given its paths as (run, mark), or None if it is none."""
    sizes = np.sqrt(((paths - start) ** 2).mean(axis=0))
    power = np.log(sizes[-1] / sizes[0]) / math.log(_MARKS)
    if not _LEAST_POWER < power < math.inf:
        return None
    return lambda time: start + math.copysign(sizes[-1], paths[:, -1].mean() - start) * time ** (round(2 * power) / 2)


class Growth:
    """How the state of an ideal `side` grows in `length` steps. The pilot kept `states` in runs of `seen` steps.

    Attributes
    ----------
    ageing, unknown
        The coordinates that keep growing or shrinking, and those of them that cannot be moved forward.
    """

    def __init__(self, side: Side, job: Job, states: Floats, seen: int, length: int) -> None:
        self._side, self._seed = side, job.seed
        self._models: dict[int, _Model] = {}
        self.unknown: list[int] = []
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(keeps_changing(states)).tolist()
            if suspects:
                steps = min(max(_WORK / (_RUNS * side.cost()), seen), length)
                self._watch(suspects, job, _MARKS * max(int(steps) // _MARKS, 1))
        self.ageing = [*self._models, *self.unknown]

    def _watch(self, suspects: list[int], job: Job, steps: int) -> None:
        self._steps = steps
        paths = take_runs(self._side, job, range(_RUNS), Length(0, steps), None, Keep(_RUNS, _MARKS)).kept
        start = take_runs(self._side, job, range(_RUNS), Length(0, 1), None, Keep(_RUNS, 1)).kept.mean(axis=(0, 1))
        self._last = paths[0, -1]
        self._whole = (paths % 1 == 0).all(axis=(0, 1))
        for k in suspects:
            path = paths[0, :, k]
            if not (paths[:, :, k] == path).all():
                model = _spreading(paths[:, :, k], start[k])
            elif (np.abs(np.diff(np.sign(np.diff(path)))) == 2).any() or path[-1] == path[_MARKS // 2 - 1]:
                # It has turned back, or has come to rest.
                continue
            elif (model := _fitted(path)) is None:
                self.unknown.append(k)
            if model is not None:
                self._models[k] = model

    def state_at(self, age: int) -> Floats | None:
        """Return a state of a run of that age, or None if the ideal chain has none there that is like the young ones.

        It is taken through one step, in which the code's own limits and resets act on it.
        """
        state = self._last.copy()
        with np.errstate(all="ignore"):
            for k, model in self._models.items():
                state[k] = model(age / self._steps)
            state = np.where(self._whole, np.rint(state), state)
            if not np.isfinite(state).all():
                return None
            (after,), _ = self._side.step(self._seed, state[None])
        wrapped = self._whole & (np.abs(after - state) > np.abs(state) / 2) & (np.abs(after) > _WRAPPED)
        return after if np.isfinite(after).all() and not wrapped[self.ageing].any() else None
