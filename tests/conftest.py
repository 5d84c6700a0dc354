import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from fixedwalk.cli.main import run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside data, which is not part of the project."""
    if not os.environ.get("FIXEDWALK_CORPUS"):
        pytest.skip("set FIXEDWALK_CORPUS to a folder of outside data")
    return Path(os.environ["FIXEDWALK_CORPUS"])


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(keepends=True) if "compiling for this machine" not in line]
        return Outcome(status, out, "".join(lines))

    return call
