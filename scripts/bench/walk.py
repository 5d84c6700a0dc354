"""Time `sample`, `trace` and `couple` beside their peers. table.py prints the rows."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from records import race, row

import fixedwalk as fw


def dense(rows, n):
    """Return random faces at distance 1 from the origin."""
    A = np.random.default_rng(n).standard_normal((rows, n))
    return A / np.linalg.norm(A, axis=1)[:, None], np.ones(rows)


def sparse(rows, n):
    """Return the cube, cut by random faces of four coordinates each."""
    rng = np.random.default_rng(n)
    A = rng.permuted(rng.standard_normal((rows - 2 * n, n)) * (np.arange(n) < 4), axis=1)
    return np.vstack([np.eye(n), -np.eye(n), A / np.linalg.norm(A, axis=1)[:, None]]), np.ones(rows)


def simplex(n):
    """Return the simplex, moved so that the origin is the centre of its largest ball."""
    radius = 1 / (n + np.sqrt(n))
    return np.vstack([-np.eye(n), np.ones(n)]), np.append(np.full(n, radius), 1 - n * radius)


def polytopes():
    for n in (6, 16, 128):
        yield f"cube:{n}", np.vstack([np.eye(n), -np.eye(n)]), np.ones(2 * n)
    for rows, n in [(50, 10), (128, 32), (200, 48), (1000, 21), (330, 75), (512, 128)]:
        yield f"dense {rows}×{n}", *dense(rows, n)
    yield "sparse 400×60", *sparse(400, 60)
    yield "simplex:40", *simplex(40)
    if folder := os.environ.get("FIXEDWALK_CORPUS"):
        files = (Path(folder, "polytopes", f"{name}_e_coli_core_rounded.csv") for name in "Ab")
        yield "E. coli", *(np.loadtxt(file, delimiter=",") for file in files)


def sampling(walk, machine, chains, workers=1, coordinates=2**25):
    """Return a run of `sample` and its count of steps."""
    steps = coordinates // walk.dimension // chains
    options = {"steps": steps, "chains": chains, "thin": steps, "rng": 0, "workers": workers}
    return partial(fw.sample, walk, machine, **options), steps * chains


def against_hopsy():
    for name, A, b in polytopes():
        walk = fw.BallWalk(fw.Polytope(A, b))
        steps = 2**21 // A.shape[1]
        runs = [sampling(walk, fw.Machine(bits=24), chains) for chains in (1, 4096)]
        one, many, theirs = race(*runs, (partial(peers.hopsy_walk(A, b, walk.radius), steps), steps))
        yield row(f"sample, {name}, 1 chain (a step)", one, "hopsy", theirs, 5, line=name)
        yield row(f"sample, {name}, 4,096 chains (a step)", many, "hopsy", theirs, 5, line=name)


def on_the_cube():
    for n in (16, 128):
        walk = fw.BallWalk(fw.cube(n))
        machines = {name: fw.Machine(format=name) for name in ("float16", "bfloat16", "float32")}
        machines["stochastic"] = fw.Machine(bits=24, rounding="stochastic")
        runs = [sampling(walk, machine, 4096) for machine in (fw.Machine(bits=24), *machines.values())]
        # The peers get the number of chains that suits their cache best.
        sizes = (2**13, 2**15, 2**17)
        runs += [(partial(peers.numpy_walk(n, size // n, 24), 2**22 // size), 2**22 // n) for size in sizes]
        runs += [(partial(peers.apytypes_walk(n, size // n, 24), 2**20 // size), 2**20 // n) for size in sizes]
        ours, *others = (ns / n for ns in race(*runs))
        yield row(f"sample, cube:{n} (a coordinate)", ours, "APyTypes", min(others[-3:]), 15)
        yield row(f"sample, cube:{n} (a coordinate)", ours, "NumPy by hand", min(others[-6:-3]), 2.5)
        for name, ns in zip(machines, others, strict=False):
            yield row(
                f"sample, cube:{n}, {name} (a coordinate)", ns, "our fixed point", ours, 0.5, line="other formats"
            )


def against_mpmath():
    for n in (16, 128):
        walk = fw.BallWalk(fw.cube(n))
        for name, coordinates, target in [
            (24, 2**25, 10_000),
            (32, 2**25, 10_000),
            (64, 2**21, 500),
            ("float64", 2**21, 500),
            (256, 2**14, 10),
        ]:
            machine = fw.Machine(format=name) if name == "float64" else fw.Machine(bits=name)
            items = coordinates // n
            traced, coupled, theirs = race(
                (partial(fw.trace, walk, machine, trials=items, rng=0), coordinates),
                (partial(fw.couple, walk, machine, steps=items // 16, chains=16, rng=0), coordinates),
                (partial(peers.mpmath_walk(n, machine.width), 256 // n), 256),
            )
            width = name if name == "float64" else f"{name} bits"
            yield row(f"trace, cube:{n}, {width} (a coordinate)", traced, "plain mpmath", theirs, target, line=width)
            yield row(f"couple, cube:{n}, {width} (a coordinate)", coupled, "plain mpmath", theirs, target, line=width)


def two_workers():
    walk, machine = fw.BallWalk(fw.cube(16)), fw.Machine(bits=24)
    one, two = race(*(sampling(walk, machine, 64, workers, 2**27) for workers in (1, 2)), clock=time.perf_counter)
    yield row("sample, cube:16, 2 workers (a step)", two, "1 worker", one, 1.8)
    couple = partial(fw.couple, walk, machine, steps=2**16, chains=64, rng=0)
    one, two = race(*((partial(couple, workers=workers), 2**22) for workers in (1, 2)), clock=time.perf_counter)
    yield row("couple, cube:16, 2 workers (a step)", two, "1 worker", one, 1.8)


def calls(function, points):
    for point in points:
        function(point)


def membership():
    A, b = dense(128, 32)
    functions = {
        "the 1-norm, n = 16": (lambda x: abs(x).sum() <= 1, 16, 0.25, 1),
        "dense 128×32": (lambda x: (A @ x <= b).all(), 32, 1, 16),
        "a cone with `and`, n = 8": (lambda x: x[0] <= 1 and np.linalg.norm(x[1:]) <= x[0] + 1, 8, 0.7, 3),
    }
    machine = fw.Machine(bits=24)
    for name, (function, n, inradius, outer_radius) in functions.items():
        walk = fw.BallWalk(fw.Membership(function, np.zeros(n), inradius, outer_radius), start="center")
        points = list(fw.sample(walk, machine, steps=2**16, rng=0).draws[0])
        ours, alone = race(sampling(walk, machine, 1, coordinates=2**22), (partial(calls, function, points), 2**16))
        yield row(f"sample, membership function, {name} (a step)", ours, "the function alone", alone, line="function")

    in_float16 = fw.Machine(bits=24, membership="float16")
    for name, body in {"ball:16": fw.ball(16), "dense 128×32": fw.Polytope(A, b)}.items():
        walk = fw.BallWalk(body, start="center")
        ours, exact = race(*(sampling(walk, each, 1, coordinates=2**21) for each in (in_float16, machine)))
        yield row(f"sample, {name}, membership in float16 (a step)", ours, "exact membership", exact, line="format")
