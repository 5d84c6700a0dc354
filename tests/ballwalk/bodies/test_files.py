import io
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixedwalk.ballwalk.bodies.cdd import read_cdd
from fixedwalk.ballwalk.bodies.description import describe_body
from fixedwalk.ballwalk.bodies.files import read_body
from fixedwalk.report.body import plot
from fixedwalk.support.errors import InputError

# The triangle with x, y >= 0 and x/2 + y <= 1.5, whose legs are 3 and 1.5.
INRADIUS = (4.5 - math.hypot(3, 1.5)) / 2
A, B = [[-1, 0], [0, -1], [0.5, 1]], [0, 0, 1.5]
INE = "H-representation\nbegin\n3 3 real\n0 1 0\n0 0 1\n1.5 -0.5 -1\nend\n"
CORNERS = "begin\n3 3 real\n1 0 0\n1 3 0\n1 0 1.5\nend\n"
SAVED = {
    "plain.ine": INE,
    "cdd.txt": INE,
    "windows.INE": "\ufeff" + INE.replace("\n", "\r\n\r\n").replace("1.5", "15E-1"),
    "remarks.ine": "linearity 0 * 2 were deleted\n" + INE.replace("0 1 0", "0 1 0 # x >= 0"),
    "wrapped.ine": "begin here\n*x\nbegin\n3 3 integer\n0 1\n0 0\t0 1 3/2\n-1/2 -1\nend\nmaximize\n0 1 1",
    "lrs.ine": "*lrs\nname\nbegin\n***** 3 rational\n 0 1 0\n*note\n 0 0 1\n 3 -1 -2\nend\n*Totals: 3\n",
    "nonnegative.ine": "nonnegative\nbegin\n1 3 rational\n3 -1 -2\nend\n",
    "before.ine": "linearity 1 1\nnonnegative\nbegin\n2 4 rational\n7 0 0 -1\n3 -1 -2 0\nend\n",
    "after.ine": "nonnegative\nbegin\n2 4 rational\n3 -1 -2 0\n7 0 0 -1\nend\nlinearity 1\n2\n",
    "vertices.ext": "V-representation\nbegin\n4 3 real\n1 0 0\n1 3 0\n2 0 3\n1 1 0.1\nend\n",
    "lrs hull.ine": "name\nhull\n" + CORNERS,
    "cdd hull.ine": CORNERS + "hull\n",
    "one line.ine": "name V-representation\n" + CORNERS,
    "titled.ine": "convex hull of three points\n" + INE,
    "titled.ext": "convex hull of three points\n" + CORNERS,
    "remark.ine": "* a convex hull\n" + INE.replace("H-representation", ""),
    "named.ine": "name linearity 1 1\nnonnegative\nbegin\n2 4 rational\n7 0 0 -1\n3 -1 -2 0\nend\n",
    "b first.csv": "b,x,y\n0,-1,0\n0,0,-1\n1.5,0.5,1\n",
    "b between.csv": "name,x,RHS (kg),y,notes\nleft,-1,0,0,\nfloor,0,0,-1,see plan\nslope,0.5,1.5,1,\n",
    "b after labels.txt": "b x y\nleft 0 -1 0\nfloor 0 0 -1\nslope 1.5 0.5 1\n",
    "savetxt.csv": "# b,x,y\n0,-1,0\n0,0,-1\n1.5,0.5,1\n",
    "letters.csv": "a,b,c\n-1,0,0\n0,-1,0\n0.5,1,1.5\n",
    "signs.csv": "-1,0,<=,0\n0,-1,≤,0\n0.5,1,<=,1.5\n",
    "plain.csv": "-1,0,0\n0,-1,0\n0.5,1,1.5\n",
    "german.csv": "\ufeffDreieck;;\r\nx;y;b\r\n-1;0;0\r\n0;-1;0\r\n5,0E-01;1;1,5\r\n;;\r\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_triangle(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    body = read_body(tmp_path / name)
    assert (body.name, body.dimension, body.inradius) == (name, 2, pytest.approx(INRADIUS))


def test_arrays_and_a_separate_right_side(tmp_path):
    np.savez(tmp_path / "plain.npz", A=A, b=B)
    np.savez_compressed(tmp_path / "linprog.npz", A_ub=A[2:], b_ub=B[2:], lb=[0, 0])
    np.save(tmp_path / "Ab.npy", np.column_stack([A, B]))
    np.save(tmp_path / "A.npy", A)
    np.save(tmp_path / "b.npy", B)
    np.savetxt(tmp_path / "A.csv", A, delimiter=",")
    (tmp_path / "column.csv").write_text("0\n0\n1,5\n")
    (tmp_path / "row.csv").write_text("0,0,1.5\n")
    bodies = [read_body(tmp_path / name) for name in ("plain.npz", "linprog.npz", "Ab.npy")]
    for matrix, side in [("A.npy", "b.npy"), ("A.csv", "column.csv"), ("A.npy", "row.csv")]:
        bodies.append(read_body(tmp_path / matrix, rhs=tmp_path / side))
    assert [body.inradius for body in bodies] == pytest.approx([INRADIUS] * 6)


def test_decimals_are_read_exactly():
    text = "begin\n5 4 real\n-0.1 1 0 0\n-0.7 0 1 0\n0.8 -1 -1 0\n0 0 0 1\n1 0 0 -1\nend"
    body = read_cdd(io.StringIO(text), "edge")
    assert (body.dimension, body.notes) == (1, ())


def test_the_command_describes_what_was_read(cli, tmp_path):
    (tmp_path / "flat.ine").write_text(SAVED["before.ine"])
    outcome = cli("body", tmp_path / "flat.ine", "--json", "--plot", tmp_path / "body.svg")
    facts = json.loads(outcome.out)
    assert (facts["ambient_dimension"], facts["dimension"], facts["equalities"]) == (3, 2, 1)
    assert facts["center"] == pytest.approx([INRADIUS, INRADIUS, 7])
    assert "<svg" in (tmp_path / "body.svg").read_text()
    assert "coordinates 1, 2" in cli("body", tmp_path / "flat.ine").out
    assert "rounded coordinates: " in cli("body", tmp_path / "flat.ine", "--round").out
    assert "cube:16" in cli("body").out


def archive(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


BAD_CALLS = [
    ("cube:0", None, "from 1 to 65,536"),
    ("cube:1000000000000", None, "from 1 to 65,536"),
    ("simplex:5000", None, "4,096"),
    ("ball:2.5", None, "like ball:16"),
    ("cube", None, "like cube:16"),
    ("sphere:3", None, "no such file"),
    (".", None, "cannot read"),
    ("cube:2 --rhs b.csv", None, "without --rhs"),
    ("cube:2 --plot body.bmp", None, ".png"),
    ("cube:2 --bits 3", None, "No such option"),
    ("a.ine", "", "no begin"),
    ("a.ine", INE.encode("utf-16"), "not UTF-8"),
    ("a.ine", INE.replace("end", ""), "no end"),
    ("a.ine", INE.replace("3 3", "2 3"), "declares 2 rows of 3 numbers but has 3 rows"),
    ("a.ine", INE.replace("-0.5", ""), "8 numbers"),
    ("a.ine", INE.replace("3 3 real\n", ""), "line 2: begin must be followed"),
    ("a.ine", INE.replace("3 3", "999999999 500"), "the limits are"),
    ("a.ine", INE.replace("1.5", "1e999999999"), "line 6: '1e999999999' has an exponent"),
    ("a.ine", INE.replace("1.5", "1e400"), "1e150"),
    ("a.ine", INE.replace("1.5", "3/0"), "divides by zero"),
    ("a.ine", INE.replace("1.5 -0.5", "1,500 -1"), "'1,500' is not a number"),
    ("a.ine", INE.replace(" ", ";"), "begin must be followed"),
    ("a.ine", INE.replace("1.5", "-1"), "empty"),
    ("a.ine", INE.replace("1.5", "0"), "point"),
    ("a.ine", INE.replace("-0.5", "0.5"), "unbounded"),
    ("a.ine", "linearity 1 4\n" + INE, "row numbers from 1 to 3"),
    ("a.ine", "linearity 2 1\n" + INE, "that many row numbers"),
    ("a.ine", "linearity,1,1\n" + INE, "that many row numbers"),
    ("a.ine", INE + INE, "second body"),
    ("a.ext", "V-representation\nbegin\n2 2 real\n1 0\n0 1\nend", "unbounded"),
    ("a.ext", "V-representation\nbegin\n0 2 real\nend", "empty"),
    ("a.ext", INE.replace("H-representation", ""), "vertices or inequalities"),
    ("a.csv", "1\n2\n", "one column"),
    ("a.csv", "-1,0\n0,-1\n0.5,1\n", "--rhs"),
    ("a.ine", INE + "hull\n", "but also hull"),
    ("a.ine", INE.replace("begin", "hull\nbegin"), "but also hull"),
    ("a.ine", "convex hull of three points\n" + CORNERS, "put V-representation or"),
    ("a.csv", "0,1,2\n1.0,0.0,1.0\n-1.0,0.0,1.0\n0.0,-1.0,1.0\n0.1,1.0,9.0\n", "write its 0 as 0.0"),
    ("a.csv", "name,x,b\nup,1,1\ndown,-1,1\nTotal,0,2\n", "may sum up"),
    ("a.csv", "b,x,b\n1,1,1\n1,-1,1\n", "two columns that may be b"),
    ("a.csv", "b,w,limit\n1,1,1\n1,-1,1\n", "name the right one rhs"),
    ("a.csv", "b,-x\n1,1\n2,-1\n", "b and -A"),
    ("a.csv", "x,y,b\n1,1,one\n-1,1,two\n", "text under 'b'"),
    ("a.txt", "# b is last\n-1 0 0\n0 -1 0\n1 2 3\n", "not in a clear header"),
    ("a.csv", "b,x\nkg,kg\n1,1\n2,-1\n", "directly above"),
    ("a.csv", "1,<=,5\n1,>=,2\n", "marked '>='"),
    ("a.csv", "x,b,sense\n1,5,L\n1,2,G\n", "marked 'G'"),
    ("a.csv", "b,is,x\n5,<=,1\n2,<=,-1\n", "b to the left"),
    ("a.csv", "1,1\n-1,nan\n", "line 2"),
    ("a.csv --rhs a.csv", "1,1.5\n-1,1\n", "one number for each row"),
    ("a.csv --rhs b.csv", "1,1.5\n-1,1\n", "cannot read b.csv"),
    ("a.npy", "1,2", "not a whole NumPy array"),
    ("a.npz", archive(A=A, b=B)[:200], "not a whole .npz"),
    ("a.npz", archive(A=A), "without b"),
    ("a.npz", archive(A=A, b=B, C=A), "array 'C'"),
    ("a.npz", archive(A=np.array(A, object), b=B), "object entries"),
]


@pytest.mark.parametrize(("call", "content", "message"), BAD_CALLS, ids=[case[2] for case in BAD_CALLS])
def test_bad_calls_get_one_line(cli, tmp_path, monkeypatch, call, content, message):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / call.split()[0]).write_bytes(content if isinstance(content, bytes) else content.encode())
    outcome = cli("body", *call.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


PIECES = [*"0123 \n\n,;.-/*e", "", "end", "begin\n", "linearity ", "1e-170", "1e170", "9" * 40, "*****"]
EDITS = st.lists(st.tuples(st.integers(0, 90), st.integers(0, 2), st.sampled_from(PIECES)), max_size=3)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(st.sampled_from([text for text in SAVED.values() if "begin" in text]), EDITS)
def test_a_damaged_file_gives_a_body_or_one_line(text, edits):
    for at, cut, piece in edits:
        text = text[:at] + piece + text[at + cut :]
    try:
        body = read_cdd(io.StringIO(text), "fuzz")
    except InputError as error:
        assert "\n" not in str(error) and "fuzz" in str(error)
    else:
        assert body.contains(body.center) and (body.reach >= 0.999 * body.inradius).all()


def test_every_corpus_file_gets_its_exact_answer(corpus):
    folder = corpus / "polytopes"
    for entry in json.loads((folder / "index.json").read_text()):
        name, *rhs = np.atleast_1d(entry["file"])
        refusal = (
            "declares 10 rows .* 20 rows" * (name == "lrs_kq20_11.ine")
            or "is empty" * entry["empty"]
            or "is unbounded" * (not entry["bounded"])
            or "single point" * (entry["affine_dim"] == 0)
        )
        if refusal:
            with pytest.raises(InputError, match=refusal):
                read_body(folder / name)
            continue
        body = read_body(folder / name, rhs=folder / rhs[0] if rhs else None)
        assert (body.ambient_dimension, body.dimension) == (entry["ambient_dim"], entry["affine_dim"]), name
        assert body.inradius == pytest.approx(entry["chebyshev_radius"], rel=1e-6, abs=0), name
        round_body = body.rounded()
        assert round_body.length < 3 * body.dimension * round_body.inradius, name


def test_the_numbered_header_from_pandas_is_never_a_constraint(tmp_path):
    def read(matrix, side=None):
        (tmp_path / "A.csv").write_text(matrix)
        (tmp_path / "b.csv").write_text(side or "")
        return read_body(tmp_path / "A.csv", rhs=side and tmp_path / "b.csv")

    rows, side = "-1,0\n0,-1\n1,2\n", "0.0\n0\n3\n"
    assert read("0,1\n" + rows, side).inradius == pytest.approx(INRADIUS)
    assert read(rows, "0\n" + side).inradius == pytest.approx(INRADIUS)
    for files in (("0,1\n" + rows, "0\n" + side), ("0,1,2\n-1,0,0\n0,-1,0\n1,2,3\n",)):
        with pytest.raises(InputError, match=r"first row .* is ambiguous"):
            read(*files)
    with pytest.raises(InputError, match="counts the rows"):
        read("0,-1,0,0\n1,0,-1,0\n2,1,2,3\n")


def test_labelled_rows_of_two_files_must_be_in_one_order(tmp_path):
    (tmp_path / "A.csv").write_text("left,-1,0\nfloor,0,-1\nslope,1,2\n")
    (tmp_path / "b.csv").write_text("left,0\nfloor,0\nslope,3\n")
    assert read_body(tmp_path / "A.csv", rhs=tmp_path / "b.csv").inradius == pytest.approx(INRADIUS)
    (tmp_path / "b.csv").write_text("slope,3\nleft,0\nfloor,0\n")
    with pytest.raises(InputError, match="different orders"):
        read_body(tmp_path / "A.csv", rhs=tmp_path / "b.csv")


def test_the_plot_of_a_segment_has_room_around_its_one_length():
    description = describe_body(read_body("cube:1"))
    low, high = plot(description).axes[0].get_ylim()
    assert low < 0.9 * description.inradius < 1.1 * description.inradius < high
