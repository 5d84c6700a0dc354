"""Laying a program's segments out for one target and one number of lanes: addresses, rules and random words."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.functions import FUNCTIONS
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.by_arrays import ArrayRunner
from fixedwalk.backends.code import CODE, CURSOR, JUMP, SHORT, Arena, Code, Outputs, padded
from fixedwalk.backends.interpreter.flow import IF_ZERO, ON_FUEL
from fixedwalk.backends.interpreter.keyed import KEYED_LAWS, NOISE_WORDS
from fixedwalk.backends.keyed_draws import draw_table, is_often_tied, kernel_fields
from fixedwalk.backends.randomness import FairBits, FreshWords, LiveQueue, Tables, WordTable
from fixedwalk.backends.records import MOST_OCCURRENCES, Event, RecordLayout
from fixedwalk.backends.rule_table import RuleTable
from fixedwalk.backends.shortening import shortened
from fixedwalk.backends.storage import Storage
from fixedwalk.backends.target import Target
from fixedwalk.ir.builder import GROUPS
from fixedwalk.ir.instructions import Cost, Instruction, Narrow, Op, Operand, Rounds, values_read
from fixedwalk.ir.keys import NOISE_KEY
from fixedwalk.ir.opcodes import COMPARISONS, INTEGER_OPERATIONS
from fixedwalk.ir.program import Program
from fixedwalk.ir.segments import Segment
from fixedwalk.ir.type_limits import TypeLimit
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.streams import Purpose
from fixedwalk.support.errors import InputError

__all__ = ["Linker"]

_SHOWN_ENTRIES = 128
#: An address has room for this many purposes.
_PURPOSES = 64
#: A loop returns to Python after about this much work.
_FUEL = 2**26
#: After a decision, arithmetic on fewer constants than this is cheaper to do in each step that comes there.
_FEW_CONSTANTS = 256
_VARIANTS = {Op.FUNCTION: FUNCTIONS, Op.COMPARE: COMPARISONS, Op.INTEGER: INTEGER_OPERATIONS}


class _Progress(NamedTuple):
    """How far a path has got at the end of a segment: in its groups of words, in its events, and in the code."""

    next_group: int
    occurrences: Counter[tuple[str, str]]
    end: int


def _variant_fields(instruction: Instruction) -> dict[str, int]:
    """Return the fields that say which function, comparison or the like an elementwise instruction applies."""
    op, detail = instruction.op, instruction.detail
    if isinstance(detail, Narrow):
        name, bits, signed = detail
        return {"variant": INTEGER_OPERATIONS.index(name), "dropped": -1 << bits, "sign": signed << (bits - 1)}
    if op in _VARIANTS:
        return {"variant": _VARIANTS[op].index(detail)}
    if op == Op.SELECT:
        return {"variant": instruction.real}
    return {"variant": detail if op == Op.ROOT else detail == "unsigned"}


class Linker:
    """Holds the code of the segments linked so far, and the memory that it needs.

    Attributes
    ----------
    codes, instructions
        At each place the linked instruction, and the one that it came from.
    starts, ends
        The place at which each segment starts, and the segment that ends at each place of a branch.
    """

    def __init__(self, program: Program, target: Target, lanes: int, layout: RecordLayout) -> None:
        self.target = target
        self.lanes = lanes
        self.storage = Storage(target.carrier, lanes)
        self.tables = Tables(target, lanes)
        self.rules = RuleTable(target)
        self.by_arrays = ArrayRunner(program, target, self.storage, self.tables, self.rules)
        self.codes: list[Code] = []
        self.instructions: list[Instruction] = []
        self.code_array = Arena(CODE)
        self.shorts = Arena(SHORT)
        self.jumps = Arena(JUMP)
        self.starts: dict[Segment, int] = {}
        self.ends: dict[int, Segment] = {}

        self._keyed = program.keyed
        self._layout = layout
        self._options = layout.options
        self._may_fold = not (target.stochastic or layout.options.origins or layout.options.values)
        self._progress: dict[Segment | None, _Progress] = {None: _Progress(0, Counter(), -1)}
        self._constants: dict[Any, tuple[int, int]] = {}
        self._labels: dict[int, int] = {}
        #: For a keyed program: how often each comparison can occur, and the words that an instruction rounds by.
        self._most_occurrences: Counter[tuple[str, str]] = Counter()
        self._noise_key = self._integers(0)
        self._noise_words = self._most_noise_words = 0
        #: If the run records sizes: the work, the instructions and the steps that it has done.
        self._spent = self._integers(0, 0, 0)

    def cost(self) -> Cost:
        """Return what a step has cost on average, if the run records sizes."""
        work, instructions, steps = self.storage.read(self._spent, 3, real=False).tolist()
        return Cost(work / steps, instructions / steps)

    # Segments

    def link(self, segment: Segment) -> int:
        """Append a segment whose parent is linked already, and return the place of its last instruction."""
        before, start = self._progress[segment.parent], len(self.codes)
        self._segment = segment
        self._next_group = before.next_group
        self._occurrences = before.occurrences.copy()
        self._word_table = WordTable()
        if self._keyed:
            self._begin_keyed()
        self._link_instructions()
        self.codes[start:] = [x._replace(b=self._labels[x.b]) if x.op == Op.JUMP else x for x in self.codes[start:]]
        self.tables.reserve_fresh_words(self._most_noise_words)
        if self._keyed and self.target.carrier is SINGLE:
            self.shorts.append(np.array(shortened(self.codes, self.instructions, self.storage, self.rules), SHORT))

        self.code_array.append(np.array(self.codes[start:], CODE))
        if segment.parent is not None:
            branch = self.code_array.array[0, before.end]
            branch["b"] = self.jumps.append([(segment.outcome, start, branch["b"])])
        end = len(self.codes) - 1
        self._progress[segment] = _Progress(self._next_group, self._occurrences, end)
        self.starts[segment] = start
        self.ends[end] = segment
        return end

    def _begin_keyed(self) -> None:
        segment = self._segment
        for place, instruction in enumerate(segment.instructions):
            if instruction.op == Op.NOTE:
                self._most_occurrences[instruction.detail] += 1 + MOST_OCCURRENCES * (place in segment.loops)
        if self.target.stochastic:
            self._instruction = segment.instructions[0]
            self._emit(Op.FAIR_BITS, 1, out=self._noise_key, table=self.tables.number(FairBits(NOISE_KEY, 1)))

    def _link_instructions(self) -> None:
        segment, storage = self._segment, self.storage
        folded, kept = self._constant_results()
        stretch = 0
        storage.begin(segment)
        for place, instruction in enumerate(segment.instructions):
            self._instruction = self.target.placed(instruction)
            self._noise_words = 0
            if self._options.sizes and Op.BRANCH <= instruction.op <= Op.JUMP:
                cost = self._integers(*Cost.of(segment.instructions[stretch : place + 1]), instruction.op == Op.FINISH)
                self._emit(Op.INTEGER, 3, out=self._spent, a=self._spent, b=cost)
                stretch = place + 1

            first = len(self.codes)
            self._link(self._instruction, place)
            self._inspect(instruction)
            if instruction.result in folded:
                self._run_now(first)
            if instruction.result in kept:
                values = storage.read(
                    storage.locate(instruction.result).address, instruction.size, real=instruction.real
                )
                storage.name(instruction, storage.keep(values, real=instruction.real), constant=True)
            storage.release_after(place)
        storage.end()

    def _constant_results(self) -> tuple[set[int], set[int]]:
        """Return the values that are computed once, while linking, and those of them that a step reads."""
        segment = self._segment
        sizes = {x.result: x.size for x in segment.instructions if x.fixed and x.op != Op.CONSTANT}
        worth_it = sum(sizes.values()) > (0 if segment.parent is None else _FEW_CONSTANTS)
        folded = set(sizes if self._may_fold and worth_it else ())
        if not folded or segment.survivors is None:
            return folded, folded
        read = segment.survivors.union(*(values_read(x) for x in segment.instructions if not x.fixed))
        return folded, folded & read

    def _run_now(self, first: int) -> None:
        """Carry out the codes from a place on, and drop them. Each step counts their overflows."""
        codes = self.codes[first:]
        del self.codes[first:], self.instructions[first:]
        one_chain = Outputs._make([np.empty(1)] * len(Outputs._fields))._replace(watch=self._layout.watch)
        runner = self.by_arrays
        counted = runner.overflows
        for code in codes:
            runner.overflows = Counter()
            runner.run(code, self._instruction, one_chain, np.zeros((), CURSOR))
            if runner.overflows:
                self._emit(Op.COUNT, 1, rule=code.rule)
        runner.overflows = counted

    def _emit(self, op: Op, size: int, **fields: int) -> None:
        if self.target.tape is not None and "table" in fields:
            fields["referred"] = True
        self.codes.append(Code(op, size * self.lanes, **fields))
        self.instructions.append(self._instruction)

    def _integers(self, *values: float) -> int:
        """Return the address of integers that last from step to step."""
        return self.storage.keep(np.array(values), real=False)

    def _link(self, instruction: Instruction, place: int) -> None:
        op, size, detail, storage = instruction.op, instruction.size, instruction.detail, self.storage
        if op == Op.SUM:
            self._sum(instruction)
        elif op == Op.GATHER:
            self._gather(storage.addresses_of(detail.entries), storage.define(instruction), real=instruction.real)
        elif op in (Op.LOOKUP, Op.SCATTER, Op.COPY, Op.WINDOW, Op.OVERWRITE):
            self._move(instruction)
        elif op <= Op.TO_INTEGER:
            rounding = self._rounding_fields(instruction) if op <= Op.FUNCTION else {}
            fields = rounding | self._operand_fields(instruction) | _variant_fields(instruction)
            self._emit(op, size, out=storage.define(instruction), **fields)
        elif op == Op.CONSTANT:
            self._constant(instruction)
        elif op == Op.LOAD:
            entries = padded(size * self.lanes) // self.lanes
            self._emit(op, size, out=storage.define(instruction), variant=detail, terms=entries)
        elif op == Op.DRAW:
            self._draw(instruction, storage.define(instruction))
        elif op == Op.FAIR_BITS and instruction.operands:
            self._draw_by_key("bits", storage.define(instruction))
        elif op == Op.FAIR_BITS:
            self._emit(op, size, out=storage.define(instruction), table=self.tables.number(FairBits(detail, size)))
        elif op == Op.REFUSE:
            storage.define(instruction)
            self._emit(Op.CHECK, 1, a=self._integers(0))
        elif op == Op.LABEL:
            self._labels[detail] = len(self.codes)
        elif op == Op.JUMP:
            self._jump(instruction, place)
        else:
            self._effect(instruction, storage.address_of(instruction.operands[0]))

    def _jump(self, instruction: Instruction, place: int) -> None:
        label, fields = instruction.detail.label, {}
        if instruction.operands:
            fields = {"variant": IF_ZERO, "a": self.storage.address_of(instruction.operands[0])}
        elif label in self._labels:
            body = self._segment.instructions[self._segment.loops[place][0].start : place + 1]
            turns = _FUEL // Cost.of(body).total + 1
            fields = {"variant": ON_FUEL, "a": self._integers(turns), "terms": turns}
        self._emit(Op.JUMP, 1, b=label, **fields)

    # Operands and moves

    def _gather(self, addresses: Any, out: int, *, real: bool) -> None:
        sources, count = self.storage.sources_of(addresses)
        self._emit(Op.GATHER, len(addresses), out=out, a=sources, terms=count, variant=real)

    def _operand_fields(self, instruction: Instruction) -> dict[str, int]:
        """Return the fields of an elementwise instruction's operands. A single entry has to fill a vector."""
        fields, copies = {}, WIDTH // self.lanes
        for name, operand in zip("abc", instruction.operands, strict=False):
            fields[name] = self.storage.address_of(operand)
            if operand.size < instruction.size:
                fields[f"{name}_mask"] = WIDTH - 1
                _, real, constants = self.storage.locate(operand.value)
                if copies > 1 and constants != 1:
                    repeated = self.storage.scratch(1, real=real)
                    self._gather(np.full(copies, fields[name]), repeated, real=real)
                    fields[name] = repeated
        return {"b": fields["a"], **fields}

    def _move(self, instruction: Instruction) -> None:
        op, out = instruction.op, self.storage.define(instruction)
        fields = dict(zip("abc", map(self.storage.address_of, instruction.operands), strict=False))
        if op <= Op.SCATTER:
            fields["terms"] = instruction.operands[1].size * self.lanes
        elif op != Op.COPY:
            fields.update(terms=instruction.detail, repeats=instruction.operands[1].size)
        elif fields["a"] == out:
            return
        self._emit(op, instruction.size, out=out, variant=instruction.real, **fields)

    # Rounding

    def _reserve_words(self, count: int) -> tuple[int, int]:
        """Return the purpose and the first group of the path's next words. They never span two purposes."""
        purposes, group = divmod(self._next_group, GROUPS)
        if group + count // 4 >= GROUPS:
            purposes, group = purposes + 1, 0
        if Purpose.ROUNDING + purposes >= _PURPOSES or count > 4 * GROUPS:
            raise InputError(f"one operation needs over {4 * GROUPS:,} random words to round; use smaller arrays.")
        self._next_group = purposes * GROUPS + group + (count + 3) // 4
        return Purpose.ROUNDING + purposes, group

    def _word_fields(self, count: int) -> dict[str, int]:
        """Reserve words of stochastic rounding, and return the fields that say where they lie."""
        if not self._keyed:
            position = self._word_table.extend(*self._reserve_words(count), count)
            return {"table": self.tables.number(self._word_table), "offset": position * self.lanes}
        # A loop needs new words in every turn, so each instruction has them made just before it.
        offset, size = self._noise_words, count + -count % NOISE_WORDS
        self._emit(Op.NOISE, size, out=offset, a=self._noise_key)
        self._noise_words += size
        self._most_noise_words = max(self._most_noise_words, self._noise_words)
        return {"table": self.tables.number(FreshWords()), "offset": offset}

    def _rounding_fields(self, instruction: Instruction) -> dict[str, int]:
        rule, fields = self.rules.of(instruction)
        if not rule.stochastic:
            return fields
        if isinstance(instruction.rounds, Rounding):
            return fields | {"table": self.tables.number(FairBits(instruction.detail, instruction.size))}
        return fields | self._word_fields(instruction.size)

    def _convert(self, instruction: Instruction, given: int, out: int) -> int:
        """Round some entries as an instruction rounds its own, and return `out`."""
        fields = self._rounding_fields(instruction._replace(op=Op.CONVERT))
        self._emit(Op.CONVERT, instruction.size, out=out, a=given, b=given, **fields)
        return out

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
        self.storage.name(instruction, address, constant=True)
        if overflows:
            _, fields = self.rules.of(instruction)
            self._emit(Op.COUNT, 1, rule=fields["rule"], referred=fields["strict"])

    # Sums

    def _sum(self, instruction: Instruction) -> None:
        factors = [self._factor(instruction, operand) for operand in instruction.operands]
        if self._options.sizes:
            # No partial sum exceeds the sum of the terms' sizes.
            bound = self.storage.scratch(instruction.size)
            self._add_up(instruction, [self._sizes(operand) for operand in instruction.operands], bound)
            self._emit(Op.WATCH, instruction.size, a=bound)
        self._add_up(instruction, factors, self.storage.define(instruction))

    def _factor(self, instruction: Instruction, operand: Operand) -> int:
        """Return where an operand of a sum lies, once the machine has rounded it for a product of matrices."""
        storage, carrier, rule = self.storage, self.target.carrier, self.target.matmul
        address, size = storage.address_of(operand), operand.size
        if rule is None or not instruction.detail.matmul:
            return address
        if not storage.locate(operand.value).constants:
            return self._convert(instruction._replace(size=size, rounds=rule), address, storage.scratch(size))
        if (address, size) not in self._constants:
            values, _ = carrier.apply("convert", rule, [storage.read(address, size, real=True)])
            self._constants[address, size] = storage.keep(carrier.array(values), real=True), 0
        return self._constants[address, size][0]

    def _sizes(self, operand: Operand) -> int:
        address, out = self.storage.address_of(operand), self.storage.scratch(operand.size)
        fields = self.rules.fields(UNROUNDED, None)
        self._emit(
            Op.FUNCTION, operand.size, out=out, a=address, b=address, variant=FUNCTIONS.index("absolute"), **fields
        )
        return out

    def _add_up(self, instruction: Instruction, factors: list[int], out: int) -> None:
        shape, size = instruction.detail, instruction.size
        rule, accumulator, fields, converts, waiting = self.rules.of_sum(instruction)
        # The words are for its additions, for its products, and for its last rounding, as far as needed.
        if accumulator.stochastic:
            fields |= self._word_fields(size * shape.terms)
            if len(factors) == 2:
                fields["product_words"] = self._word_fields(size * shape.terms)["offset"] - fields["offset"]
            fields["last_words"] = self._word_fields(size)["offset"] - fields["offset"]
        elif rule.stochastic:
            fields |= self._word_fields(size)

        total = self.storage.scratch(size) if converts else out
        self._emit(
            Op.SUM,
            size,
            out=total,
            a=factors[0],
            b=factors[-1],
            c=self.storage.scratch(WIDTH // self.lanes * waiting),
            variant=len(factors) - 1,
            terms=shape.terms,
            columns=shape.columns * self.lanes,
            repeats=shape.repeats,
            matrix=shape.matrix,
            **fields,
        )
        if converts:
            self._convert(instruction, total, out)

    # Draws

    def _draw(self, instruction: Instruction, out: int) -> None:
        law, size, target = instruction.detail.law, instruction.size, self.target
        sampler = target.sampler(law, instruction.named_type)
        rule, fields = self.rules.of(instruction)
        if isinstance(sampler, BlackBox):
            given = self.storage.scratch(size)
            self._emit(Op.LIVE_DRAW, size, out=given, table=self.tables.number(LiveQueue(law)))
            self._convert(instruction, given, out)
        elif not instruction.operands:
            words = self._reserve_words(size) if rule.stochastic and not self._keyed else None
            table = self.tables.number(draw_table(instruction, size, rule, words))
            self._emit(Op.DRAW, size, out=out, table=table, **fields)
        elif is_often_tied(rule, sampler):
            given = self.storage.scratch(size)
            self._draw_by_key(law, given, **kernel_fields(target, sampler, UNROUNDED))
            self._convert(instruction, given, out)
        else:
            self._draw_by_key(law, out, **fields | kernel_fields(target, sampler, rule))

    def _draw_by_key(self, law: str, out: int, **fields: int) -> None:
        (keys,), size = self._instruction.operands, self._instruction.size
        fields.update(a=self.storage.address_of(keys), terms=size // keys.size, repeats=keys.size)
        self._emit(Op.KEYED_DRAW, size, out=out, variant=KEYED_LAWS.index(law), **fields)

    # Effects

    def _effect(self, instruction: Instruction, address: int) -> None:
        op, size, label, options = instruction.op, instruction.size, instruction.detail, self._options
        if op == Op.FINISH:
            rule, fields = self.rules.of(instruction)
            # With one format throughout, every value is in the state's already.
            if rule.format and (self.target.named or instruction.off_grid):
                address = self._convert(instruction, address, self.storage.scratch(size))
            self._emit(op, size, a=address, variant=bool(rule.format and not rule.format.has_nan), **fields)
        elif op in (Op.CHECK, Op.BRANCH):
            self._emit(op, size, a=address, b=-1)
        elif op == Op.NOTE and options.events:
            self._note(address, *label)
        elif op == Op.RECORD:
            if options.events and not self._keyed:
                self._test(address, "not_finite", "row", label)
            if options.rows:
                self._record(address, Event("entries", label, self._occurrence("entries", label), size))

    def _inspect(self, instruction: Instruction) -> None:
        """Watch the size of a new real value, test whether it is finite, or show it, if the run records that."""
        op, options = instruction.op, self._options
        if not (instruction.real and (op <= Op.SUM or op in (Op.LOAD, Op.DRAW, Op.CONSTANT))):
            return
        result = Operand(instruction.result, 0, instruction.size)
        address = self.storage.address_of(result)
        any_size = op == Op.CONSTANT and (instruction.rounds is Rounds.NEVER or type(instruction.detail) is TypeLimit)
        if options.sizes and not any_size:
            self._emit(Op.WATCH, instruction.size, a=address)
        if options.origins and op <= Op.SUM:
            self._test(address, "not_equal", "NaN", str(instruction.line))
            self._test(address, "isinf", "infinity", str(instruction.line))
        if options.values and (op <= Op.SUM or op in (Op.CONSTANT, Op.DRAW)):
            events: list[Event] = []
            for operand in (*instruction.operands, result):
                events.append(Event("values", str(id(instruction)), len(events), min(operand.size, _SHOWN_ENTRIES)))
                self._record(self.storage.address_of(operand), events[-1])
            self._layout.shown[id(instruction)] = instruction, events

    def _occurrence(self, kind: str, label: str) -> int:
        """Count something, and return how often it came earlier on the path."""
        self._occurrences[kind, label] += 1
        return self._occurrences[kind, label] - 1

    def _record(self, address: int, event: Event) -> None:
        """Keep entries the first time that a step comes here, when no parting later in a loop can have touched them."""
        start, number = self._layout.record_start(event), self._layout.number(event)
        self._emit(Op.RECORD, event.size, out=start, a=address, b=number, terms=1)

    def _test(self, address: int, test: str, kind: str, label: str) -> None:
        """Keep a digest of which entries of a value pass a test."""
        size = self._instruction.size
        passed = self.storage.scratch(size, real=False)
        self._emit(Op.COMPARE, size, out=passed, a=address, b=address, variant=COMPARISONS.index(test))
        self._note(passed, kind, label)

    def _note(self, address: int, kind: str, label: str) -> None:
        """Keep a digest of whole numbers. In that of a comparison even zeros leave a mark."""
        occurrences = [min(self._occurrence(kind, label), MOST_OCCURRENCES)]
        if self._keyed:
            # Which occurrence it is shows only as the step runs.
            occurrences = [*range(MOST_OCCURRENCES + 1)][: self._most_occurrences.get((kind, label))]
        numbers = [self._layout.number(Event(kind, label, occurrence)) for occurrence in occurrences]
        comparison = kind == "comparison"
        self._emit(Op.NOTE, self._instruction.size, a=address, b=numbers[0], terms=len(numbers), variant=comparison)
