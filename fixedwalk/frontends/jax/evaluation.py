"""Running a jaxpr as it is written, by JAX's own primitives, with the means to force one of its draws."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from fixedwalk.frontends.jax.internals import CALLS, function_called, scan_counts, unit_uniforms
from fixedwalk.frontends.jax.lines import Place, place_of
from fixedwalk.ir.instructions import Line

__all__ = ["Evaluation", "Forcing", "Hooks", "units_of"]

#: For some variables of a jaxpr, what is done to the value before it is used.
Hooks = Mapping[Any, Callable[[Any], Any]]


class Forcing(NamedTuple):
    """One chain's entries of a `ForcedSeed`: for each law, how many more draws precede the forced one; and its tail."""

    waits: dict[str, Any]
    tail: Any


def units_of(jaxpr: Any) -> tuple[Any, Any]:
    """Return the jaxpr of ``random.uniform`` that is or lies in a draw's, and its numbers in [0, 1). Or two Nones."""
    inner = [x.params["jaxpr"] for x in jaxpr.eqns if function_called(x) == "random.uniform"]
    uniform = inner[0] if inner else jaxpr
    units = unit_uniforms(uniform)
    return (None, None) if units is None else (uniform, units)


class Evaluation:
    """One step of one chain, while JAX traces it. Calls are opened, and loops and branches built again.

    Attributes
    ----------
    waits
        Those of the `forcing`, less the draws so far.
    draw_bits
        For each law that has been met, the most bits behind a draw.
    """

    #: The type to which narrower ones are widened.
    width: str | None = None

    def __init__(self, line: Line, forcing: Forcing) -> None:
        self.waits = dict(forcing.waits)
        self.draw_bits: dict[str, int] = {}
        self._tail = forcing.tail
        self._place = Place(line)
        self._hooks: Hooks = {}

    def constant(self, atom: Any, given: Any) -> Any:
        """Return a literal, or a constant that is given for a variable."""
        return given

    def stored(self, value: Any, dtype: Any) -> Any:
        """Return a new leaf of the state, which is written to have some type."""
        return value

    def primitive(self, equation: Any, operands: Sequence[Any]) -> Sequence[Any]:
        """Return the results of an equation that holds no calls, loops or branches."""
        results = equation.primitive.bind(*operands, **equation.params)
        return results if equation.primitive.multiple_results else [results]

    def run(self, jaxpr: Any, operands: Sequence[Any]) -> list[Any]:
        """Return the results of a jaxpr, closed or not."""
        given, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
        values = dict(zip(jaxpr.invars, operands, strict=True))
        values |= {variable: self.constant(variable, x) for variable, x in zip(jaxpr.constvars, given, strict=True)}

        def read(atom: Any) -> Any:
            return self.constant(atom, atom.val) if isinstance(atom, Literal) else values[atom]

        around = self._place
        for equation in jaxpr.eqns:
            self._place = place_of(equation, around, None)
            results = self._results(equation, [read(atom) for atom in equation.invars])
            for variable, result in zip(equation.outvars, results, strict=True):
                values[variable] = self._hooks[variable](result) if variable in self._hooks else result
        self._place = around
        return [read(atom) for atom in jaxpr.outvars]

    def _results(self, equation: Any, operands: list[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        function = function_called(equation)
        if function in ("random.normal", "random.uniform") and not self._hooks:
            return self.draw(function.removeprefix("random."), equation, operands)
        if name in ("jit", *CALLS):
            (jaxpr,) = (setting for setting in params.values() if hasattr(setting, "eqns"))
            return self.run(jaxpr, operands)
        if name == "custom_linear_solve":
            lengths = params["const_lengths"]
            constants = operands[lengths.matvec + lengths.vecmat :][: lengths.solve]
            return self.run(params["jaxprs"].solve, [*constants, *operands[sum(lengths) :]])
        control = {"scan": self._scan, "while": self._while, "cond": self._cond}.get(name)
        if control is None or params.get("branches_platforms"):
            return self.primitive(equation, operands)
        self.waits, results = control(params, operands)
        return results  # type: ignore[no-any-return]

    def _inside(self, jaxpr: Any, waits: Any, operands: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Run the body of a loop or a branch, which must carry the count of draws in and out."""
        self.waits = dict(waits)
        results = self.run(jaxpr, operands)
        return self.waits, results

    def _scan(self, params: Any, operands: list[Any]) -> Any:
        constants, count = scan_counts(params)

        def turn(carried: Any, row: Any) -> Any:
            waits, results = self._inside(params["jaxpr"], carried[0], [*operands[:constants], *carried[1], *row])
            return (waits, results[:count]), results[count:]

        first, rows = (self.waits, operands[constants:][:count]), operands[constants + count :]
        settings = {name: params[name] for name in ("length", "reverse", "unroll")}
        (waits, last), tables = jax.lax.scan(turn, first, rows, **settings)
        return waits, [*last, *tables]

    def _while(self, params: Any, operands: list[Any]) -> Any:
        for_test, rest = operands[: params["cond_nconsts"]], operands[params["cond_nconsts"] :]
        for_body, first = rest[: params["body_nconsts"]], rest[params["body_nconsts"] :]

        def truths(carried: Any) -> Any:
            return self._inside(params["cond_jaxpr"], carried[0], [*for_test, *carried[1]])[1][0]

        def turn(carried: Any) -> Any:
            waits, results = self._inside(params["body_jaxpr"], carried[0], [*for_body, *carried[1]])
            if params["cond_jaxpr"].out_avals[0].ndim:
                # Under the user's vmap, the members that are done keep what they have.
                going = truths(carried)
                results = [jnp.where(going.T, new.T, old.T).T for new, old in zip(results, carried[1], strict=True)]
            return waits, results

        return jax.lax.while_loop(lambda carried: jnp.any(truths(carried)), turn, (self.waits, first))

    def _cond(self, params: Any, operands: list[Any]) -> Any:
        which, *given = operands
        branches = [lambda waits, jaxpr=jaxpr: self._inside(jaxpr, waits, given) for jaxpr in params["branches"]]
        return jax.lax.switch(which, branches, self.waits)

    def hooked(self, hooks: Hooks, jaxpr: Any, operands: Sequence[Any]) -> list[Any]:
        """Run the jaxpr of a draw, with other values for some of its variables."""
        self._hooks = hooks
        results = self.run(jaxpr, operands)
        self._hooks = {}
        return results

    def forced(self, law: str, units: Any) -> Any:
        """Tell which of the next uniform numbers of a law is the forced one."""
        wait = self.waits[law]
        self.waits[law] = wait - np.int32(units.aval.size)
        self.draw_bits[law] = max(self.draw_bits.get(law, 0), jnp.finfo(units.aval.dtype).nmant)
        return jnp.arange(units.aval.size, dtype=np.int32).reshape(units.aval.shape) == wait

    def on_grid(self, forced: Any, units: Any) -> Any:
        """Return uniform numbers as JAX makes them, with the cell of the tail in the forced place."""
        cells = 2.0 ** jnp.finfo(units.dtype).nmant
        extreme = jnp.floor(self._tail * cells) / cells + (self._tail < 0)
        return jnp.where(forced, extreme.astype(units.dtype), units)

    def draw(self, law: str, equation: Any, operands: Sequence[Any]) -> Sequence[Any]:
        """Return the results of ``random.normal`` or ``random.uniform``."""
        jaxpr = equation.params["jaxpr"]
        if (units := units_of(jaxpr)[1]) is None:
            return self.primitive(equation, operands)
        forced = self.forced(law, units)
        return self.hooked({units: lambda drawn: self.on_grid(forced, drawn)}, jaxpr, operands)
