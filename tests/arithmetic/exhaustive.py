"""Compare the carriers with the oracle on every pair, or every triple, of a small format's values."""

import itertools
import operator

import numpy as np
import oracle
from arithmetic.agreement import WIDE, overflow_modes, rule_of

from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE, SINGLE


def bits(values):
    values = approximate(values)
    return np.where(np.isnan(values), np.nan, values).view(np.int64)


def cells(name, a, b, format):
    """Group the pairs whose results lie on one boundary, or between the same two. Return a pair of each, and ranks.

    float64 tells them apart: it holds these products, and no quotient of 8-bit numbers comes near a boundary without
    lying on it. A sum may lose its smaller term, whose sign then matters.
    """
    form = oracle.layout(format)
    least = float(form.least) / (1 + form.flushed)
    with np.errstate(all="ignore"):
        x = getattr(operator, name.replace("div", "truediv"))(a, b)
        term = -b if name == "sub" else b
        lost = np.sign(np.where(x == a, term, 0) + np.where(x == term, a, 0)) * (name in ("add", "sub"))
        step = np.maximum(np.ldexp(float(form.floating), np.frexp(x)[1] - 1 - form.fraction_bits), least)
        place = (np.floor(2 * x / step) + np.ceil(2 * x / step)) * step
    # A result that is zero or not finite depends on the operands' signs.
    signs = np.where(np.isfinite(x) & (x != 0), 0, 1 + np.signbit(a) + 2 * np.signbit(b))
    kinds = np.unique(np.nan_to_num(place, nan=1e300), return_inverse=True)[1]
    keys = kinds * 100 + signs * 10 + np.nan_to_num(lost).astype(int)
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def every_operand(name, format):
    """Return a column for each operand, one case of each cell, and each case's cell."""
    values = np.array([*map(float, oracle.values(format))])
    a, b = np.array(list(itertools.product(values, repeat=2))).T
    if name != "fma":
        return (a, b), *cells(name, a, b, format)

    with np.errstate(all="ignore"):
        products, pairs, kinds = np.unique(bits(a * b), return_index=True, return_inverse=True)
    count = len(values)
    firsts, ranks = cells("add", products.view(float).repeat(count), np.tile(values, len(products)), format)
    columns = a.repeat(count), b.repeat(count), np.tile(values, len(a))
    return columns, pairs[firsts // count] * count + firsts % count, ranks.reshape(-1, count)[kinds].ravel()


def expected_outcomes(results, format, mode, overflow, word):
    """Each result's value, and its overflows: -1 where it has no value."""
    expected = np.empty((len(results), 2))
    for k, x in enumerate(results):
        try:
            expected[k] = oracle.outcome("quantize", [x], format, mode, overflow, word, 1)
        except oracle.NoValueError:
            expected[k] = 0, -1
    return expected.T


def check_every(name, format, modes=oracle.MODES, overflows=None):
    """The compiled carriers take every case, and gmpy2 one of each cell. Stochastic rounding has one random bit."""
    columns, firsts, ranks = every_operand(name, format)
    cases = list(zip(*(column[firsts] for column in columns), strict=True))
    runs = [(c, ranks, [*map(c.array, columns)]) for c in (SINGLE, DOUBLE)]
    runs.append((WIDE, ranks[firsts], [WIDE.array(column[firsts]) for column in columns]))

    for mode, overflow in itertools.product(modes, overflows or overflow_modes(format)[:2]):
        rule = rule_of(format, mode, overflow, 1)
        results = [oracle.unrounded(name, case, format, mode) for case in cases]
        for word in (2**31 - 1, 2**31) if mode == "stochastic" else (None,):
            values, counts = expected_outcomes(results, format, mode, overflow, word)
            for carrier, places, operands in runs:
                if counts.min() < 0:
                    valid = counts[places] >= 0
                    places, operands = places[valid], [x[valid] for x in operands]
                words = None if word is None else np.full(len(places), word, np.uint32)
                got, count = carrier.apply(name, rule, operands, words)
                wrong = np.flatnonzero(bits(got) != bits(values)[places])
                assert not wrong.size, (carrier.name, name, rule, word, [x[wrong[:3]] for x in operands])
                assert count == counts[places].sum(), (carrier.name, name, rule, word)
