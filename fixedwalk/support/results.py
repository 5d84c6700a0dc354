"""The behaviour that all results share: strict JSON, printing and plotting."""

from __future__ import annotations

import dataclasses
import importlib
import math
import numbers
from collections.abc import Mapping
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fixedwalk.support.version import FORMAT_VERSION, __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fixedwalk.report.page import Page

__all__ = ["BULK", "Result", "frozen", "plain"]

#: Field metadata for large arrays that `to_dict` leaves out: ``field(metadata=BULK)``.
BULK = MappingProxyType({"bulk": True})


def plain(value: Any) -> Any:
    """Convert to what strict JSON can hold. Infinities and NaN become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | bool):
        return value
    if dataclasses.is_dataclass(value):
        kept = [field.name for field in dataclasses.fields(value) if not field.metadata.get("bulk")]
        return {name: plain(getattr(value, name)) for name in kept}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if math.isfinite(value) else None


class _FrozenDict(dict[Any, Any]):
    """A dictionary that refuses changes and, unlike a mapping proxy, can be pickled."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("results are immutable; use .to_dict() for a copy that you can change")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def frozen(value: Any) -> Any:
    """Return arrays, dictionaries and lists in forms that cannot be changed."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif isinstance(value, dict):
        return _FrozenDict({key: frozen(item) for key, item in value.items()})
    elif isinstance(value, list):
        return tuple(frozen(item) for item in value)
    return value


class Result:
    """Base of every result. Subclasses are ``@dataclass(frozen=True, repr=False, eq=False)``."""

    #: The module of `fixedwalk.report` whose ``page`` and ``plot`` present this result.
    view: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update({name: frozen(value) for name, value in vars(self).items()})

    def to_dict(self) -> dict[str, Any]:
        """Return what ``--json`` prints: plain values, with None for infinity."""
        return {"format_version": FORMAT_VERSION, "version": __version__, **plain(self)}

    def to_record(self) -> dict[str, Any]:
        """Return what a sweep keeps: what `to_dict` gives, unless that has a table of every coordinate."""
        return self.to_dict()

    def plot(self) -> Figure:
        """Draw the result on a new Matplotlib figure, which a notebook shows and ``savefig`` saves."""
        figure: Figure = self._view().plot(self)
        return figure

    def page(self) -> Page:
        """Return the facts and tables that printing shows."""
        page: Page = self._view().page(self)
        return page

    def _view(self) -> ModuleType:
        return importlib.import_module(f"fixedwalk.report.{self.view}")

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page().html()
