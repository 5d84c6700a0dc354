"""Arithmetic on constants alone is done once, while a tree is linked, unless it rounds stochastically."""

from __future__ import annotations

import numpy as np

from fixedwalk.backends.by_arrays import ArrayRunner
from fixedwalk.backends.code import CURSOR, Outputs
from fixedwalk.backends.linker import Linker
from fixedwalk.backends.records import RecordLayout
from fixedwalk.backends.target import Target
from fixedwalk.ir.instructions import Instruction, Op, Segment, values_read
from fixedwalk.ir.program import Program

__all__ = ["FoldingLinker"]

#: After a decision, fewer entries than this are cheaper to compute in each step that comes there.
_FEW_ENTRIES = 256


class FoldingLinker(Linker):
    """Runs the codes of `fixed` instructions at once, and keeps as constants the results that a step reads."""

    def __init__(self, program: Program, target: Target, lanes: int, layout: RecordLayout) -> None:
        super().__init__(target, lanes, layout)
        self._program = program
        self._may_fold = not (target.stochastic or layout.options.origins or layout.options.values)

    def link(self, segment: Segment) -> int:
        """Do as `Linker.link`."""
        fixed = {x.result: x.size for x in segment.instructions if x.fixed and x.op != Op.CONSTANT}
        worth_it = segment.parent is None or sum(fixed.values()) > _FEW_ENTRIES
        self._folded = set(fixed if self._may_fold and worth_it else ())
        self._read = self._folded if segment.survivors is None else set(segment.survivors)
        if self._folded:
            self._read = self._read.union(*(values_read(x) for x in segment.instructions if not x.fixed))
        return super().link(segment)

    def _add(self, instruction: Instruction) -> None:
        first = len(self.codes)
        super()._add(instruction)
        if instruction.result not in self._folded:
            return
        codes = list(zip(self.codes[first:], self.instructions[first:], strict=True))
        del self.codes[first:], self.instructions[first:]
        one_chain = Outputs._make([np.empty(1)] * len(Outputs._fields))._replace(watch=self._layout.watch)
        for code, source in codes:
            runner = ArrayRunner(self._program, self)
            runner.run(code, source, one_chain, np.zeros((), CURSOR))
            if runner.overflows:
                self._emit(source, Op.COUNT, 1, rule=code.rule)
        if instruction.result in self._read:
            self.storage.keep_result(instruction)
