"""Random steps with branches and loops: the same bits on every carrier, among any neighbours, and in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from program_runs import stretch

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.base import approximate
from fixedwalk.arithmetic.carriers.compiled import DOUBLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier

START = [0.3, -1.7, 2.5]
VECTORS = st.sampled_from(["a", "b", "c"])
NUMBERS = st.sampled_from(["0.1", "0.75", "3", "-2.5", "1e-3", "200.0"])
ALGEBRAIC = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} / {})", "np.sqrt(abs({}))", "(-{})"),
    *("{}[::-1]", "({} * {}[1])", "np.where({} < {}, {}, {})", "np.maximum({}, {})", "{}[rng.integers(3, size=3)]"),
    *("({}.astype(np.float16) / 3).astype(x.dtype)", "({} * (np.array([0.1, 0.2, 0.7], x.dtype) / 3 - 0.1))"),
]
OTHERS = [
    *("np.exp(np.minimum({}, 3))", "np.log(abs({}))", "np.tanh({})", "np.sin({})", "np.floor({})", "({} % 0.7)"),
    *("({} - {}.sum())", "({} @ MATRIX)", "np.sort({})", "np.cumsum({})", "np.logaddexp({}, {})", "({} ** 3)"),
    *("({} + ({} > 0) * 0.3)", "({} * TABLE[rng.integers(4)])", "fw.quantize({}, 'Q5.3')"),
]
WRITES = [
    "{v} = {e} + 0 * {w}",
    "{v} += {e}",
    "{v}[1:] = {e}[:2]",
    "{v}[{w} < 0] = 0.75",
    "{v}[rng.integers(3)] = {e}[0]",
]


def expressions(forms):
    draws = st.sampled_from(["rng.standard_normal(3)", "rng.random(3)"])
    leaves = VECTORS | draws | st.builds("({} * {})".format, NUMBERS, VECTORS)
    return st.recursive(
        leaves,
        lambda parts: st.builds(str.format, st.sampled_from(forms), parts, parts, parts, parts),
        max_leaves=4,
    )


def blocks(forms, depth, branches):
    expression = expressions(forms)
    statement = st.builds(
        lambda form, v, w, e: [form.format(v=v, w=w, e=e)], st.sampled_from(WRITES), VECTORS, VECTORS, expression
    )
    if depth:
        inner = blocks(forms, depth - 1, branches).map(lambda lines: [f"    {line}" for line in lines])
        statement |= inner.map(lambda body: ["for _ in range(2):", *body])
    if depth and branches:
        count = f"turns{depth}"
        statement |= st.one_of(
            st.builds(lambda e, yes, no: [f"if {e}[0] < a[2]:", *yes, "else:", *no], expression, inner, inner),
            inner.map(lambda body: ["for _ in range(rng.integers(3)):", *body]),
            st.builds(
                lambda e, body: [
                    f"{count} = 0",
                    f"while ({e} > 0.5).any() and {count} < 3:",
                    f"    {count} += 1",
                    *body,
                ],
                expression,
                inner,
            ),
        )
    return st.lists(statement, min_size=1, max_size=3).map(
        lambda statements: [x for lines in statements for x in lines]
    )


def sources(forms, depth=2):
    bodies = blocks(forms, depth, branches=True) | blocks(forms, 1, branches=False)
    first, last = "a, b, c = x.copy(), x[::-1].copy(), rng.standard_normal(3)", "return 0.25 * (a + b) + 0.5 * c"
    return bodies.map(lambda body: "\n    ".join(["def step(x, rng):", first, *body, last]))


def compiled(source):
    names = {"np": np, "fw": fw, "MATRIX": np.arange(9).reshape(3, 3) / 7 - 0.5, "TABLE": np.array([0.1, -3, 2, 1e3])}
    exec(source, names)
    return names["step"]


def same_bits(a, b):
    return np.array_equal(a, b, equal_nan=True) and np.array_equal(np.signbit(a[a == 0]), np.signbit(b[a == 0]))


MACHINES = st.builds(
    fw.Machine,
    format=st.sampled_from(["float16", "bfloat16", "float32", "float64", "Q6.10", "Q12.30", "float8_e4m3fn"]),
    rounding=st.sampled_from(["nearest-even", "nearest-even", "stochastic", "down", "odd"]),
    summation=st.sampled_from(["sequential", "pairwise"]),
    accumulator=st.sampled_from([None, None, "float32", "exact"]),
)


def check_carriers_and_neighbours(source, machine):
    step = compiled(source)

    def run(chains, **options):
        return stretch(step, START, machine, steps=3, chains=chains, **options)

    many, few = run(1000), run(3)
    assert same_bits(few.kept, many.kept[:3])
    assert same_bits(run(1).kept, many.kept[:1])
    for carrier in (DOUBLE, WideCarrier(128)):
        other = run(3, carrier=carrier)
        assert same_bits(few.kept, approximate(other.kept))
        assert +other.overflows == +few.overflows
        assert all(np.array_equal(other.digests[event], digests) for event, digests in few.digests.items())


class Recording:
    """Serves a machine as its two live generators, and then plain NumPy with the same values in one type."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.normals, self.uniforms = np.random.default_rng(1), np.random.default_rng(2)

    def standard_normal(self, size):
        return self.normals.standard_normal(size).astype(self.dtype)

    def random(self, size):
        return (self.uniforms.integers(256, size=size) / 256).astype(self.dtype)


def check_against_numpy(source, dtype):
    # Whole numbers come from the uniforms here, since plain NumPy cannot know the machine's fair bits.
    source = source.replace("rng.integers(3, size=3)", "(rng.random(3) * 3).astype(int)")
    step, live = compiled(source.replace("rng.integers(3)", "int(rng.random(1)[0] * 3)")), Recording(dtype)
    machine = fw.Machine(format=dtype.__name__, normal=live.standard_normal, uniform=live.random)
    found = stretch(step, START, machine, steps=4, chains=3).kept
    rng = Recording(dtype)
    with np.errstate(all="ignore"):
        for path in found:
            x = np.array(START, dtype)
            for state in path:
                x = step(x, rng)
                assert x.dtype == dtype
                assert np.array_equal(x.astype(float), state, equal_nan=True)


@settings(max_examples=20)
@given(sources(ALGEBRAIC + OTHERS, depth=1), MACHINES)
@pytest.mark.slow
def test_carriers_and_neighbours_change_no_bit(source, machine):
    check_carriers_and_neighbours(source, machine)


@settings(max_examples=60)
@given(sources(ALGEBRAIC), st.sampled_from([np.float16, np.float32]))
@pytest.mark.slow
def test_a_step_equals_numpys_own_run(source, dtype):
    check_against_numpy(source, dtype)


@pytest.mark.slow
@settings(max_examples=150)
@given(sources(ALGEBRAIC + OTHERS), MACHINES)
def test_carriers_and_neighbours_at_length(source, machine):
    check_carriers_and_neighbours(source, machine)


@pytest.mark.slow
@settings(max_examples=1500)
@given(sources(ALGEBRAIC), st.sampled_from([np.float16, np.float32]))
def test_numpys_own_run_at_length(source, dtype):
    check_against_numpy(source, dtype)
