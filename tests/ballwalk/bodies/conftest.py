import numpy as np
import pytest


class Draws:
    """Randomness in which row i does not depend on how many rows there are."""

    def __init__(self, points):
        self.points, self.calls = points, 0

    def _generator(self):
        self.calls += 1
        return np.random.default_rng(self.calls)

    def uniforms(self, columns):
        return self._generator().random((self.points, columns))

    def normals(self, columns):
        return self._generator().standard_normal((self.points, columns))


@pytest.fixture
def draws():
    return Draws


@pytest.fixture
def spread():
    """Points spread over a body, in the user's coordinates."""
    return lambda body, count=1000: body.to_user(np.array(body.center, float) + body.spread(Draws(count)))
