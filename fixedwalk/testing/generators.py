"""The assertion that a source of random numbers passes the audit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fixedwalk.testing.spelling import keywords

if TYPE_CHECKING:
    from fixedwalk.audits.result import Audit


__all__ = ["assert_passes_audit"]


#: By default a source may lack this many of its type's bits, and no more than this share of them.
_MOST_LACKING, _SHARE_LACKING = 2.0, 0.1


def _lack_of_bits(found: Audit) -> list[str]:
    """Say what is lacking of the bits that were asked for, or by default of those that the type usually has."""
    confirmed = math.floor(10 * (found.confirmed_bits or 0)) / 10
    if found.min_bits is not None:
        lack = f"- the values confirm {confirmed:g} effective bits, and min_bits={found.min_bits:g}"
        return [] if found.enough_bits else [lack]

    lines = []
    least = round(found.usual_bits - min(_MOST_LACKING, _SHARE_LACKING * found.usual_bits), 1)
    if found.effective_bits is not None and found.effective_bits + 0.1 < least:
        lines.append(f"- {found.effective_bits:.1f} effective bits, and the default for {found.type} is {least:g}")
    truncated = any(finding.test == "rounding" for finding in found.findings)
    if (lines or truncated) and found.verdict != "flawed":
        lines.append(f"If the source is meant to be this coarse, give min_bits={confirmed:g}.")
    return lines


def assert_passes_audit(
    source: Any,
    law: Any = None,
    *,
    min_bits: float | None = None,
    false_alarm: float = 1e-6,
    rng: Any = 0,
    **options: Any,
) -> Audit:
    """Assert that `fixedwalk.audit` finds no flaw in a source and no lack of bits; return the audit.

    A perfect source fails with probability at most `false_alarm`; seed the source, and the verdict never changes.
    Too little data fails too. Finding no flaw does not show that the source is good enough for a long run.

    Parameters
    ----------
    min_bits
        The effective bits that the values must confirm. Give it to accept a source that is meant to be ``coarse``.
        By default it may lack 2 of its type's usual bits, or a tenth of them if that is less, and a normal on a grid
        must be rounded to nearest.
    options
        The other arguments of the audit.

    Examples
    --------
    >>> import numpy as np
    >>> assert_passes_audit(np.random.default_rng(0).standard_normal(20_000), "normal").verdict
    'clean'
    >>> assert_passes_audit(np.random.default_rng(0).integers(256, size=20_000) / 256, "uniform", min_bits=8).verdict
    'coarse'
    """
    __tracebackhide__ = True
    from fixedwalk.audits.api import audit

    found = audit(source, law, min_bits=min_bits, false_alarm=false_alarm, rng=rng, **options)
    lacking = _lack_of_bits(found)
    if found.verdict in ("clean", "coarse") and not lacking:
        return found

    settings = {"law": found.law, **options, "min_bits": found.min_bits, "false_alarm": false_alarm, "rng": found.seed}
    lines = [
        f"{found.source} fails the audit of {found.samples:,} values, with the verdict {found.verdict}.",
        *(f"- {finding.message}" for finding in found.findings),
        *lacking,
        f"A perfect source gets a finding with probability at most {false_alarm:g}.",
        f"To reproduce it, seed the source as before and call fw.audit(source, {keywords(settings)})",
    ]
    raise AssertionError("\n".join(lines))
