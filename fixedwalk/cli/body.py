"""``fixedwalk body``."""

from __future__ import annotations

from pathlib import Path

import click

from fixedwalk.cli import commands
from fixedwalk.cli.output import emit, output_options

__all__ = ["command"]

_body_option = commands.section("The body")


@commands.command(
    "body",
    module="fixedwalk.ballwalk.bodies.description",
    summary="What shape is this body, and how long does it take to cross?",
    examples=["simplex:8", "polytope.ine --round"],
)
@click.argument("spec", default="cube:16")
@_body_option("--rhs", metavar="FILE", help="The file that holds b, if SPEC holds A alone.")
@_body_option("--round", "rounded", is_flag=True, help="Describe the body after an affine rounding.")
@output_options
def command(spec: str, rhs: str | None, rounded: bool, as_json: bool, plot: Path | None) -> None:
    """Describe a body: its dimension, its inradius and the steps to cross it.

    SPEC is cube:N, ball:N, simplex:N, a cdd or lrs file (.ine, .ext), an .npz file with arrays A and b,
    or a table (.csv, .npy) of the rows of A x <= b with b last. The default is cube:16.
    """
    from fixedwalk.ballwalk.bodies.description import describe_body
    from fixedwalk.ballwalk.bodies.files import read_body

    body = read_body(spec, rhs=rhs)
    emit(describe_body(body.rounded() if rounded else body), as_json, plot)
