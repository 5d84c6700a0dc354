"""Sound sources on any evenly spaced grid are coarse, and faulty ones on those grids are flawed.

Seeds are fixed. Each assertion that a sound source has no flaw would fail by chance at most once in 10⁴.
"""

import io
import math
from collections import Counter

import numpy as np
import pytest
from audits import zoo
from scipy import stats

from fixedwalk.audits import battery, run
from fixedwalk.audits.api import audit
from fixedwalk.audits.fitting import fit_nulls, lattice, printed_storage
from fixedwalk.audits.grid_nulls import NullSelection, sound_nulls
from fixedwalk.audits.laws.parsing import parse_law
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM
from fixedwalk.audits.storage import Decimals, EvenGrid, named_floats


def equal(first, last, divisions, offset=0.0):
    return "uniform", lambda n, rng: (rng.integers(first, last + 1, size=n) + offset) / divisions


def rounded(law, way, divisions, offset=0.0, base=None):
    base = base or {"normal": zoo.normal, "uniform": zoo.uniform}[law]
    return law, lambda n, rng: (way(base(n, rng) * divisions - offset) + offset) / divisions


def stored(x, form):
    """Keep values in a float type, or print them in a format."""
    return zoo.printed(x, form) if "{" in form else x.astype(form)


def audited(source, form, size, **options):
    law, draw = source
    return zoo.closed_audit(stored(draw(size, np.random.default_rng(size)), form), law, **options)


def fitted(x, law, form):
    """Return the usual null and that of the type, which takes a tenth of the time of an audit."""
    if "{" in form:
        x = np.array(zoo.printed(x, form).split(), float)
        storage, form = printed_storage(x)
    else:
        storage = named_floats(form)
    own = sound_nulls(parse_law(law), storage)[0]
    return fit_nulls(own, x.astype(form or float).astype(float), whole_range=False)[0], own


def divisions_of(x, law, form):
    return fitted(x, law, form)[0].storage.divisions


@pytest.mark.parametrize(
    ("source", "form", "words"),
    [
        (equal(0, 254, 255), "float64", "multiples of 1/255"),
        (equal(0, 255, 255), "{:.3f}", "multiples of 1/255"),
        (equal(0, 1000, 1000), "float32", "multiples of 1/1,000"),
        (equal(1, 1024, 1025), "float64", "multiples of 1/1,025"),
        (equal(0, 1, 2), "float64", "multiples of 2^-1"),
        (equal(1, 2, 3), "{:.2f}", "multiples of 1/3"),
        (equal(0, 99, 100, 0.3), "float32", "multiples of 1/100, shifted by 0.3 of a step"),
        (equal(0, 511, 512), "{:.3f}", "multiples of 2^-9"),
        (equal(0, 1699, 1700), "float16", "multiples of 1/1,700"),
        (rounded("uniform", np.floor, 31.3), "float64", "multiples of 1/31.3"),
        (rounded("normal", np.rint, 317.3), "float64", "multiples of 1/317.3"),
        (rounded("normal", np.rint, 317.3), "{:.3g}", "multiples of 1/317.3"),
        (rounded("normal", np.rint, 1 / 0.37, 0.2), "float32", "multiples of 0.37"),
        (rounded("normal", np.rint, 8), "{:.1f}", "multiples of 2^-3"),
        (rounded("normal", np.rint, 21.2, 0.47), "{:.2f}", "multiples of 1/21."),
        (rounded("normal", np.rint, 3.735), "{:.4g}", "multiples of 1/3.73"),
    ],
)
def test_a_sound_source_on_a_grid_is_coarse(source, form, words):
    result = audited(source, form, 30_000)
    assert (result.verdict, [finding.test for finding in result.findings]) == ("coarse", ["lattice"])
    assert words in result.findings[0].message


@pytest.mark.parametrize("source", [equal(0, 2999, 3000), rounded("uniform", np.floor, 4765.207)])
def test_a_grid_that_shows_only_near_zero_is_no_flaw(source):
    assert audited(source, "float16", 300_000).verdict == "clean"


@pytest.mark.parametrize(("way", "words"), [(np.floor, "down"), (np.ceil, "up"), (np.trunc, "toward zero")])
def test_a_truncated_normal_is_coarse_and_its_direction_is_named(way, words):
    result = audited(rounded("normal", way, 7.3), "float64", 20_000)
    assert (result.verdict, [finding.test for finding in result.findings]) == ("coarse", ["lattice", "rounding"])
    assert f"rounded {words}," in result.findings[1].message
    assert result.findings[1].size == pytest.approx(0.5 / 7.3)


@pytest.fixture
def short_head(monkeypatch):
    for module in (battery, run):
        monkeypatch.setattr(module, "HEAD", 2**10)
    monkeypatch.setattr(battery, "_PIECE", 2**10)
    monkeypatch.setattr(battery, "_LARGEST_WINDOW", 2**17)


@pytest.mark.parametrize("source", [rounded("normal", np.floor, 41.7), equal(0, 5000, 5000), equal(1, 4999, 5000)])
def test_a_law_that_shows_only_after_the_first_values_is_followed(source, short_head):
    assert audited(source, "float64", 400_000).verdict == "coarse"


@pytest.mark.parametrize(
    ("source", "form", "test"),
    [
        (equal(0, 252, 255), "float64", "reach"),
        (equal(0, 98, 100, 0.5), "float64", "reach"),
        (("uniform", lambda n, rng: rng.integers(1024, size=n) % 255 / 255), "{:.4f}", "interval"),
        (("uniform", lambda n, rng: rng.choice(np.delete(np.arange(255), 77), n) / 255), "float32", "interval"),
        (("uniform", lambda n, rng: (rng.random(n) < 0.52) / 2), "float64", "mean"),
        (equal(0, 255, 256), "{:.2f}", "histogram"),
        (rounded("uniform", np.floor, 65537, base=zoo.RANDU), "float64", "planes"),
        (rounded("normal", np.rint, 317.3, base=lambda n, rng: 1.03 * zoo.normal(n, rng)), "float32", "variance"),
        (rounded("normal", np.floor, 317.3, base=lambda n, rng: 0.03 + zoo.normal(n, rng)), "float64", "mean"),
        (rounded("normal", np.rint, 3.3, base=zoo.moving_average(0.04, 1)), "{:.3f}", "correlation"),
        (("normal", lambda n, rng: np.rint(zoo.normal(n, rng) * 3.3) / 3.3 + 0.07), "float64", "mean"),
        (("normal", lambda n, rng: np.rint(zoo.normal(n, rng) * 1.03 / 0.3) * 0.3), "float64", "variance"),
        (("normal", lambda n, rng: rng.choice([-1.0, 1.0], n)), "float64", "reach"),
    ],
)
def test_a_faulty_source_on_a_grid_is_flawed(source, form, test):
    result = audited(source, form, 60_000)
    assert result.verdict == "flawed"
    assert test in {finding.test for finding in result.findings}


@pytest.mark.parametrize("codes", [np.arange(1, 256), np.delete(np.arange(256), 128), np.arange(256) & ~2])
def test_missing_codes_of_an_integer_are_no_grid(codes):
    assert audit(np.random.default_rng(0).choice(codes, 20_000).astype(np.uint8)).verdict == "flawed"


def test_places_that_few_values_use_still_count():
    x = np.trunc(np.rint(np.random.default_rng(0).standard_normal(5000) * 200) / 200 * 1e5) / 1e5
    assert divisions_of(x, "normal", "{:.5f}") == pytest.approx(200, rel=1e-4)


def test_a_generator_that_replaces_zero_keeps_its_grid():
    x = np.random.default_rng(0).integers(255, size=5000) / 255
    assert divisions_of(np.maximum(x, 1e-10), "uniform", "float64") == 255


@pytest.mark.parametrize(("first", "divisions"), [(0, 255), (1, 257)])
def test_export_gives_back_the_bytes_behind_a_grid(first, divisions):
    codes = np.random.default_rng(0).integers(256, size=5000, dtype=np.uint8)
    file = io.BytesIO()
    audit((codes + float(first)) / divisions, "uniform", export=file)
    assert file.getvalue() == codes.tobytes()


def random_grid(rng, most_divisions):
    """Return a sound source on a random grid, its divisions, and a form that is at least four times finer."""
    divisions = 10 ** rng.uniform(0.5, math.log10(most_divisions))
    divisions = rng.choice([round(divisions), round(divisions, 1), divisions])
    offset = rng.choice([0, 0, 0.5, round(rng.random(), 3)])
    top = math.floor(divisions - offset)
    sources = [rounded("normal", way, divisions, offset) for way in (np.rint, np.floor, np.ceil)]
    sources += [equal(0, top, divisions, offset)] * 2
    if not offset:
        sources += [rounded("normal", np.trunc, divisions), rounded("uniform", np.floor, divisions)]
        sources += [equal(1, top - 1, divisions), equal(0, top - 1, divisions)]
    digits = math.ceil(math.log10(4 * divisions)) + rng.integers(3)
    forms = ["float64", f"{{:.{digits}f}}", f"{{:.{digits + 1}g}}", *["float32"] * int(divisions < 2e5)]
    return sources[rng.integers(len(sources))], divisions, str(rng.choice(forms))


@pytest.mark.parametrize(("size", "most_divisions"), [(300, 1e2), (3000, 1e4), (30_000, 1e6)])
def test_the_step_of_a_random_grid_is_found(size, most_divisions):
    rng = np.random.default_rng(size)
    for _ in range(25):
        (law, draw), divisions, form = random_grid(rng, most_divisions)
        assert divisions_of(draw(size, rng), law, form) == pytest.approx(divisions, rel=0.01), (law, form)


@pytest.mark.parametrize("divisions", [1_234_567.8, 3 * 2**30, 987_654_321_987])
@pytest.mark.parametrize("law", ["uniform", "normal"])
def test_a_fine_grid_is_found_from_values_that_are_never_neighbours(law, divisions):
    x = rounded(law, np.floor, divisions)[1](1000, np.random.default_rng(0))
    assert divisions_of(x, law, "float64") == pytest.approx(divisions, rel=1e-12)


@pytest.mark.parametrize("form", ["float64", "float32", "float16", "{:.1f}", "{:.3f}", "{:.2g}", "{:.6g}"])
def test_no_grid_is_seen_in_values_that_fill_their_type(form):
    rng = np.random.default_rng(0)
    for size in (100, 100, 150, 1000):
        assert not lattice(*fitted(rng.random(size), "uniform", form), "")
        assert not lattice(*fitted(rng.standard_normal(size), "normal", form), "")


@pytest.mark.parametrize(
    ("storage", "store", "divisions"),
    [
        (named_floats("float16"), lambda x: float(np.float16(x)), 8192),
        (named_floats("float16"), lambda x: float(np.float16(x)), 5001),
        (Decimals(2), lambda x: float(f"{x:.2g}"), 1000),
    ],
)
def test_a_value_has_the_mass_of_the_points_that_round_to_it(storage, store, divisions):
    counts = Counter(store(k / divisions) for k in range(divisions))
    nulls = sound_nulls(UNIFORM, EvenGrid(divisions, kept_in=storage))
    null = next(each for each in nulls if each.points == range(divisions))
    masses = null.masses(null.keys(np.array([*counts])))
    assert masses.tolist() == pytest.approx([count / divisions for count in counts.values()], rel=1e-11)


@pytest.mark.parametrize("way", [np.rint, np.floor, np.ceil, np.trunc])
def test_the_cells_of_a_normal_are_those_of_its_rounding(way):
    quantiles = stats.norm.ppf((np.arange(10**5) + 0.5) / 10**5)
    points, counts = np.unique(way(quantiles * 2.5) / 2.5, return_counts=True)
    null = NullSelection(sound_nulls(NORMAL, EvenGrid(2.5)), np.repeat(points, counts)).likeliest
    assert null.masses(null.keys(points)) == pytest.approx(counts / 10**5, abs=2e-5)


@pytest.mark.slow
def test_false_alarms_on_random_grids_stay_within_the_budget():
    """At a budget of 10%, an alarm is any finding but one of resolution."""
    rng, alarms = np.random.default_rng(0), {}
    for size, runs in ((100, 150), (1000, 150), (10**4, 100), (10**5, 60), (2 * 10**6, 30), (10**7, 6)):
        for seed in range(runs):
            (law, draw), _, form = random_grid(rng, 1e7)
            values = stored(draw(size, rng), form if size < 10**7 else "float64")
            alarms.setdefault(size, []).append(
                zoo.closed_audit(values, law, false_alarm=0.1, rng=seed).verdict == "flawed"
            )
    zoo.assert_within_budget(alarms)


@pytest.mark.slow
def test_false_alarms_stay_within_the_budget_while_the_law_is_in_doubt(short_head):
    """The first values cannot tell the laws on these grids apart, and the whole stream just can."""
    sources = {way.__name__: rounded("normal", way, 31.7) for way in (np.rint, np.floor)}
    sources["trunc"] = rounded("normal", np.trunc, 1000.7)
    sources |= {"one end": equal(0, 4999, 5000), "both": equal(0, 5000, 5000), "neither": equal(1, 4999, 5000)}
    rng, alarms = np.random.default_rng(0), {}
    for name, (law, draw) in sources.items():
        for seed in range(40):
            tests = {
                finding.test for finding in zoo.closed_audit(draw(50_000, rng), law, false_alarm=0.1, rng=seed).findings
            }
            right = {"lattice", "rounding"} if name in ("floor", "trunc") else {"lattice"}
            alarms.setdefault(name, []).append(bool(tests - right))
    zoo.assert_within_budget(alarms)
