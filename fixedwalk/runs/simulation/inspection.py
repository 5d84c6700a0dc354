"""Looking at the values inside a step, on two machines from the same states and draws."""

from __future__ import annotations

import numpy as np

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.backends.records import RecordOptions
from fixedwalk.backends.runner import Outcome, ProgramRunner
from fixedwalk.backends.step_range import StepRange
from fixedwalk.backends.stepper import Floats
from fixedwalk.ir.instructions import Instruction, Op
from fixedwalk.runs.operations import Operation
from fixedwalk.runs.simulation.engine import ChainEngine

__all__ = ["compare_operations"]

_KINDS = {Op.ADD: "addition", Op.SUB: "addition", Op.SUM: "sum", Op.CONSTANT: "constant", Op.CONVERT: "cast"}


def _step(engine: ChainEngine, seed: int, states: Floats) -> Outcome:
    binding = engine.binding
    carrier = engine.precision.carrier
    runner = ProgramRunner(
        binding.pilot.program, binding.rules.target(carrier, binding.samplers), RecordOptions(values=True)
    )
    return runner.advance(StepRange(seed, np.arange(len(states)), 0, 1), carrier.array(states))


def _kind(instruction: Instruction) -> str:
    return str(instruction.detail[0]) if instruction.op == Op.DRAW else _KINDS.get(instruction.op, "other")


def compare_operations(narrow: ChainEngine, wide: ChainEngine, seed: int, states: Floats) -> list[Operation]:
    """Take a step from each state on both machines, and return the operations that both came to."""
    ours, theirs = _step(narrow, seed, states), _step(wide, seed, states)
    operations = []
    for key, (instruction, events) in theirs.shown.items():
        *operands, result = events
        if key not in ours.shown:
            continue
        both = (ours.turns[result][0] > 0) & (theirs.turns[result][0] > 0)
        if not both.any():
            continue
        values = [approximate(theirs.records[event][:, 0, both]) for event in operands]
        operations.append(
            Operation(
                kind=_kind(instruction),
                line=instruction.line,
                row=instruction.named_type or instruction.row,
                operands=[approximate(instruction.detail.entries)] if instruction.op == Op.CONSTANT else values,
                right=approximate(theirs.records[result][:, 0, both]),
                found=approximate(ours.records[result][:, 0, both]),
                terms=instruction.detail.terms if instruction.op == Op.SUM else 1,
            )
        )
    return operations
