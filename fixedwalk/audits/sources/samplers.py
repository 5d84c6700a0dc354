"""Values from the built-in samplers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fixedwalk.audits.laws.standard import Law
from fixedwalk.support.checks import shown
from fixedwalk.support.errors import InputError

if TYPE_CHECKING:
    from fixedwalk.samplers.base import Sampler

__all__ = ["built_in_sampler", "draws_of"]

#: The width of a sampler that was given without one.
_DEFAULT_BITS = 24


def _at_default_width(source: Any, own_law: str, wanted: Law | None) -> Sampler:
    from fixedwalk.samplers.catalog import parse_sampler

    if wanted and not wanted.standard:
        raise InputError(f"the built-in samplers are normal or uniform, not {wanted}; leave out law.")
    return parse_sampler(source, wanted.name if wanted else own_law).at_width(_DEFAULT_BITS)


def built_in_sampler(source: Any, wanted: Law | None) -> Sampler | None:
    """Return the sampler that `source` is or names, or None if it is another kind of source."""
    if hasattr(source, "at_width"):
        return _at_default_width(source, source.law, wanted)
    if not isinstance(source, str) or source == "-" or os.path.exists(source):
        return None
    from fixedwalk.samplers.catalog import SAMPLER_NAMES

    word = source.partition(":")[0]
    for law, names in SAMPLER_NAMES.items():
        if word in names or word == "file":
            return _at_default_width(source, law, wanted)
    if re.fullmatch(r"[\w-]*", source):
        known = ", ".join(dict.fromkeys(name for names in SAMPLER_NAMES.values() for name in names))
        raise InputError(f"source={shown(source)} is no file; give a path, -, module:function, or one of {known}.")
    return None


def draws_of(sampler: Sampler, seed: int) -> Callable[[int], Any]:
    """Return a function of a count that gives the sampler's next values."""
    done = 0

    def draw(size: int) -> Any:
        nonlocal done
        done += size
        return sampler.draw(size, rng=seed, start=done - size)

    return draw
