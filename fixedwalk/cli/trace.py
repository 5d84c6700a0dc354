"""``fixedwalk trace``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fixedwalk.cli import commands
from fixedwalk.cli import settings as shared
from fixedwalk.cli.commands import output_option, question_option
from fixedwalk.cli.output import output_options
from fixedwalk.cli.output_files import writable
from fixedwalk.support.progress import progress_bar

__all__ = ["command"]


@commands.command(
    "trace",
    module="fixedwalk.questions.trace",
    summary="How large is the error of one step, row by row?",
    examples=["--body cube:16 --bits 16", "--chain mala:8 --format float16 --dump trials.npz"],
)
@shared.walk_options
@shared.machine_options
@question_option("--trials", type=shared.COUNT, help="Independent steps.  [default: 100000, or fewer if they are slow]")
@question_option("--warmup", type=shared.COUNT, help="With --chain, the steps before each trial.  [default: 100]")
@output_option(
    "--dump",
    metavar="FILE",
    callback=writable(".npz", ".hex"),
    help="Save every trial's inputs and rows: FILE.npz for NumPy, or FILE.hex for $readmemh.",
)
@output_option("--show", type=int, metavar="K", help="Print trial K, counted from 0, in full.")
@shared.reference_option
@shared.run_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, **settings: Any) -> None:
    """Measure the error of each row of one step."""
    from fixedwalk.questions.trace import trace

    own = {name: settings[name] for name in ("trials", "warmup", "dump", "show", "reference", "workers")}
    with progress_bar("trials") as progress:
        result = trace(shared.walk_from(settings), shared.machine_from(settings), rng=seed, progress=progress, **own)
    shared.emit_run(result, as_json, plot)
