"""Everyday Python that tracing could silently get wrong: caught errors, Python's numbers, caches and memory."""

import contextlib
import functools
import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import linalg, stats

import fixedwalk as fw

START = np.array([0.3, -0.7, 1.1])


def draws(step, steps=40):
    live = np.random.default_rng(3)
    machine = fw.Machine(format="float64", normal=live, uniform=live)
    return fw.sample(fw.Chain(step, START, batched=False), machine, steps=steps).draws[0]


def assert_follows_numpy(step):
    found = draws(step)
    rng, before = np.random.default_rng(3), START
    for state in found:
        assert np.allclose(state, step(before.copy(), rng), rtol=1e-9, atol=1e-12)
        before = state
    return found


def whole(y):
    return np.floor(2 * y)


RAISING = {
    "log": lambda y: math.log(whole(y[0])),
    "log to a base": lambda y: math.log(2.5, y[0]),
    "log1p": lambda y: math.log1p(whole(y[0])),
    "sqrt": lambda y: math.sqrt(whole(y[0])),
    "asin": lambda y: math.asin(y[0]),
    "acosh": lambda y: math.acosh(y[0]),
    "atanh": lambda y: math.atanh(whole(y[0])),
    "exp": lambda y: math.exp(1000 * y[0]),
    "pow": lambda y: math.pow(whole(y[0]), whole(y[1]) / 2),
    "fmod": lambda y: math.fmod(y[0], whole(y[1])),
    "gamma": lambda y: math.gamma(whole(y[0])),
    "division": lambda y: 1 / float(whole(y[0])),
    "remainder": lambda y: 2.5 % whole(y[0]).item(),
    "cholesky": lambda y: np.linalg.cholesky(np.array([[1, y[0]], [y[0], 1]]))[1, 1],
    "cho_factor": lambda y: linalg.cho_factor(np.diag(y + 1))[0][1, 1],
    "solve": lambda y: np.linalg.solve(np.diag(whole(y)), y)[0],
}


@pytest.mark.parametrize("name", RAISING)
def test_an_error_that_the_step_catches_is_raised_as_on_plain_numpy(name):
    def step(x, rng):
        y = rng.normal(size=3)
        try:
            with fw.rows("inner"):
                return y + np.tanh(RAISING[name](y))
        except (ValueError, ArithmeticError):
            return np.full(3, 77.0)

    caught = assert_follows_numpy(step)[:, 0] == 77
    assert 0 < caught.sum() < len(caught)


def bare_except(x, rng):
    try:
        try:
            return x / 2 + math.sqrt(rng.normal())
        finally:
            x += 1
    except:  # noqa: E722
        return x


def retrying(x, rng):
    while True:
        try:
            return x / 2 + math.log(rng.normal())
        except:  # noqa: E722
            continue


def retrying_twice_over(x, rng):
    while True:
        try:
            return x / 2 + math.sqrt(retrying(0.0, rng))
        except:  # noqa: E722
            continue


def suppressing(x, rng):
    with contextlib.suppress(ValueError):
        x = x / 2 + math.log(rng.normal())
    return x


def counting_booleans(x, rng):
    u, z = rng.random(), rng.normal()
    pythons = ((u < 0.8) + (z < 1)) + ((float(x[0]) > 0) - (math.sin(x[1]) > 0)) + -(x.tolist()[2] > 0)
    numpys = ((x[0] < 9) + (u < 0.8)) * 1 + ((np.float64(u) < 0.8) + (np.exp(z) < 3)) + ((u < 0.8) & (z < 1))
    return x / 2 + [pythons, numpys, math.hypot(*x) / 4] - 1


def looking_up(x, rng):
    by_boolean = [1.0, -1.0][rng.random() < 0.5]
    by_text = {"0": 1.0, "01": -1.0}.get(str(np.argmax(x)), 0.0) + {"01": 0.5}.get(f"{np.argmin(x):02d}", 0.0)
    return x / 2 + by_boolean + by_text + 2 ** -math.floor(3 * rng.random()) + rng.normal(size=3)


def asking_types(x, rng):
    rng, scale = np.random.default_rng(rng), 0.5
    arrays = [type(x) is np.ndarray, type(START) is np.ndarray, type(x[0]) is np.float64, type(float) is type]
    others = [type(scale) is float, type(rng.random()) is float, isinstance(rng, np.random.Generator)]
    return x * scale + sum(arrays) + sum(others) + rng.normal()


@functools.lru_cache(maxsize=16)
def log_density(value):
    return -value * value / 2


@functools.cache
def weights(count):
    return np.arange(count) / 8


def caching(x, rng):
    return x / 2 + np.exp(log_density(x[0])) + weights(3)[np.argmax(x)] + rng.normal(size=3)


@pytest.mark.parametrize(
    "step",
    [bare_except, retrying, retrying_twice_over, suppressing, counting_booleans, looking_up, asking_types, caching],
)
def test_a_habit_follows_plain_numpy(step):
    assert_follows_numpy(step)


def test_without_an_except_clause_an_error_is_nan():
    def step(x, rng):
        try:
            with fw.rows("inner"):
                root = [math.sqrt(value) for value in x]
        finally:
            x = x + 0
        return np.where(x > 0, root, x)

    assert draws(step, 1)[0].tolist() == [math.sqrt(0.3), -0.7, math.sqrt(1.1)]


def test_a_step_that_catches_errors_is_coupled_and_replayed():
    paths = fw.couple(fw.Chain(bare_except, START, batched=False), fw.Machine(bits=20), steps=5, chains=8, rng=0)
    assert paths.replayed >= 2
    assert 0 < paths.max_together < 1e-2


def test_a_refusal_ends_a_loop_that_retries():
    def step(x, rng):
        while True:
            with contextlib.suppress(Exception):
                return np.sinc(x)

    with pytest.raises(fw.InputError, match=r"^test_habits.py:\d+: np.sinc is not simulated"):
        draws(step)


def test_catching_floating_point_errors_is_refused():
    def step(x, rng):
        try:
            with np.errstate(invalid="raise"):
                return np.sqrt(x)
        except FloatingPointError:
            return x

    with pytest.raises(fw.InputError, match=rf"^test_habits.py:{step.__code__.co_firstlineno + 3}: catching"):
        draws(step)


class Lazy:
    @functools.cached_property
    def table(self):
        return np.array([1.0, 2.0, 3.0])

    def __call__(self, x, rng):
        return x / 2 + self.table * rng.normal()


def test_what_a_step_caches_is_left_as_a_plain_array():
    step = Lazy()
    assert_follows_numpy(step)
    assert type(step.table) is np.ndarray
    assert pickle.loads(pickle.dumps(step)).table.tolist() == [1, 2, 3]


def counters():
    """Return functions that count their calls, each in a way of its own."""
    count, items, seen, octets = itertools.count(), (i for i in range(10**6)), set(), bytearray(1)

    class Counter:
        _calls = 0
        history = []  # noqa: RUF012

        def private(self):
            Counter._calls += 1
            return self._calls

        def shared(self):
            self.history.append(0)
            return len(self.history)

        def late(self):
            self.calls = getattr(self, "calls", 0) + 1
            return self.calls

    def by_attribute():
        by_attribute.calls = getattr(by_attribute, "calls", 0) + 1
        return by_attribute.calls

    def by_default(history=[]):  # noqa: B006
        history.append(0)
        return len(history)

    def by_bytes():
        octets[0] = min(octets[0] + 1, 255)
        return octets[0]

    by_iterators = [lambda: next(count), lambda: next(items)]
    by_objects = [Counter().private, Counter().shared, Counter().late]
    return [*by_iterators, *by_objects, by_attribute, by_default, by_bytes, lambda: seen.add(len(seen)) or len(seen)]


@pytest.mark.parametrize("which", range(len(counters())))
def test_memory_that_acts_only_later_is_refused(which):
    calls = counters()[which]
    with pytest.raises(fw.InputError, match=r"^test_habits.py:\d+: .*no memory"):
        draws(lambda x, rng: x * (0.5 if calls() < 20 else 0.1) + rng.normal())


def test_a_count_that_begins_on_a_branch_is_refused():
    visits = {}

    def step(x, rng):
        side = int(x[0] > 0) + int(x[1] > 0)
        visits[side] = visits.get(side, 0) + 1
        return x * (0.5 if visits[side] < 20 else 0.1) + rng.normal(size=3)

    with pytest.raises(fw.InputError, match=r"changes visits\[1\]"):
        draws(step)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda: np.ma.array(START, mask=[0, 1, 0]), lambda: np.matrix(START)])
def test_arrays_with_rules_of_their_own_are_refused(make):
    data = make()
    for step in (lambda x, rng: x + (x * data).sum(), lambda x, rng: x + (x * (np.ones(3) + data)).sum()):
        with pytest.raises(fw.InputError, match=r"^test_habits.py:\d+: a numpy .* own rules"):
            draws(step)


def test_pandas_is_refused_where_its_rules_would_reach_the_result():
    frame = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0, 4.0], "b": [0.5, 0.25, -1.0]})
    for spread in (lambda x: (x[0] * frame.a).std(), lambda x: (frame.a - x[0]).std(), lambda x: (frame @ x[:2]).std()):
        with pytest.raises(fw.InputError, match=r"^test_habits.py:\d+: .*\.to_numpy\(\)"):
            draws(lambda x, rng, spread=spread: x / 2 + spread(x))

    def step(x, rng):
        density = stats.norm.logpdf(frame.a, x[0]).std() + np.dot(frame, x[:2]).std()
        return x / 2 + np.tanh(density) + rng.normal(frame.b) * frame.a.to_numpy()

    assert_follows_numpy(step)


def test_a_state_returned_with_something_else_is_refused_with_its_line():
    with pytest.raises(fw.InputError, match=r"^test_habits.py:\d+: the step returned .*return the next state"):
        draws(lambda x, rng: (x + rng.normal(), True))


def test_a_comparison_of_python_numbers_is_true_itself():
    def flip(rng):
        return rng.random() < 0.5

    def step(x, rng):
        heads = flip(rng)
        match rng.random() < 0.3:
            case True:
                x = -x
        # NumPy's own booleans are never `True` itself.
        return x + (1 if heads is True else -1) + (10 if (x[0] < 0) is False else 0)

    assert_follows_numpy(step)
