"""Formats that are not read are named, and the advice on each gives the right body."""

import gzip
import math
from pathlib import Path

import pytest
from scipy.io import savemat

from fixedwalk.ballwalk.bodies.files import read_body
from fixedwalk.support.errors import InputError

# 1 <= x + y <= 4, x - y >= 0, x = z, 0 <= x <= 3 and y >= 0.
MPS = """\
NAME          PLAN
ROWS
 N  COST
 L  BAND
 G  ORDER
 E  LINK
COLUMNS
    X         COST      1              BAND      1
    X         ORDER     1              LINK      1
    Y         BAND      1              ORDER     -1
    Z         LINK      -1
RHS
    RHS       BAND      4
RANGES
    RNG       BAND      3
BOUNDS
 UP BND       X         3
 FR BND       Z
ENDATA
"""
LP = """\
Minimize
 cost: x + y + z
Subject To
 x + y <= 4
 x + y >= 1
 x - y >= 0
 x - z = 0
Bounds
 x <= 3
 z free
End
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(name, content=None):
    if content is not None:
        Path(name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    with pytest.raises(InputError) as caught:
        read_body(name)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def converted(name, content=None):
    exec(refusal(name, content).partition("Python writes: ")[2], {})
    return read_body(f"{name}.npz")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.xml", '<?xml version="1.0"?>\n<sbml level="3">\n<model id="m"/>\n</sbml>\n', "SBML model"),
        ("m.xml.gz", "<sbml/>", "SBML model"),
        ("m.json", '{\n"metabolites":[\n{"id":"a","charge":0}],\n"reactions":[]}', "COBRA model in JSON"),
        ("m.yml", "!!omap\n- metabolites:\n  - !!omap\n    - charge: 0\n", "COBRA model in YAML"),
        ("plan", MPS, "MPS format"),
        ("plan.lp", LP, "LP format"),
        ("p.ieq", "DIM = 1\n\nINEQUALITIES_SECTION\n( 1) x1 <= 1\n( 2) x1 >= 0\nEND\n", "PORTA file of inequalities"),
        ("p.poi", "DIM = 1\r\n\r\nCONV_SECTION\r\n0\r\n1/2\r\nEND\r\n", "PORTA file of points"),
    ],
    ids=lambda value: value[:12],
)
def test_the_format_is_named(name, content, words):
    assert words in refusal(name, content)


def test_a_matlab_file_is_named():
    savemat("m.mat", {"A": [[1], [-1]], "b": [1, 1]})
    assert "scipy.io.loadmat" in refusal("m.mat")


@pytest.mark.parametrize(("name", "content"), [("it's {a} plan.mps", MPS), ("plan.lp", LP)], ids=["MPS", "LP"])
def test_the_advice_converts_a_linear_program(name, content):
    pytest.importorskip("highspy")
    body = converted(name, content)
    assert (body.ambient_dimension, body.dimension) == (3, 2)

    def holds(x, y):
        return body.contains(body.from_user([x, y, x]))

    assert holds(2, 1) and holds(0.75, 0.5)
    assert not any(holds(*point) for point in [(0.5, 0.25), (2.5, 2), (1, 1.5), (3.25, 0.5), (2, -0.25)])


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("m.xml", "write_sbml_model"),
        ("m.json", "save_json_model"),
        ("m.yml", "save_yaml_model"),
        ("m.mat", "save_matlab_model"),
    ],
)
def test_the_advice_converts_a_metabolic_model(name, writer):
    cobra = pytest.importorskip("cobra")
    model = cobra.Model("pipe")
    sugar = cobra.Metabolite("sugar", compartment="c")
    for reaction_id, change, most in (("uptake", 2, 10), ("use", -1, 4)):
        reaction = cobra.Reaction(reaction_id, lower_bound=0, upper_bound=most)
        reaction.add_metabolites({sugar: change})
        model.add_reactions([reaction])
    getattr(cobra.io, writer)(model, name)
    # The fluxes lie on the segment from (0, 0) to (2, 4).
    assert converted(name).inradius == pytest.approx(math.hypot(2, 4) / 2)
