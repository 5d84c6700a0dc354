"""Each term of the body and cube theorems against a simulation of the proof's own coupling, and both against harm.

A count is compared with its bound by Chernoff's inequality at 10^-9, which holds for any sum of independent pairs that
each fail at most once. There are under 10^4 comparisons, so a true bound is rejected in under one run in 10^5.
"""

import math

import numpy as np
import pytest
from proof_coupling import ProofCoupling
from scipy.special import rel_entr

import fixedwalk as fw
from fixedwalk.arithmetic.modes import ROUNDING_MODES
from fixedwalk.ballwalk.proofs.harm import gap_witness, proved_harm, spike_witness
from fixedwalk.ballwalk.proofs.proposal import ProposalBound
from fixedwalk.ballwalk.proofs.whole_run import Steering, body_terms, cube_terms, evenness_fault, make_split
from fixedwalk.ballwalk.setup import Setup

STEPS = 6


def too_many(count, chains, bound):
    share = count / chains
    return share > bound and chains * (rel_entr(share, bound) + rel_entr(1 - share, 1 - bound)) > math.log(1e9)


class Trial:
    """One simulated coupling, beside its theorem's terms. `terms` is None where the theorem does not apply."""

    def __init__(self, walk, machine, mode, *, outer=2, low=1, excess=0.0, epsilon=0.5, chains=4000, seed=0):
        self.terms, self.chains = None, chains
        proposal = ProposalBound.of(Setup(walk, machine))
        if isinstance(proposal, str) or (mode != "body" and evenness_fault(proposal)):
            return
        split, reach = make_split(proposal, outer, low, proposal.band + excess), walk.lam * epsilon
        if mode == "body":
            terms = body_terms(proposal, STEPS, reach, split)
        else:
            mode = mode if mode == "mirror" else Steering(mode[0], mode[1] * walk.radius)
            terms = cube_terms(proposal, STEPS, reach, split, None if mode == "mirror" else mode)
        if terms is None or not np.isfinite(terms["far"]):
            return
        self.terms = {name: float(term) for name, term in terms.items()}
        options = {"band": proposal.band, "shortest": split.length, "error": split.error, "reach": reach}
        self.run = ProofCoupling(walk, machine, mode, outer=outer, low=low, seed=seed, **options).run(chains, STEPS)

    def share(self, name):
        if name == "entropy":
            return math.sqrt(self.run.entropy / self.chains) / self.terms[name]
        return self.run.failures[name] / self.chains / self.terms[name]

    def breaches(self, divisor=1):
        """Name the terms that the simulation exceeds, once they are divided."""
        counts, terms = self.run.failures, self.terms
        found = [name for name, count in counts.items() if too_many(count, self.chains, terms[name] / divisor)]
        # No single step exceeds this bound, so no statistics are needed.
        return found + ["entropy"] * bool(terms.get("entropy") and self.share("entropy") * divisor > 1)


def cube(n, **options):
    return fw.BallWalk(fw.cube(n), **options)


def polytope(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = np.vstack([rng.standard_normal((2 * n, n)), np.eye(n), -np.eye(n)])
    return fw.Polytope(rows, rng.uniform(0.3, 1.5, len(rows)))


def fine(**coarse):
    """A machine whose errors all come from the parts that are given."""
    return fw.Machine(**{"bits": 30, **coarse})


#: For each term, a case that comes near it, and a divisor that the simulation then catches.
BREAKS = {
    "void": (1.25, cube(2, radius=0.2), fine(), "mirror", {"excess": 0.01}),
    "far": (1.25, cube(4), fine(uniform="grid:12"), "mirror", {"low": 64}),
    "mirror": (16, cube(2, radius=0.1), fine(uniform="grid:8"), "mirror", {}),
    "offset": (2, cube(8), fine(), (0.9, 0.6), {}),
    "entropy": (8, cube(64), fine(rows={"W": 14, "U": 30}, rounding="toward-zero"), (0.5, 0.9), {"chains": 500}),
    "verdict": (16, cube(2, radius=0.1), fw.Machine(bits=10, rounding="toward-zero"), "mirror", {"chains": 100_000}),
    "move": (32, cube(2), fine(rows={"W": 8, "U": 30}, rounding="down"), "body", {}),
    "band": (256, fw.BallWalk(fw.simplex(2)), fine(rows={"Y": "e5m9"}, rounding="down"), "body", {}),
}


@pytest.mark.parametrize("name", BREAKS)
def test_each_term_holds_and_a_smaller_one_is_caught(name):
    divisor, walk, machine, mode, options = BREAKS[name]
    trial = Trial(walk, machine, mode, **{"chains": 30_000, **options})
    print(name, trial.run.failures[name], f"{trial.share(name):.3f}")
    assert not trial.breaches()
    assert name in trial.breaches(divisor)


def test_the_chance_of_overflow_holds_and_a_smaller_one_is_caught():
    walk, machine = cube(4), fw.Machine(bits=16, rows={"R": "Q5.16"})
    bound, run = ProposalBound.of(Setup(walk, machine)).overflow, fw.sample(walk, machine, steps=50_000, rng=0)
    # One attempt may overflow in several additions, which only makes the check stricter.
    assert bound / 8 < run.overflows / 50_000 < bound


def random_machine(rng, bits, floating):
    """Draw a machine about `bits` wide, with rows, samplers and sums of their own."""

    def width():
        return int(bits + rng.integers(0, 4))

    settings = {"format": f"e8m{bits}"} if floating else {"bits": bits}
    rows = {row: rng.choice([width(), f"e8m{width()}"]).item() for row in ("Phi", "R", "S") if rng.random() < 0.3}
    rows = {row: int(spec) if spec.isdigit() else spec for row, spec in rows.items()}
    if rng.random() < 0.3:
        rows |= {"W": width(), "U": bits + 4, "Y": width()}
    if rng.random() < 0.3:
        settings |= {"normal": f"inverse-cdf:{width() - 2}", "uniform": f"grid:{bits - rng.integers(0, 3)}"}
    if rng.random() < 0.3:
        settings |= {"accumulator": rng.choice(["exact", f"e8m{width()}"]).item(), "summation": "pairwise"}
    if rng.random() < 0.2:
        settings |= {"fused": True, "summation": "interleaved:3"}
    modes = {row: rng.choice(ROUNDING_MODES).item() for row in ("Phi", "R", "S", "W") if rng.random() < 0.15}
    return fw.Machine(**settings, rows=rows, rounding=rng.choice(ROUNDING_MODES).item(), row_rounding=modes)


def random_trial(seed, chains):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2, 3, 5, 8, 16, 40]))
    mode = ["body", "mirror", (rng.uniform(0.5, 0.95), rng.uniform(0.001, 0.02) ** (1 / n))][seed % 3]
    body = [fw.cube, fw.simplex, polytope][rng.integers(3)](n) if mode == "body" else fw.cube(n)
    start = 1 if mode == "body" and body.name == f"cube:{n}" and n < 8 else "spread"
    walk = fw.BallWalk(body, radius=body.default_radius * rng.choice([0.3, 1, 1.3]), start=start)
    bits = round(math.log2(n / walk.radius) + rng.uniform(3, 8))
    machine = random_machine(rng, bits, floating=mode == "body" and rng.random() < 0.5)
    options = {"outer": int(rng.choice([1, 2, 8])), "low": int(rng.choice([0, 1, 4])), "excess": rng.choice([0, 0.02])}
    return Trial(walk, machine, mode, epsilon=rng.choice([0.2, 0.9]), chains=chains // n, seed=seed, **options)


@pytest.mark.parametrize(("seeds", "size"), [(36, 10_000), pytest.param(1200, 60_000, marks=pytest.mark.slow)])
def test_no_failure_rate_exceeds_its_term(seeds, size):
    trials = {seed: trial for seed in range(seeds) if (trial := random_trial(seed, size)).terms}
    assert len(trials) > seeds / 5
    assert {seed: found for seed, trial in trials.items() if (found := trial.breaches())} == {}
    assert 0.1 < max(trial.run.worst for trial in trials.values()) <= 1
    for name in BREAKS:
        plentiful = [x.share(name) for x in trials.values() if x.run.failures[name] >= 100]
        print(name, len(plentiful), max(plentiful, default=None))
    print(len(trials), "trials; Lemma 1:", max(trial.run.worst for trial in trials.values()))


@pytest.mark.parametrize("seeds", [40, pytest.param(2000, marks=pytest.mark.slow)])
def test_no_width_is_both_proved_and_harmful(seeds):
    """Harm must not be proved at the very distance that is proved enough. It often is at a thousandth of it."""
    proved = near = 0
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        n, steps = round(2 ** rng.uniform(1, 12)), round(2 ** rng.uniform(0, 30))
        walk = cube(n, radius=min(2 ** rng.uniform(-4, 1) / math.sqrt(n), 1))
        machine = random_machine(rng, max(round(math.log2(steps * n) + rng.uniform(4, 18)), 6), floating=False)
        distance = fw.proved_bound(walk, machine, steps=steps).distance
        if distance is not None and distance < 1:
            proved += 1
            for epsilon in (distance, distance ** rng.random()):
                assert proved_harm(walk, machine, steps=steps, epsilon=epsilon) is None, seed
            near += proved_harm(walk, machine, steps=steps, epsilon=distance / 1000) is not None
    print(proved, "proved;", near, "harmful at a thousandth")
    assert proved > seeds / 2 and near > proved / 10


def path_steps(walk, machine, steps, chains, seed):
    """Yield the steps after the first of some paths, a few paths at a time."""
    batch = max(2**22 // (steps * walk.dimension), 1)
    for first in range(0, chains, batch):
        draws = fw.sample(walk, machine, steps=steps + 1, chains=min(batch, chains - first), rng=seed + first).draws
        yield np.diff(draws, axis=1)


def share_of_paths(event, *run):
    return np.mean(np.concatenate([event(moves).any(axis=1) for moves in path_steps(*run)]))


IDEAL = fw.Machine(format="exact", normal="exact", uniform="exact")


@pytest.mark.parametrize(
    ("bits", "steps", "chains"), [(10, 32, 3000), pytest.param(14, 256, 40_000, marks=pytest.mark.slow)]
)
def test_the_gap_shows_on_simulated_paths(bits, steps, chains):
    walk, machine = cube(16), fw.Machine(bits=bits)
    proposal, reach = ProposalBound.of(Setup(walk, machine)), walk.lam * 0.01
    roots = walk.radius * (np.arange(3) * 2.0**-bits) ** (1 / 16)
    witness = gap_witness(proposal, steps, reach, 2)

    def in_a_gap(clearance):
        def event(moves):
            lengths = np.linalg.norm(moves, axis=2)
            return (lengths < roots[-1]) & (abs(lengths[..., None] - roots).min(axis=2) > clearance)

        return event

    ideal = share_of_paths(in_a_gap(proposal.worst_error + 2 * reach), walk, IDEAL, steps, chains, 0)
    print(f"proved {witness.excess:.4f}, seen {ideal:.4f}")
    assert share_of_paths(in_a_gap(proposal.worst_error), walk, machine, steps, chains, 0) == 0
    # Three standard errors.
    assert 0.002 < witness.excess < ideal + 3 * math.sqrt(ideal / chains) < 3 * witness.excess


@pytest.mark.slow
def test_the_spike_shows_on_simulated_paths():
    n, steps, chains = 256, 1024, 1000
    walk, machine = cube(n), fw.Machine(bits=17)
    proposal, reach = ProposalBound.of(Setup(walk, machine)), walk.lam * 0.01
    sizes = np.arange(4, 6, 0.05) / n
    witness, size = max((spike_witness(proposal, steps, reach, size), size) for size in sizes)
    assert witness.steps == steps

    ideal = share_of_paths(lambda moves: abs(moves).max(axis=2) > size, walk, IDEAL, steps, chains, 0)
    near = share_of_paths(lambda moves: abs(moves).max(axis=2) > size - 2 * reach, walk, machine, steps, chains, 0)
    print(f"proved {witness.excess:.4f}, seen {ideal:.4f} against {near:.4f}")
    error = math.sqrt((ideal + near) / chains)
    assert 0.01 < witness.excess < ideal - near + 3 * error and ideal - near > 0.01 + 3 * error
