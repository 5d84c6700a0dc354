"""trace, couple and sample from the command line."""

import csv
import json
from fractions import Fraction

import numpy as np
import pytest

import fixedwalk as fw


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_has_the_documented_keys_and_equals_the_api(cli):
    traced = strict(cli("trace", "--body", "cube:2", "--bits", 5, "--trials", "1e3", "--json").out)
    assert traced == fw.trace(fw.BallWalk(fw.cube(2)), fw.Machine(bits=5), trials=1000, rng=0).to_dict()
    assert list(traced["rows"]) == ["Phi", "R", "S", "W", "Y"]
    assert {"median", "p99", "max", "delta", "delta_upper"} <= traced["rows"]["W"].keys()
    assert {"overflows", "replayed", "seed", "version", "format_version", "walk", "machine", "bound"} <= traced.keys()
    assert traced["failures"]["void"] == traced["rows"]["Y"]["infinite"] > 0
    coupled = strict(cli("couple", "--steps", 20, "--chains", 50, "--json").out)
    assert list(coupled["parted"]) == ["void", "mirror", "verdict"]
    # No run of 50 pairs can show less than about 3/50.
    assert coupled["distance"] < 0.058 < coupled["distance_upper"]
    assert {"acceptance", "overflows"} <= strict(cli("sample", "--steps", 50, "--json").out).keys()


@pytest.mark.parametrize("command", ["trace", "couple", "sample"])
@pytest.mark.slow
def test_a_command_runs_with_no_options_and_draws_its_plot(cli, tmp_path, command):
    status, out, err = cli(command, "--plot", tmp_path / "plot.png")
    assert (status, err) == (0, "")
    assert "accumulator" in out
    assert "inverse-cdf:16" in out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_every_option_reaches_the_machine(cli):
    options = "--format float16 --row R=Q12.12 --row Φ=9 --rounding stochastic --random-bits 5 --overflow saturate"
    options += (
        " --accumulator exact --summation pairwise --normal box-muller:7 --uniform modulo:10,8 --membership float32"
    )
    result = strict(cli("sample", *options.split(), "--body", "ball:2", "--start", "1/4,0", "--steps", 9, "--json").out)
    machine = result["machine"]
    assert (machine["formats"]["R"], machine["formats"]["Phi"][-2:], machine["formats"]["Y"]) == (
        "Q12.12",
        ".9",
        "float16",
    )
    names = "rounding random_bits overflow accumulator summation normal uniform membership"
    expected = ["stochastic", 5, "saturate", "exact", "pairwise", "box-muller:7", "modulo:10,8", "float32"]
    assert [machine[name] for name in names.split()] == expected
    assert result["walk"]["start"] == [0.25, 0]


def test_one_trial_is_shown_as_the_dump_holds_it(cli, tmp_path):
    arguments = "trace", "--body", "cube:3", "--trials", 9, "--show", 7, "--dump", tmp_path / "d.npz"
    shown, dump = strict(cli(*arguments, "--json").out)["shown"], np.load(tmp_path / "d.npz")
    for name in ("Phi", "R", "S", "W", "Y"):
        assert list(map(float, shown["rows"][name]["implemented"])) == np.ravel(dump[f"{name}_hat"][7]).tolist()
        assert list(map(float, shown["rows"][name]["ideal"])) == np.ravel(dump[name][7]).tolist()
    assert "W[3]" in cli(*arguments).out


@pytest.mark.parametrize("bits", [20, 90])
def test_draws_are_saved_exactly(cli, tmp_path, bits):
    draws = fw.sample(fw.BallWalk(fw.cube(2)), fw.Machine(bits=bits), steps=12, chains=2, thin=4, rng=0).draws
    for name in ("d.npy", "d.csv"):
        cli(
            "sample",
            "--body",
            "cube:2",
            "--bits",
            bits,
            "--steps",
            12,
            "--chains",
            2,
            "--thin",
            4,
            "--out",
            tmp_path / name,
        )
    assert [Fraction(x) for x in np.load(tmp_path / "d.npy").ravel().tolist()] == list(draws.flat)
    header, *lines = csv.reader((tmp_path / "d.csv").read_text().splitlines())
    assert (header, lines[4][:2]) == (["chain", "draw", "x[0]", "x[1]"], ["1", "1"])
    assert [(float if bits < 50 else Fraction)(x) for line in lines for x in line[2:]] == list(draws.flat)


def test_a_users_generator_drives_a_run(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def ones(count):\n    return [1.0] * count\n")
    options = "--body", "cube:1", "--start", -1, "--radius", 0.25, "--steps", 3, "--out", tmp_path / "d.npy"
    assert (
        cli("sample", "--normal", f"{tmp_path}/mine.py:ones", "--uniform", f"{tmp_path}/mine.py:ones", *options).status
        == 0
    )
    assert np.load(tmp_path / "d.npy").ravel().tolist() == [-0.75, -0.5, -0.25]


@pytest.mark.parametrize("command", ["trace", "couple", "sample"])
def test_a_frozen_chain_ends_with_status_2_and_no_table(cli, command):
    status, out, err = cli(command, "--radius", 1e-4, "--bits", 8)
    assert (status, out) == (2, "")
    assert "frozen, because the step rounds to zero" in err


def test_a_files_name_stays_text(cli, tmp_path):
    path = tmp_path / "[red]<b>$\\x$\x1b.csv"
    path.write_text("1 1\n-1 1\n")
    result = fw.sample(fw.BallWalk(fw.read_body(path)), steps=50)
    assert "[red]<b>$\\x$\\x1b" in str(result)
    assert "<b>$" not in result._repr_html_()
    assert cli("sample", "--body", path, "--steps", 50, "--plot", tmp_path / "p.svg").status == 0


def test_results_are_immutable():
    result = fw.trace(fw.BallWalk(fw.cube(2)), trials=10)
    for change in (lambda: setattr(result, "seed", 1), result.rows.clear, lambda: result.errors["W"].fill(0)):
        with pytest.raises((AttributeError, TypeError, ValueError)):
            change()
    assert fw.trace(fw.BallWalk(fw.cube(2)), trials=10, rng=result.seed).to_dict() == result.to_dict()
