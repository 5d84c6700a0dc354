"""Faults are found, and healthy sources are left alone.

Seeds are fixed. Each assertion that a healthy source is clean would fail by chance at most once in 10⁴.
"""

import numpy as np
import pytest
from audits import zoo
from scipy import signal, special, stats

from fixedwalk.audits import battery
from fixedwalk.audits.api import audit

normal, f32 = zoo.normal, np.float32


def drawn(entry, size, seed=0):
    law, generator, *form = entry
    values = generator(size, np.random.default_rng([size, seed]))
    return zoo.printed(values, *form) if form else values, law


def seen_by(result):
    return {finding.test: finding for finding in result.findings}


@pytest.mark.parametrize("name", [*zoo.HEALTHY, *zoo.PRINTED])
def test_healthy_sources_are_clean(name):
    result = zoo.closed_audit(*drawn({**zoo.HEALTHY, **zoo.PRINTED}[name], 6000))
    assert (result.verdict, result.findings) == ("clean", ())
    assert result.prohorov.lower < result.prohorov.upper < 0.1


@pytest.mark.parametrize(
    ("name", "size", "test", "words"),
    [
        ("RANDU", 4000, "planes", "factors 9, -6, 1 is"),
        ("64-bit LCG", 4000, "planes", "parallel planes"),
        ("MINSTD", 20_000, "birthday", "lie on a lattice"),
        ("R250", 4000, "recurrence", "u[i−103] and u[i−250]"),
        ("lagged (273, 607), plus", 6000, "recurrence", "u[i−607]"),
        ("Box-Muller on a lagged generator", 2000, "recurrence", "radii and angles"),
        ("polar method on MINSTD", 50_000, "birthday", "disc"),
        ("one-bit shift register", 1000, "correlation", "values at lag 1 "),
        ("xorshift32", 700_000, "few-ties", "0 ties"),
        ("stratified", 5000, "evenness", "too even"),
        ("sum of 12", 400_000, "moments", "kurtosis is about 0."),
        ("notch at 1σ", 200_000, "interval", "is empty"),
        ("ziggurat, wrong tail", 200_000, "tail", "times its mass"),
        ("Box-Muller on bfloat16 uniforms", 50_000, "reach", "never below -3.33σ or above 3.33σ: 0.087%"),
        ("one block copied", 10_000, "repeats", "after 6,572 values"),
        ("antithetic halves", 10_000, "far-correlation", "lag 5,000"),
        ("standardised batches", 400_000, "batches", "sums of 1,000 values"),
    ],
)
def test_faults_of_the_zoo_are_named(name, size, test, words):
    result = audit(*drawn(zoo.FAULTY[name], size))
    assert result.verdict == "flawed"
    assert any(choice in seen_by(result)[test].message for choice in words.split("|"))


def low_follows_low(n, rng):
    x = normal(n, rng)
    after = np.flatnonzero(x[:-1] < -2.5) + 1
    x[after] = -np.abs(x[after])
    return x


@pytest.mark.parametrize(
    ("generator", "test", "size"),
    [
        (zoo.after(normal, lambda x, rng: x + 0.05), "mean", 0.05),
        (zoo.after(normal, lambda x, rng: x * 1.05), "variance", 0.1025),
        (zoo.replaced(normal, 0.002, np.zeros_like), "atom", 0.002),
        (zoo.replaced(normal, 0.01, lambda x: np.nan), "impossible", 0.01),
        (zoo.replaced(zoo.as_type(normal, f32), 0.002, lambda x: np.roll(x, 2)), "near-ties", 100),
        (zoo.moving_average(0.06, 300), "correlation", 0.057),
        (zoo.late(normal, zoo.after(normal, lambda x, rng: x * 1.15), 1 / 16), "change", 0.32),
        (zoo.after(normal, lambda x, rng: x + 0.07 * np.sin(np.arange(x.size))), "period", 0.07),
        (low_follows_low, "after-extremes", 1.0),
    ],
)
def test_findings_give_the_size_of_the_fault(generator, test, size):
    result = audit(*drawn(("normal", generator), 50_000))
    assert seen_by(result)[test].size == pytest.approx(size, rel=0.35)


def test_one_bad_position_in_each_buffer_is_found():
    x = np.random.default_rng(0).standard_normal((500, 624))
    x[:, 2] = np.abs(x[:, 2])
    assert "position 3 of every 624 are too high" in seen_by(audit(x))["position"].message


def test_dependence_that_no_pair_shows_is_found_in_tuples():
    u = np.random.default_rng(0).random((8000, 4))
    odd = (u < 0.5).sum(axis=1) % 2 == 1
    u[odd, 3] = 1 - u[odd, 3]
    assert "4 values in a row" in seen_by(audit(u, "uniform"))["tuples"].message


@pytest.mark.parametrize(
    ("law", "generator", "bits"),
    [
        ("uniform", zoo.grid(32), 32),
        ("uniform", zoo.as_type(zoo.grid(23), f32), 23),
        ("uniform", zoo.grid(4, 0.5), 4),
        ("uniform", lambda n, rng: (rng.integers(32768, size=n) / 32767).astype(f32), 15),
        ("uniform", lambda n, rng: rng.integers(233280, size=n) / 233280, 17.83),
        ("uniform", lambda n, rng: rng.random(n).round(3), 9.97),
        ("normal", zoo.as_type(zoo.as_type(normal, f32), float), 26.12),
        ("normal", lambda n, rng: np.rint(normal(n, rng) * 16) / 16, 5.83),
        ("normal", zoo.after(zoo.grid(21, 0.5), lambda u, rng: special.ndtri(u)), 21),
        ("normal", zoo.box_muller(zoo.grid(20, 0.5)), 40),
    ],
)
def test_few_bits_alone_are_coarse(law, generator, bits):
    result = zoo.closed_audit(*drawn((law, generator), 30_000))
    assert result.verdict == "coarse"
    assert result.effective_bits == pytest.approx(bits, abs=0.01 if "grid" in result.bits_basis else 0.5)


def test_bits_that_the_values_cannot_confirm_do_not_pass(cli, tmp_path):
    """The source has 32 bits, which 2,000 values cannot tell from 50."""
    u, v = (np.random.default_rng(0).integers(0, 2**16, (2, 2000)) + 0.5) / 2**16
    x = np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)
    assert not audit(x, law="normal", min_bits=50).passed
    assert not audit(x[:50], law="normal", min_bits=1).passed
    np.save(tmp_path / "x.npy", x)
    assert [cli("audit", str(tmp_path / "x.npy"), "--min-bits", bits).status for bits in ("50", "16")] == [1, 0]


@pytest.mark.parametrize("size", [1000, 4000, 60_000])
def test_a_shortfall_too_small_to_be_a_finding_is_not_confirmed_away(size):
    """Each source uses a random 60% of a 16-bit grid. A limit is too high once in 10⁴."""
    rng = np.random.default_rng(size)
    used = rng.permutation(2**16)[: round(0.6 * 2**16)] / 2**16
    assert not audit(rng.choice(used, size), "uniform", min_bits=16).enough_bits
    assert audit(rng.integers(2**16, size=size) / 2**16, "uniform", min_bits=16).passed == (size == 60_000)


@pytest.mark.parametrize("change", [lambda x: x + 0.8, lambda x: x / 100, np.abs, lambda x: x * (x > 0)])
def test_a_wrong_shape_is_not_reported_as_dependence(change):
    result = audit(change(normal(4000, np.random.default_rng(0))))
    assert result.verdict == "flawed" and "dependence" not in {finding.kind for finding in result.findings}


def test_dependence_is_reported_beside_a_fainter_fault_of_shape():
    findings = audit(zoo.moving_average(0.3, 1)(4000, np.random.default_rng(0)) + 0.15).findings
    assert findings[0].test == "correlation" and "mean" in {finding.test for finding in findings}


def local_findings(result):
    return [finding for finding in result.findings if finding.message.startswith("in values")]


@pytest.mark.parametrize(
    ("generator", "seeds"),
    [
        (zoo.after(normal, lambda x, rng: x + 8 / x.size**0.5), range(5)),
        (zoo.replaced(normal, 20 / 8000, lambda x: 4 * x), range(5)),
        (lambda n, rng: np.repeat(normal(n // 4, rng), 4), range(2)),
        (lambda n, rng: signal.lfilter([0.19**0.5], [1, -0.9], normal(n + 500, rng))[500:], range(2)),
    ],
)
def test_a_steady_fault_is_not_reported_as_a_local_one(generator, seeds):
    results = [audit(generator(8000, np.random.default_rng(seed))) for seed in seeds]
    assert "flawed" in {result.verdict for result in results}
    assert not [finding for result in results for finding in local_findings(result)]


@pytest.mark.parametrize(("share", "shift"), [(1 / 16, 0.4), (1 / 4, 0.3), (1 / 16, 9.0)])
def test_a_local_fault_is_placed(share, shift):
    x = zoo.late(normal, zoo.after(normal, lambda x, rng: x + shift), share)(8000, np.random.default_rng(0))
    assert seen_by(audit(x))["change"].message.startswith(f"in values {8001 - round(8000 * share):,} to 8,000")


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(battery, "_LARGEST_WINDOW", 2**17)
    monkeypatch.setattr(battery, "_PIECE", 2**14)
    monkeypatch.setattr(battery, "HEAD", 2**14)


def test_a_fault_at_the_very_end_of_a_long_stream_is_found(short_window):
    values, law = drawn(("uniform", zoo.as_type(zoo.late(zoo.uniform, zoo.MINSTD, 0.06), f32)), 2**19 + 200)
    assert "to 524,488" in seen_by(audit(values, law))["birthday"].message


def test_positions_and_batches_are_counted_from_the_start_of_the_stream(short_window):
    x = np.random.default_rng(0).standard_normal((500, 624))
    x[:, 2] = np.abs(x[:, 2])
    x = x.reshape(-1, 1000)
    findings = seen_by(audit(x - x.mean(axis=1, keepdims=True)))
    assert "position 3 of every 624" in findings["position"].message
    assert "sums of 1,000 values" in findings["batches"].message and findings["batches"].size < 0.1


@pytest.mark.parametrize("size", [1, 2, 50, 100, 999])
def test_small_samples_are_too_little_data_unless_a_flaw_shows(size):
    x = np.random.default_rng(size).standard_normal(size)
    assert audit(x).verdict == "too-little-data"
    assert audit(np.append(x, np.inf)).verdict == "flawed"


@pytest.mark.parametrize(
    ("law", "generator", "distance", "least"),
    [
        ("uniform", zoo.grid(4), 1 / 32, 0.028),
        ("uniform", zoo.grid(12, 0.5), 1 / 8193, 1e-4),
        ("normal", zoo.after(zoo.grid(4, 0.5), lambda u, rng: special.ndtri(u)), 0.130094, 0.03),
    ],
)
def test_the_limits_enclose_known_distances(law, generator, distance, least):
    # The upper limit misses once in 20 at most.
    limits = audit(*drawn((law, generator), 50_000)).prohorov
    assert least < limits.lower <= distance <= limits.upper < distance + 0.02


@pytest.mark.parametrize(
    ("name", "options", "verdict", "words"),
    [
        ("torch_randn_f32.npy", {"law": "normal"}, "clean", ""),
        ("jax_normal_f16.npy", {"law": "normal"}, "flawed", "never below -3.49σ or above 3.18σ: 0.098%"),
        ("numpy121_random_f32.npy", {"law": "uniform"}, "coarse", "23 bits where float32 has room for 24"),
        ("glibc_rand.i32.bin", {"dtype": "int32", "range_bits": 31}, "flawed", "u[i] − u[i−3] − u[i−31]"),
        ("bash_random.txt", {"range_bits": 15}, "flawed", "twice running: 0 seen, 30.5 expected"),
    ],
)
def test_files_from_real_generators(corpus, name, options, verdict, words):
    result = audit(corpus / "samplers" / name, **options)
    assert result.verdict == verdict
    assert words in " ".join(finding.message for finding in result.findings)


@pytest.mark.slow
def test_the_zoo_is_found_by_ten_million_samples():
    def verdict(name, size):
        return audit(*drawn(zoo.FAULTY[name], size)).verdict

    wanted = {name: "coarse" if name in zoo.COARSE else "flawed" for name in zoo.FAULTY}
    missed = [name for name in wanted if not any(verdict(name, n) == wanted[name] for n in (10**5, 10**6, 10**7))]
    print(f"{len(wanted) - len(missed)} of {len(wanted)} found; missed: {missed}")
    assert len(missed) <= 0.05 * len(wanted)


@pytest.mark.slow
def test_false_alarms_stay_within_the_budget():
    """At a budget of 10%, no size and no source has more alarms than a rate of 10% gives once in 10⁴."""
    sources, alarms = {**zoo.HEALTHY, **zoo.PRINTED}, {}
    for size, runs in ((100, 30), (400, 20), (1500, 12), (10**4, 2), (10**5, 1), (10**6, 1), (10**7, 1)):
        names = list(sources) if size < 10**6 else list(sources)[::2] if size < 10**7 else list(zoo.HEALTHY)[::3]
        for name in names:
            for seed in range(runs):
                values, law = drawn(sources[name], size, seed=[*sources].index(name) * 1000 + seed)
                alarm = bool(zoo.closed_audit(values, law, false_alarm=0.1, rng=seed).findings)
                for group in (size, name, "all"):
                    alarms.setdefault(group, []).append(alarm)
    print({group: f"{sum(each)}/{len(each)}" for group, each in alarms.items()})
    assert all(stats.binom.sf(sum(each) - 1, len(each), 0.1) > 1e-4 for each in alarms.values())
    assert 0 < np.mean(alarms["all"]) <= 0.1
