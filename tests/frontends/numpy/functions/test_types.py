"""Every supported function, on every type, gives NumPy's own values and type, and fails where NumPy does."""

import math
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from program_runs import draws

import fixedwalk as fw
from fixedwalk.frontends.numpy.stand_ins import BY_NAME
from fixedwalk.frontends.tracing.protocol import IMPLEMENTATIONS, name_of

TYPES = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split()]  # noqa: SIM905
UFUNCS = {x.__name__: x for module in (scipy.special, np) for x in vars(module).values() if isinstance(x, np.ufunc)}

#: Calls of `f`, by the names that it stands for. a and b are 3 by 3, and t is a third type.
CALLS = {
    "f(a)": """ravel transpose squeeze atleast_1d atleast_2d atleast_3d flip fliplr flipud rot90 diagonal copy unstack
        matrix_transpose linalg.diagonal diag diagflat triu tril shape ndim size isscalar flatnonzero nonzero sum prod
        mean var std linalg.norm count_nonzero diff min amin max amax any all argmin argmax cumsum cumprod nan_to_num
        trace linalg.trace ptp average cov sort median round around zeros_like ones_like array asarray asanyarray
        ascontiguousarray scipy.linalg.norm scipy.special.logsumexp scipy.special.softmax scipy.special.log_softmax
        scipy.special.softplus""",
    "f(a, 0)": "sum prod mean var min any argmax cumsum median expand_dims roll repeat delete linalg.matrix_power",
    "f(a, 3)": "tile resize split array_split hsplit vsplit linalg.matrix_power",
    "f(a, -1)": "round reshape",
    "f(a, 1)": "round pad",
    "f(a, 0, 1)": "swapaxes moveaxis",
    "f(a, t)": "astype array asarray zeros_like",
    "f(a, 1, t)": "sum prod mean var std cumsum cumprod",
    "f(a, (2, 3, 3))": "broadcast_to",
    "f(a).dtype.itemsize": "empty_like",
    "f(a, stable=True)": "argsort",
    "f(a, 1)[:, 1]": "partition",
    "np.take_along_axis(a, f(a, 1), 1)[:, 1]": "argpartition",
    "f(a, b)": """append broadcast_arrays full_like isclose allclose array_equal isin kron cross linalg.cross cov dot
        linalg.matmul linalg.vecdot vdot inner tensordot outer""",
    "f(a, 2)": "dot inner append",
    "f(a, 0.5)": "dot append kron",
    "f(a[0], b[0])": "linalg.outer meshgrid polyval dot vdot linspace",
    "f([a, b])": "stack concatenate hstack vstack dstack column_stack block linalg.multi_dot",
    "f(a, b, a)": "where clip",
    "f(a, b, 2)": "where clip",
    "f(a, 0.5, b)": "where clip",
    "f([a > 1, b > 1], [a, b])": "select",
    "f(a, 1, b[0])": "insert",
    "f(a, 1, b * b + True)": "average",
    "f((3, 3), a)": "full",
    "f(a, (b > 1).astype(int), 1)": "take take_along_axis",
    "f(a[0] > 1, b[0] > 1)": "ix_",
    "f(np.sort(a[0]), b)": "searchsorted",
    "f(b, np.sort(a[0]))": "digitize",
    "f(a, [0, 2, 5], b[0])": "interp",
    "f((a[0] > 1).astype(int), b[0], 2)": "bincount",
    "f(a[0] > 1, minlength=2)": "bincount",
    "f('ij,jk', a, b), f('ij,j,j', a, a[0], b[0]), f('ij->j', a), f('ii', a), f('ij,ij->ij', a, b)": "einsum",
    "written(f, a, b)": "copyto",
    "written(f, a, b[0])": "fill_diagonal",
    "written(f, a, (b > 1).astype(int)[:, :1], b[:, :1], 1)": "put_along_axis",
    "written(f, a, [0, 0, 2], a)": "add.at",
    "f(definite(a))": """linalg.cholesky linalg.inv linalg.det linalg.slogdet scipy.linalg.cholesky scipy.linalg.inv
        scipy.linalg.det""",
    "np.triu(f(definite(a))[0])": "scipy.linalg.cho_factor",
    "f(definite(a), b)": "linalg.solve scipy.linalg.solve scipy.linalg.solve_triangular",
    "f((definite(a), True), b)": "scipy.linalg.cho_solve",
    "f(a[0])": "math.fsum",
    "f(np.maximum(a, True), np.maximum(b, True))": "betaln",
    "f(a, b, b)": "fw.fma",
}
WITH_PYTHONS_NUMBERS = ("f(a, 2)", "f(-3, a)", "f(a, b[0, 0].astype(np.int16).item())", "f(a, float(b[0, 0]))")
ON_TWO = ("math.hypot", "math.fmod", "math.copysign", "math.atan2", "math.pow")


def written(function, a, *args):
    a = a.copy()
    function(a, *args)
    return a


def definite(a):
    """Return a matrix of a's type that is well inside the positive definite ones."""
    eye = np.eye(3, dtype=bool)
    small = (a > 1) & (a.T > 1) & (a.dtype != bool)
    return np.where(eye, 4, small).astype(a.dtype)


def cases():
    """Yield the name of each function with a call of it."""
    listed = [(name, call) for call, names in CALLS.items() for name in names.split()]
    yield from listed
    for name in {*filter(lambda key: isinstance(key, str), IMPLEMENTATIONS), *BY_NAME} - dict(listed).keys():
        if name.startswith("math."):
            yield name, "f(a[0, 0], b[0, 0])" if name in ON_TWO else "f(a[0, 0])"
        elif name.endswith((".reduce", ".accumulate")):
            yield name, "f(a), f(a, 1)"
        elif name.endswith(".outer"):
            yield name, "f(a[0], b[0])"
        elif name in UFUNCS and UFUNCS[name].nin == 1:
            yield name, "f(a)"
        elif name in UFUNCS:
            yield name, "f(a, b)"
            if UFUNCS[name].signature is None:
                yield from ((name, call) for call in WITH_PYTHONS_NUMBERS)
    yield from ((name, "f(a, b, dtype=t)") for name in ("add", "multiply", "divide", "maximum"))
    yield from ((name, "written(lambda a: f(a, b, out=a), a)") for name in ("add", "divide", "less"))


CASES = sorted(set(cases()))


def spelled(name):
    if name.startswith(("math.", "scipy.", "fw.")):
        return name
    return f"scipy.special.{name}" if name in UFUNCS and not hasattr(np, name) else f"np.{name}"


def compiled(name, call):
    names = {"np": np, "math": math, "scipy": scipy, "fw": fw, "written": written, "definite": definite}
    return eval(f"lambda a, b, t: (lambda f: ({call}))({spelled(name)})", names)


def arrays_of(result):
    parts = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(part) for part in parts]


def words(array):
    """Return an array's entries as float64 numbers, exactly."""
    if array.dtype.kind == "f":
        return np.ravel(array).astype(float)
    whole = np.ravel(array).astype(np.int64)
    return np.concatenate([whole >> 32, whole & 0xFFFFFFFF]).astype(float)


def on_numpy(function, arguments):
    """Return NumPy's results, or its error."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return arrays_of(function(*arguments))
        except (TypeError, OverflowError, ValueError, ZeroDivisionError) as error:
            return error


def simulated(function, trials, expected):
    """Return the words of each trial's results, all from one step. It fails if their types or shapes are others."""
    sizes = [words(part).size for results in expected for part in results]

    def step(x, rng):
        found = []
        for (a, b, t), wanted in zip(trials, expected, strict=True):
            results = arrays_of(function(np.where(x[0] == 0, a, a), np.where(x[0] == 0, b, b), t))
            kinds = [[(part.dtype.name, part.shape) for part in parts] for parts in (results, wanted)]
            if wanted and kinds[0] != kinds[1]:
                raise AssertionError(f"{a.dtype}, {b.dtype}, {t}: {kinds}")
            found += map(words, results)
        return np.concatenate([*found, x])[: len(x)]

    return np.split(draws(step, np.zeros(sum(sizes) + 1))[0, 0], np.cumsum(sizes))


def entries(rng, dtype, *, extreme):
    """Return small numbers, or with `extreme` also the ends of an integer type."""
    if dtype.kind == "f":
        return (rng.integers(-12, 20, (3, 3)) / 4).astype(dtype)
    small = rng.integers(0 if dtype.kind in "bu" else -3, 2 if dtype.kind == "b" else 6, (3, 3)).astype(dtype)
    if not extreme or dtype.kind == "b":
        return small
    ends = np.iinfo(dtype)
    large = np.array([ends.min, ends.max, ends.max - 2, ends.max // 2 + 1, ends.max // 3], dtype)
    return np.where(rng.random((3, 3)) < 0.5, small, rng.choice(large, (3, 3)))


def check(name, call, seed, count):
    function, rng = compiled(name, call), np.random.default_rng([seed, *(name + call).encode()])
    trials, expected = [], []
    for first, second, third in zip(*(rng.permutation(TYPES)[:count] for _ in range(3)), strict=True):
        types = first, first if rng.random() < 0.4 else second
        trial = (*(entries(rng, dtype, extreme=False) for dtype in types), third)
        if call.endswith("t)") and third.kind == "u":
            # A cast of a negative real number to an unsigned type is undefined.
            trial = (abs(trial[0]), *trial[1:])
        results = on_numpy(function, trial)
        if isinstance(results, list) and "f" not in {x.dtype.kind for x in (*results, *trial[:2])} and name not in REAL:
            trial = (*(entries(rng, dtype, extreme=True) for dtype in types), third)
            results = on_numpy(function, trial)
        if isinstance(results, list):
            trials.append(trial)
            expected.append(results)
        elif not name.startswith("math."):
            with pytest.raises(fw.InputError):
                simulated(function, [trial], [[]])

    parts = iter(simulated(function, trials, expected))
    for trial, results in zip(trials, expected, strict=True):
        for part in results:
            wanted = words(part)
            slack = 16 * float(np.finfo(part.dtype).eps) if part.dtype.kind == "f" else 0
            # SciPy factorises small integers in float32, and returns their determinant as float64.
            slack = 1e-6 if name == "scipy.linalg.det" else slack
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(next(parts), wanted, slack, slack * scale, err_msg=repr(trial))


#: These go through real numbers, even where their results are whole.
REAL = ("isclose", "allclose", "round", "mean", "var", "std", "searchsorted", "digitize")


def test_every_supported_function_has_a_case():
    registered = {key if isinstance(key, str) else name_of(key).removeprefix("np.") for key in IMPLEMENTATIONS}
    registered = {"fma" if name.endswith("_fma") else name for name in registered}
    # These two are only the tracing's own names for `psi` and `gammaln`.
    assert {*registered, *BY_NAME} - {"digamma"} == {name.removeprefix("fw.") for name, _ in CASES}


def check_all(seed, count):
    for name, call in CASES:
        note(f"{name}: {call}")
        check(name, call, seed, count)


@settings(max_examples=1, phases=[Phase.generate])
@given(st.integers(0, 2**32))
@pytest.mark.slow
def test_every_function_is_numpys_on_two_types_of_its_own(seed):
    check_all(seed, 2)


@pytest.mark.slow
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_every_function_is_numpys_on_every_type(seed):
    check_all(seed, len(TYPES))
