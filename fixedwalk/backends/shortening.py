"""Choosing the short form of each linked code that has one."""

from __future__ import annotations

import dataclasses

from fixedwalk.arithmetic.formats import FloatFormat
from fixedwalk.arithmetic.rounding import UNROUNDED, make_rounding
from fixedwalk.arithmetic.simd.functions import FUNCTIONS
from fixedwalk.backends.code import Code, Short
from fixedwalk.backends.interpreter.shorts import Form
from fixedwalk.backends.rule_table import RuleTable, is_quick_rule
from fixedwalk.backends.storage import Storage
from fixedwalk.ir.instructions import Instruction
from fixedwalk.ir.opcodes import COMPARISONS, INTEGER_OPERATIONS, Op

__all__ = ["shortened"]

_ARITHMETIC: dict[int, Form] = {Op.ADD: Form.ADD, Op.SUB: Form.SUB, Op.MUL: Form.MUL, Op.DIV: Form.DIV}
#: How far on the form on arrays lies, by whether the first and the second operand are single entries.
_ON_ARRAYS = {(True, False): 1, (False, True): 2, (False, False): 3}
_INTEGER_FORMS = {
    **dict(zip(INTEGER_OPERATIONS, map(Form, range(Form.WHOLE_ADD, Form.FROM_END)), strict=False)),
    "from_end": Form.FROM_END,
    "clamp": Form.CLAMP,
    "child_key": Form.CHILD_KEY,
}
_FLOAT64 = make_rounding("float64")
_JUMPS = (Form.JUMP, Form.JUMP_IF_ZERO, Form.JUMP_ON_FUEL)


class _Shortener:
    """Looks at the codes of one linker. Each method returns a `Short` without its place, or None."""

    def __init__(self, storage: Storage, rules: RuleTable) -> None:
        self._rules = [rule for rule, _ in rules.entries]
        self._sources = storage.sources

    def of(self, code: Code) -> Short | None:
        """Return a code's short form."""
        if code.referred or code.table >= 0:
            return None
        if code.op in _ARITHMETIC:
            return self._arithmetic(code)
        if code.op == Op.SUM:
            return self._sum(code)
        if code.op == Op.JUMP:
            return Short(_JUMPS[code.variant], 0, a=code.a, b=code.b)
        if code.op in (Op.GATHER, Op.SELECT, Op.COPY, Op.WINDOW, Op.OVERWRITE):
            short = self._move(code)
            return short and short._replace(form=short.form + code.variant)
        return self._exact(code) if code.size == 1 else None

    def _rule(self, code: Code, number: int) -> int | None:
        """Return a rule's number if it is quick, 0 if float64's own arithmetic is that rule, and otherwise None."""
        rule = self._rules[number]
        if rule == UNROUNDED or dataclasses.replace(rule, aligned=False, lenient=False) == _FLOAT64:
            return 0
        return number if is_quick_rule(rule) and not code.careful else None

    def _arithmetic(self, code: Code) -> Short | None:
        rule = self._rule(code, code.rule)
        if rule is None or (rule and not code.quick):
            return None
        form: int = _ARITHMETIC[code.op]
        if code.size > 1:
            singles = code.a_mask != -1, code.b_mask != -1
            if all(singles):
                return None
            form += _ON_ARRAYS[singles]
        return Short(form, 0, code.out, code.a, code.b, size=code.size, rule=rule)

    def _sum(self, code: Code) -> Short | None:
        rule = self._rule(code, code.accumulator)
        any_order = self._rules[code.accumulator] == UNROUNDED
        if rule is None or code.in_parts or rule != self._rule(code, code.rule) or not (code.pairwise or any_order):
            return None
        if code.size == 1:
            form = Form.DOT if code.variant else Form.SUM
            return Short(form, 0, code.out, code.a, code.b, code.c, code.terms, rule)
        shape = self._sources.append([code.terms, code.repeats, code.variant + code.matrix, code.c])
        return Short(Form.SUM_OF_COLUMNS, 0, code.out, code.a, code.b, shape, code.columns, rule)

    def _move(self, code: Code) -> Short | None:
        short = Short(0, 0, code.out, code.a, code.b, code.c, code.size)
        single = code.size == 1
        if code.op == Op.COPY:
            return short._replace(form=Form.COPY if single else Form.COPY_ARRAY)
        if code.op == Op.GATHER:
            sources = self._sources.array[0, code.a : code.a + code.size]
            if (sources == sources[0]).all():
                return short._replace(form=Form.SPLAT, a=int(sources[0]))
            return short._replace(form=Form.GATHER)
        if code.op == Op.SELECT:
            if single:
                return short._replace(form=Form.SELECT)
            whole_arrays = code.a_mask != -1 and code.b_mask == code.c_mask == -1
            return short._replace(form=Form.SELECT_ARRAY) if whole_arrays else None
        if code.repeats > 1 or (code.op == Op.OVERWRITE and code.out != code.a):
            return None
        if code.op == Op.WINDOW:
            return short._replace(form=Form.LOOK_UP if single else Form.WINDOW)
        return short._replace(form=Form.STORE if code.terms == 1 else Form.OVERWRITE, size=code.terms)

    def _exact(self, code: Code) -> Short | None:
        short = Short(0, 0, code.out, code.a, code.b)
        if code.op in (Op.MINIMUM, Op.MAXIMUM):
            return short._replace(form=Form.MINIMUM + code.op - Op.MINIMUM)
        if code.op == Op.COMPARE and code.variant <= COMPARISONS.index("not_equal"):
            return short._replace(form=Form.LESS + code.variant)
        if code.op == Op.TO_REAL and not code.variant:
            return short._replace(form=Form.TO_REAL)
        if code.op == Op.FUNCTION and FUNCTIONS[code.variant] == "absolute":
            rule = self._rules[code.rule]
            exact = rule == UNROUNDED or (is_quick_rule(rule) and isinstance(rule.format, FloatFormat))
            return short._replace(form=Form.ABSOLUTE) if exact else None
        return self._integer(code) if code.op == Op.INTEGER else None

    def _integer(self, code: Code) -> Short | None:
        name = INTEGER_OPERATIONS[code.variant]
        narrow_and_unsigned = code.dropped and not code.sign
        if name == "index" or narrow_and_unsigned:
            return None
        form = _INTEGER_FORMS.get(name, Form.OTHER_INTEGER)
        spare_bits = 64 - code.sign.bit_length() if code.sign else 0
        # These forms do not cut their results to a narrow type.
        if spare_bits and Form.AND <= form < Form.OTHER_INTEGER:
            return None
        return Short(form, 0, code.out, code.a, code.b, c=spare_bits, rule=code.variant)


def shortened(codes: list[Code], instructions: list[Instruction], storage: Storage, rules: RuleTable) -> list[Short]:
    """Return the shorts of all the codes in order, and let each code that begins one say so."""
    shortener = _Shortener(storage, rules)
    shorts: list[Short] = []
    numbers: dict[int, int] = {}
    place = 0
    while place < len(codes):
        # A short reads a single operand where it lies, and skips the gathers that fill vectors with such operands.
        last = place
        while codes[last].op == Op.GATHER != instructions[last].op:
            last += 1
        operands = instructions[last].operands if last > place else ()
        direct = dict(zip("abc", map(storage.address_of, operands), strict=False))
        short = shortener.of(codes[last]._replace(**direct))
        if short is None and last > place:
            last = place
            short = shortener.of(codes[place])

        numbers[place] = len(shorts)
        if short is not None:
            codes[place] = codes[place]._replace(short=len(shorts))
        shorts.append((short or Short(Form.GENERAL, 0))._replace(place=place))
        place = last + 1
    return [short._replace(b=numbers[short.b]) if short.form in _JUMPS else short for short in shorts]
