"""A machine prints as the call that makes it, and a format given in its place is told how to become one."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest

import fixedwalk as fw
from fixedwalk.samplers.tables import Table

CALLS = [
    "Machine(bits=16)",
    "Machine(bits=0, rounding='nearest-even')",
    "Machine(format='e5m10', rows={'model.py:3': 'binary32', 'R': 20, 'Y': 'exact'}, accumulator='float32')",
    "Machine(format='ap_fixed<16,4>')",
    "Machine(format='ap_fixed<16,4,AP_RND,AP_SAT>', membership='Q4.4')",
    "Machine(bits=9, format='exact', normal='box-muller:12', uniform='midpoints')",
    "Machine(bits=8, rounding='stochastic', overflow='wrap', random_bits=4, summation='pairwise', fused=True)",
    "Machine(format='float16', subnormals='flush', row_rounding={'Y': 'up'}, row_overflow={'R': 'saturate'})",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_machine_prints_as_its_call(call):
    machine = eval(call, {"Machine": fw.Machine})
    assert repr(machine) == repr(dataclasses.replace(machine)) == repr(pickle.loads(pickle.dumps(machine))) == call


def test_a_sampler_that_no_name_makes_prints_as_itself():
    table = Table([-1, 1])
    assert repr(fw.Machine(normal=table)) == f"Machine(bits=16, normal={table!r})"


@pytest.mark.parametrize(
    ("given", "name"), [("bfloat16", "bfloat16"), (np.float32, "float32"), ("exact", "exact"), (16, "float16")]
)
def test_a_format_in_place_of_a_machine_is_shown_its_keyword(given, name):
    remedy = rf"Machine\(format='{name}'\)\.$"
    with pytest.raises(fw.InputError, match=remedy):
        fw.bias(fw.BallWalk(fw.cube(2)), given)
    with pytest.raises(fw.InputError, match=remedy):
        fw.Machine(given)


def test_the_signature_still_lists_the_settings():
    assert list(inspect.signature(fw.Machine).parameters)[:2] == ["bits", "format"]
