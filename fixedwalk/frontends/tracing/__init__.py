"""What the front ends share: traced arrays, NumPy's functions on them, and the lines of a user's code."""

# These enter their functions in the table that `dispatch` reads.
from fixedwalk.frontends.tracing import (  # noqa: F401
    composites,
    data,
    grouping,
    linalg,
    ordering,
    products,
    python_numbers,
    rearrangements,
)
