"""``fixedwalk sample``."""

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
    "sample",
    module="fixedwalk.questions.sample",
    summary="What does the chain draw on this machine, bit for bit?",
    examples=["--body ball:3 --format float16 --steps 1e5 --out draws.csv"],
)
@shared.walk_options
@shared.machine_options
@shared.native_options
@question_option("--steps", type=shared.COUNT, help="Steps in a chain.  [default: 10000, or fewer if they are slow]")
@question_option("--chains", type=shared.COUNT, default=1, help="Independent chains.")
@question_option("--thin", type=shared.COUNT, default=1, help="Keep one state in so many.")
@output_option("--out", metavar="FILE", callback=writable(".npy", ".csv"), help="Save the draws, as .npy or .csv.")
@shared.run_options
@output_options
def command(as_json: bool, plot: Path | None, seed: int, out: Path | None, **settings: Any) -> None:
    """Run the implemented chain alone, bit for bit."""
    from fixedwalk.questions.sample import sample

    own = {name: settings[name] for name in ("steps", "chains", "thin", "workers")}
    with progress_bar("steps") as progress:
        result = sample(
            shared.walk_from(settings), shared.machine_or_native_from(settings), rng=seed, progress=progress, **own
        )
    if out is not None and not result.frozen:
        result.save(out)
    shared.emit_run(result, as_json, plot)
