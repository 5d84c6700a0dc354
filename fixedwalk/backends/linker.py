"""Laying a program's segments out for one target and one number of lanes: addresses, rules and random words."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.functions import FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import CODE, JUMP, SHORT, Arena, Code, padded
from fixedwalk.backends.randomness import DrawTable, FairBits, LiveQueue, Tables
from fixedwalk.backends.records import Event, RecordLayout, Turns
from fixedwalk.backends.rounding_words import RoundingWords
from fixedwalk.backends.rule_table import RuleTable
from fixedwalk.backends.storage import Storage
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction, Op, Operand, Rounds, Segment
from fixedwalk.ir.opcodes import COMPARISONS, INTEGER_OPERATIONS
from fixedwalk.ir.type_limits import TypeLimit
from fixedwalk.samplers.live import BlackBox

__all__ = ["Linker"]

_NO_MASK = -1
_SHOWN_ENTRIES = 128


class _Progress(NamedTuple):
    """How far a path has got at the end of a segment: in its words, in its events, and in the code."""

    words: RoundingWords | None = None
    turns: Turns | None = None
    end: int = -1


class Linker:
    """Holds the code of the segments linked so far, and the memory that it needs.

    Attributes
    ----------
    codes, instructions
        At each place the linked instruction, and the one that it came from.
    """

    def __init__(self, target: Target, lanes: int, layout: RecordLayout) -> None:
        self.target = target
        self.lanes = lanes
        self._layout = layout
        self._options = layout.options
        self.storage = Storage(target.carrier, lanes)
        self.tables = Tables(target, lanes)
        self.codes: list[Code] = []
        self.instructions: list[Instruction] = []
        self.code_array = Arena(CODE)
        self.shorts = Arena(SHORT)
        self.jumps = Arena(JUMP)
        self.rules = RuleTable(target)
        self._constants: dict[Any, tuple[int, int]] = {}
        #: The place at which each segment starts, and the segment that ends at each place of a branch.
        self.starts: dict[Segment, int] = {}
        self.ends: dict[int, Segment] = {}
        self._progress: dict[Segment, _Progress] = {}
        self._words: RoundingWords
        self._turns: Turns

    def link(self, segment: Segment) -> int:
        """Append a segment whose parent is linked already, and return the place of its last instruction."""
        before = _Progress() if segment.parent is None else self._progress[segment.parent]
        self._words = RoundingWords(before.words)
        self._turns = Turns(before.turns)
        start = len(self.codes)
        self.storage.begin(segment)
        for instruction in segment.instructions:
            self._add(instruction)
            self.storage.release_after(instruction)
        self.storage.end()

        self.code_array.append(np.array(self.codes[start:], CODE))
        if segment.parent is not None:
            branch = self.code_array.array[0, before.end]
            branch["b"] = self.jumps.append([(segment.outcome, start, branch["b"])])
        end = len(self.codes) - 1
        self._progress[segment] = _Progress(self._words, self._turns, end)
        self.starts[segment] = start
        self.ends[end] = segment
        return end

    def _add(self, instruction: Instruction) -> None:
        self._link(self.target.placed(instruction))
        self._inspect(instruction)

    def _emit(self, instruction: Instruction, op: Op, size: int, **fields: int) -> None:
        if self.target.tape is not None and "table" in fields:
            fields["referred"] = True
        self.codes.append(Code(op, size * self.lanes, **fields))
        self.instructions.append(instruction)

    def _link(self, instruction: Instruction) -> None:
        op = instruction.op
        if op <= Op.FUNCTION:
            self._arithmetic(instruction)
        elif op == Op.SUM:
            self._sum(instruction)
        elif op <= Op.SCATTER:
            self._move(instruction)
        elif op <= Op.TO_INTEGER:
            self._exact(instruction)
        elif op == Op.CONSTANT:
            self._constant(instruction)
        elif op <= Op.FAIR_BITS:
            self._input(instruction)
        elif op == Op.FINISH:
            self._finish(instruction)
        else:
            self._effect(instruction)

    def _inspect(self, instruction: Instruction) -> None:
        """Watch the size of a new real value, and test whether it is finite, if the run records that."""
        op = instruction.op
        if not (instruction.real and (op <= Op.SUM or op in (Op.LOAD, Op.DRAW, Op.CONSTANT))):
            return
        address = self.storage.address(instruction.result)
        any_size = op == Op.CONSTANT and (instruction.rounds is Rounds.NEVER or type(instruction.detail) is TypeLimit)
        if self._options.sizes and not any_size:
            self._emit(instruction, Op.WATCH, instruction.size, a=address)
        if self._options.origins and op <= Op.SUM:
            for kind, test in (("NaN", "not_equal"), ("infinity", "isinf")):
                self._test(instruction, address, test, kind, str(instruction.line))
        if self._options.values and op in (Op.ADD, Op.SUB, Op.SUM, Op.CONSTANT, Op.DRAW):
            self._show(instruction, address)

    def _show(self, instruction: Instruction, address: int) -> None:
        """Record the first entries of an instruction's operands and of its result."""
        arrays = [(self.storage.address_of(operand), operand.size) for operand in instruction.operands]
        events: list[Event] = []
        for start, size in [*arrays, (address, instruction.size)]:
            event = Event("values", str(id(instruction)), len(events), min(size, _SHOWN_ENTRIES))
            out, number = self._layout.record_start(event), self._layout.number(event)
            self._emit(instruction, Op.RECORD, event.size, out=out, a=start, b=number, terms=1)
            events.append(event)
        self._layout.shown[id(instruction)] = instruction, events

    # Operands and words

    def _gather(self, instruction: Instruction, addresses: Any, out: int, *, real: bool) -> None:
        sources, count = self.storage.sources_of(addresses)
        self._emit(instruction, Op.GATHER, len(addresses), out=out, a=sources, terms=count, variant=real)

    def _operands(self, instruction: Instruction) -> dict[str, int]:
        """Return the fields of an elementwise instruction's operands. A single entry has to fill a vector."""
        fields = {}
        for name, operand in zip("abc", instruction.operands, strict=False):
            address = self.storage.address_of(operand)
            mask = _NO_MASK
            if operand.size < instruction.size:
                mask = WIDTH - 1
                if not self.storage.fills_vector(operand):
                    real = self.storage.is_real(operand)
                    repeated = self.storage.scratch(WIDTH, real=real)
                    self._gather(instruction, np.full(WIDTH // self.lanes, address), repeated, real=real)
                    address = repeated
            fields[name], fields[f"{name}_mask"] = address, mask
        return {"b": fields["a"], "b_mask": fields["a_mask"], **fields}

    def _word_fields(self, count: int) -> dict[str, int]:
        """Reserve words of stochastic rounding, and return the fields that say where they lie."""
        position = self._words.add_to_table(count)
        return {"table": self.tables.number(self._words.table), "offset": position * self.lanes}

    def _sum_word_fields(self, instruction: Instruction, accumulator: Rounding) -> dict[str, int]:
        """Reserve a sum's words: for its additions, for its products, and for its last rounding, as far as needed."""
        if not accumulator.stochastic:
            return self._word_fields(instruction.size)
        count = instruction.size * instruction.detail.terms
        fields = self._word_fields(count)
        if len(instruction.operands) == 2:
            fields["product_words"] = self._word_fields(count)["offset"] - fields["offset"]
        fields["last_words"] = self._word_fields(instruction.size)["offset"] - fields["offset"]
        return fields

    # Instructions

    def _arithmetic(self, instruction: Instruction) -> None:
        op, size, detail = instruction.op, instruction.size, instruction.detail
        linked = self.rules.of(instruction)
        fields = {**linked.fields, "quick": linked.quick(op)}
        if linked.rule.stochastic and isinstance(instruction.rounds, Rounding):
            fields["table"] = self.tables.number(FairBits(detail, size))
        elif linked.rule.stochastic:
            fields |= self._word_fields(size)

        if op == Op.FUNCTION:
            fields["variant"] = FUNCTIONS.index(detail)
        elif op == Op.ROOT:
            fields["variant"] = detail
        operands = self._operands(instruction)
        self._emit(instruction, op, size, out=self.storage.define(instruction), **operands, **fields)

    def _sum(self, instruction: Instruction) -> None:
        factors = [self._factor(instruction, operand) for operand in instruction.operands]
        if self._options.sizes:
            # No partial sum exceeds the sum of the terms' sizes.
            sizes = [self._sizes(instruction, operand) for operand in instruction.operands]
            bound = self.storage.scratch(instruction.size * self.lanes + WIDTH)
            self._add_up(instruction, sizes, bound)
            self._emit(instruction, Op.WATCH, instruction.size, a=bound)
        self._add_up(instruction, factors, self.storage.define(instruction))

    def _factor(self, instruction: Instruction, operand: Operand) -> int:
        """Return where an operand of a sum lies, once the machine has rounded it for a product of matrices."""
        address, rule = self.storage.address_of(operand), self.target.matmul
        if rule is None or not instruction.detail.matmul:
            return address
        rounding = instruction._replace(op=Op.CONVERT, size=operand.size, rounds=rule)
        if not self.storage.is_constant(operand):
            rounded = self.storage.scratch(operand.size * self.lanes + WIDTH)
            self._convert(rounding, address, rounded)
            return rounded
        key = (address, operand.size)
        if key not in self._constants:
            values = self.storage.reals.array[0, address : address + operand.size * self.lanes : self.lanes]
            values = self.target.carrier.apply("convert", rule, [values.copy()])[0]
            self._constants[key] = self.storage.keep(self.target.carrier.array(values), real=True), 0
        return self._constants[key][0]

    def _sizes(self, instruction: Instruction, operand: Operand) -> int:
        address = self.storage.address_of(operand)
        out = self.storage.scratch(operand.size * self.lanes)
        fields = self.rules.fields(UNROUNDED, None)
        variant = FUNCTIONS.index("absolute")
        self._emit(instruction, Op.FUNCTION, operand.size, out=out, a=address, b=address, variant=variant, **fields)
        return out

    def _add_up(self, instruction: Instruction, factors: list[int], out: int) -> None:
        shape, size = instruction.detail, instruction.size
        rule, accumulator, fields, converts, waiting = self.rules.of_sum(instruction)
        if rule.stochastic or accumulator.stochastic:
            fields |= self._sum_word_fields(instruction, accumulator)

        total = self.storage.scratch(size * self.lanes + WIDTH) if converts else out
        self._emit(
            instruction,
            Op.SUM,
            size,
            out=total,
            a=factors[0],
            b=factors[-1],
            c=self.storage.scratch(WIDTH * waiting),
            variant=len(factors) - 1,
            terms=shape.terms,
            columns=shape.columns * self.lanes,
            repeats=shape.repeats,
            matrix=shape.matrix,
            **fields,
        )
        if converts:
            self._convert(instruction, total, out)

    def _move(self, instruction: Instruction) -> None:
        op, storage = instruction.op, self.storage
        if op == Op.GATHER:
            addresses = storage.addresses_of(instruction.detail.entries)
            self._gather(instruction, addresses, storage.define(instruction), real=instruction.real)
            return
        if op == Op.SELECT:
            fields = self._operands(instruction)
        else:
            fields = dict(zip("abc", map(storage.address_of, instruction.operands), strict=False))
            fields["terms"] = instruction.operands[1].size * self.lanes
        out = storage.define(instruction)
        self._emit(instruction, op, instruction.size, out=out, variant=instruction.real, **fields)

    def _exact(self, instruction: Instruction) -> None:
        op, detail = instruction.op, instruction.detail
        if op == Op.COMPARE:
            variant = COMPARISONS.index(detail)
        elif op == Op.INTEGER:
            variant = INTEGER_OPERATIONS.index(detail)
        else:
            # Only `Op.TO_REAL` and `Op.TO_INTEGER` have a detail.
            variant = detail == "unsigned"
        operands = self._operands(instruction)
        self._emit(instruction, op, instruction.size, out=self.storage.define(instruction), variant=variant, **operands)

    def _constant(self, instruction: Instruction) -> None:
        row, rounds, shared = instruction.row, instruction.rounds, instruction.detail
        key = (shared, row, rounds)
        if key not in self._constants:
            values, overflows = shared.entries, 0
            if instruction.real:
                assert isinstance(rounds, Rounds)
                format = self.target.summation(row).result.format
                given = shared.entries_in(format) if format and type(shared) is TypeLimit else shared.entries
                values, overflows = self.target.constant(given, row, rounds)
                if values.size == 1 and given[0] and not approximate(values)[0]:
                    self._layout.vanished[float(given[0])] = row
            self._constants[key] = self.storage.keep(values, real=instruction.real), overflows
        address, overflows = self._constants[key]
        self.storage.define_constant(instruction, address)
        if overflows:
            fields = self.rules.of(instruction).fields
            self._emit(instruction, Op.COUNT, 1, rule=fields["rule"], referred=fields["strict"])

    def _input(self, instruction: Instruction) -> None:
        op, size = instruction.op, instruction.size
        out = self.storage.define(instruction)
        if op == Op.LOAD:
            entries = padded(size * self.lanes) // self.lanes
            self._emit(instruction, op, size, out=out, variant=instruction.detail, terms=entries)
            return
        if op == Op.FAIR_BITS:
            table = self.tables.number(FairBits(instruction.detail, size))
            self._emit(instruction, op, size, out=out, table=table)
            return
        law, group = instruction.detail
        if isinstance(self.target.samplers[law], BlackBox):
            given = self.storage.scratch(size)
            self._emit(instruction, Op.LIVE_DRAW, size, out=given, table=self.tables.number(LiveQueue(law)))
            self._convert(instruction, given, out)
            return
        rule, fields = self.rules.of(instruction)
        words = self._words.reserve(size) if rule.stochastic else None
        rule = dataclasses.replace(rule, aligned=False)
        table = self.tables.number(DrawTable(law, group, size, rule, words, named_type=instruction.named_type))
        self._emit(instruction, op, size, out=out, table=table, rule=fields["rule"], strict=fields["strict"])

    def _convert(self, instruction: Instruction, given: int, out: int) -> None:
        rule, fields = self.rules.of(instruction._replace(op=Op.CONVERT))
        words = self._word_fields(instruction.size) if rule.stochastic else {}
        self._emit(instruction, Op.CONVERT, instruction.size, out=out, a=given, b=given, **fields, **words)

    def _finish(self, instruction: Instruction) -> None:
        state = self.storage.address_of(instruction.operands[0])
        rule, fields = self.rules.of(instruction)
        # With one format throughout, every value is in the state's already.
        if rule.format is not None and (self.target.named or instruction.off_grid):
            rounded = self.storage.scratch(instruction.size * self.lanes)
            self._convert(instruction, state, rounded)
            state = rounded
        lacks_nan = rule.format is not None and not rule.format.has_nan
        counting = {"variant": lacks_nan, "rule": fields["rule"], "strict": fields["strict"]}
        self._emit(instruction, Op.FINISH, instruction.size, a=state, **counting)

    def _effect(self, instruction: Instruction) -> None:
        op, size, label = instruction.op, instruction.size, instruction.detail
        address = self.storage.address_of(instruction.operands[0])
        if op in (Op.CHECK, Op.BRANCH):
            self._emit(instruction, op, size, a=address, b=-1)
        elif op == Op.NOTE and self._options.events:
            kind, name = label
            self._note(instruction, address, kind, name)
        elif op == Op.RECORD:
            self._record(instruction, address)

    def _record(self, instruction: Instruction, address: int) -> None:
        size, label = instruction.size, instruction.detail
        if self._options.events:
            self._test(instruction, address, "not_finite", "row", label)
        if self._options.rows:
            event = self._turns.take("entries", label, size)
            start = self._layout.record_start(event)
            self._emit(instruction, Op.RECORD, size, out=start, a=address, b=self._layout.number(event), terms=1)

    def _test(self, instruction: Instruction, address: int, test: str, kind: str, label: str) -> None:
        """Keep a digest of which entries of a value pass a test."""
        size = instruction.size
        passed = self.storage.scratch(size * self.lanes, real=False)
        self._emit(instruction, Op.COMPARE, size, out=passed, a=address, b=address, variant=COMPARISONS.index(test))
        self._note(instruction, passed, kind, label)

    def _note(self, instruction: Instruction, address: int, kind: str, label: str) -> None:
        """Keep a digest of whole numbers. In that of a comparison even zeros leave a mark."""
        event = self._turns.take(kind, label)
        number = self._layout.number(event)
        self._emit(instruction, Op.NOTE, instruction.size, a=address, b=number, terms=1, variant=kind == "comparison")
