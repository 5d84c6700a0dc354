"""The assertion that a source of random numbers passes the audit."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

from fixedwalk.testing.spelling import keywords

if TYPE_CHECKING:
    from fixedwalk.audits.result import Audit


__all__ = ["assert_passes_audit"]


#: By default a source may lack this many of its type's bits, and no more than this share of them.
_MOST_LACKING, _SHARE_LACKING = 2.0, 0.1


def _nearly_all(bits: float) -> float:
    return round(bits - min(_MOST_LACKING, _SHARE_LACKING * bits), 1)


def _complaints(found: Audit, by_default: bool) -> list[str]:
    """List the findings and any lack of bits, and say how to accept a source that is only coarse."""
    lines = [f"- {finding.message}" for finding in found.findings]
    bits = found.effective_bits or 0
    if not found.enough_bits:
        lack = f"- {bits:.1f} effective bits, and min_bits={found.min_bits:g}"
        lines.append(lack + (f", the default for {found.type}" if by_default else ""))
    if by_default and found.verdict in ("clean", "coarse"):
        lines.append(f"If the source is meant to be this coarse, give min_bits={math.floor(10 * bits) / 10:g}.")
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
    """Assert that `fixedwalk.audit` finds no flaw in a source and nearly all the bits of its type; return the audit.

    A perfect source fails with probability at most `false_alarm`; seed the source, and the verdict never changes.
    Too little data fails too. Finding no flaw does not show that the source is good enough for a long run.

    Parameters
    ----------
    min_bits
        The effective bits that the source must have. Give it to accept a source that is meant to be ``coarse``.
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
    by_default = min_bits is None
    if by_default and found.effective_bits is not None:
        found = dataclasses.replace(found, min_bits=_nearly_all(found.usual_bits))
    truncated = by_default and any(finding.test == "rounding" for finding in found.findings)
    if found.passed and found.verdict != "too-little-data" and not truncated:
        return found

    settings = {"law": found.law, **options, "min_bits": found.min_bits, "false_alarm": false_alarm, "rng": found.seed}
    lines = [
        f"{found.source} fails the audit of {found.samples:,} values, with the verdict {found.verdict}.",
        *_complaints(found, by_default),
        f"A perfect source gets a finding with probability at most {false_alarm:g}.",
        f"To reproduce it, seed the source as before and call fw.audit(source, {keywords(settings)})",
    ]
    raise AssertionError("\n".join(lines))
