"""Running a step as a program on one side and in a chosen carrier, which the public functions choose themselves."""

import numpy as np

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.formats import parse_format
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.target import NamedType, Target
from fixedwalk.frontends.numpy.front_end import NumpyFrontEnd
from fixedwalk.frontends.numpy.mistakes import UsersFunction
from fixedwalk.ir.instructions import Rounds
from fixedwalk.ir.program import Program


def target_of(machine, carrier, ideal):
    samplers = dict(zip(("normal", "uniform"), machine.samplers, strict=True))
    if ideal:
        return Target(carrier, samplers)

    def rules(row):
        return machine.summation_of(machine.rounding_of(row, 1e6), row)

    def named_type(name):
        return NamedType(machine.summation_of(machine.rounding_of(name, 1e6, usual=parse_format(name)), name), {})

    types = {name: named_type(name) for name in ("float16", "float32")}
    return Target(carrier, samplers, rules(None), {row: rules(row) for row in machine.named_rows}, types=types)


def stretch(step, start, machine=None, *, steps=1, chains=1, seed=0, batched=False, carrier=SINGLE, ideal=False):
    """Return all that a run gives. The machine is float64 by default."""
    start = np.asarray(start, float)
    program = Program(NumpyFrontEnd(UsersFunction(step, start, batched)))
    target = target_of(machine or fw.Machine(format="float64"), carrier, ideal)
    states = np.tile(target.constant(start.ravel(), "Y", Rounds.TO_NEAREST)[0], (chains, 1))
    return ProgramRunner(program, target, RecordOptions(events=True)).advance(
        StepRange(seed, np.arange(chains), 0, steps), states
    )


def draws(step, start, machine=None, **options):
    """Return the states of a run as float64, as (chain, step, *shape)."""
    kept = approximate(stretch(step, start, machine, **options).kept)
    return kept.reshape(*kept.shape[:2], *np.shape(start))
