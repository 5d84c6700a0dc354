"""The options that describe a walk and a machine, and the objects that they make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fixedwalk.arithmetic.modes import OVERFLOW_MODES, ROUNDING_MODES, SUBNORMALS
from fixedwalk.cli.commands import chain_option, machine_option, options
from fixedwalk.cli.output import emit
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError
from fixedwalk.support.importing import load_object

if TYPE_CHECKING:
    from fixedwalk.questions.runs import Run
    from fixedwalk.runs.machine import Machine

__all__ = [
    "COUNT",
    "SEED",
    "emit_run",
    "machine_from",
    "machine_options",
    "machine_or_native_from",
    "native_options",
    "reference_option",
    "run_options",
    "seed_option",
    "walk_from",
    "walk_options",
]


class _WholeNumber(click.types.IntParamType):
    """A whole number, which may be written like 1e6, 10^6 or 1_000_000."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        base, caret, power = str(value).partition("^")
        try:
            number = float(base) ** (int(power) if caret else 1)
        except (ValueError, ArithmeticError):
            number = 0.5
        if not number.is_integer():
            self.fail(f"{shown(value)} is not a whole number; write one like 1000, 1e6 or 10^6.", param, ctx)
        return int(number)


class _Bits(click.types.IntParamType):
    """A count of fraction bits, which a newcomer may take for the place of a format."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if str(value)[:1].isalpha():
            self.fail(f"{shown(value)} is no count of bits; give a format's name to --format.", param, ctx)
        return int(super().convert(value, param, ctx))


COUNT = _WholeNumber()
SEED = click.IntRange(min=0)

#: The options that `Machine` takes as they are.
_PASSED_ON = (
    "bits",
    "format",
    "rounding",
    "random_bits",
    "overflow",
    "subnormals",
    "accumulator",
    "summation",
    "fused",
    "matmul",
    "membership",
)

walk_options = options(
    chain_option(
        "--chain",
        metavar="SPEC",
        help="Your own chain, as FILE.py:NAME. Or random-walk-metropolis[:N], mala[:N] or unadjusted-langevin[:N] on N "
        "standard normals. Or hit-and-run[:BODY] or coordinate-hit-and-run[:BODY].  [default: the ball walk]",
    ),
    chain_option(
        "--body", metavar="SPEC", help="The ball walk's body: cube:N, ball:N, simplex:N or a file.  [default: cube:16]"
    ),
    chain_option("--rhs", metavar="FILE", help="The b of Ax <= b, if the body's file holds only A."),
    chain_option("--round", "round_body", is_flag=True, help="Walk in coordinates that make a long body round."),
    chain_option("--radius", type=float, help="The radius of a step.  [default: inradius/sqrt(n)]"),
    chain_option(
        "--start",
        metavar="POINT",
        help="spread, center, or a point such as 0.5,0,0.  [default: spread, or a chain's own]",
    ),
)

machine_options = options(
    machine_option("--bits", type=_Bits(), help="Fixed point with this many fraction bits.  [default: 16]"),
    machine_option(
        "--format", metavar="FORMAT", help="In place of --bits: Q8.24, e6m9, bfloat16, float32, exact and so on."
    ),
    machine_option(
        "--row",
        "rows",
        multiple=True,
        metavar="ROW=FORMAT",
        help="Another format for one row, or for the line FILE.py:LINE. It may be given several times.",
    ),
    machine_option(
        "--rounding",
        type=click.Choice(ROUNDING_MODES),
        metavar="MODE",
        help=f"{', '.join(ROUNDING_MODES)}.  [default: nearest-even, or an HLS type's own]",
    ),
    machine_option("--random-bits", type=int, default=32, help="Bits that stochastic rounding draws."),
    machine_option(
        "--overflow",
        type=click.Choice(OVERFLOW_MODES),
        metavar="MODE",
        help=f"{', '.join(OVERFLOW_MODES)}.  [default: saturate; ieee for floats; an HLS type's own]",
    ),
    machine_option("--row-rounding", multiple=True, metavar="ROW=MODE", help="One row's rounding mode."),
    machine_option("--row-overflow", multiple=True, metavar="ROW=MODE", help="One row's overflow mode."),
    machine_option(
        "--subnormals",
        type=click.Choice(SUBNORMALS),
        help="flush turns subnormal numbers into zeros.  [default: the chain's own]",
    ),
    machine_option("--accumulator", metavar="FORMAT", help="The format inside sums, or exact."),
    machine_option(
        "--summation", metavar="ORDER", help="sequential, pairwise or interleaved:K.  [default: the chain's own]"
    ),
    machine_option("--fused", is_flag=True, help="Fuse the products of dot products into their additions."),
    machine_option(
        "--matmul", metavar="FORMAT", help="Round the operands of matrix products first.  [default: the chain's own]"
    ),
    machine_option("--membership", default="exact", metavar="FORMAT", help="The format of the membership test."),
    machine_option(
        "--normal",
        metavar="SAMPLER",
        help="The source of normals: inverse-cdf[:BITS], jax[:BITS], box-muller[:BITS], rounded[:BITS], sum[:TERMS], "
        "table[:BITS], clipped[:LIMIT], shifted[:BY], scaled[:BY], exact, file:PATH or MODULE:FUNCTION.  "
        "[default: inverse-cdf, or JAX's own]",
    ),
    machine_option(
        "--uniform",
        metavar="SAMPLER",
        help="The source of uniforms: grid[:BITS], midpoints[:BITS], rounded[:BITS], modulo[:MODULUS,BITS], "
        "tilted[:BY], exact, file:PATH or MODULE:FUNCTION.  [default: grid]",
    ),
)

native_options = options(
    machine_option("--native", is_flag=True, help="Run the step by its own library. Only --format then applies."),
    machine_option("--device", metavar="KIND", help="For --native: cpu or gpu.  [default: the library's choice]"),
)

seed_option = click.option("--seed", type=SEED, metavar="N", default=0, help="The same seed gives the same result.")

run_options = options(
    seed_option,
    click.option("--workers", type=int, default=1, help="Threads. They do not change the result."),
)

reference_option = click.option(
    "--reference",
    type=click.Choice(["auto", "mpmath"]),
    default="auto",
    help="The ideal side's arithmetic. auto checks some steps in mpmath, and mpmath takes them all there.",
)


def walk_from(settings: Mapping[str, Any]) -> Any:
    """Build the walk that `walk_options` describe."""
    start = _start_from(settings["start"])
    if settings["chain"] is not None:
        from fixedwalk.cli.chain_specs import chain_from

        _refuse_ball_options(settings)
        return chain_from(settings["chain"], start)

    from fixedwalk.ballwalk.bodies.files import read_body
    from fixedwalk.ballwalk.walk import BallWalk

    body = read_body("cube:16" if settings["body"] is None else settings["body"], rhs=settings["rhs"])
    if settings["round_body"]:
        body = body.rounded()
    return BallWalk(body, radius=settings["radius"], start=start or "spread")


def _refuse_ball_options(settings: Mapping[str, Any]) -> None:
    given = [f"--{name}" for name in ("body", "radius", "rhs") if settings[name] is not None]
    if settings["round_body"]:
        given.append("--round")
    if given:
        raise InputError(
            f"{given[0]} is for the ball walk, which --chain replaces; give one or the other, "
            "or a body like --chain hit-and-run:cube:8."
        )


def _start_from(text: str | None) -> Any:
    if text is None or text in ("spread", "center"):
        return text
    from fixedwalk.files.numerals import exact_number

    try:
        return [exact_number(part.strip()) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--start {shown(text)} is no point; give spread, center or numbers like 0.5,0.") from None


def _by_row(option: str, texts: Iterable[str], example: str) -> dict[str, Any]:
    """Return what the uses of an option such as ``--row`` give each row. A count of bits becomes a number."""
    found: dict[str, Any] = {}
    for text in texts:
        name, equals, spec = (part.strip() for part in text.partition("="))
        if not equals:
            what = "format" if option == "row" else "mode"
            raise InputError(f"--{option} {shown(text)} has no {what}; write it like {example}.")
        is_bits = option == "row" and spec.removeprefix("-").isdecimal()
        found["Phi" if name in ("Φ", "phi") else name] = int(spec) if is_bits else spec
    return found


def machine_from(settings: Mapping[str, Any]) -> Machine:
    """Build the machine that `machine_options` describe."""
    from fixedwalk.runs.machine import Machine

    if (settings["format"] or "").isdecimal():
        raise InputError(
            f"--format {settings['format']} is no format; "
            "give a name such as float16, or give a count of fraction bits to --bits."
        )
    samplers = {law: _sampler_from(settings[law], law) for law in ("normal", "uniform") if settings[law] is not None}
    return Machine(
        rows=_by_row("row", settings["rows"], "R=Q16.16 or R=20"),
        row_rounding=_by_row("row-rounding", settings["row_rounding"], "Y=stochastic"),
        row_overflow=_by_row("row-overflow", settings["row_overflow"], "Y=wrap"),
        **samplers,
        **{name: settings[name] for name in _PASSED_ON},
    )


def machine_or_native_from(settings: Mapping[str, Any]) -> Any:
    """Do as `machine_from` for a command that has `native_options` too."""
    from fixedwalk.runs.machine import Machine
    from fixedwalk.runs.native import Native

    if not (settings["native"] or settings["device"]):
        return machine_from(settings)
    if machine_from({**settings, "format": None}) != Machine():
        raise InputError("--native runs the step as it is written; of the machine's options, give only --format.")
    return Native(format=settings["format"], device=settings["device"])


def _sampler_from(spec: str, law: str) -> Any:
    """Load a user's generator if `spec` names one. Only the command line runs code that a string names."""
    from fixedwalk.samplers.catalog import SAMPLER_NAMES

    home, _, name = spec.rpartition(":")
    ours = spec.partition(":")[0] in (*SAMPLER_NAMES[law], "file")
    names_code = bool(home) and name[:1].isidentifier()
    return load_object(spec) if names_code and not ours else spec


def emit_run(result: Run, as_json: bool, plot: Path | None) -> None:
    """Print a run. A frozen one ends with exit status 2, after its JSON if that was asked for."""
    if not result.frozen:
        emit(result, as_json, plot)
        return
    if as_json:
        emit(result, as_json, plot=None)
    raise InputError(f"the chain is frozen, because {result.cause}.")
