"""A stored seed means the same in every version. `pinned.json` holds what version 0.1.0 gave for these cases."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import fixedwalk as fw


def metropolis(x, rng):
    y = fw.row("proposal", rng.normal(x, 0.75))
    accept = np.log(rng.random(len(x))) < 0.5 * (x * x - y * y).sum(axis=1)
    return np.where(accept[:, None], y, x)


def random_walk(x, rng):
    return x + rng.standard_normal(x.shape)


def reflected(x, x_hat, rng):
    z, gap = rng.standard_normal(x.shape), x_hat - x
    meet = np.log(rng.random(x.shape)) < -gap * (z + gap / 2)
    return np.where(meet, x_hat + z, x - z), ~meet[:, 0]


WALK = fw.BallWalk(fw.cube(3), start=[0.5, 0, -0.75])
METROPOLIS = fw.Chain(metropolis, [0.5, 0, -1], lam=1)
CASES = {
    "walk, 8 bits": (WALK, {"bits": 8}),
    "walk, stochastic": (WALK, {"format": "bfloat16", "rounding": "stochastic"}),
    "walk, 60 bits": (fw.BallWalk(fw.ball(2), start="center"), {"bits": 60, "rounding": "down"}),
    "walk, overflow": (WALK, {"format": "Q3.6", "membership": "Q4.3"}),
    "walk, exact state": (WALK, {"bits": 7, "rows": {"Y": "exact"}}),
    "Metropolis, 6 bits": (METROPOLIS, {"bits": 6}),
    "Metropolis, stochastic": (METROPOLIS, {"format": "bfloat16", "rounding": "stochastic"}),
    "Metropolis, overflow": (METROPOLIS, {"format": "Q3.7", "rows": {"proposal": "Q3.5"}}),
    "Metropolis, 60 bits": (METROPOLIS, {"bits": 60}),
    "own coupling": (fw.Chain(random_walk, [0.0], coupling=reflected, lam=1), {"bits": 5, "rounding": "stochastic"}),
}
COUNTS = ("acceptance", "move_rate", "voids", "stalls", "overflows_by_row", "reference")


def digest(array):
    return hashlib.sha256(repr((array.shape, array.tolist())).encode()).hexdigest()[:12]


def outcome(walk, machine, folder):
    """Return what must be equal, and the ideal side's figures, whose last digits depend on the computer."""
    drawn = fw.sample(walk, machine, steps=30, chains=5, thin=3, rng=1)
    coupled = fw.couple(walk, machine, steps=30, chains=40, rng=2)
    warmup = {"warmup": 3} if isinstance(walk, fw.Chain) else {}
    traced = fw.trace(walk, machine, trials=40, rng=3, dump=folder / "dump.npz", **warmup)
    dump = dict(np.load(folder / "dump.npz"))
    ideal = [name for name in dump if f"{name}_hat" in dump and dump[name].dtype.kind in "fU"]

    exact = {name: digest(array) for name, array in dump.items() if name not in (*ideal, "settings", "format_version")}
    exact["draws"] = digest(drawn.draws.astype(str))
    exact["parted_at"] = digest(coupled.parted_at)
    exact["partings"] = str([*coupled.parted.values(), *traced.failures.values()])
    exact["counts"] = digest(np.array([str(run.to_dict().get(x)) for run in (drawn, coupled, traced) for x in COUNTS]))
    figures = {name: float(np.abs(dump[name].astype(float)).sum()) for name in ideal}
    figures |= {name: getattr(coupled, name) for name in ("mean_together", "max_together", "whole_run", "distance")}
    figures |= {f"error of {name}": row.median for name, row in traced.rows.items()}
    return exact, figures


@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_draws_dumps_and_figures_that_it_always_gave(case, tmp_path):
    walk, settings = CASES[case]
    pinned_exact, pinned_figures = json.loads(Path(__file__).with_name("pinned.json").read_text())[case]
    exact, figures = outcome(walk, fw.Machine(**settings), tmp_path)
    assert {name: exact.get(name) for name in pinned_exact} == pinned_exact
    assert figures == pytest.approx(pinned_figures, rel=1e-8, abs=0)
