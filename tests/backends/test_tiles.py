"""A step that branches keeps its memory small, and the way in which a run is cut changes no result."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest
from program_runs import draws, stretch

import fixedwalk as fw
from fixedwalk.arithmetic.carriers.compiled import SINGLE
from fixedwalk.arithmetic.carriers.gmp import WideCarrier
from fixedwalk.backends import frame, randomness
from fixedwalk.ir import program


def _peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _many_paths(x, rng):
    for i in range(6):
        if rng.random() < 0.5:
            x[i % 3] = 9 * x[i % 3] + rng.standard_normal(5).sum()
        else:
            x = 0.5 * x
    return x


def test_a_rare_branch_does_not_draw_for_every_step():
    def step(x, rng):
        if rng.random() < 0.002:
            return x + rng.standard_normal(20_000).mean()
        return x

    assert draws(step, 0.0, steps=2000).any()
    # Its draws for all 2,000 steps would take 320 MB.
    assert _peak_bytes(lambda: draws(step, 0.0, steps=2000)) < 200e6


def test_large_tables_are_not_filled_again_at_every_step(monkeypatch):
    def step(x, rng):
        if rng.random() < 2:
            x = x + rng.standard_normal(700).mean()
        return x + rng.random()

    drawn = []
    original = randomness.Tables._drawn

    def counting(*arguments):
        values, overflows = original(*arguments)
        drawn.append(values.size)
        return values, overflows

    monkeypatch.setattr(randomness.Tables, "_drawn", counting)
    monkeypatch.setattr(randomness, "_MOST_ENTRIES", randomness._MOST_ENTRIES // 128)
    monkeypatch.setattr(frame, "_MOST_ENTRIES", frame._MOST_ENTRIES // 128)
    draws(step, 0.0, steps=1000)
    assert 1000 * 702 <= sum(drawn) < 2 * 1000 * 702


def test_a_tree_is_dropped_within_a_step_of_outgrowing_its_limit(monkeypatch):
    sizes = []
    original = program.Tree.grow

    def watching(tree, *arguments):
        sizes.append(tree.size)
        return original(tree, *arguments)

    monkeypatch.setattr(program.Tree, "grow", watching)
    monkeypatch.setattr(program, "_MOST_INSTRUCTIONS", 200)
    draws(_many_paths, np.ones(3), steps=100)
    assert 100 < max(sizes) < 250


@pytest.mark.parametrize("carrier", [SINGLE, WideCarrier(128)], ids=["float64", "gmpy2"])
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(frame, "_MOST_ENTRIES", 300), (frame, "_MOST_PLACES", 200), (program, "_MOST_INSTRUCTIONS", 100)],
)
def test_shortened_tiles_change_no_result(monkeypatch, carrier, live, module, limit, value):
    def run():
        samplers = {"uniform": np.random.default_rng(1)} if live else {}
        machine = fw.Machine(format=fw.FixedFormat(4, 6), rounding="stochastic", **samplers)
        return stretch(_many_paths, np.ones(3), machine, steps=7, chains=3, carrier=carrier)

    whole = run()
    calls = itertools.count()
    original = frame.Frame._shorten
    monkeypatch.setattr(frame.Frame, "_shorten", lambda *arguments: (next(calls), original(*arguments)))
    monkeypatch.setattr(module, limit, value)
    cut = run()

    assert next(calls) > 0
    assert np.array_equal(cut.kept, whole.kept)
    assert cut.moves == whole.moves
    assert cut.overflows == whole.overflows
    assert whole.overflows
    assert all(np.array_equal(cut.digests[event], digests) for event, digests in whole.digests.items())


def test_a_branch_with_very_many_outcomes_follows_each_of_them():
    def decided(x, rng):
        return 0.5 * x + float(int(rng.integers(300)))

    def straight(x, rng):
        return 0.5 * x + rng.integers(300)

    assert np.array_equal(draws(decided, 0.0, steps=1000), draws(straight, 0.0, steps=1000))


def test_a_finished_run_frees_its_memory_without_a_collection():
    data = np.linspace(0, 1, 2**18)
    chain = fw.Chain(lambda x, rng: np.sum(data * x) / 2**18 + rng.normal(), 0.0, batched=False)
    machine = fw.Machine(format="float32")
    fw.sample(chain, machine, steps=1, rng=0)

    gc.disable()
    try:
        one = _peak_bytes(lambda: fw.sample(chain, machine, steps=1, rng=0))
        many = _peak_bytes(lambda: [fw.sample(chain, machine, steps=1, rng=0) for _ in range(4)])
    finally:
        gc.enable()
    assert many < 1.5 * one
