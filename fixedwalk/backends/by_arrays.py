"""Carrying out one instruction with NumPy and a carrier's own array operations.

On gmpy2 and mpmath every instruction runs here. On a compiled carrier only those do that the kernel leaves: a result in
doubt, which the carrier then redoes with more bits, and anything that raises an error.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fixedwalk.arithmetic.carriers.base import Array, Carrier, approximate, exact_array, mapped
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.arithmetic.carriers.mpmath import MpmathCarrier
from fixedwalk.arithmetic.rounding import Rounding
from fixedwalk.arithmetic.simd.functions import BINARY_FUNCTIONS, FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.arithmetic.sums import Summation, summed
from fixedwalk.backends.code import Code, Outputs, padded
from fixedwalk.backends.interpreter.effects import DIGEST_FACTOR
from fixedwalk.backends.interpreter.exact import NO_INTEGER, narrowed
from fixedwalk.backends.interpreter.flow import IF_ZERO, ON_FUEL
from fixedwalk.backends.interpreter.keyed import KEYED_LAWS, NOISE_WORDS
from fixedwalk.backends.keyed_draws import draw_table
from fixedwalk.backends.long_integers import any_long, stand_ins
from fixedwalk.backends.randomness import Tables, drawn
from fixedwalk.backends.rule_table import RuleTable
from fixedwalk.backends.storage import Storage
from fixedwalk.backends.tape import DRAWS, WORDS, Tape
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import ELSEWHERE, Instruction, Op, Rounds
from fixedwalk.ir.keys import child_keys, key_addresses
from fixedwalk.ir.opcodes import COMPARISONS, INTEGER_OPERATIONS
from fixedwalk.ir.program import Program
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import FormatOverflowError, StepError

__all__ = ["MOST_TURNS", "ArrayRunner", "compared", "integer_operation"]

#: An open-ended loop that turns more often than this in one step is taken to be endless.
MOST_TURNS = 2**22
#: The fields of a `Code` that an operation reads, if those are more than `a`.
_OPERANDS = {"fma": "abc", **dict.fromkeys(("add", "sub", "mul", "div", *BINARY_FUNCTIONS), "ab")}


def compared(test: Any, a: Array, b: Array) -> Array:
    """Apply one of NumPy's comparisons exactly to arrays of any one carrier."""
    if a.dtype.names is None:
        return np.asarray(test(a, b), bool)
    tied = (a["high"] == b["high"]) & np.isfinite(a["high"])
    return np.asarray(np.where(tied, test(a["low"], b["low"]), test(a["high"], b["high"])))


def _infinite(carrier: Carrier, a: Array) -> Array:
    """A wide number may be finite and yet too large for a float64."""
    return compared(np.equal, a, carrier.array(np.inf)) | compared(np.equal, a, carrier.array(-np.inf))


def integer_operation(name: str, a: Array, b: Array) -> Array:
    """Apply one of the `INTEGER_OPERATIONS` to arrays of 64-bit integers."""
    if name == "child_key":
        return child_keys(a, b)
    if name == "bit_count":
        return np.asarray(np.bitwise_count(a.astype(np.uint64)), np.int64)
    if name in ("index", "from_end"):
        return np.where(a < 0, a + b, a)
    if name == "clamp":
        return np.asarray(np.clip(a, 0, b))
    if name.startswith("unsigned_"):
        function = getattr(np, name.removeprefix("unsigned_"))
        return np.asarray(function(a.astype(np.uint64), b.astype(np.uint64)).astype(np.int64))
    return np.asarray(getattr(np, name)(a, np.maximum(b, 0) if name == "power" else b), np.int64)


def _as_integer(whole: Any, unsigned: int) -> int:
    if unsigned and 2**63 <= whole < 2**64:
        return int(whole) - 2**64
    return int(whole) if -(2**63) < whole < 2**63 else NO_INTEGER


def _in_mpmath(carrier: MpmathCarrier, factors: Sequence[Array]) -> Array:
    """Add along the first axis by mpmath's own sums, which are several times quicker than a term at a time."""
    context = carrier.array(0.0).item().context
    add = context.fsum if len(factors) == 1 else context.fdot
    totals = np.empty(factors[0].shape[1:], object)
    for index in np.ndindex(totals.shape):
        totals[index] = add(*(x[:, *index].tolist() for x in factors))
    return totals


class ArrayRunner:
    """Runs instructions of one linked program. Arrays here are (entry, chain), without the spare lanes."""

    def __init__(self, program: Program, target: Target, storage: Storage, tables: Tables, rules: RuleTable) -> None:
        self._program = program
        self._target = target
        self._storage = storage
        self._tables = tables
        self._rules = rules.entries
        self._lanes = storage.lanes
        self._carrier = target.carrier
        #: Gets the overflows, by row.
        self.overflows: Counter[str] = Counter()
        #: The turns of each loop in each step, as far as they have used up its fuel.
        self._turns: Counter[tuple[int, int]] = Counter()

    def run(self, code: Code, instruction: Instruction, outputs: Outputs, cursor: Any) -> None:
        """Carry out one instruction, whose table must be filled, for the group and the step at the cursor.

        A jump that is taken sets the cursor's place.
        """
        self._instruction = instruction
        self._outputs = outputs
        self._cursor = cursor
        first = int(cursor["group"]) * self._lanes
        self._left = min(len(outputs.states) - first, self._lanes)
        self._chains = slice(first, first + self._left)
        self._step = int(cursor["step"] - cursor["origin"])
        with np.errstate(all="ignore"):
            _HANDLERS[code.op](self, code)

    # Memory

    def _memory(self, real: Any) -> Array:
        return np.asarray(self._storage.arena(real).array[0])

    def _entries(self, memory: Array, address: int, places: int) -> Array:
        return memory[address : address + places].reshape(-1, self._lanes)[:, : self._left]

    def _operand(self, code: Code, name: str, real: Any = True) -> Array:
        repeated = getattr(code, f"{name}_mask") == WIDTH - 1
        return self._entries(self._memory(real), getattr(code, name), self._lanes if repeated else code.size)

    def _write(self, code: Code, values: Array, real: Any = True) -> None:
        places = self._memory(real)[code.out : code.out + padded(code.size)].reshape(-1, self._lanes)
        entries = code.size // self._lanes
        places[:entries, : self._left] = values
        if self._carrier.compiled:
            places[:entries, self._left :] = places[:entries, self._left - 1 : self._left]
            places[entries:] = places[entries - 1]

    def _slot(self) -> int:
        cursor = self._cursor
        steps = cursor["end_step"] - cursor["first_step"]
        return int((cursor["group"] - cursor["first_group"]) * steps + cursor["step"] - cursor["first_step"])

    def _table_start(self, code: Code) -> int:
        entry = self._tables.directory.array[0, code.table]
        return int(entry["start"] + self._slot() * entry["stride"] + code.offset)

    def _words(self, code: Code, offset: int, places: int, use: str) -> Array:
        """Return an instruction's random words. Their `use` is for a tape."""
        words = self._entries(self._tables.words.array[0], self._table_start(code) + offset, places)
        tape, line = self._target.tape, self._instruction.line
        if tape is not None:
            given = tape.given(WORDS, self._chains, words, line)
            words = words if given is None else given
            tape.note(WORDS, self._chains, words, None, f"{line} {use}")
        return words

    def _rule(self, number: int) -> Rounding:
        return self._rules[number][0]

    def _count(self, number: int, overflows: int) -> None:
        """Count overflows under a rule, or raise if its overflow mode says to."""
        rule, row = self._rules[number]
        if overflows and row is not None:
            self.overflows[row] += overflows
        try:
            rule.report(overflows, "a value" if row in (None, ELSEWHERE) else f"row {row}")
        except FormatOverflowError as error:
            raise FormatOverflowError(f"{self._instruction.line}: {error}") from None

    # Instructions

    def _arithmetic(self, code: Code) -> None:
        name = FUNCTIONS[code.variant] if code.op == Op.FUNCTION else Op(code.op).name.lower()
        if name == "root" and code.variant == 2:
            name = "sqrt"
        operands = [self._operand(code, letter) for letter in _OPERANDS.get(name, "a")]
        rule = self._rule(code.rule)
        carrier = self._carrier
        if not self._target.holds(rule) or (rule.format and isinstance(carrier, MpmathCarrier)):
            carrier = WideCarrier(carrier.bits)
            operands = [carrier.array(x) for x in operands]

        words = self._words(code, 0, code.size, name) if rule.stochastic else None
        degree = code.variant if name == "root" else 0
        values, overflows = carrier.apply(name, rule, operands, words, degree)
        self._write(code, values if carrier is self._carrier else self._carrier.array(values))
        self._count(code.rule, overflows)

    def _factors(self, code: Code) -> list[Array]:
        """Return a sum's terms, or their two factors, as (term, repeat, column, chain)."""
        reals = self._memory(real=True)
        terms = code.terms
        first = self._entries(reals, code.a, terms * code.columns).reshape(terms, 1, -1, self._left)
        if code.matrix:
            second = self._entries(reals, code.b, code.repeats * terms * self._lanes)
            second = second.reshape(code.repeats, terms, 1, self._left).swapaxes(0, 1)
            return list(np.broadcast_arrays(first, second))
        if code.variant:
            return [first, self._entries(reals, code.b, terms * code.columns).reshape(first.shape)]
        return [first]

    def _sum(self, code: Code) -> None:
        factors = self._factors(code)
        if isinstance(self._carrier, MpmathCarrier):
            self._write(code, _in_mpmath(self._carrier, factors).reshape(-1, self._left))
            return

        summation = Summation(
            result=self._rule(code.rule),
            accumulator=self._rule(code.accumulator),
            pairwise=bool(code.pairwise),
            interleaved=max(code.parts, 1),
            fused=bool(code.fused),
        )
        # Where the random words lie, in the order in which `summed` asks for them.
        requests = []
        if summation.accumulator.stochastic:
            requests.append((0, "sum's additions"))
            if len(factors) == 2:
                requests.append((code.product_words, "sum's products"))
        requests.append((code.last_words, "sum's total"))

        def noise(shape: tuple[int, ...]) -> Array:
            offset, use = requests.pop(0)
            return np.ascontiguousarray(self._words(code, offset, shape[0] * code.size, use)).reshape(shape)

        totals, overflows = summed(self._carrier, summation, factors, noise)
        if totals.dtype != self._carrier.dtype:
            totals = self._carrier.array(totals)
        self._write(code, totals.reshape(-1, self._left))
        self._count(code.rule, overflows)

    def _move(self, code: Code) -> None:
        real = code.variant
        lanes = np.arange(self._left)
        memory = self._memory(real)
        if code.op == Op.SELECT:
            choices = self._operand(code, "b", real), self._operand(code, "c", real)
            values = np.where(self._operand(code, "a", real=False), *choices)
        elif code.op == Op.GATHER:
            sources = self._storage.sources.array[0, code.a : code.a + code.terms]
            starts = sources if self._lanes == WIDTH else sources[: code.size : self._lanes]
            values = memory[starts[:, None] + lanes]
        elif code.op == Op.LOOKUP:
            values = memory[code.a + self._operand(code, "b", real=False) * self._lanes + lanes]
        else:
            values = self._operand(code, "a", real).copy()
            places = self._entries(self._memory(real=False), code.b, code.terms)
            values[places, lanes] = self._entries(memory, code.c, code.terms)
        self._write(code, values, real)

    def _move_runs(self, code: Code) -> None:
        memory = self._memory(code.variant)
        starts = self._memory(real=False)[code.b : code.b + code.repeats]
        places = starts[:, None] + np.arange(code.terms)
        out = memory[code.out : code.out + code.size]
        if code.op == Op.WINDOW:
            out[:] = memory[code.a + places.ravel()]
            return
        if code.out != code.a:
            out[:] = memory[code.a : code.a + code.size]
        out[places[starts >= 0]] = memory[code.c : code.c + places.size].reshape(places.shape)[starts >= 0]

    def _compare(self, code: Code) -> None:
        a, b = self._operand(code, "a"), self._operand(code, "b")
        if code.op != Op.COMPARE:
            first_wins = compared(np.less if code.op == Op.MINIMUM else np.greater, a, b) | compared(np.not_equal, a, a)
            self._write(code, np.where(first_wins, a, b))
            return
        name = COMPARISONS[code.variant]
        if name == "isinf":
            truths = _infinite(self._carrier, a)
        elif name in ("isfinite", "not_finite"):
            not_finite = _infinite(self._carrier, a) | compared(np.not_equal, a, a)
            truths = not_finite if name == "not_finite" else ~not_finite
        else:
            truths = compared(getattr(np, name), a, b)
        self._write(code, truths, real=False)

    def _integer(self, code: Code) -> None:
        name = INTEGER_OPERATIONS[code.variant]
        a = self._operand(code, "a", real=False)
        b = self._operand(code, "b", real=False)
        if name == "index" and (outside := (a < -b) | (a >= b)).any():
            index, size = (np.broadcast_to(x, outside.shape)[outside][0] for x in (a, b))
            raise StepError(f"{self._instruction.line}: index {index} is out of bounds for an axis of size {size}.")
        self._write(code, narrowed(code, integer_operation(name, a, b)), real=False)

    def _convert_kind(self, code: Code) -> None:
        if code.op == Op.TO_INTEGER:
            whole = mapped(_as_integer, exact_array(self._operand(code, "a")), code.variant)
            self._write(code, whole.astype(np.int64), real=False)
            return
        whole = self._operand(code, "a", real=False)
        whole = whole.astype(np.uint64) if code.variant else whole
        if self._carrier is SINGLE and any_long(whole):
            target, instruction = self._target, self._instruction
            if target.ideal:
                self._program.long_integers = True
            else:
                assert isinstance(instruction.rounds, Rounds)
                whole = stand_ins(whole, target.rule(instruction.row, instruction.rounds), instruction.line)
        self._write(code, self._carrier.array(whole))

    def _load(self, code: Code) -> None:
        outputs, chains = self._outputs, self._chains
        self._write(code, (outputs.guide[chains, self._step] if code.variant else outputs.states[chains, 0]).T)

    def _random(self, code: Code) -> None:
        tables = self._tables
        if code.op == Op.FAIR_BITS:
            upper = self._words(code, 0, code.size, "random integer's upper half").astype(np.int64)
            lower = self._words(code, code.size, code.size, "random integer's lower half").astype(np.int64)
            self._write(code, upper << 32 | lower, real=False)
            return
        entry = tables.directory.array[0, code.table]
        if code.op == Op.LIVE_DRAW:
            tables.replenish(code.table, code.size)
        values = self._entries(tables.draws.array[0], self._table_start(code), code.size)
        overflows = 0
        if code.op == Op.LIVE_DRAW:
            entry["start"] += code.size
        elif entry["overflows"] >= 0:
            counts = self._entries(tables.words.array[0], entry["overflows"] + self._slot() * self._lanes, self._lanes)
            overflows = int(counts.sum())
        if (tape := self._target.tape) is not None:
            values, overflows = self._taped(tape, self._rule(code.rule), values, overflows)
        self._write(code, values)
        self._count(code.rule, overflows)

    def _taped(self, tape: Tape, rule: Rounding, values: Array, overflows: int) -> tuple[Array, int]:
        """Note some draws, after replacing them and their count of overflows if others are given."""
        instruction = self._instruction
        kind = DRAWS[instruction.detail[0]]
        if (given := tape.given(kind, self._chains, values, instruction.line)) is not None:
            rounds = Rounds.TO_NEAREST if rule.stochastic else Rounds.BY_MODE
            values, overflows = self._target.constant(given, instruction.row, rounds)
        tape.note(kind, self._chains, values, rule.format, str(instruction.line))
        return values, overflows

    def _draw_by_key(self, code: Code) -> None:
        addresses = key_addresses(self._memory(real=False)[code.a : code.a + code.repeats])
        if KEYED_LAWS[code.variant] == "bits":
            upper, lower = (addresses.words(Purpose.UNIFORM, code.terms, depth=depth) for depth in (0, 1))
            self._write(code, (upper.astype(np.int64) << 32 | lower).T.reshape(-1, 1), real=False)
            return
        table = draw_table(self._instruction, code.terms, self._rule(code.rule))
        waits, tails = self._outputs.waits[self._chains.start], None
        if 0 <= waits[code.variant] < code.size:
            forced = waits[code.variant] == np.arange(code.size).reshape(code.repeats, -1).T
            tails = forced * self._outputs.tails[self._chains.start]
        waits[code.variant] -= code.size
        values, overflows = drawn(self._target, table, addresses, tails)
        self._write(code, self._carrier.array(values).T.reshape(-1, 1))
        self._count(code.rule, overflows)

    def _make_noise(self, code: Code) -> None:
        key = self._memory(real=False)[code.a : code.a + 1]
        words = key_addresses(key).words(Purpose.ROUNDING, code.size)
        key += 1
        by_vectors = words.reshape(-1, NOISE_WORDS // 4, 4).swapaxes(1, 2)
        self._tables.words.array[0, code.out : code.out + code.size] = by_vectors.ravel()

    def _jump(self, code: Code) -> None:
        integers = self._memory(real=False)
        if code.variant == ON_FUEL:
            if integers[code.a] <= 0:
                self._check_turns(code)
                integers[code.a] = code.terms
            integers[code.a] -= 1
        if code.variant != IF_ZERO or not integers[code.a]:
            self._cursor["place"] = code.b

    def _check_turns(self, code: Code) -> None:
        loop = code.a, int(self._cursor["serial"])
        if self._turns[loop] > MOST_TURNS and self._instruction.detail.open_ended:
            raise StepError(
                f"{self._instruction.line}: this loop has turned over {MOST_TURNS:,} times in one step, so it is taken "
                "never to end; bound the loop, or give the machine more bits if it ends in exact arithmetic."
            )
        self._turns[loop] += code.terms

    def _record(self, code: Code) -> None:
        outputs, step, chains = self._outputs, self._step, self._chains
        turns = outputs.turns[code.b : code.b + code.terms, step, chains]
        occurred = int(np.count_nonzero(turns[:, 0]))
        if occurred < code.terms:
            self._cursor["turn"] += 1
            turns[occurred] = self._cursor["turn"]
        elif code.op == Op.RECORD:
            return
        digests = outputs.digests[code.b + min(occurred, code.terms - 1), step, chains]
        if code.op == Op.RECORD:
            outputs.records[code.out : code.out + code.size // self._lanes, step, chains] = self._operand(code, "a")
            return
        outcomes = self._operand(code, "a", real=False) + code.variant
        factors = np.cumprod(np.full(len(outcomes), DIGEST_FACTOR))[::-1]
        digests[:] = digests * factors[0] + factors @ outcomes

    def _check(self, code: Code) -> None:
        if not self._operand(code, "a", real=False).all():
            raise StepError(f"{self._instruction.line}: {self._instruction.detail}")

    def _watch(self, code: Code) -> None:
        watch = self._outputs.watch
        values = self._memory(real=True)[code.a : code.a + code.size]
        sizes = np.abs(approximate(values))
        finite = sizes < np.inf
        watch[0] = max(watch[0], sizes[finite].max(initial=0.0))
        large = finite & (sizes > watch[1])
        values[large] = self._carrier.array(np.copysign(watch[1], approximate(values)[large]))

    def _finish(self, code: Code) -> None:
        outputs, chains, cursor = self._outputs, self._chains, self._cursor
        new = self._operand(code, "a").T
        old = outputs.states[chains, 0]
        if code.variant:
            self._count(code.rule, int(np.count_nonzero(compared(np.not_equal, new, new))))
        moved = compared(np.less, old, new) | compared(np.greater, old, new)
        outputs.moves[:-1] += moved.sum(axis=0)
        outputs.moves[-1] += moved.any(axis=1).sum()
        outputs.states[chains, 0] = new
        step, thin = cursor["step"], cursor["thin"]
        if (step + 1) % thin == 0:
            outputs.kept[chains, step // thin - cursor["origin"] // thin] = new


# Bound methods on the instance would form a cycle, which keeps a large program's memory until the next collection.
_HANDLERS: dict[int, Callable[[ArrayRunner, Code], None]] = {
    **dict.fromkeys(range(Op.SUM), ArrayRunner._arithmetic),
    Op.SUM: ArrayRunner._sum,
    **dict.fromkeys(range(Op.GATHER, Op.COMPARE), ArrayRunner._move),
    **dict.fromkeys(range(Op.COMPARE, Op.INTEGER), ArrayRunner._compare),
    Op.INTEGER: ArrayRunner._integer,
    **dict.fromkeys((Op.TO_REAL, Op.TO_INTEGER), ArrayRunner._convert_kind),
    Op.LOAD: ArrayRunner._load,
    **dict.fromkeys((Op.DRAW, Op.LIVE_DRAW, Op.FAIR_BITS), ArrayRunner._random),
    **dict.fromkeys((Op.RECORD, Op.NOTE), ArrayRunner._record),
    Op.CHECK: ArrayRunner._check,
    Op.COUNT: lambda runner, code: runner._count(code.rule, runner._left),
    Op.WATCH: ArrayRunner._watch,
    Op.FINISH: ArrayRunner._finish,
    Op.JUMP: ArrayRunner._jump,
    **dict.fromkeys((Op.COPY, Op.WINDOW, Op.OVERWRITE), ArrayRunner._move_runs),
    Op.KEYED_DRAW: ArrayRunner._draw_by_key,
    Op.NOISE: ArrayRunner._make_noise,
}
