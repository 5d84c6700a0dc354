"""The five rows, bit for bit, against exact rationals. The inputs come from dumps, which this also checks."""

import json
import struct
from fractions import Fraction

import numpy as np
import oracle
import pytest

import fixedwalk as fw

MACHINES = [
    *({"bits": 5, "rounding": mode} for mode in fw.ROUNDING_MODES),
    {"bits": 24},
    {"bits": 40, "rounding": "stochastic"},
    {"bits": 64, "rounding": "toward-zero"},
    {"bits": 200, "rounding": "stochastic", "random_bits": 3},
    {"format": "bfloat16", "rounding": "stochastic", "summation": "pairwise"},
    {"format": "float8_e4m3fn", "accumulator": "float32", "rounding": "up"},
    {"format": "float32", "accumulator": "exact"},
    {"format": "float64", "rounding": "down"},
    {"format": "Q3.6"},
    {"format": "Q3.6", "overflow": "wrap", "rounding": "odd"},
    {"bits": 12, "rows": {"Phi": "float16", "R": "Q8.6", "S": 20, "U": "UQ1.30", "Y": 7}, "rounding": "stochastic"},
    {"format": "bfloat16", "summation": "interleaved:4", "fused": True, "rounding": "stochastic"},
    {"bits": 70, "summation": "pairwise", "fused": True, "rounding": "stochastic"},
    {"format": "e3m4b2fnuz", "summation": "interleaved:3", "subnormals": "flush"},
    {"format": "Q3.6", "row_rounding": {"W": "stochastic", "S": "up"}, "row_overflow": {"R": "saturate-symmetric"}},
]


def exact(array):
    return np.vectorize(Fraction, [object])(array.astype(object)) if array.size else array


class Rows:
    """The table of rows, written out on the oracle."""

    def __init__(self, machine, formats, accumulator):
        flushed = " flushed" * (machine.subnormals == "flush")
        self.machine = machine
        self.formats = {row: name + flushed for row, name in formats.items()}
        self.accumulator = accumulator + flushed
        self.overflows = 0

    def modes(self, row):
        m = self.machine
        return m.row_rounding.get(row, m.rounding), m.row_overflow.get(row, m.overflow)

    def do(self, name, operands, row, word, degree=0):
        m = self.machine
        value, over = oracle.outcome(name, operands, self.formats[row], *self.modes(row), word, m.random_bits, degree)
        self.overflows += over
        return value

    def length(self, phi, words):
        m, n = self.machine, len(phi)
        # Only the order of the words differs between the oracle's sum and the dump.
        given = words("add", n), words("square", n), words("scalars", 3)[0]
        assert m.random_bits == 32 or self.accumulator == self.formats["R"]
        if m.random_bits == 32:
            total, over = oracle.summed(
                [phi, phi],
                self.formats["R"],
                *self.modes("R"),
                self.accumulator,
                m.summation == "pairwise",
                given,
                parts=int((m.summation or "").partition(":")[2] or 1),
                fused=m.fused,
            )
            self.overflows += over
        else:
            total = sum(self.do("mul", [x, x], "R", word) for x, word in zip(phi, given[1], strict=True))
        return self.do("sqrt", [max(total, 0)], "R", words("scalars", 3)[1])


@pytest.mark.parametrize("n", [1, 2, 3, 19])
@pytest.mark.parametrize("settings", MACHINES, ids=str)
def test_a_dump_holds_the_rows_that_their_definitions_give(tmp_path, settings, n):
    walk, machine, trials = fw.BallWalk(fw.cube(n), radius=0.7), fw.Machine(**settings), 24 if n < 4 else 4
    fw.trace(walk, machine, trials=trials, rng=n, dump=tmp_path / "d.npz")
    dump = dict(np.load(tmp_path / "d.npz", allow_pickle=False))
    settled = json.loads(str(dump["settings"]))["machine"]
    rows = Rows(machine, settled["formats"], settled["accumulator"])
    r = oracle.rounded(0.7, settled["formats"]["S"])
    threshold = oracle.computed("sqrt", [Fraction(n, 4)], settled["formats"]["R"])
    assert (Fraction(dump["r_hat"].item()), Fraction(dump["threshold_hat"].item())) == (r, threshold)

    def words_of(prefix, k):
        return lambda site, count: dump[f"{prefix}words_{site}"][k] if f"{prefix}words_{site}" in dump else [0] * count

    assert (np.bincount(dump["void_trial"], minlength=trials) == dump["voids_hat"]).all()
    for k, phi in enumerate(exact(dump["void_Phi_hat"])[:40]):
        assert rows.length(list(phi), words_of("void_", k)) < threshold
    for k in np.flatnonzero(~dump["stalled_hat"]):
        x, phi, u, words = (
            exact(dump["x"][k]),
            list(exact(dump["Phi_hat"][k])),
            Fraction(dump["U_hat"][k].item()),
            words_of("", k),
        )
        length = rows.length(phi, words)
        scaled = [rows.do("mul", [r, p], "S", word) for p, word in zip(phi, words("scale", n), strict=True)]
        sphere = [rows.do("div", [s, length], "S", word) for s, word in zip(scaled, words("divide", n), strict=True)]
        shrink = rows.do("root", [u], "W", words("scalars", 3)[2], n)
        step = [rows.do("mul", [shrink, s], "W", word) for s, word in zip(sphere, words("shrink", n), strict=True)]
        y = [rows.do("add", pair, "Y", word) for *pair, word in zip(x, step, words("Y", n), strict=True)]
        inside = all(abs(value) <= 1 for value in y)
        assert length >= threshold
        assert Fraction(dump["R_hat"][k].item()) == length
        assert (list(exact(dump["S_hat"][k])), list(exact(dump["W_hat"][k]))) == (sphere, step)
        assert (list(exact(dump["Y_hat"][k])), dump["accepted_hat"][k]) == (y if inside else list(x), inside)

    inputs = (exact(dump[name]) for name in ("x", "Phi_hat", "U_hat"))
    again = fw.step(walk, machine, *inputs, words=dump)
    for name in ("R", "S", "W", "Y"):
        assert (getattr(again, name) == exact(dump[f"{name}_hat"])).all()


def test_the_ideal_rows_in_a_dump_follow_their_formulas(tmp_path):
    fw.trace(fw.BallWalk(fw.ball(5), radius=0.6), fw.Machine(bits=6), trials=500, rng=0, dump=tmp_path / "d.npz")
    d = np.load(tmp_path / "d.npz")
    assert np.allclose(d["R"], np.linalg.norm(d["Phi"], axis=1), rtol=1e-14)
    assert np.allclose(d["W"], d["U"][:, None] ** 0.2 * 0.6 * d["Phi"] / d["R"][:, None], rtol=1e-13)
    inside = np.linalg.norm(d["x"] + d["W"], axis=1) <= 1
    assert np.allclose(d["Y"], d["x"] + inside[:, None] * d["W"], rtol=0, atol=1e-14)
    assert 100 < inside.sum() < 400


def test_codes_are_what_hardware_stores(tmp_path):
    machine = fw.Machine(format="float16", rows={"R": "Q8.70", "W": "Q4.9", "Y": "float64"})
    fw.trace(fw.BallWalk(fw.cube(3), radius=2e-4), machine, trials=50, rng=0, dump=tmp_path / "d.npz")
    d = np.load(tmp_path / "d.npz")
    for name in ("Phi", "S"):
        assert (d[f"{name}_code"] == d[f"{name}_hat"].astype(np.float16).view(np.uint16)).all()
    assert d["Y_code"].ravel().tolist() == list(struct.unpack("150Q", d["Y_hat"].tobytes()))
    assert (d["U_code"] == d["U_hat"] * 2**9).all()
    assert [int(code) for code in d["R_code"]] == [Fraction(text) * 2**70 for text in d["R_hat"].tolist()]


def test_overflows_are_counted_or_raised():
    walk, inputs = fw.BallWalk(fw.cube(3)), ([0, 0, 0], [3, 1.5, 1.5], 0.5)
    # 9 saturates, and so do both additions.
    assert fw.step(walk, fw.Machine(format="Q3.6"), *inputs).overflows == 3
    with pytest.raises(fw.FormatOverflowError, match=r"Q3\.6"):
        fw.sample(walk, fw.Machine(format="Q3.6", overflow="raise"), steps=100, rng=0)
    assert (
        fw.sample(fw.BallWalk(fw.cube(500)), fw.Machine(bits=3, rounding="up", overflow="raise"), steps=200).overflows
        == 0
    )


def test_a_void_attempt_leaves_the_state():
    result = fw.step(fw.BallWalk(fw.cube(2)), fw.Machine(bits=8), [0.5, 0], [[0.25, 0.5], [0, 0], [1, 0]], 1)
    assert result.void.tolist() == [True, True, False]
    assert (result.Y[:2] == [0.5, 0]).all()
    assert result.accepted.tolist() == [False, False, False]
