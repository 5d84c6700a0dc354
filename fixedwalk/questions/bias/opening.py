"""From the options that `bias`, `blame` and `required_bits` share to studies."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from fixedwalk.files.journals import open_for_adding
from fixedwalk.questions.bias.batches import Batches
from fixedwalk.questions.bias.kept_runs import KeptRuns
from fixedwalk.questions.bias.question import check_question
from fixedwalk.questions.bias.study import Study
from fixedwalk.questions.executors import open_executor
from fixedwalk.questions.kinds.native import NativeKind
from fixedwalk.questions.runs import kind_of, make_job, subject_of
from fixedwalk.support.checks import Option, check_real
from fixedwalk.support.errors import InputError

__all__ = ["OF_QUESTION", "Studies", "check_keywords", "open_studies"]

#: The options that say what is asked, and those that say how the runs are taken.
OF_QUESTION = tuple(inspect.signature(check_question).parameters)[1:]
_OF_RUNS = ("reference", "rng", "workers", "progress", "seconds", "out", "executor")


@dataclass(frozen=True)
class Studies:
    """Studies of one chain that share a question, a seed, a time limit and a file."""

    walk: Any
    batches: Batches
    options: Mapping[str, Any]

    def of(self, template: Any, *, persistent: bool = False) -> Study:
        """Check the chain and the question, and run the pilot."""
        kind = subject_of(self.walk, template)
        question = check_question(kind.engine(template).dimension, **self.options)
        question = dataclasses.replace(question, adapting_steps=getattr(self.walk, "adapting_steps", 0))
        if isinstance(kind, NativeKind) and kind.no_ideal and question.against is None:
            try:
                if self.walk.library == "NumPy":
                    kind.simulate_ideal()
                else:
                    question = dataclasses.replace(question, against=kind_of(self.walk).walk)
            except InputError as error:
                raise InputError(
                    f"this step has no ideal side, since {kind.no_ideal}; give ",
                    Option("against"),
                    f" a reference chain or known values. Nor can it be simulated: {error}",
                ) from error
        return Study(kind, template, question, self.batches, persistent=persistent)


def check_keywords(function: str, options: Mapping[str, Any]) -> None:
    """Refuse one that `bias` does not take, as Python would for the function that was called."""
    for name in options:
        if name not in (*OF_QUESTION, *_OF_RUNS):
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


@contextmanager
def open_studies(walk: Any, options: Mapping[str, Any]) -> Iterator[Studies]:
    """Open the executor and the file that some options of `bias` name. Without a seed, a file's own is used."""
    rng, seconds, out = (options.get(name) for name in ("rng", "seconds", "out"))
    job = make_job(rng, options.get("reference", "auto"), options.get("workers"), options.get("progress"))
    seconds = None if seconds is None else check_real("seconds", seconds, above=0)
    with ExitStack() as stack:
        executor, kept = stack.enter_context(open_executor(options.get("executor"))), None
        if out is not None:
            kept = KeptRuns(*stack.enter_context(open_for_adding(out, "verdict")))
            job = job.with_seed(kept.seed) if rng is None and kept.seed is not None else job
            kept.begin(job.seed)
        asked = {name: value for name, value in options.items() if name in OF_QUESTION}
        yield Studies(walk, Batches(job, seconds, executor, kept), asked)
