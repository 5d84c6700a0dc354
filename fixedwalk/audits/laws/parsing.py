"""Turn the `law` argument into a law. Text is matched against patterns, and never run as code."""

from __future__ import annotations

import contextlib
import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fixedwalk.audits.laws.continuous import Continuous
from fixedwalk.audits.laws.discrete import EqualIntegers, ScipyIntegers, Tabled
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.files.numerals import float_number
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["parse_law"]

_CALL = re.compile(r"(?:(?:scipy\.)?stats\.)?([a-z]\w*)\s*(?:\((.*)\))?", re.IGNORECASE | re.DOTALL)
_WHOLE = re.compile(r"([+-]?)(?:([0-9]{1,30})|(\d{1,2})(?:\*\*|\^)(\d{1,2})([+-]\d{1,20})?)")
#: Names in common use whose parameters are the same as SciPy's.
_ALIASES = {
    "normal": "norm",
    "gaussian": "norm",
    "exponential": "expon",
    "binomial": "binom",
    "geometric": "geom",
    "chisquare": "chi2",
}
#: Below about 10⁻²⁸⁹ the audit does not tell values apart.
_LEAST_SCALE = 1e-270
_EXAMPLES = 'such as normal, uniform, "gamma(2.5, scale=3)", "randint(1, 7)" or "weights(1, 2, 1)"'


def _refused(law: Any, why: str) -> InputError:
    return InputError(Option("law", law), f" {why}.")


def _number(text: str, law: str) -> float:
    """Read a parameter. Whole numbers stay exact, as the ends of a range of 64 bits must."""
    if whole := _WHOLE.fullmatch(re.sub(r"\s*([-+*^])\s*", r"\1", text)):
        sign, digits, base, exponent, term = whole.groups()
        return int(f"{sign}{digits or int(base) ** int(exponent)}") + int(term or 0)
    try:
        return float_number(text, finite=False)
    except InputError:
        raise _refused(law, f"has {shown(text)} for a parameter; give a plain number") from None


def _written(name: str, shapes: Sequence[float], loc: float, scale: float = 1) -> str:
    """Write a law so that it reads back the same."""
    arguments = [*map(repr, shapes), *[f"loc={loc}"] * (loc != 0), *[f"scale={scale}"] * (scale != 1)]
    return f"{name}({', '.join(each.removesuffix('.0') for each in arguments)})".removesuffix("()")


def _weighted(name: str, values: Any, weights: Any) -> Law:
    values, weights = np.array([values, weights], np.float64)
    if not (np.isfinite([*values, weights.sum()]).all() and weights.any() and weights.min() >= 0):
        raise _refused(name, "is not allowed; give finite weights of at least 0, not all zero")
    return Tabled(name, values[weights > 0], weights[weights > 0])


def _is_allowed(family: Any, shapes: list[float], loc: float, scale: float) -> bool:
    if family.name == "randint":  # SciPy's own check overflows past 63 bits.
        return shapes[0] < shapes[1] and not any(number % 1 for number in (*shapes, loc))
    if (hasattr(family, "pmf") and loc % 1) or (family.name == "vonmises" and scale != 1):
        return False
    with contextlib.suppress(TypeError, ValueError, IndexError, OverflowError), np.errstate(all="ignore"):
        return 0 < scale < math.inf and math.isfinite(loc) and not math.isnan(family.support(*shapes)[0])
    return False


def _scipy_law(family: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> Law:
    shape_names = re.findall(r"\w+", family.shapes or "")
    is_discrete = hasattr(family, "pmf")
    names = [*shape_names, "loc"] if is_discrete else [*shape_names, "loc", "scale"]
    given = {**dict(zip(names, positional, strict=False)), **named}
    if len(given) != len(positional) + len(named) or not set(shape_names) <= set(given) <= set(names):
        usage = ", ".join(name if name in shape_names else f"{name}=…" for name in names)
        raise InputError(f"law {family.name} has the wrong parameters; give {family.name}({usage}).")
    for name, value in given.items():
        if type(value) is not int and (np.ndim(value) or np.asarray(value).dtype.kind not in "iuf"):
            raise InputError(f"law {family.name} has {name}={shown(value)}; give one number for each parameter.")
        given[name] = np.asarray(value).item()
    shapes, loc, scale = [given[name] for name in shape_names], given.get("loc", 0), given.get("scale", 1)

    if hasattr(family, "xk"):
        return _weighted(f"given weights of {family.xk.size:,} values", family.xk + loc, family.pk)
    name = _written(family.name, shapes, loc, scale)
    if not _is_allowed(family, shapes, loc, scale):
        raise _refused(name, f"has a parameter out of range; see scipy.stats.{family.name}")
    if scale < _LEAST_SCALE:
        remedy = f"multiply the values and the scale by a power of two, until it is {_LEAST_SCALE:g} or more"
        raise _refused(name, f"lies too near the underflow of a float64; {remedy}")
    if family.name == "randint":
        low, high = map(int, shapes)
        return EqualIntegers(name, low + int(loc), high - low).quickest()
    if is_discrete:
        return ScipyIntegers(name, family, shapes, loc).quickest()
    return {"norm": NORMAL, "uniform": UNIFORM}.get(name) or Continuous(name, family, shapes, loc, scale)


def _from_text(text: str, families: Mapping[str, Any]) -> Law:
    if not (call := _CALL.fullmatch(text.strip())):
        raise _refused(text, f"is not a name with numbers in brackets; give one {_EXAMPLES}")
    positional: list[float] = []
    named: dict[str, float] = {}
    for argument in call[2].split(",") if (call[2] or "").strip() else []:
        name, _, value = map(str.strip, argument.rpartition("="))
        if name in named or (named and not name):
            raise _refused(text, "is not allowed; give each parameter once, with the named ones last")
        if name:
            named[name] = _number(value, text)
        else:
            positional.append(_number(value, text))

    name = _ALIASES.get(call[1].lower(), call[1].lower())
    if name == "weights":
        loc = named.pop("loc", 0)
        if named:
            raise _refused(text, "is not allowed; give weights(1, 2, 1), with loc= for the first value")
        return _weighted(_written(name, positional, loc), loc + np.arange(len(positional)), positional)
    if name not in families:
        close = difflib.get_close_matches(name, [*families, *_ALIASES, "weights"], 1)
        guess = f" (did you mean {close[0]}?)" if close else ""
        raise _refused(text, f"is unknown{guess}; give a law by its name in scipy.stats, {_EXAMPLES}")

    law = _scipy_law(families[name], positional, named)
    # NumPy's gamma(2, 3) has scale 3 and its uniform(2, 3) ends at 3, where SciPy's start at 3 and end at 5.
    if len(positional) > families[name].numargs and name != "norm" and (name != "uniform" or law.loc):
        why = "is ambiguous, as libraries order parameters differently; name loc= and scale="
        raise _refused(text, f"{why}. SciPy would read it as {law}")
    return law


def parse_law(law: Any) -> Law | None:
    """Return the law that text such as ``"gamma(2.5)"`` names, or that a frozen SciPy law is. None stays None."""
    if law is None or (isinstance(law, str) and law in ("normal", "uniform")):
        return {"normal": NORMAL, "uniform": UNIFORM}.get(law or "")
    from scipy import stats

    kinds = stats.rv_continuous | stats.rv_discrete
    if isinstance(law, str):
        return _from_text(law, {name: each for name, each in vars(stats).items() if isinstance(each, kinds)})
    if isinstance(law, kinds):
        return _scipy_law(law, (), {})
    if isinstance(getattr(law, "dist", None), kinds):
        return _scipy_law(law.dist, law.args, law.kwds)
    raise _refused(law, f"is not a frozen law; give one like scipy.stats.gamma(2.5), or text {_EXAMPLES}")
