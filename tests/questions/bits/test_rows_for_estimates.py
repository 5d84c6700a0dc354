"""`per_row` with the goal of right estimates, against the variance that a rounded table has in closed form."""

import numpy as np

import fixedwalk as fw

TABLE = np.array([-1.3, -0.45, 0.45, 1.3])
OPTIONS = {"goal": "estimates", "per_row": True, "warmup": 10, "steps": 40, "effort": 1e7, "rng": 0}
LIMIT = 0.05


def step(x, rng):
    with fw.rows("table"):
        entry = fw.data(TABLE)[rng.integers(4, size=x.shape)] * 1.0
    return 0.5 * x + entry / 64


def square_bias(bits):
    """The bias of x², in its standard deviations, from rounding the table alone."""
    variance, fourth = np.mean(TABLE**2) / 0.75, (np.mean(TABLE**4) - 3 * np.mean(TABLE**2) ** 2) / (1 - 0.5**4)
    rounded = np.round(TABLE * 2**bits) / 2**bits
    return abs(np.mean(rounded**2) / 0.75 - variance) / np.sqrt(fourth + 2 * variance**2)


def test_a_table_gets_the_least_width_that_keeps_the_estimates():
    squares = {"quantities": {"square": lambda x: x**2}, "coordinates": False}
    found = fw.required_bits(fw.Chain(step, [0.0]), **squares, **OPTIONS)
    rows = found.per_row
    assert square_bias(rows.alone["table"]) < LIMIT < square_bias(rows.alone["table"] - 1)
    assert square_bias(rows.bits["table"]) < LIMIT
    assert rows.bits["table"] <= rows.bits["Y"] - 3 and rows.widest_row != "table"
    assert fw.bias(fw.Chain(step, [0.0]), rows.machine, warmup=10, steps=40, rng=1, **squares).verdict == "enough"
    assert "row by row" in " ".join(str(found).split()) and found.to_dict()["per_row"]["bits"] == rows.bits


def test_rows_with_widths_of_their_own_are_left_alone():
    rows = fw.required_bits(fw.Chain(step, [0.0]), fw.Machine(rows={"Y": 20}), **OPTIONS).per_row
    assert "table" in rows.bits and "Y" not in rows.bits and rows.machine.rows["Y"] == 20
