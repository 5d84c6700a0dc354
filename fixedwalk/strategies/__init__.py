"""Hypothesis strategies for code that computes in finite precision.

Numbers come as floats where their format fits a float64, and otherwise as Fractions. Everything shrinks towards
narrow formats, few dimensions, and numbers near 1 with few bits. Impossible requests raise ``InvalidArgument``.
"""

try:
    import hypothesis  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "generating test cases needs Hypothesis; install it with `pip install hypothesis`.", name="hypothesis"
    ) from error

from fixedwalk.strategies.finite import finite_chains, finite_laws, finite_metrics
from fixedwalk.strategies.hardware import machines, samplers
from fixedwalk.strategies.number_formats import fixed_formats, float_formats, formats, hls_formats
from fixedwalk.strategies.operations import boundary_operands, operands
from fixedwalk.strategies.points import boundary_points, inside_points
from fixedwalk.strategies.shapes import bodies
from fixedwalk.strategies.values import from_format

__all__ = [
    "bodies",
    "boundary_operands",
    "boundary_points",
    "finite_chains",
    "finite_laws",
    "finite_metrics",
    "fixed_formats",
    "float_formats",
    "formats",
    "from_format",
    "hls_formats",
    "inside_points",
    "machines",
    "operands",
    "samplers",
]
