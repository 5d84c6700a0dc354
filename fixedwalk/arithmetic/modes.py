"""The names of the modes of rounding, overflow and summation. Kernels know a mode by its place in these lists."""

__all__ = ["OVERFLOW_MODES", "ROUNDING_MODES", "SUBNORMALS", "SUMMATIONS"]

ROUNDING_MODES = (
    *("nearest-even", "nearest-away", "down", "up", "toward-zero", "odd", "stochastic"),
    *("nearest-up", "nearest-down", "nearest-toward-zero"),
)
OVERFLOW_MODES = ("saturate", "wrap", "ieee", "raise", "saturate-symmetric", "saturate-zero")
SUBNORMALS = ("keep", "flush")
#: K is a count of partial sums.
SUMMATIONS = ("sequential", "pairwise", "interleaved:K")
