"""Branches and loops, as jumps. What they carry lives in the builder's variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fixedwalk.frontends.jax.integers import whole
from fixedwalk.frontends.jax.internals import CALLS, definition_of, jaxpr_of, scan_counts
from fixedwalk.frontends.jax.lowering import Call, rule
from fixedwalk.frontends.jax.values import Value, builder, cells_of, flat, held_as, is_known, reshaped, selected
from fixedwalk.frontends.tracing.arrays import REAL, Traced

__all__ = ["counted_loop", "row_of", "variables_for"]


def _variable(shape: tuple[int, ...], dtype: np.dtype[Any], named_type: str | None) -> Traced:
    with builder().computing_in(named_type):
        return Traced(builder().variable(shape, real=dtype == REAL), dtype)


def _assign(variables: Sequence[Traced], values: Sequence[Value]) -> None:
    builder().assign([variable.cells for variable in variables], [cells_of(value) for value in values])


def variables_for(values: Sequence[Value]) -> list[Traced]:
    """Return new variables that hold some values."""
    types = [builder().named_type if is_known(value) else builder().type_of(value.cells) for value in values]
    variables = [_variable(value.shape, value.dtype, name) for value, name in zip(values, types, strict=True)]
    _assign(variables, values)
    return variables


def _together(value: Value) -> Value:
    """Gather a value's entries before a loop, so that no turn has to. A repeated entry can stay as it is."""
    if is_known(value) or not all(value.cells.strides):
        return value
    return Traced(builder().together(value.cells), value.dtype)


def _loop(
    starts: Sequence[Value],
    goes_on: Callable[[list[Traced]], Value],
    turn: Callable[[list[Traced], Value], Sequence[Value]],
    *,
    open_ended: bool,
) -> list[Traced]:
    """Take turns while any entry of a test is true, and return what is carried at the end."""
    code, carried = builder(), variables_for(starts)
    top, end = code.new_label(), code.new_label()
    code.place(top)
    with code.block():
        truths = goes_on(carried)
        code.jump_unless(cells_of(np.any(truths) if truths.ndim else truths), end)
        _assign(carried, turn(carried, truths))
    code.jump(top, open_ended=open_ended)
    code.place(end)
    return carried


def counted_loop(
    count: int, starts: Sequence[Value], turn: Callable[[Value, list[Traced]], Sequence[Value]]
) -> list[Traced]:
    """Take `count` turns, each of which gets its number and what is carried."""

    def numbered_turn(carried: list[Traced], truths: Value) -> list[Value]:
        return [*turn(carried[-1], carried[:-1]), whole("add", carried[-1], 1)]

    def goes_on(carried: list[Traced]) -> Value:
        return whole("less", carried[-1], count)

    return _loop([*starts, np.array(0)], goes_on, numbered_turn, open_ended=False)[:-1]


def row_of(table: Value, number: Value) -> Value:
    """Return ``table[number]`` for a number that is known to be in range."""
    width = math.prod(table.shape[1:])
    if not width:
        return np.zeros(table.shape[1:], table.dtype)
    start = cells_of(whole("multiply", number, width))
    return Traced(builder().windows(cells_of(flat(table)), start, width).reshape(table.shape[1:]), table.dtype)


def _with_row(table: Traced, number: Value, row: Value) -> Traced:
    """Return a table in which ``table[number]`` is replaced."""
    if not row.size:
        return table
    start = cells_of(whole("multiply", number, row.size))
    return Traced(builder().overwritten(table.cells.ravel(), start, cells_of(flat(row))), table.dtype)


def _parted(operands: Sequence[Value], first: int, second: int) -> tuple[Sequence[Value], ...]:
    """Cut operands into two groups of given lengths, and the rest."""
    return operands[:first], operands[first : first + second], operands[first + second :]


@rule("while")
def _while(call: Call, *operands: Value) -> list[Traced]:
    params = call.params
    run = call.lowering.run
    for_test, for_body, starts = _parted(operands, params["cond_nconsts"], params["body_nconsts"])
    for_test = [_together(value) for value in for_test]
    for_body = [_together(value) for value in for_body]

    def turn(carried: list[Traced], truths: Value) -> list[Value]:
        results = run(params["body_jaxpr"], [*for_body, *carried])
        if not truths.ndim:
            return results
        # Under vmap, the members that are done keep what they have.
        return [
            selected(reshaped(truths, truths.shape + (1,) * (old.ndim - truths.ndim)), new, old)
            for new, old in zip(results, carried, strict=True)
        ]

    def goes_on(carried: list[Traced]) -> Value:
        return run(params["cond_jaxpr"], [*for_test, *carried])[0]

    return _loop(call.lowering.typed(starts, call.equation.outvars), goes_on, turn, open_ended=True)


@rule("scan")
def _scan(call: Call, *operands: Value) -> list[Value]:
    params = call.params
    length = params["length"]
    constants, starts, inputs = _parted(operands, *scan_counts(params))
    constants = [_together(value) for value in constants]
    inputs = call.lowering.typed(inputs, call.equation.invars[len(operands) - len(inputs) :])
    inputs = [x if is_known(x) else Traced(builder().together(x.cells), x.dtype) for x in inputs]
    # The tables of outputs are carried too, after what the step itself carries.
    count = len(starts)
    outputs = [np.zeros(x.aval.shape, held_as(x.aval.dtype)) for x in call.equation.outvars[count:]]

    def turn(number: Value, carried: list[Traced]) -> list[Value]:
        number = whole("subtract", length - 1, number) if params["reverse"] else number
        rows = [row_of(table, number) for table in inputs]
        results = call.lowering.run(params["jaxpr"], [*constants, *carried[:count], *rows])
        tables = [_with_row(table, number, row) for table, row in zip(carried[count:], results[count:], strict=True)]
        return [*results[:count], *tables]

    carried = call.lowering.typed([*starts, *outputs], call.equation.outvars)
    return [*counted_loop(length, carried, turn)] if length else carried


@rule("cond")
def _cond(call: Call, which: Value, *operands: Value) -> list[Value]:
    branches, code = call.params["branches"], builder()
    if is_known(which):
        return call.lowering.run(branches[int(which)], operands)
    kinds = [variable.aval for variable in call.equation.outvars]
    results = [_variable(kind.shape, held_as(kind.dtype), call.lowering.named_type(kind)) for kind in kinds]
    end = code.new_label()
    for number in reversed(range(len(branches))):
        otherwise = code.new_label()
        with code.block():
            if number:
                code.jump_unless(cells_of(which if number == 1 else whole("equal", which, number)), otherwise)
            _assign(results, call.lowering.run(branches[number], operands))
        if number:
            code.jump(end)
            code.place(otherwise)
    code.place(end)
    return list(results)


@rule("platform_index")
def _platform(call: Call) -> Value:
    """Take the branch that is written for no processor in particular, or else the one for a CPU."""
    platforms = list(call.params["platforms"])
    if None in platforms:
        return np.array(platforms.index(None))
    return np.array(next((k for k, names in enumerate(platforms) if "cpu" in names), 0))


@rule(*CALLS)
def _called(call: Call, *operands: Value) -> list[Value]:
    """A custom derivative that the step uses is in its jaxpr already, so only the function itself is left."""
    (jaxpr,) = (setting for setting in call.params.values() if hasattr(setting, "eqns"))
    return call.lowering.run(jaxpr, operands)


@rule("lu", "random_gamma", "random_poisson")
def _defined_in_jax(call: Call, *operands: Value) -> list[Value]:
    kinds = [variable.aval for variable in call.equation.invars]
    return call.lowering.run(jaxpr_of(definition_of(call.equation), *kinds), operands)


@rule("custom_linear_solve")
def _linear_solve(call: Call, *operands: Value) -> list[Value]:
    lengths = call.params["const_lengths"]
    first = lengths.matvec + lengths.vecmat
    constants, right_sides = operands[first : first + lengths.solve], operands[sum(lengths) :]
    return call.lowering.run(call.params["jaxprs"].solve, [*constants, *right_sides])
