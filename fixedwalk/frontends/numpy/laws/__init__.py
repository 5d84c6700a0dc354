"""The other methods of a step's ``rng``, written in traced operations on the machine's samplers.

Importing this package enters them in `generator.LAWS`. docs/functions.md lists them. What a formula derives from a
plain parameter is mostly computed on the machine, so that the ideal side has it to its own precision.
"""

from fixedwalk.frontends.numpy.laws import choices, continuous, discrete, gammas

__all__ = ["choices", "continuous", "discrete", "gammas"]
