"""Samplers by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedwalk.samplers.base import LAWS, Sampler
from fixedwalk.samplers.ideal import Exact, Rounded
from fixedwalk.samplers.live import BlackBox
from fixedwalk.samplers.normal import BoxMuller, Distorted, InverseCDF, JaxNormal, SumOfUniforms
from fixedwalk.samplers.tables import Table, normal_table
from fixedwalk.samplers.uniform import Grid, Midpoints, ModuloBias, Tilted
from fixedwalk.support.checks import Option, check_choice
from fixedwalk.support.errors import InputError

__all__ = ["SAMPLER_NAMES", "USUAL_SAMPLERS", "parse_sampler"]

_MAKERS: dict[str, dict[str, Callable[..., Sampler]]] = {
    "normal": {
        "inverse-cdf": InverseCDF,
        "jax": JaxNormal,
        "box-muller": BoxMuller,
        "rounded": lambda bits=None: Rounded(bits, "normal"),
        "sum": SumOfUniforms,
        "table": normal_table,
        "clipped": lambda clip=4.0: Distorted(clip=clip),
        "shifted": lambda shift=0.01: Distorted(shift=shift),
        "scaled": lambda scale=1.01: Distorted(scale=scale),
        "exact": lambda: Exact("normal"),
    },
    "uniform": {
        "grid": Grid,
        "midpoints": Midpoints,
        "rounded": lambda bits=None: Rounded(bits, "uniform"),
        "modulo": ModuloBias,
        "tilted": Tilted,
        "exact": lambda: Exact("uniform"),
    },
}

#: For each law, the names that `parse_sampler` knows.
SAMPLER_NAMES = {law: tuple(makers) for law, makers in _MAKERS.items()}


class _UsualNormal(InverseCDF):
    def at_width(self, bits: int) -> Any:
        return InverseCDF().at_width(bits)


class _UsualUniform(Grid):
    def at_width(self, bits: int) -> Any:
        return Grid().at_width(bits)


#: The samplers of a machine that names none. They equal no named one, so a step's library can replace them.
USUAL_SAMPLERS: dict[str, Sampler] = {"normal": _UsualNormal(), "uniform": _UsualUniform()}


def _from_file(path: str, law: str) -> Table:
    from fixedwalk.files.tables import read_table

    table = read_table(path)
    entries = table.values.T if len(table.values) == 1 and table.values.shape[1] > 2 else table.values
    columns = list(entries.T)
    if len(columns) > 2:
        raise InputError(f"{path} has {len(columns)} columns; give the values, and optionally their weights.")
    # A line of units may stand between the names and the numbers.
    headers = [cells for cells in table.header.lines if len(cells) == len(table.header.names) > 1]
    first_names = [cells[table.places[0]] for cells in headers] + list(table.names or ())[:1]
    if any(re.match(r"weight|prob|count|freq|mass|[pw]$", name.lower()) for name in first_names):
        if len(columns) == 1 and table.texts:
            raise InputError(f"{path} has weights and labels, but no values; give numbers under the name value.")
        columns.reverse()
    return Table(*columns, law=law)


def parse_sampler(spec: Any, law: str) -> Sampler:
    """Return the sampler of `law` that a name such as ``box-muller:16`` or ``file:table.csv`` means.

    A sampler passes through, and a Generator or a function of a count becomes a `BlackBox`.

    >>> parse_sampler("modulo:6,3", "uniform")
    ModuloBias(modulus=6, bits=3)
    """
    makers = _MAKERS[check_choice("law", law, LAWS)]
    if isinstance(spec, Sampler):
        if spec.law != law:
            raise InputError(f"{law}={spec.name} is a {spec.law} sampler; give a {law} one.")
        return spec
    if isinstance(spec, np.random.Generator) or callable(spec):
        return BlackBox(spec, law=law)
    word, _, rest = spec.strip().partition(":") if isinstance(spec, str) else ("", "", "")
    if word == "file":
        return _from_file(rest, law)
    if word not in makers:
        raise InputError(Option(law, spec), f" is unknown; choose from {', '.join(makers)}, or file:PATH.")
    try:
        return makers[word](*(int(x) if x.strip().isdigit() else float(x) for x in rest.split(",") if rest))
    except InputError as error:
        raise InputError("in ", Option(law, spec), f", {error}") from None
    except (TypeError, ValueError):
        raise InputError(
            Option(law, spec), f" has the wrong parameters; write it like {makers[word]().name}."
        ) from None
