"""``fixedwalk chain``: the theorem's bound and the true distance for two finite chains."""

from __future__ import annotations

from pathlib import Path

import click

from fixedwalk.cli import commands
from fixedwalk.cli.commands import chain_option, question_option
from fixedwalk.cli.output import emit, output_options

__all__ = ["command"]


def _indices(text: str) -> list[int]:
    try:
        return [int(index) for index in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("give whole numbers with commas between them, such as 0,2,4.") from None


@commands.command(
    "chain",
    module="fixedwalk.finite.compare",
    summary="How far does a perturbed finite chain end from the ideal one?",
    examples=["P.csv Q.csv", "P.csv --bits 8"],
)
@click.argument("ideal", metavar="P")
@click.argument("perturbed", metavar="[Q]", required=False)
@chain_option("--distances", metavar="FILE", help="The metric on P's states.  [default: 1 between any two]")
@question_option("--lambda", "lam", default=1.0, help="The distance that weighs as much as a probability of 1.")
@question_option("--epsilon", default=0.01, help="The distance from P's stationary law that is wanted.")
@chain_option("--states", type=_indices, metavar="0,2,4", help="Which of P's states Q has, counting from 0.")
@chain_option("--bits", type=int, help="In place of Q: round P to this many fraction bits.")
@chain_option(
    "--method",
    type=click.Choice(["nearest", "cumulative"]),
    help="How --bits rounds a row: to the nearest row, or as sampling by its running sums does.  [default: nearest]",
)
@output_options
def command(
    ideal: str,
    perturbed: str | None,
    distances: str | None,
    lam: float,
    epsilon: float,
    states: list[int] | None,
    bits: int | None,
    method: str | None,
    as_json: bool,
    plot: Path | None,
) -> None:
    """Compare a finite chain P with a perturbed copy Q.

    P and Q are transition matrices, as text or .npy, whose rows sum to 1. Tables that name their states
    are matched by name.
    """
    if (perturbed is None) == (bits is None):
        raise click.UsageError("give either a perturbed chain Q or --bits to round P to, but not both.")

    from fixedwalk.finite.compare import compare_chains
    from fixedwalk.support.progress import progress_bar

    with progress_bar("comparing") as progress:
        result = compare_chains(
            ideal,
            perturbed,
            distances,
            lam,
            states=states,
            bits=bits,
            method=method,
            epsilon=epsilon,
            progress=progress,
        )
    emit(result, as_json, plot)
