"""The manual's examples print what it shows, and its links lead somewhere.

scripts/doc_outputs.py has the rules for a page's blocks, and rewrites outputs that have changed.
"""

import re
from pathlib import Path

import pytest
from doc_outputs import FENCED, HEADING, PageError, find_mismatches, refresh

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
LINK = re.compile(r"\]\((?!https?:)(?P<file>[\w./-]*)(?:#(?P<anchor>[^)]*))?\)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in HEADING.findall(prose(page))}


def broken_links(page):
    broken = []
    for link in LINK.finditer(prose(page)):
        target = page.parent / link["file"] if link["file"] else page
        if not target.exists() or (link["anchor"] and link["anchor"] not in anchors(target)):
            broken.append(link[0])
    return broken


def fenced(language, *lines):
    return "\n".join([f"```{language}", *lines, "```", "", ""])


@each_page
def test_a_page_shows_what_its_examples_print(page):
    text = page.read_text("utf-8")
    if re.search(r"^import .*\b(jax|numpyro)\b", text, re.MULTILINE):
        pytest.importorskip("numpyro")
    if "import torch" in text:
        pytest.importorskip("torch")
    mismatches = find_mismatches(text)
    assert not mismatches, "\n".join([*map(str, mismatches), "scripts/doc_outputs.py rewrites a page's outputs."])


@each_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []
    assert page == README or f"(docs/{page.name})" in README.read_text("utf-8")


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    links = "[a](#bias-how-far) [b](page.md#bias-how-far) [c](page.md#comment) [d](#gone) [e](gone.md)"
    page.write_text(f"## `bias`: how far?\n\n{fenced('python', '# comment')}{links}")
    assert broken_links(page) == ["](page.md#comment)", "](#gone)", "](gone.md)"]


COUNTING = fenced("python", "print('one 1.5', 'two', 'three', sep='\\n')")


@pytest.mark.parametrize(
    ("shown", "right"),
    [
        (["one 1.5", "two", "three"], True),
        (["...", "two", "..."], True),
        (["one ...", "...", "three"], True),
        (["one 1.6", "two", "three"], False),
        (["one 1.5", "two"], False),
        (["two", "..."], False),
        (["...", "three", "...", "two", "..."], False),
        (["one ...", "three"], False),
        (["on. ...", "..."], False),
        ([], False),
    ],
)
def test_only_the_real_output_or_an_excerpt_passes(shown, right):
    assert (find_mismatches(COUNTING + fenced("text", *shown)) == []) == right


def test_a_commands_output_is_compared_too():
    refused = fenced("sh", "fixedwalk nonsense  # exits with 2")
    assert not find_mismatches(refused + fenced("text", "fixedwalk: No such command ..."))
    assert find_mismatches(fenced("sh", "fixedwalk --version") + fenced("text", "fixedwalk, version 0"))


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        (fenced("text", "one"), "follows no python or sh block"),
        (COUNTING + "## Another subject\n" + fenced("text", "one"), "follows no python or sh block"),
        (COUNTING + fenced("text", "one ...", "...") + fenced("text", "one"), "follows no python or sh block"),
        (COUNTING + fenced("bash", "ls") + fenced("text", "one"), "follows no python or sh block"),
        (COUNTING + fenced("text", "..."), "shows nothing"),
        (COUNTING + fenced("", "one"), "give this block a language"),
        (COUNTING + fenced("console", "one"), "give this block a language"),
        (COUNTING + "  ```text\n  one\n  ```\n", "a fence is indented"),
        (fenced("sh", "pip install ."), "put it in a bash block"),
        (fenced("sh", "fixedwalk nonsense"), "exits with 2"),
        (fenced("sh", "fixedwalk --version  # exits with 1"), "exits with 0"),
        (2 * fenced("python", "# model.py"), "saved model.py already"),
    ],
)
def test_a_block_that_would_go_unchecked_is_refused(page, complaint):
    with pytest.raises(PageError, match=complaint):
        find_mismatches(page)


def test_a_named_block_is_a_file_of_its_own_page():
    use = fenced("python", "import model", "print(model.size, model.step.__code__.co_firstlineno)")
    for size in (1, 2):
        saved = fenced("python", "# model.py", f"size = {size}", "def step(): pass")
        assert not find_mismatches(saved + use + fenced("text", f"{size} 3"))


def test_refreshing_rewrites_whole_outputs_and_reports_stale_excerpts(tmp_path):
    page = tmp_path / "page.md"
    excerpt = COUNTING + fenced("text", "...", "four")
    page.write_text(COUNTING + fenced("text") + excerpt + COUNTING + fenced("text", "old"))
    stale = refresh(page)

    whole = COUNTING + fenced("text", "one 1.5", "two", "three")
    assert page.read_text() == whole + excerpt + whole
    assert [mismatch.shown.body for mismatch in stale] == ["...\nfour\n"]


def test_refreshing_leaves_a_page_alone_if_an_example_fails(tmp_path):
    page = tmp_path / "page.md"
    text = COUNTING + fenced("text", "old") + fenced("python", "1 / 0")
    page.write_text(text)
    with pytest.raises(ZeroDivisionError):
        refresh(page)
    assert page.read_text() == text
