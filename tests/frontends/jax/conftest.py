import pytest

pytest.importorskip("blackjax")
pytest.importorskip("numpyro")
