"""Test vectors of users' chains: dumps, hex files and `fw.step`."""

import json
import re
from fractions import Fraction

import numpy as np
import oracle
import pytest

import fixedwalk as fw


def dumped(tmp_path, chain, machine, **options):
    """Return a run's dump, and its hex file as words by field, with None for unknown ones."""
    for name in ("d.npz", "d.hex"):
        fw.trace(chain, machine, **{"trials": 40, "warmup": 3, "rng": 0, **options}, dump=tmp_path / name)
    text = (tmp_path / "d.hex").read_text("ascii")
    lines = [line.split() for line in text.splitlines() if not line.startswith("//")]
    words = np.array([[None if "x" in word else int(word, 16) for word in line] for line in lines], object)
    layout = re.findall(r"^// +(\d+) +(\d+) +\d+  ([^:\n]+)", text, re.MULTILINE)
    fields = {name: words[:, int(first) : int(first) + int(count)] for first, count, name in layout}
    assert sum(field.shape[1] for field in fields.values()) == words.shape[1]
    return dict(np.load(tmp_path / "d.npz", allow_pickle=False)), fields


def exact(array):
    return np.vectorize(Fraction, [object])(array.astype(object))


def two_draws(x, rng):
    with fw.rows("coarse"):
        scale = rng.random()
    noise = fw.row("noise", scale * rng.standard_normal((2, 2)))
    return x * rng.random() + noise.sum(axis=1)


TWO_DRAWS = fw.Chain(two_draws, [0.0, 0.0], batched=False)


@pytest.mark.parametrize("bits", [6, 70])
def test_a_dump_holds_all_that_an_implementation_needs(bits, tmp_path):
    """Every trial is computed again on the oracle, from the codes and the words alone."""
    format, unit = f"Q5.{bits}", Fraction(1, 2**bits)
    machine = fw.Machine(format=format, rows={"coarse": "UQ1.3"}, rounding="stochastic", fused=True)
    dump, fields = dumped(tmp_path, TWO_DRAWS, machine, trials=20)
    uses = json.loads(str(dump["settings"]))["word_uses"]
    names = ["mul", "mul", "sum's additions", "sum's total", "add", "convert"]
    assert [(use.partition(" ")[2], count) for use, count in uses] == list(zip(names, [4, 2, 4, 2, 2, 2], strict=True))

    code = {name: exact(dump[f"{name}_code"]) for name in ("x", "normals", "uniforms", "noise", "Y")}
    for k, words in enumerate(dump["words"]):
        scale, damping = code["uniforms"][k] * [Fraction(1, 8), unit]
        # Draws come in NumPy's order, and words with the first axis fastest.
        noise = [
            oracle.computed("mul", (scale, z * unit), format, "stochastic", word=word)
            for z, word in zip(code["normals"][k], words[[0, 2, 1, 3]], strict=True)
        ]
        kept = [
            oracle.computed("mul", (x * unit, damping), format, "stochastic", word=word)
            for x, word in zip(code["x"][k], words[4:6], strict=True)
        ]
        assert noise == list(code["noise"][k] * unit)
        assert [kept[0] + noise[0] + noise[1], kept[1] + noise[2] + noise[3]] == list(code["Y"][k] * unit)

    assert list(fields) == ["x", "normals", "uniforms", "words", "noise", "Y"]
    assert (fields["words"] == dump["words"]).all()
    assert all((fields[name] == codes % 2 ** (5 + bits)).all() for name, codes in code.items())

    again = fw.step(TWO_DRAWS, machine, dump["x"], dump["normals_hat"], dump["uniforms_hat"], words=dump)
    assert (exact(dump["Y_hat"]) == again.Y).all()
    assert (again.rows["noise"] == exact(dump["noise_hat"])).all()
    assert [*map(list, again.word_uses)] == uses


def test_draws_in_formats_of_both_kinds_have_their_own_codes(tmp_path):
    dump, fields = dumped(tmp_path, TWO_DRAWS, fw.Machine(format="float16", rows={"coarse": "Q2.3"}))
    first, second = dump["uniforms_hat"].T
    expected = np.stack([8 * first, second.astype(np.float16).view(np.uint16)], axis=1)
    assert (dump["uniforms_code"] == expected).all()
    assert (fields["uniforms"] == expected).all()
    assert "words" not in fields


def until_positive(x, rng):
    z = rng.standard_normal()
    while z <= 0:
        x = 0.75 * x
        z = fw.row("again", rng.standard_normal())
    return x * 0.5 + z * (1 + rng.integers(2))


@pytest.mark.slow
def test_a_step_that_branches_has_as_many_draws_as_it_took(tmp_path):
    chain, machine = fw.Chain(until_positive, 0.0, batched=False), fw.Machine(format="Q6.6", rounding="stochastic")
    dump, fields = dumped(tmp_path, chain, machine, workers=2, trials=300)
    normals, counts = dump["normals_hat"], dump["normals_count"]
    taken = np.arange(normals.shape[1]) < counts[:, None]
    assert counts.min() == 1 < counts.max()
    assert (np.isnan(normals) == ~taken).all()
    assert (np.argmax(normals > 0, axis=1) == counts - 1).all()
    assert (dump["normals_code"] == np.where(taken, 64 * normals, 0)).all()
    assert (np.equal(fields["normals"], None) == ~taken).all()
    assert (np.equal(fields["again"], None) == ~taken[:, 1:]).all()
    assert (fields["normals_count"][:, 0] == counts).all()

    untaken = np.arange(dump["words"].shape[1]) >= dump["words_count"][:, None]
    assert untaken.any()
    assert (np.equal(fields["words"], None) == untaken).all()

    assert np.array_equal(dump["Y_hat"], fw.step(chain, machine, dump["x"], normals, words=dump).Y)
    inputs = dump["x"][:, 0], normals
    assert np.array_equal(dump["Y_hat"][:, 0], fw.step(chain, machine, *inputs, words=dump).Y)
    assert (dump["Y_hat"][:, 0] != fw.step(chain, machine, *inputs, words=~dump["words"]).Y).any()


def test_a_step_takes_a_dumps_flattened_matrices(tmp_path):
    chain = fw.Chain(lambda x, rng: x.T * [0.5, 0.25] + rng.standard_normal((2, 2)), np.eye(2), batched=False)
    dump, _ = dumped(tmp_path, chain, None)
    assert np.array_equal(fw.step(chain, None, dump["x"], dump["normals_hat"]).Y, dump["Y_hat"])
    matrices = fw.step(chain, None, dump["x"].reshape(-1, 2, 2), dump["normals_hat"]).Y
    assert np.array_equal(matrices, dump["Y_hat"].reshape(-1, 2, 2))


def test_the_ball_walks_step_takes_a_dump_of_wide_values(tmp_path):
    walk, machine = fw.BallWalk(fw.cube(2)), fw.Machine(format="e11m70", rounding="stochastic")
    dump, _ = dumped(tmp_path, walk, machine, warmup=None, trials=5)
    again = fw.step(walk, machine, dump["x"], dump["Phi_hat"], dump["U_hat"], words=dump)
    assert (exact(dump["Y_hat"]) == again.Y).all()


def test_text_keeps_its_special_values():
    chain = fw.Chain(lambda x, rng: x, np.zeros(4))
    found = fw.step(chain, fw.Machine(format="binary128"), np.array(["-0.0", "-inf", "nan", "0.375"])).Y
    assert [repr(float(x)) for x in found] == ["-0.0", "-inf", "nan", "0.375"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([1, 2], "names no words"),
        ({"Phi": [1, 2]}, "names no words"),
        ({"words_Phi": [0.5, 0.5]}, "whole numbers"),
        ({"words_Phi": [-1, 2]}, "whole numbers"),
        ({"words_Phi": [1, 2, 3]}, "has 3 words"),
    ],
)
def test_bad_words_of_the_ball_walk(words, message):
    with pytest.raises(fw.InputError, match=message):
        fw.step(fw.BallWalk(fw.cube(2)), fw.Machine(rounding="stochastic"), [0, 0], [1, 1], 0.5, words=words)


@pytest.mark.slow
def test_an_assertion_says_so_if_no_step_has_a_value():
    chain = fw.Chain(lambda x, rng: np.sqrt(-1 - x * x), [0.0])
    with pytest.raises(fw.InputError, match="nothing was checked"):
        fw.testing.assert_step_matches(lambda x, normals, uniforms: x, chain, fw.Machine(format="Q4.4"), max_examples=2)


def test_a_state_of_integers_is_its_own_code(tmp_path):
    chain = fw.Chain(lambda x, rng: x + np.where(rng.random(x.shape) < 0.3, 1, -1), [0, 0])
    dump, fields = dumped(tmp_path, chain, fw.Machine(bits=8))
    assert (dump["Y_code"] == dump["x_code"] + np.where(dump["uniforms_code"] < 77, 1, -1)).all()
    assert (fields["Y"] == dump["Y_code"] % 2**54).all()
    assert fw.step(chain, None, [3, 4], uniform=[0.1, 0.9]).Y.tolist() == [4, 3]
    with pytest.raises(fw.InputError, match="whole numbers"):
        fw.step(chain, None, [3.5, 4], uniform=[0.1, 0.9])


def test_the_ball_walks_hex_file_has_the_implemented_side(tmp_path):
    machine = fw.Machine(format="e4m3fnuz", rounding="stochastic")
    dump, fields = dumped(tmp_path, fw.BallWalk(fw.cube(3)), machine, warmup=None)
    for name in ("x", "Phi", "U", "R", "S", "W", "Y"):
        assert (fields[name] == dump[f"{name}_code"].reshape(40, -1)).all()
    assert (fields["accepted"][:, 0] == dump["accepted_hat"]).all()
    assert (fields["words_scale"] == dump["words_scale"]).all()


def test_names_of_rows_stay_theirs_and_stay_comments(tmp_path):
    def step(x, rng):
        return fw.row("a\n@0 ff", x) + fw.row("normals", 2 * rng.standard_normal(x.shape))

    dump, fields = dumped(tmp_path, fw.Chain(step, [0.0]), fw.Machine(bits=8))
    assert (dump["Y_code"] == dump["x_code"] + dump["normals_code"]).all()
    assert len(fields["x"]) == 40


def test_a_hex_file_needs_a_state_with_bits(tmp_path, cli):
    outcome = cli("trace", "--chain", "mala:2", "--format", "exact", "--trials", 10**6, "--dump", tmp_path / "d.hex")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "give row Y a format" in outcome.err
    assert cli("trace", "--chain", "mala:2", "--trials", 5, "--dump", tmp_path / "d.hex").status == 0
    assert (tmp_path / "d.hex").read_text().startswith("// lines: 5;")


def test_a_step_rounds_its_inputs_counts_overflows_and_prints():
    machine = fw.Machine(format="Q3.2", rounding="down")
    result = fw.step(TWO_DRAWS, machine, [[0.4, 9], [0, 0]], [0.4, -0.1, 1, 9], [1, 0.5])
    assert (result.x[0].tolist(), result.normals[0].tolist()) == ([0.5, 3.75], [0.25, -0.25, 1, 3.75])
    assert result.Y.tolist() == [[0.25, 3.75], [0, 3.75]]
    # One state, two draws, two sums and the first step's last addition.
    assert result.overflows == 6
    assert re.search(r"noise +0.25  -0.25  1  3.75", str(result))
    assert json.loads(json.dumps(result.to_dict()))["Y"] == result.Y.tolist()
    assert len(result.plot().axes) == 1


def test_a_step_takes_nothing_from_a_live_generator():
    generator = np.random.default_rng(0)
    fw.step(TWO_DRAWS, fw.Machine(normal=generator), [0, 0], [1, 1, 1, 1], [0.5, 0.5])
    assert generator.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (([0, 0, 0], [1] * 4, [0, 0]), {}, r"x has shape \(3,\)"),
        (([0, 0], [1] * 3, [0, 0]), {}, r"test_vectors.py:\d+: the step needs at least 4 normals"),
        (([0, 0], [1, 1, 1, np.nan], [0, 0]), {}, "needs at least 4 normals"),
        (([0, 0], [1] * 4), {}, "needs at least 1 uniforms"),
        (([0, 0], [1] * 5, [0, 0]), {}, "takes 4 normals, and 5 were given"),
        (([[0, 0]] * 2, [[1] * 4] * 3, [0, 0]), {}, "different numbers of steps"),
        ((np.empty((0, 2)), [1] * 4, [0, 0]), {}, "hold no step"),
        (([0, 0], [1] * 4, [0, 0]), {"words": [-1]}, "from 0 to 2"),
        (([0, 0], [1] * 4, [0, 0]), {"words": [7]}, "takes 0 words"),
        (([0, 0], [1] * 4, [0, 0]), {"words": [[1], [1, 2]]}, "ragged"),
        (([0, 0], [1] * 4, [0, 0]), {"words": {"word": [7]}}, "names no words"),
        ((np.array(["0", "one"]), [1] * 4, [0, 0]), {}, "x holds 'one'"),
        ((np.zeros((10**5, 1, 2)), np.ones((10**5, 4)), [0, 0]), {}, "GB of memory"),
    ],
)
def test_bad_steps(inputs, options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.step(TWO_DRAWS, None, *inputs, **options)
