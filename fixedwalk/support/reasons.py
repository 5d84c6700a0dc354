"""Why a proof or a search came out as it did: a record, which reads as its words in `fixedwalk.report.reasons`."""

from __future__ import annotations

import importlib
from typing import Any, Self

__all__ = ["Reason"]


class Reason(str):
    """A `kind` of reason, and the `figures` behind it. Results hold it as text, so it prints and is stored as that."""

    kind: str
    figures: dict[str, Any]

    def __new__(cls, kind: str, **figures: Any) -> Self:
        words = importlib.import_module("fixedwalk.report.reasons").worded(kind, figures)
        reason = super().__new__(cls, words)
        reason.kind = kind
        reason.figures = figures
        return reason

    def __getnewargs_ex__(self) -> Any:
        return (self.kind,), self.figures
