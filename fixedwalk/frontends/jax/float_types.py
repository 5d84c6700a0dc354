"""The floating types of a JAX step, and what its device does with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from fixedwalk.arithmetic.formats import FloatFormat, parse_format
from fixedwalk.frontends.base import Conventions

__all__ = ["device_conventions", "format_of", "is_floating", "main_type"]

#: NVIDIA's GPUs multiply float32 matrices in TF32 from this compute capability on.
_FIRST_WITH_TF32 = 8


def is_floating(dtype: Any) -> bool:
    """Tell whether one of JAX's types holds real numbers."""
    return bool(jax.dtypes.issubdtype(dtype, np.floating))


def format_of(dtype: Any) -> FloatFormat:
    """Return the format of a floating type."""
    format = parse_format(np.dtype(dtype).name)
    assert isinstance(format, FloatFormat)
    return format


def main_type(kinds: Iterable[Any]) -> Any:
    """Return the floating type that most entries of some arrays have, or None if they have none."""
    entries: Counter[Any] = Counter()
    for kind in kinds:
        if is_floating(kind.dtype):
            entries[kind.dtype] += kind.size
    return max(entries, key=entries.__getitem__, default=None)


def device_conventions() -> Conventions:
    """Return the conventions of the device that JAX is using."""
    chosen = jax.config.jax_default_device
    device = jax.devices(chosen)[0] if chosen is None or isinstance(chosen, str) else chosen
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    matmul = "exact"
    if device.platform == "tpu":
        matmul = "bfloat16"
    elif device.platform == "gpu" and generation.isdecimal() and int(generation) >= _FIRST_WITH_TF32:
        matmul = "tf32"
    formats = tuple(dict.fromkeys([matmul, "exact", "tf32", "bfloat16"]))
    # XLA adds in blocks and in trees, which err as a pairwise sum does.
    return Conventions("pairwise", keyed=True, flushes=device.platform != "gpu", matmul_formats=formats)
