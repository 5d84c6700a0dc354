"""Laying out a program with jumps, for one lane."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.rounding import UNROUNDED, Rounding
from fixedwalk.arithmetic.simd.lanes import WIDTH
from fixedwalk.backends.code import CODE, SHORT, Arena
from fixedwalk.backends.flow.keyed_draws import holds_grid, kernel_fields, lattice_bits
from fixedwalk.backends.flow.shortening import is_quick_rule, shortened
from fixedwalk.backends.interpreter.flow import IF_ZERO, ON_FUEL
from fixedwalk.backends.interpreter.keyed import KEYED_LAWS, NOISE_WORDS
from fixedwalk.backends.linker import Linker
from fixedwalk.backends.randomness import DrawTable, FairBits, FreshWords
from fixedwalk.backends.records import MOST_OCCURRENCES, Event, RecordLayout
from fixedwalk.backends.rule_table import LinkedSum, RuleTable
from fixedwalk.backends.storage import Storage
from fixedwalk.backends.target import Target
from fixedwalk.ir.flow_builder import Narrow
from fixedwalk.ir.flow_program import FlowSegment, cost_of
from fixedwalk.ir.instructions import Instruction, Op, Segment
from fixedwalk.ir.keys import NOISE_KEY
from fixedwalk.ir.tidying import loop_depths
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.streams import Purpose

__all__ = ["FlowLinker", "keyed_table"]

#: A loop returns to Python after about this much work.
_FUEL = 2**26


def keyed_table(draw: Instruction, count: int, rule: Rounding) -> DrawTable:
    """Describe a key's draws. The words that round them have the same key."""
    words = (Purpose.ROUNDING, 0) if rule.stochastic else None
    law, path = draw.detail
    return DrawTable(law, 0, count, dataclasses.replace(rule, aligned=False), words, path or (), draw.named_type)


class _FlowStorage(Storage):
    """Gives each value its slot. Only scratch places come and go."""

    def begin(self, segment: Segment) -> None:
        assert isinstance(segment, FlowSegment)
        self._segment = segment
        self._values.allocate(max(instruction.result for instruction in segment.instructions) + 1)
        for slot in segment.slots:
            address = (self.reals if slot.real else self.integers).allocate(slot.places)
            self._values.array[0, slot.values] = (address, slot.real, False, False)

    def _name(self, instruction: Instruction, address: int, *, fills_vector: bool) -> None:
        constant = instruction.op == Op.CONSTANT
        self._values.array[0, instruction.result] = (address, instruction.real, fills_vector, constant)

    def define(self, instruction: Instruction) -> int:
        return self.address(instruction.result)


class _FlowRules(RuleTable):
    """Leaves a pairwise total that has a short form in its accumulator, as any quick one is left."""

    def of_sum(self, instruction: Instruction) -> LinkedSum:
        linked = super().of_sum(instruction)
        rule, accumulator, fields = linked.rule, linked.accumulator, linked.fields
        has_short_form = fields["pairwise"] and is_quick_rule(accumulator) and instruction.detail.terms > 1
        if rule.stochastic or not has_short_form:
            return linked
        converts = (rule.format, rule.overflow) != (accumulator.format, accumulator.overflow)
        return linked._replace(fields=fields | {"rule": fields["accumulator"]}, converts=converts)


class FlowLinker(Linker):
    """Links the one segment of a `FlowProgram`."""

    def __init__(self, target: Target, lanes: int, layout: RecordLayout) -> None:
        super().__init__(target, lanes, layout)
        self.storage = _FlowStorage(target.carrier, lanes)
        self.rules = _FlowRules(target)
        #: The place of each label, and the label of the jump at each place.
        self._labels: dict[int, int] = {}
        self._jumps: dict[int, int] = {}
        #: The instructions linked so far, and how many there were at each label.
        self._linked: list[Instruction] = []
        self._label_counts: dict[int, int] = {}
        self._occurrences: Counter[str] = Counter()
        self._noise_key = self._cell()
        self._noise_words = self._most_noise_words = 0
        #: If the run measures its cost: for each stretch with no jump, its count of visits and what it costs.
        self._stretches: list[tuple[int, int, int]] = []
        self._stretch_start = 0

    def _cell(self, value: int = 0) -> int:
        """Return the address of an integer that lasts from step to step."""
        return self.storage.keep(np.array([value]), real=False)

    def link(self, segment: Segment) -> int:
        instructions = segment.instructions
        for instruction, depth in zip(instructions, loop_depths(instructions), strict=True):
            if instruction.op == Op.NOTE:
                self._occurrences[instruction.detail[1]] += MOST_OCCURRENCES + 1 if depth else 1
        end = super().link(segment)
        self.tables.reserve_fresh_words(self._most_noise_words)

        for place, label in self._jumps.items():
            self.codes[place] = self.codes[place]._replace(b=self._labels[label])
        if self.target.carrier is SINGLE:
            self.shorts.append(np.array(shortened(self), SHORT))
        self.code_array = Arena(CODE)
        self.code_array.append(np.array(self.codes, CODE))
        return end

    def spent(self) -> tuple[int, int]:
        """Return the elementary operations and the instructions carried out so far, if the run records sizes."""
        integers = self.storage.integers.array[0]
        visited = [(int(integers[address]), work, count) for address, work, count in self._stretches]
        return sum(visits * work for visits, work, _ in visited), sum(visits * count for visits, _, count in visited)

    def _link(self, instruction: Instruction) -> None:
        op = instruction.op
        if not self._linked and self.target.stochastic:
            table = self.tables.number(FairBits(NOISE_KEY, 1))
            self._emit(instruction, Op.FAIR_BITS, 1, out=self._noise_key, table=table)
        self._linked.append(instruction)
        self._noise_words = 0
        if self._options.sizes and op in (Op.LABEL, Op.JUMP, Op.FINISH):
            self._count_stretch(instruction)

        if op == Op.LABEL:
            self._labels[instruction.detail] = len(self.codes)
            self._label_counts[instruction.detail] = len(self._linked)
        elif op == Op.JUMP:
            self._jump(instruction)
        elif op == Op.REFUSE:
            self._emit(instruction, op, 1)
        elif op > Op.FINISH:
            self._move_runs(instruction)
        elif op == Op.INTEGER and isinstance(instruction.detail, Narrow):
            name, bits, signed = instruction.detail
            self._exact(instruction._replace(detail=name))
            self.codes[-1] = self.codes[-1]._replace(dropped=-1 << bits, sign=signed << (bits - 1))
        elif op == Op.DRAW:
            self._draw(instruction)
        elif op == Op.FAIR_BITS and instruction.operands:
            self._by_key(instruction, "bits", self.storage.define(instruction))
        else:
            super()._link(instruction)

    def _count_stretch(self, instruction: Instruction) -> None:
        visits = self._cell()
        self._emit(instruction, Op.INTEGER, 1, out=visits, a=visits, b=self._cell(1))
        self._stretches.append((visits, *cost_of(self._linked[self._stretch_start :])))
        self._stretch_start = len(self._linked)

    def _jump(self, instruction: Instruction) -> None:
        label = instruction.detail.label
        fields = {}
        if instruction.operands:
            fields = {"variant": IF_ZERO, "a": self.storage.address_of(instruction.operands[0])}
        elif label in self._labels:
            work, count = cost_of(self._linked[self._label_counts[label] :])
            turns = _FUEL // (work + WIDTH * count + 1) + 1
            fields = {"variant": ON_FUEL, "a": self._cell(turns), "terms": turns}
        self._jumps[len(self.codes)] = label
        self._emit(instruction, Op.JUMP, 1, **fields)

    def _move_runs(self, instruction: Instruction) -> None:
        op = instruction.op
        out = self.storage.define(instruction)
        fields = dict(zip("abc", map(self.storage.address_of, instruction.operands), strict=False))
        if op != Op.COPY:
            fields.update(terms=instruction.detail, repeats=instruction.operands[1].size)
        elif fields["a"] == out:
            return
        self._emit(instruction, op, instruction.size, out=out, variant=instruction.real, **fields)

    def _word_fields(self, count: int) -> dict[str, int]:
        """A loop needs new words in every turn, so each instruction has them made just before it."""
        offset = self._noise_words
        self._noise_words += -(-count // NOISE_WORDS) * NOISE_WORDS
        self._most_noise_words = max(self._most_noise_words, self._noise_words)
        self._emit(self._linked[-1], Op.NOISE, self._noise_words - offset, out=offset, a=self._noise_key)
        return {"table": self.tables.number(FreshWords()), "offset": offset}

    # Draws

    def _draw(self, instruction: Instruction) -> None:
        law, path = instruction.detail
        size = instruction.size
        sampler = self.target.sampler(law, instruction.named_type)
        out = self.storage.define(instruction)
        if isinstance(sampler, BlackBox):
            self._input(instruction)
            return
        rule, fields = self.rules.of(instruction)
        counting = {"rule": fields["rule"], "strict": fields["strict"]}
        if path is not None:
            table = self.tables.number(keyed_table(instruction, size, rule))
            self._emit(instruction, Op.DRAW, size, out=out, table=table, **counting)
        elif rule.format and lattice_bits(sampler) and not holds_grid(rule, sampler):
            # Such values are often exact ties, which only a conversion decides quickly.
            given = self.storage.scratch(size + WIDTH)
            self._by_key(instruction, law, given, **kernel_fields(self.target, sampler, UNROUNDED))
            self._convert(instruction, given, out)
        else:
            self._by_key(instruction, law, out, **counting, **kernel_fields(self.target, sampler, rule))

    def _by_key(self, instruction: Instruction, law: str, out: int, **fields: Any) -> None:
        (keys,) = instruction.operands
        size = instruction.size
        fields.update(a=self.storage.address_of(keys), terms=size // keys.size, repeats=keys.size)
        self._emit(instruction, Op.KEYED_DRAW, size, out=out, variant=KEYED_LAWS.index(law), **fields)

    # Events

    def _record(self, instruction: Instruction, address: int) -> None:
        """Keep a row's first value in the step, which no later parting of the two sides can have touched."""
        if self._options.rows:
            event = self._turns.take("entries", instruction.detail, instruction.size)
            start, number = self._layout.record_start(event), self._layout.number(event)
            self._emit(instruction, Op.RECORD, instruction.size, out=start, a=address, b=number, terms=1)

    def _note(self, instruction: Instruction, address: int, kind: str, label: str) -> None:
        comparison = kind == "comparison"
        count = min(self._occurrences[label], MOST_OCCURRENCES + 1) if comparison else MOST_OCCURRENCES + 1
        numbers = [self._layout.number(Event(kind, label, occurrence)) for occurrence in range(count)]
        self._emit(instruction, Op.NOTE, instruction.size, a=address, b=numbers[0], terms=count, variant=comparison)
