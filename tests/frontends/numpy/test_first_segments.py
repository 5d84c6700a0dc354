"""Steps that do something unusual before they have computed anything."""

import numpy as np
import pytest
from program_runs import draws

from fixedwalk.support.errors import InputError


def test_a_step_may_decide_before_it_rounds_anything():
    found = draws(lambda x, rng: x + 1 if rng.integers(2) else x - 1, 0.0, chains=40)
    assert set(found.ravel()) == {-1, 1}


def test_an_error_in_numpys_compiled_code_names_the_users_line():
    with pytest.raises(InputError, match=r"^test_first_segments.py:\d+: ValueError"):
        draws(lambda x, rng: x + np.random.default_rng(0).gamma(-1), 0.0)
