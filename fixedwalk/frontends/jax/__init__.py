"""The front end for JAX: a step's jaxpr, lowered into a program with jumps.

`api` and `step` import no JAX, so a chain that has been built runs without it.
"""
