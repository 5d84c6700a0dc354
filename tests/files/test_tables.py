import csv
import io
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixedwalk.files.tables import MAX_FILE_BYTES, read_table, stream_table
from fixedwalk.support.errors import InputError

VALUES = [[0.5, -2.0, 0.001], [3.0, 0.25, 40.0]]
NAMES = ("a", "b", "c")
SAVED = {
    "plain": ("0.5,-2,0.001\n3,0.25,40\n", None),
    "windows": ("\ufeffa,b,c\r\n0.5,-2,1E-3\r\n3,0.25,4E+1\r\n", NAMES),
    "old mac": ("0.5,-2,0.001\r3,0.25,40", None),
    "german": ("sep=;\na;b;c\n0,5;-2;1,0E-03\n3;0,25;40\n", NAMES),
    "tabs": ("0,5\t-2\t0,001\n3\t0,25\t40\n", None),
    "spaces": ("Run 7 of 9\n a  b  c\n  .5 -2.  1d-3\n\n +3 \t 1/4 40\n", NAMES),
    "padded": ("Results 2024,,,\n,,,\na,b,c,\n0.5, -2, 0.001,\n,,,\n3, 25%, 40,\n", NAMES),
    "quoted": ('"a","b","c"\n"0,5","−2","0,001"\n"3","0,25","40"\n', NAMES),
    "savetxt": ("# a b c\n0.5 -2 0.001\n3 0.25 40\n", NAMES),
    "pandas": (",0,1,2\n0,0.5,-2.0,0.001\n1,3.0,0.25,40.0\n", ("0", "1", "2")),
    "pandas filtered": (",a,b,c\n7,0.5,-2.0,0.001\n3,3.0,0.25,40.0\n", NAMES),
    "R": ('"a" "b" "c"\n"1" 0.5 -2 0.001\n"2" 3 0.25 40\n', NAMES),
    "R unquoted": ("a b c\n1 0.5 -2 0.001\n2 3 0.25 40\n", NAMES),
    "pandas printed": ("     0     1      2\n0  0.5 -2.00  0.001\n1  3.0  0.25 40.000\n", ("0", "1", "2")),
    "labels": ("state,a,b,c\nwet day,0.5,-2,0.001\ndry day,3,0.25,40\n", NAMES),
    "numbered": ("Id,a,b,c\n1,0.5,-2,0.001\n2,3,0.25,40\n", NAMES),
    "labels alone": ("p,0.5,-2,0.001\nq,3,0.25,40\n", None),
    "labels with numbers": ("face 1\t0.5\t-2\t0.001\nface 2\t3\t0.25\t40\n", None),
    "notes in some rows": ("a,b,c,notes\n0.5,-2,0.001,\n3,0.25,40,see above\n", NAMES),
    "notes in none": ("a,b,c,notes\n0.5,-2,0.001,\n3,0.25,40,\n", NAMES),
    "notes with no name": ("a,b,c\n0.5,-2,0.001,first\n3,0.25,40\n", NAMES),
    "notes between spaces": ("a b c\n0.5 -2 0.001\n3 0.25 40 the last row\n", NAMES),
    "dates": ("a;day;b;c\n0,5;05.01.2024;-2;0,001\n3;06.01.2024;0,25;40\n", NAMES),
    "R with text": ('"a" "b" "c" "kind"\n"1" 0.5 -2 0.001 "x"\n"2" 3 0.25 40 "y"\n', NAMES),
    "margin": (";;;\n;0,5;-2;0,001\n;3;0,25;40\n", None),
}


@pytest.fixture
def read(tmp_path):
    def call(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return call


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, way):
    text, names = SAVED[way]
    assert (read(text).values.tolist(), read(text).names) == (VALUES, names)
    assert read(text, exact=True).values.tolist() == [[Fraction(str(x)) for x in row] for row in VALUES]


@pytest.mark.parametrize(
    ("text", "expect", "values"),
    [
        ("1,5\n2,25\n", "vector", [[1.5], [2.25]]),
        ("1,5\n2,25\n", "matrix", [[1, 5], [2, 25]]),
        ("x\n1,5\n2,25\n", "vector", [[1.5], [2.25]]),
        ("trial 1,7\ntrial 2,8\n", "any", [[7], [8]]),
        (",count\n-1,3\n1,4\n", "any", [[-1, 3], [1, 4]]),
        (",,b\n1,0,1\n0,1,2\n", "any", [[1, 0, 1], [0, 1, 2]]),
        ("-1,1\n1,1\n0,2\n", "matrix", [[-1, 1], [1, 1], [0, 2]]),
        (",low,average\nlow,0.5,0.5\naverage,1,0\n", "any", [[0.5, 0.5], [1, 0]]),
        ("total budget,1,2\nlabour,3,5\n", "any", [[1, 2], [3, 5]]),
        ("x,y\n1,5\n2,25\n", "any", [[1, 5], [2, 25]]),
        ("1,05\n2,25\n", "any", [[1.05], [2.25]]),
        ("1,5\n2\n", "any", [[1.5], [2]]),
        ("1,5\n2,-3\n", "any", [[1, 5], [2, -3]]),
        ("my value\n7\n8\n", "any", [[7], [8]]),
        ("0.0,1,2\n1,0,1\n2,1,0\n", "any", [[0, 1, 2], [1, 0, 1], [2, 1, 0]]),
        ('"x"\n"1" 0.5\n"2" 7\n', "any", [[0.5], [7]]),
        ("Run 7\n0.5\n7\n", "any", [[0.5], [7]]),
        ("sigma = 0.5\n0.5\n7\n", "any", [[0.5], [7]]),
        ("state,1,2\n1,0.5,0.5\n2,1,0\n", "any", [[0.5, 0.5], [1, 0]]),
    ],
)
def test_look_alikes_are_told_apart(read, text, expect, values):
    assert read(text, expect=expect).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no numbers"),
        ("1,5\n2,25\n", "line 1: '1,5' is ambiguous"),
        ("1\t2\n1,234\t5\n", "line 2: '1,234' is ambiguous"),
        ("1;2\n1.234;5\n", "line 2: '1.234' is ambiguous"),
        ("0,5;2\n1.234;5\n", "mixes commas and points"),
        ("1,O,3\n4,5,6\n7,8,9\n", "line 1: 'O' is not a number"),
        (",2,5\n4,5,6\n7,8,9\n", "line 1: a cell is empty"),
        ("p,1\nq,4,5,6\nr,7,8,9\n", "line 1 has 1 entry"),
        ("x,y,b\n4,5.5,\n7,8,\n", "no numbers under 'b'"),
        (",1.5,2.5\n1.5,0,1\n2.5,1,0\n", "line 1: a cell is empty"),
        ("x\nabout 0.5\n1.5\n2\n", "line 2: 'about 0.5'"),
        ("about 0.34\n1.5\n2\n", "line 1: 'about 0.34'"),
        ("x\nabout 5\n1\n2\n", "line 2: 'about 5'"),
        ("0\n-1.5\n1.5\n", "first row .* is ambiguous"),
        ("0,1\n-1.5,1.0\n1.5,1.0\n", "first row .* is ambiguous"),
        ("0,1,2\n0.5,-2.0,0.001\n3.0,0.25,40.0\n", "first row .* is ambiguous"),
        ("My table\n0,1,2\n4,5,6\n", "first row .* is ambiguous"),
        ("name,0,1\np,4,5\nq,6,7\n", "first row .* is ambiguous"),
        ("Weights\n-1,1\n1,3\n", "line 2: '-1,1' is ambiguous"),
        ("Weights\n1 3\n2 5\n3 1\n", "'Weights' may be a title"),
        ("tbd,tbd,3\n4,5,6\n7,8,9\n", "line 1: 'tbd' .* put # before it"),
        ("p O 2 3\nq 4 5 6\nr 7 8 9\n", "line 1: 'O'"),
        ("O,2,3,first\n4,5,6\n7,8,9\n", "line 1: 'O'"),
        ("first,1,2\n4,5.5\n7,8\n", "line 1"),
        ("x,y,b\n4,5.5\n7,8\n", "no numbers under 'b'"),
        ("1,5 kg,2\n3,6 kg,4\n", "line 1: '5 kg'"),
        ("1,2,$5\n3,4,$6\n", r"line 1: '\$5'"),
        ("1,n/a,2\n3,n/a,4\n", "line 1: 'n/a'"),
        ("1,TRUE,2\n3,FALSE,4\n", "line 1: 'TRUE'"),
        ("1,2,sqrt(2)\n3,4,sqrt(3)\n", "line 1: 'sqrt"),
        ("1,two,2\n3,5,4\n6,seven,8\n", "line 1: 'two'"),
        ("1,2,3\n4,5,6,7\n7,8,9\n", "line 2 has 4 entries"),
        ("name,x,y\np,1,2\nq,3,4\nTotal,4,6\n", "line 4: 'Total' may sum up"),
        ("name,x,y\nGrand total:,4,6\np,1,2\nq,3,4\n", "line 2: 'Grand total:' may sum up"),
        ("x;y;note\n1;2;\n3;4;\n4;6;SUMME\n", "line 4: 'SUMME' may sum up"),
        (",x,y\n0,1,2\n1,3,4\nmean,2,3\n", "line 4: 'mean' may sum up"),
        ("id,x,y\n1,1,2\n2,3,4\nTotal,4,6\n", "line 4: 'Total' may sum up"),
        ("day,x,note\nMon,about 0.5,ok\nTue,1.5,ok\nWed,2,ok\n", "line 2: 'about 0.5'"),
        ("name,x,y\np,,\nq,3,4\nr,5,7\n", "line 2 has 0 entries"),
        ('x,y,note\n1,2,"two\nlines"\n3,4,one\n', "line 2 has a quote with no partner"),
        ("p,1,2\nq,3,4\n,4,6\n", "line 3 has no label"),
        ("p,0.1,2\nq,0.2,4\nYhteensä,0.3,6\n", "last row .* is the sum of the others"),
        ("1,2,3\n4,5\n7,8,9\n", "line 2 has 2 entries"),
        ("NA\n1\n2\n", "line 1: 'NA'"),
        ("1\n#N/A\n2\n", "line 2: '#N/A'"),
        ("1,2,3\n4,,6\n7,8,9\n", "line 2: a cell is empty"),
        ("1,2,3\n4,5\n7,8,9\n1,1,1\n", "line 2 has 2 entries"),
        ("1 2\n3 nan\n", "line 2: 'nan' is not a finite"),
        ("1 2\n3 1e999999999\n", "exponent past the limit"),
        ("1 2\n3 1/0\n", "divides by zero"),
        ("1 2\n3 1_0\n", "not a number"),
        ("1 " + "9" * 20_000, "longer than the limit"),
        ("1,2\n".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
@pytest.mark.parametrize("exact", [False, True])
def test_faults_are_named(read, text, message, exact):
    with pytest.raises(InputError, match=message):
        read(text, exact=exact)


def test_a_stream_keeps_line_numbers():
    text = "when,x\n" + "2024-01-05 10:00,0.250\n" * 60_000 + "2024-01-05 10:00,oops\n"
    layout, chunks = stream_table(io.StringIO(text), "input")
    first, second = chunks
    assert set(first.values(layout.column("X"))) == {0.25}
    with pytest.raises(InputError, match="line 60002: 'oops'"):
        second.values(layout.column("x"))
    with pytest.raises(InputError, match="column='y'"):
        layout.column("y")


@settings(max_examples=200)
@given(
    st.integers(2, 4).flatmap(
        lambda width: st.lists(st.lists(st.integers(-9, -1), min_size=width, max_size=width), min_size=1, max_size=2)
    ),
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["x", "face 2", "a, b; c", "≤", "2024-01-05"])), max_size=3),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_columns_of_text_change_nothing_wherever_they_are(numbers, texts, delimiter, named):
    names = [f"x{j}" for j in range(len(numbers[0]))]
    rows = [list(names), *([x + 0.5 for x in row] for row in numbers)]
    for place, text in texts:
        for i, row in enumerate(rows):
            row.insert(place, text if i else "kind")
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows if named else rows[1:])
    layout, chunks = stream_table(io.StringIO(file.getvalue()), "table")
    assert (next(chunks).values() - 0.5).tolist() == numbers
    assert layout.names == (tuple(names) if named else None)


def test_an_index_beside_integers_is_not_taken_for_decimals(read):
    with pytest.raises(InputError, match="ambiguous"):
        read("0,4\n1,1\n2,3\n3,2\n", expect="vector")


def test_column_numbers_count_the_row_labels_too():
    layout, chunks = stream_table(io.StringIO(",x,y\n0,1.5,2.5\n"), "input")
    assert next(chunks).values(layout.column(2)).tolist() == [1.5]


def test_npy_is_read_but_never_unpickled(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.array([2**60 + 1, 3]))
    assert read_table(path, exact=True).values.tolist() == [[2**60 + 1], [3]]
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="not a whole NumPy array"):
        read_table(path)
    np.save(path, np.array([{}, 1], dtype=object))
    with pytest.raises(InputError, match="object entries"):
        read_table(path)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit is"):
        read_table(tmp_path / "big.csv")


def outcome(text, exact):
    try:
        _, chunks = stream_table(io.StringIO(text), "fuzz")
        return [[float(x) for x in row] for row in next(chunks).values(exact=exact)]
    except InputError as error:
        return str(error)


PIECES = [*'012,,;.\t \n\n\n"-e/#%x', "1.5", "0,5", "nan", "name", "1,2\n", "3;4\n"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_refused_or_read_alike_by_both_parsers(text):
    fast, slow = outcome(text, False), outcome(text, True)
    assert fast == slow or "exponent" in slow


@pytest.mark.parametrize("row", ["run {},{!r}", '"{}, again","{!r}"', "run {},{!r},", "run {}\t{!r}"])
def test_numbers_among_text_are_read_to_the_bit(read, row):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal(300) * 10.0 ** rng.integers(-320, 300, 300)).tolist()
    table = read("\n".join(row.format(f"x{index}", value) for index, value in enumerate(values)))
    assert table.values[:, 0].tolist() == values
    assert len(set(table.labels)) == 300


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("x,,2", "line 2501: a cell is empty"),
        ("x,1_0,2", "line 2501: '1_0' is not a number"),
        ("x,1;2,2", "line 2501: '1;2' is not a number"),
        ("Total,1,2", "line 2501: 'Total' may sum up"),
        (",1,2", "line 2501 has no label"),
        ("x,1,2,3", "line 2501 has 3 entries"),
    ],
)
def test_a_faulty_row_far_down_a_table_with_labels_is_named(read, fault, words):
    with pytest.raises(InputError, match=words):
        read("x,0.5,2\n" * 2500 + f"{fault}\n" + "x,0.5,2\n")
