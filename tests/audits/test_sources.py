"""Every way to hand over the same values gives the same audit, and bad calls get one line."""

import io
import itertools
import json
import random
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from scipy import stats

from fixedwalk.audits.api import audit
from fixedwalk.support.errors import InputError

X = np.random.default_rng(7).standard_normal(1500)
U = np.random.default_rng(8).random(1500)
K = np.random.default_rng(9).integers(2**31, size=1500)


def essence(result):
    return result.verdict, result.samples, result.null, result.reach, result.prohorov, result.effective_bits


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("dtype", ["float64", ">float64", "<f4", ">float32", "float16", ">f2", "bfloat16", ">bfloat16"])
def test_raw_floats_of_any_type_and_order(folder, dtype):
    name = dtype.lstrip("<>")
    values = X.astype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    (folder / "x.bin").write_bytes((values.byteswap() if dtype[0] == ">" else values).tobytes())
    assert essence(audit("x.bin", dtype=dtype)) == essence(audit(values))


@pytest.mark.parametrize("dtype", ["<i4", ">i4", "<u4", ">i8", "<u8"])
def test_raw_integers_with_a_range(dtype):
    result = audit(K.astype(dtype).tobytes(), dtype=dtype, range_bits=31)
    assert (result.verdict, result.effective_bits) == ("clean", 31)
    assert result.reach == (K.min() / 2**31, K.max() / 2**31)


def test_an_integer_just_past_its_range_is_impossible():
    assert audit(np.append(K, 2**31), range_bits=31).findings[0].test == "impossible"


def test_fixed_point_codes():
    result = audit(np.rint(X * 256).astype(np.int16), fraction_bits=8)
    assert (result.verdict, result.law, result.reach[1]) == ("clean", "normal", round(X.max() * 256) / 256)


def test_npy_files_of_every_layout():
    np.save("flat.npy", X)
    np.save("fortran.npy", np.asfortranarray(X.reshape(-1, 3)))
    np.save("table.npy", np.column_stack([U, X]))
    np.save("brain.npy", X.astype(ml_dtypes.bfloat16))
    for result in (audit("flat.npy"), audit("fortran.npy"), audit("table.npy", column=2)):
        assert essence(result) == essence(audit(X))
    assert essence(audit("brain.npy", dtype="bfloat16")) == essence(audit(X.astype(ml_dtypes.bfloat16)))
    assert audit("flat.npy", samples=1200).stopped and not audit("flat.npy", samples=1500).stopped


LINES = [f"{x:.4f}" for x in X]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("\ufeffvalue\r\n" + "\r\n".join(LINES) + "\r\n\r\n", None),
        ("\n".join(LINES).replace(".", ","), None),
        ("Run 4\n\nt;x\n" + "\n".join(f"{i};{line.replace('.', ',')}" for i, line in enumerate(LINES)), "x"),
        ("\n".join(f"{i}\t{float(line):.4E}" for i, line in enumerate(LINES)), 2),
        (",x\n" + "\n".join(f"{i},{float(line)}" for i, line in enumerate(LINES)), None),
        (" ".join(LINES), None),
        ("value,note\n" + "\n".join(f"{line},checked" for line in LINES), None),
        ("\n".join(f"{a},{b}" for a, b in zip(LINES[::2], LINES[1::2], strict=True)), "all"),
    ],
    ids=["windows", "commas", "titled", "exponents", "pandas", "one line", "notes", "all columns"],
)
def test_text_as_people_save_it(folder, text, column):
    (folder / "x.csv").write_bytes(text.encode())
    result = audit("x.csv", column=column)
    assert essence(result) == essence(audit("\n".join(LINES).encode()))
    assert (result.verdict, result.null) == ("clean", "the normal law rounded to multiples of 1/10,000")


def test_a_stated_type_is_the_null_of_wider_values():
    wide = X.astype(np.float32).astype(float)
    assert (audit(wide).verdict, audit(wide, dtype="float32").verdict) == ("coarse", "clean")


def test_callables_and_iterators_of_every_shape():
    def by_count(n):
        return np.fromiter(values, float, n)

    def reused(n=10):
        buffer[:500] = by_count(500)
        return buffer

    def generator():
        yield from X

    buffer = np.empty(500)
    forms = [by_count, lambda size=None: by_count(size), lambda: next(values), lambda: by_count(100), reused]
    for source in [*forms, generator, iter(X.tolist()), iter(np.split(X, 3)), X.tolist()]:
        values = iter(X)
        assert essence(audit(source, samples=1500)) == essence(audit(X))
    for source in (np.random.default_rng(7), np.random.default_rng(7).normal):
        assert essence(audit(source, samples=1500)) == essence(audit(X))


def test_the_standard_library():
    assert audit(random.Random(0).random, "uniform", samples=1500).verdict == "clean"
    assert audit(random.Random(0).gauss, samples=1500).verdict == "clean"
    bits = random.Random(0).getrandbits
    assert audit(lambda: bits(64), samples=1500).type == "integers of 64 bits"


def test_functions_and_samplers_by_name(cli, folder):
    (folder / "my_source.py").write_text("import numpy\ndraw = numpy.random.default_rng(7).standard_normal\n")
    for name in ("my_source:draw", "my_source.py:draw"):
        assert essence(audit(name, samples=1500)) == essence(audit(X))
    assert "never below -2.42σ" in cli("audit", "inverse-cdf:6", "--samples", "5000").out
    assert audit("grid:9", samples=1500).effective_bits == 9


def test_constant_and_endless_inputs_end_with_a_message(cli):
    result = audit(itertools.repeat(np.zeros(1000)))
    assert (result.verdict, result.findings[0].message) == ("flawed", "constant: all 1,048,576 values are 0")
    assert "Reading stopped after 1,048,576 values" in str(result)


def test_an_endless_pipe_is_read_up_to_the_limit():
    writer = "import os, random\nwhile True: os.write(1, random.Random(next(seeds)).randbytes(4000))"
    with subprocess.Popen(
        [sys.executable, "-c", f"seeds = iter(range(10**9))\n{writer}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as source:
        command = [sys.executable, "-m", "fixedwalk", "audit", "-", "--dtype", "uint32", "--samples", "3e3"]
        done = subprocess.run([*command, "--export", "-"], stdin=source.stdout, capture_output=True, timeout=60)
        source.kill()
    assert (done.returncode, b"Reading stopped after 3,000" in done.stderr) == (0, True)
    first = np.frombuffer(random.Random(0).randbytes(4000), "=u4")
    assert (len(done.stdout), done.stdout[:4000]) == (12_000, first.astype(">u4").tobytes())


@pytest.mark.parametrize(
    ("values", "options", "words", "bits"),
    [
        (K, {"range_bits": 31}, K, 31),
        (((K >> 8) / 2**23).astype(np.float32), {"law": "uniform"}, K >> 8, 23),
        (
            K.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15),
            {},
            K.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15),
            64,
        ),
    ],
)
def test_export_packs_just_the_real_bits(values, options, words, bits):
    file = io.BytesIO()
    assert audit(values, export=file, **options).exported_bits == bits
    digits = "".join(f"{word:0{bits}b}" for word in words.tolist())
    assert file.getvalue() == bytes(int(digits[at : at + 8], 2) for at in range(0, len(digits) - 7, 8))


def test_export_of_a_normal_recovers_the_bits_behind_it(folder):
    from scipy.special import ndtri

    words = np.random.default_rng(0).integers(2**16, size=5000)
    assert audit(ndtri((words + 0.5) / 2**16), export="bits.bin").exported_bits == 16
    assert (folder / "bits.bin").read_bytes() == words.astype(">u2").tobytes()


def test_exit_statuses_json_and_plot(cli, folder):
    np.save("coarse.npy", U.astype(np.float32).astype(float))
    np.save("flawed.npy", X * 1.3)
    assert cli("audit", "coarse.npy", "--law", "uniform").status == 0
    assert cli("audit", "coarse.npy", "--law", "uniform", "--min-bits", "32").status == 1
    status, out, _ = cli("audit", "flawed.npy", "--json", "--plot", "page.png")
    report = json.loads(out)
    assert (status, report["verdict"], report["fitness"]) == (1, "flawed", None)
    assert 0 < report["prohorov"]["lower"] < report["prohorov"]["upper"] and report["effective_bits"] > 50
    assert "variance" in {finding["test"] for finding in report["findings"]}
    assert (folder / "page.png").read_bytes().startswith(b"\x89PNG")


BAD_CALLS = [
    ("missing.npy", "cannot read missing.npy"),
    ("inverse-cfd", "is no file"),
    ("empty.bin --dtype float32", "is empty"),
    ("empty.npy", "is empty"),
    ("cut.bin --dtype float64", "truncated"),
    ("cut.npy", "truncated"),
    ("pickled.npy", "object entries"),
    ("x.npz", "archive"),
    ("f8.bin", "say what it holds with --dtype"),
    ("f8.bin --dtype float32", "give --dtype float64"),
    ("f8.bin --dtype >float64", "give --dtype float64"),
    ("f8.bin --dtype uint64", "give --dtype float64 and --law normal"),
    ("f4.bin --dtype float64", "give --dtype float32"),
    ("f4.bin --dtype bfloat16", "give --dtype float32"),
    ("bytes.bin --dtype float32", "integer dtype"),
    ("f8.bin --dtype float31", "is unknown"),
    ("x.dat --dtype float64", "is text"),
    ("x.npy --dtype float16", "cannot hold"),
    ("x.npy --law uniform", "looks normal"),
    ("u.npy --law normal", "looks uniform"),
    ("x.npy --law couchy", "did you mean cauchy?"),
    ("i4.bin --dtype int32", "--range-bits 31"),
    ("i4.bin --dtype int32 --law normal", "give --law uniform"),
    ("i4.bin --dtype int32 --range-bits 24", "does not fit"),
    ("i4.bin --dtype >int32 --range-bits 31", "byte order"),
    ("i4.bin --dtype int32 --range-bits 40", "at most 32"),
    ("dice.txt", "--law 'randint(1, 7)'"),
    ("x.npy --range-bits 31", "is for integers"),
    ("two.csv", "pick one with --column"),
    ("two.csv --column z", "does not pick one column"),
    ("word.csv", "line 4"),
    ("x.npy --samples 1e13", "1,000,000,000,000"),
    ("x.npy --false-alarm 0", "--false-alarm 0 is"),
    ("x.npy --export x.npy", "overwrite the source"),
    ("x.npy --export no/such/folder.bin", "cannot write"),
    ("faulty.py:raises", "ZeroDivisionError"),
    ("faulty.py:words", "give real numbers"),
    ("faulty.py:absent", "nothing called"),
    ("no_such_module:f", "ModuleNotFoundError"),
    ("faulty.py:raises --input-bits 8", "ZeroDivisionError"),
    ("faulty.py:unsteady --input-bits 8", "different values for the same input"),
    ("faulty.py:unsteady --input-bits 33", "from 1 to 32"),
    ("x.npy --input-bits 8", "needs a function"),
    ("x.npy --body cube:4", "both body and steps"),
    ("x.npy --body cube:4 --steps 10 --epsilon 2", "--epsilon 2 is"),
]


@pytest.mark.parametrize(("arguments", "words"), BAD_CALLS)
def test_bad_calls_get_one_line(cli, folder, arguments, words):
    for name, array in {"x": X, "u": U, "empty": X[:0], "pickled": np.array([{}])}.items():
        np.save(f"{name}.npy", array)
    np.savez("x.npz", X)
    whole = (folder / "x.npy").read_bytes()
    files = {
        "empty.bin": b"",
        "cut.bin": X.tobytes()[:-3],
        "cut.npy": whole[:-80],
        "f8.bin": X.tobytes(),
        "f4.bin": X.astype("f4").tobytes(),
        "i4.bin": K.astype("<i4").tobytes(),
        "bytes.bin": random.Random(0).randbytes(8000),
        "x.dat": "\n".join(LINES).encode(),
        "dice.txt": "\n".join(map(str, K % 6 + 1)).encode(),
        "two.csv": b"x,y\n0.1,0.2\n0.3,0.4\n",
        "word.csv": b"0.1\n0.2\n0.3\noops\n0.4\n0.5\n",
        "faulty.py": b"import numpy\nraises = lambda n: 1 // 0\nwords = lambda n: 'a'\n"
        b"unsteady = numpy.random.default_rng(0).normal\n",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    status, out, err = cli("audit", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err
    assert (folder / "x.npy").read_bytes() == whole


def fails_later(n, calls=itertools.count()):  # noqa: B008 - the default is the function's memory
    return X if next(calls) < 3 else 1 // 0


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "give real numbers"),
        ([[1.0], [1.0, 2.0]], "give real numbers"),
        (X + 1j, "give real numbers"),
        ([], "is empty"),
        (np.ma.masked_less(X, 0), "masked"),
        (io.StringIO("1"), "mode 'rb'"),
        (fails_later, "raised ZeroDivisionError"),
        (lambda n: [], "is empty"),
    ],
)
def test_bad_sources_raise_input_errors(folder, source, words):
    with pytest.raises(InputError, match=words):
        audit(source, export="bits.bin")
    assert not list(folder.iterdir())


@pytest.mark.parametrize("values", [X, K], ids=["normals", "integers"])
@pytest.mark.parametrize("index", [False, True])
def test_the_header_from_pandas_is_no_value(folder, values, index):
    rows = zip(["", *range(values.size)], [0, *values.tolist()], strict=True)
    (folder / "x.csv").write_text("".join(f"{k},{x}\n" if index else f"{x}\n" for k, x in rows))
    if not index:
        with pytest.raises(InputError, match="give column=0"):
            audit("x.csv")
    result = audit("x.csv", column=None if index else 0)
    assert (result.verdict, result.samples) == ("clean", values.size)


@pytest.mark.parametrize("row", ["{i},{x}", "run {i},{x}"])
def test_a_total_is_no_value(folder, row):
    rows = [row.format(i=i, x=line) for i, line in enumerate(LINES)]
    (folder / "x.csv").write_text("\n".join(["t,x", *rows, "Total,-12.5"]))
    with pytest.raises(InputError, match="line 1502: 'Total' may sum up"):
        audit("x.csv", column="x")


def test_a_first_zero_is_kept_where_zeros_are_common():
    np.savetxt("x.csv", np.append(0, K % 16), fmt="%d")
    assert audit("x.csv", range_bits=4).samples == K.size + 1


def test_a_data_frame_gives_a_column_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"u": U, "x": X})
    assert essence(audit(frame, column="x")) == essence(audit(X))


def test_generators_of_other_libraries_give_their_own_values():
    law, twin = stats.norm(), random.Random(7)
    for source in (law, law.rvs, type(stats.norm)(seed=np.random.default_rng(7)).rvs, np.random.PCG64(7)):
        law.random_state = np.random.default_rng(7)
        assert essence(audit(source, samples=X.size)) == essence(audit(X))
    assert essence(audit(random.Random(7), samples=1500)) == essence(audit([twin.gauss() for _ in range(1500)]))
