"""Fixtures for the audits' tests."""

import pytest

from fixedwalk.audits import structure


@pytest.fixture
def short_lags(request, monkeypatch):
    """Spare quick tests of other things the search for recurrences at long lags, which is half of a small audit."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(structure, "_LONGEST_LAG", 64)
