"""``fixedwalk regimes``: the counterexamples, measured."""

from __future__ import annotations

from pathlib import Path

from fixedwalk.cli import commands
from fixedwalk.cli.commands import question_option
from fixedwalk.cli.output import emit, output_options

__all__ = ["command"]


@commands.command(
    "regimes",
    module="fixedwalk.finite.regimes",
    summary="How fast does the tolerable step error fall with the mixing time?",
    examples=["--plot regimes.png"],
)
@question_option("--epsilon", default=0.1, help="How far the limit must move to count as harmed: 0.01 to 0.12.")
@question_option("--sizes", default=5, help="How many chains of each family to take, from 2 to 7.")
@output_options
def command(epsilon: float, sizes: int, as_json: bool, plot: Path | None) -> None:
    """Show how the tolerable step error falls with the mixing time.

    It falls linearly, quadratically or exponentially, in the theorem's three regimes.
    """
    from fixedwalk.finite.regimes import regimes
    from fixedwalk.support.progress import progress_bar

    with progress_bar("measuring") as progress:
        result = regimes(epsilon=epsilon, sizes=sizes, progress=progress)
    emit(result, as_json, plot)
