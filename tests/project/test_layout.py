"""The package's shape: its imports, its public names and its one walk."""

import ast
import doctest
import graphlib
import importlib
import pkgutil
from pathlib import Path

import pytest

import fixedwalk as fw

ROOT = Path(fw.__file__).parent
LAYERS = [
    "support", "files", "arithmetic", "distances", "samplers", "ir", "backends", "frontends", "runs", "finite",
    "ballwalk", "library", "questions", "audits", "strategies", "testing", "report", "cli", "__main__", "__init__",
]  # fmt: skip
MODULES = [module.name for module in pkgutil.walk_packages([str(ROOT)], "fixedwalk.")]


def test_imports_point_down():
    upward = set()
    for path in ROOT.rglob("*.py"):
        own = LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            inner = isinstance(node, ast.ImportFrom) and node.module.startswith("fixedwalk.")
            if inner and LAYERS.index(node.module.split(".")[1]) > own:
                upward.add((path.name, node.module))
    assert upward == {("results.py", "fixedwalk.report.page")}


def imported_modules(module):
    """The modules of ours that one imports anywhere: in functions and for type checking too."""
    source = Path(importlib.util.find_spec(module).origin).read_text(encoding="utf-8")
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    return names & set(MODULES)


def test_arithmetic_has_no_import_circle():
    imports = {module: imported_modules(module) for module in MODULES if module.startswith("fixedwalk.arithmetic")}
    # This raises a CycleError that lists the circle, if there is one.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("fixedwalk.arithmetic.simd.kernels") < order.index("fixedwalk.arithmetic.sums")


def test_every_public_name_loads_and_is_documented():
    undocumented = [name for name in fw.__all__ if callable(value := getattr(fw, name)) and not value.__doc__]
    assert {"trace", "audit", "sweep", "Chain", "prohorov"} <= set(fw.__all__)
    assert not undocumented


@pytest.mark.parametrize(
    "name", [name for name in MODULES if ">>>" in Path(importlib.util.find_spec(name).origin).read_text("utf-8")]
)
def test_the_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testmod(
        importlib.import_module(name), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    assert outcome.attempted
    assert not outcome.failed
