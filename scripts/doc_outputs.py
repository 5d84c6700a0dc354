"""Run the examples on pages of the manual, and write their real output into the pages.

    python scripts/doc_outputs.py README.md docs/tutorial.md

tests/project/test_docs.py runs the same examples, and fails if a page shows anything else. A page's blocks run in
order, in an empty folder. A block's language says what is done with it:

python    It is run, and shares its names with the page's other blocks. If its first line is a comment such as
          ``# model.py``, it is saved under that name and imported instead.
sh        Each line is a ``fixedwalk`` command, and is run. It must succeed, or end in a comment: ``# exits with 1``.
text      The output of the python or sh block before it, under the same heading. In an excerpt, a line of ``...``
          stands for any lines, and `` ...`` at the end of a line for the rest of that line.
bash      Commands that are not run. No output may be shown for them.
verilog   tests/project/test_verilog.py runs it.

An excerpt is chosen by hand, so one that no longer matches is reported and left as it is.
"""

import argparse
import contextlib
import importlib
import io
import linecache
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fixedwalk.cli.main import run
from fixedwalk.files.output import whole_file

FENCED = re.compile(r"^```(?P<language>.*)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)
STRAY_FENCE = re.compile(r"^[ >]*(```|~~~)", re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
FILE_NAME = re.compile(r"# (\w+)\.py\n")
EXIT_STATUS = re.compile(r"# exits with (\d+)")

RUN = ("python", "sh")
NOT_RUN = ("bash", "verilog")


class PageError(Exception):
    """A page breaks the rules above, or one of its commands ends with the wrong status."""


@dataclass(frozen=True)
class Block:
    """A fenced block. `start` and `end` are the places of its body in the page, and `line` is that of its fence."""

    language: str
    body: str
    start: int
    end: int
    line: int


@dataclass
class Example:
    """A block that is run, and the block that shows its output if there is one."""

    code: Block
    shown: Block | None = None


@dataclass(frozen=True)
class Mismatch:
    """An output block, and the different text that its example printed."""

    shown: Block
    printed: str

    def __str__(self) -> str:
        return f"line {self.shown.line} shows\n\n{self.shown.body}\nbut the example prints\n\n{self.printed}"


def read_blocks(page: str) -> Iterator[Block]:
    if STRAY_FENCE.search(FENCED.sub("", page)):
        raise PageError("a fence is indented, quoted, unclosed or made of tildes, so its block would not be checked.")
    for found in FENCED.finditer(page):
        line = page.count("\n", 0, found.start()) + 1
        yield Block(found["language"], found["body"], found.start("body"), found.end("body"), line)


def read_examples(page: str) -> list[Example]:
    """Pair each block that is run with its output, and refuse any block that would go unchecked."""
    examples: list[Example] = []
    previous = None
    for block in read_blocks(page):
        if block.language in RUN:
            examples.append(Example(block))
        elif block.language == "text":
            if previous is None or previous.language not in RUN or HEADING.search(page, previous.end, block.start):
                raise PageError(f"line {block.line}: this output follows no python or sh block under its heading.")
            if set(block.body.split()) == {"..."}:
                raise PageError(f"line {block.line}: this excerpt shows nothing.")
            examples[-1].shown = block
        elif block.language not in NOT_RUN:
            raise PageError(f"line {block.line}: give this block a language among text, {', '.join(RUN + NOT_RUN)}.")
        previous = block
    return examples


def is_excerpt(shown: str) -> bool:
    return any(line == "..." or line.endswith(" ...") for line in shown.splitlines())


def matches(shown: str, printed: str) -> bool:
    """Tell whether an output block is the printed text, or an excerpt of it."""
    pattern = ""
    for line in shown.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*"
        elif line.endswith(" ..."):
            pattern += re.escape(line.removesuffix("...")) + r".*\n"
        else:
            pattern += re.escape(line) + r"\n"
    return re.fullmatch(pattern, printed) is not None


def run_commands(block: Block) -> None:
    for command in block.body.replace("\\\n", " ").splitlines():
        words = shlex.split(command, comments=True)
        if not words:
            continue
        if words[0] != "fixedwalk":
            raise PageError(f"line {block.line}: {words[0]} cannot be run here; put it in a bash block.")

        with contextlib.redirect_stderr(io.StringIO()) as errors:
            status = run(words[1:])
        stated = EXIT_STATUS.search(command)
        if status != (int(stated[1]) if stated else 0):
            raise PageError(f"line {block.line}: `{command}` exits with {status}.\n{errors.getvalue()}")
        # A refusal is the last line on standard error. A notice that kernels are compiling may come before it.
        if status == 2:
            print(errors.getvalue().splitlines()[-1])


def run_python(block: Block, names: dict[str, object]) -> None:
    named = FILE_NAME.match(block.body)
    if named is None:
        exec(compile(block.body, f"example-{block.line}.py", "exec"), names)
        return

    module = named[1]
    path = Path(f"{module}.py")
    if path.exists():
        raise PageError(f"line {block.line}: the page has saved {path} already; choose another name.")
    path.write_text(block.body, "utf-8")
    importlib.invalidate_caches()
    importlib.import_module(module)


@contextlib.contextmanager
def empty_folder() -> Iterator[None]:
    """Work in a new folder whose files can be imported, and forget them afterwards."""
    search_path = list(sys.path)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.path.insert(0, folder)
        try:
            yield
        finally:
            sys.path[:] = search_path
            for path in Path(folder).glob("*.py"):
                sys.modules.pop(path.stem, None)
            linecache.clearcache()


def find_mismatches(page: str) -> list[Mismatch]:
    """Run a page's examples, and return the output blocks that differ from what is printed."""
    mismatches = []
    names: dict[str, object] = {"__name__": "example"}
    with empty_folder():
        for example in read_examples(page):
            with contextlib.redirect_stdout(io.StringIO()) as output:
                if example.code.language == "sh":
                    run_commands(example.code)
                else:
                    run_python(example.code, names)
            printed = "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())
            if example.shown is not None and not matches(example.shown.body, printed):
                mismatches.append(Mismatch(example.shown, printed))
    return mismatches


def refresh(path: Path) -> list[Mismatch]:
    """Write the real outputs into a page, and return its stale excerpts. If an example fails, nothing is written."""
    page = path.read_text("utf-8")
    mismatches = find_mismatches(page)
    if path.read_text("utf-8") != page:
        raise PageError(f"{path} was edited while its examples ran; run them again.")

    refreshed = page
    for mismatch in reversed(mismatches):
        if not is_excerpt(mismatch.shown.body):
            refreshed = refreshed[: mismatch.shown.start] + mismatch.printed + refreshed[mismatch.shown.end :]
    if refreshed != page:
        with whole_file(path) as file:
            file.write(refreshed.encode("utf-8"))
        print(f"{path}: rewritten; read the prose around its outputs again.")
    return [mismatch for mismatch in mismatches if is_excerpt(mismatch.shown.body)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="+", type=Path)
    status = 0
    for path in parser.parse_args().pages:
        try:
            problems = refresh(path)
        except PageError as error:
            problems = [error]
        for problem in problems:
            print(f"{path}: {problem}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
