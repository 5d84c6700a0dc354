"""A user's own generator as a sampler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedwalk.samplers.base import LAWS, Estimate, Sampler
from fixedwalk.samplers.ideal import Exact
from fixedwalk.samplers.streams import Draws
from fixedwalk.samplers.tables import Table, checked_values
from fixedwalk.support.checks import check_choice, check_count
from fixedwalk.support.errors import InputError

__all__ = ["BlackBox"]


class BlackBox(Sampler):
    """A NumPy Generator, or a function from a count to that many values, whose law is unknown.

    `sample` uses its values in the order given, dependence and all, on one worker. `trace` and `couple` need
    a law to couple with: they take `table_size` values as a table, and draw from that independently.
    """

    def __init__(
        self,
        source: np.random.Generator | Callable[[int], ArrayLike],
        *,
        law: str = "normal",
        table_size: int = 1_000_000,
    ) -> None:
        self.law = check_choice("law", law, LAWS)
        self.table_size = check_count("table_size", table_size, most=10**8)
        if isinstance(source, np.random.Generator):
            self._label = f"Generator({type(source.bit_generator).__name__})"
            self._function: Callable[[int], Any] = source.standard_normal if law == "normal" else source.random
        else:
            self._label, self._function = getattr(source, "__name__", type(source).__name__), source

    @property
    def name(self) -> str:
        return f"black box {self._label}"

    @property
    def symmetric(self) -> bool:
        return False

    def next_values(self, count: int) -> NDArray[np.float64]:
        """Return the generator's next values."""
        try:
            given = self._function(count)
        except Exception as error:
            raise InputError(
                f"{self.name} raised {type(error).__name__}: {error}; it must take a count and give that many values."
            ) from error
        values = checked_values(given, self.law, self.name)
        if values.size != count:
            raise InputError(f"{self.name} gave {values.size:,} values when asked for {count:,}; make them agree.")
        return values

    def draw(self, count: int, *, bits: int = 24, rng: Any = None, start: int = 0) -> NDArray[np.float64]:
        return self.next_values(count)

    def tabulated(self) -> Table:
        """Return the generator's next `table_size` values as a table."""
        name = f"table of {self.table_size:,} values from {self._label}"
        return Table(self.next_values(self.table_size), law=self.law, name=name)

    def control(self, seed: int) -> Table:
        """Return a table of the same size from a perfect generator."""
        values = Exact(self.law).draw(self.table_size, rng=seed + 1)
        return Table(values, law=self.law, name=f"table of {self.table_size:,} perfect values")

    def implemented(self, draws: Draws) -> Estimate:
        raise InputError(f"{self.name} has no known law, which this needs; give a Table of its values.")

    def cdf(self, x: ArrayLike) -> NDArray[np.float64]:
        raise InputError(f"{self.name} has no known law; give a Table of its values.")
