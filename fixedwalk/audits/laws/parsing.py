"""Turn the `law` argument into a law. Text is matched against patterns, and never run as code."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fixedwalk.audits.laws.continuous import Circular, Continuous
from fixedwalk.audits.laws.discrete import Tabled, discrete_law
from fixedwalk.audits.laws.family import ScipyLaw, written
from fixedwalk.audits.laws.standard import NORMAL, UNIFORM, Law
from fixedwalk.files.numerals import float_number
from fixedwalk.support.checks import Option, shown
from fixedwalk.support.errors import InputError

__all__ = ["parse_law"]

_CALL = re.compile(r"(?:(?:scipy\.)?stats\.)?([a-z]\w*)\s*(?:\((.*)\))?", re.IGNORECASE | re.DOTALL)
_POWER = re.compile(r"(-?)(\d{1,2})\s*(?:\*\*|\^)\s*(\d{1,2})\s*(?:([+-])\s*(\d{1,20}))?")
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


def _number(text: str, law: str) -> float:
    """Read a parameter. Whole numbers stay exact, as the ends of a range of 64 bits must."""
    if power := _POWER.fullmatch(text):
        sign, base, exponent, operation, term = power.groups()
        return int(f"{sign}1") * int(int(base) ** int(exponent)) + int(f"{operation or ''}{term or 0}")
    if re.fullmatch(r"[+-]?[0-9]{1,30}", text):
        return int(text)
    try:
        return float_number(text, finite=False)
    except InputError:
        raise InputError(Option("law", law), f" has {shown(text)} for a parameter; give a plain number.") from None


def _arguments(text: str, law: str) -> tuple[list[float], dict[str, float]]:
    positional: list[float] = []
    named: dict[str, float] = {}
    for argument in text.split(",") if text.strip() else []:
        name, _, value = (part.strip() for part in argument.rpartition("="))
        if name in named or (named and not name):
            raise InputError(Option("law", law), " is not allowed; give each parameter once, with the named ones last.")
        if name:
            named[name] = _number(value, law)
        else:
            positional.append(_number(value, law))
    return positional, named


def _is_family(candidate: Any) -> bool:
    from scipy import stats

    return isinstance(candidate, stats.rv_continuous | stats.rv_discrete)


def _family(name: str, law: str) -> Any:
    from scipy import stats

    families = {key: value for key, value in vars(stats).items() if _is_family(value)}
    if (family := families.get(_ALIASES.get(name, name))) is not None:
        return family
    close = difflib.get_close_matches(name, [*families, *_ALIASES, "weights"], 1)
    guess = f" (did you mean {close[0]}?)" if close else ""
    raise InputError(Option("law", law), f" is unknown{guess}; give a law by its name in scipy.stats, {_EXAMPLES}.")


def _scipy_law(family: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> ScipyLaw:
    shapes = re.findall(r"\w+", family.shapes or "")
    names = [*shapes, "loc", *([] if hasattr(family, "pmf") else ["scale"])]
    given = dict(zip(names, positional, strict=False)) | dict(named)
    if len(given) != len(positional) + len(named) or not set(shapes) <= set(given) <= set(names):
        usage = ", ".join(name if name in shapes else f"{name}=…" for name in names)
        raise InputError(f"law {family.name} has the wrong parameters; give {family.name}({usage}).")
    for name, value in given.items():
        if type(value) is not int and (np.ndim(value) or np.asarray(value).dtype.kind not in "iuf"):
            raise InputError(f"law {family.name} has {name}={shown(value)}; give one number for each parameter.")
    numbers = {name: np.asarray(value).item() for name, value in given.items()}
    return ScipyLaw(family, tuple(numbers[name] for name in shapes), numbers.get("loc", 0), numbers.get("scale", 1))


def _weighted(name: str, values: Any, weights: Any) -> Law:
    values, weights = np.asarray(values, np.float64), np.asarray(weights, np.float64)
    if not (np.isfinite(values).all() and np.isfinite(weights.sum()) and weights.min(initial=0) >= 0 and weights.any()):
        raise InputError(Option("law", name), " is not allowed; give finite weights of at least 0, not all zero.")
    return Tabled(name, values[weights > 0], weights[weights > 0])


def _is_allowed(scipy_law: ScipyLaw) -> bool:
    if not (0 < scipy_law.scale < math.inf and math.isfinite(scipy_law.loc)):
        return False
    if hasattr(scipy_law.family, "pmf") and scipy_law.loc % 1:
        return False
    if scipy_law.family.name == "randint":  # SciPy's own check overflows past 63 bits.
        low, high = scipy_law.shapes
        return low < high and not low % 1 and not high % 1
    if scipy_law.family.name == "vonmises" and scipy_law.scale != 1:
        return False
    try:
        return not math.isnan(scipy_law.support()[0])
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


def _law_of(scipy_law: ScipyLaw) -> Law:
    family = scipy_law.family
    if hasattr(family, "xk"):
        return _weighted(f"given weights of {family.xk.size:,} values", family.xk + scipy_law.loc, family.pk)
    if not _is_allowed(scipy_law):
        raise InputError(
            Option("law", scipy_law.name), f" has a parameter out of range; see scipy.stats.{family.name}."
        )
    if scipy_law.scale < _LEAST_SCALE:
        raise InputError(
            Option("law", scipy_law.name),
            f" lies too near the underflow of a float64; "
            f"multiply the values and the scale by a power of two, until it is {_LEAST_SCALE:g} or more.",
        )
    if hasattr(family, "pmf"):
        return discrete_law(scipy_law)
    if family.name in ("norm", "uniform") and (scipy_law.loc, scipy_law.scale) == (0, 1):
        return NORMAL if family.name == "norm" else UNIFORM
    return Circular(scipy_law) if family.name == "vonmises" else Continuous(scipy_law, scipy_law.support())


def _from_text(text: str) -> Law:
    if not (call := _CALL.fullmatch(text.strip())):
        raise InputError(Option("law", text), f" is not a name with numbers in brackets; give one {_EXAMPLES}.")
    name = call[1].lower()
    positional, named = _arguments(call[2] or "", text)
    if name == "weights":
        if set(named) - {"loc"}:
            raise InputError(
                Option("law", text), " is not allowed; give weights(1, 2, 1), with loc= for the first value."
            )
        arguments = [*map(written, positional), *(f"loc={written(loc)}" for loc in named.values())]
        return _weighted(
            f"weights({', '.join(arguments)})", named.get("loc", 0) + np.arange(len(positional)), positional
        )

    family = _family(name, text)
    scipy_law = _scipy_law(family, positional, named)
    # NumPy's gamma(2, 3) has scale 3 and its uniform(2, 3) ends at 3, where SciPy's start at 3 and end at 5.
    agreed = family.name == "norm" or (family.name == "uniform" and not scipy_law.loc)
    if len(positional) > len(scipy_law.shapes) and not agreed:
        raise InputError(
            Option("law", text),
            f" is ambiguous, as libraries order parameters differently; name loc= and scale=. "
            f"SciPy would read it as {scipy_law.name}.",
        )
    return _law_of(scipy_law)


def parse_law(law: Any) -> Law:
    """Return the law that text such as ``"gamma(2.5)"`` names, or that a frozen SciPy law is."""
    if isinstance(law, str):
        return {"normal": NORMAL, "uniform": UNIFORM}.get(law) or _from_text(law)
    if _is_family(law):
        return _law_of(_scipy_law(law, (), {}))
    if _is_family(getattr(law, "dist", None)):
        return _law_of(_scipy_law(law.dist, law.args, law.kwds))
    raise InputError(
        Option("law", law), f" is not a frozen law; give one like scipy.stats.gamma(2.5), or text {_EXAMPLES}."
    )
